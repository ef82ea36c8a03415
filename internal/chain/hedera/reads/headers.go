package reads

import (
	"context"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/mirror"
)

// head never goes back, though the mirror's replicas may, and is never behind a receipt that was served.
func (r *Reader) head(ctx context.Context) (mirror.Block, error) {
	header, err := merged(ctx, &r.flights, "head", r.client.LatestBlock)
	if err != nil {
		return mirror.Block{}, err
	}
	return r.remember(header), nil
}

// remember returns the newest block seen so far.
func (r *Reader) remember(header mirror.Block) mirror.Block {
	r.headers.add(header.Number, header)
	r.numbers.add(header.Hash, header.Number)
	r.mu.Lock()
	defer r.mu.Unlock()
	if header.Number >= r.newest.Number {
		r.newest = header
	}
	return r.newest
}

func (r *Reader) headerByNumber(ctx context.Context, number uint64) (mirror.Block, error) {
	return r.headers.load(ctx, number, func(ctx context.Context) (mirror.Block, bool, error) {
		header, err := r.client.BlockByNumber(ctx, number)
		if err == nil {
			r.remember(header)
		}
		return header, true, err
	})
}

func (r *Reader) headerByHash(ctx context.Context, hash common.Hash) (mirror.Block, error) {
	if number, ok := r.numbers.get(hash); ok {
		return r.headerByNumber(ctx, number)
	}
	header, err := r.client.BlockByHash(ctx, hash)
	if err == nil {
		r.remember(header)
	}
	return header, err
}

// header fails with mirror.ErrNotFound for a block that the mirror does not have.
func (r *Reader) header(ctx context.Context, name rpc.BlockNumberOrHash) (mirror.Block, error) {
	if hash, ok := name.Hash(); ok {
		return r.headerByHash(ctx, hash)
	}
	if isHead(name) {
		return r.head(ctx)
	}
	number, _ := name.Number()
	return r.headerByNumber(ctx, uint64(max(number, 0)))
}

// existingHeader is for the methods to which a missing block is an error, and not null.
func (r *Reader) existingHeader(ctx context.Context, name rpc.BlockNumberOrHash) (mirror.Block, error) {
	header, err := r.header(ctx, name)
	if errors.Is(err, mirror.ErrNotFound) {
		return header, errNoHeader
	}
	return header, err
}
