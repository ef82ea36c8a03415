package reads

import (
	"cmp"
	"context"
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/mirror"
)

const (
	// settled is the age at which every replica of the mirror is taken to have a block.
	settled = time.Minute
	// The overheads stand for the fixed fields of a cached value.
	executionOverhead = 1024
	cachedLogOverhead = 256
)

// execution is a result that reached the EVM, with its logs. Nothing else is ever cached or served,
// since a hash that failed before execution can still succeed. It is shared, so never changed.
type execution struct{ mirror.Result }

func (e *execution) size() int {
	size := executionOverhead + len(e.Input) + len(e.ErrorMessage) + len(e.AccessList) + len(e.AuthorizationList)
	for _, log := range e.Logs {
		size += cachedLogOverhead + len(log.Topics)*common.HashLength + len(log.Data)
	}
	return size
}

func contentSize(content []*execution) int {
	size := executionOverhead
	for _, e := range content {
		size += e.size()
	}
	return size
}

// execution returns nil for a hash that has not executed. Reads of one hash are not merged: a caller
// who knows that the mirror has passed some moment must not get the answer of an earlier read.
func (r *Reader) execution(ctx context.Context, hash common.Hash) (*execution, error) {
	if e, ok := r.results.get(hash); ok {
		return e, nil
	}
	result, err := r.client.Result(ctx, hash)
	if errors.Is(err, mirror.ErrNotFound) {
		return r.sighted(ctx, hash)
	}
	if err != nil || !result.Executed() {
		return nil, err
	}
	r.counts.note(result)
	e := &execution{result}
	if !result.Partial {
		r.results.add(hash, e)
	}
	return e, nil
}

// sighted finds a transaction that has only logs. Searching the logs for every unknown hash
// would double the cost of waiting for a receipt, so it must have been named to a client before.
func (r *Reader) sighted(ctx context.Context, hash common.Hash) (*execution, error) {
	number, ok := r.sightings.get(hash)
	if !ok {
		return nil, nil
	}
	header, err := r.headerByNumber(ctx, number)
	if err != nil {
		return nil, unlessMissing(err)
	}
	content, err := r.content(ctx, header)
	if i := slices.IndexFunc(content, func(e *execution) bool { return e.Hash == hash }); i >= 0 {
		return content[i], nil
	}
	return nil, err
}

// content lists what a block executed, in order.
func (r *Reader) content(ctx context.Context, header mirror.Block) ([]*execution, error) {
	return r.contents.load(ctx, header.Number, func(ctx context.Context) ([]*execution, bool, error) {
		if header.Count == 0 && header.GasUsed == 0 {
			return nil, true, nil
		}
		results, err := r.client.Results(ctx, header.From-1, header.To)
		if err != nil {
			return nil, false, err
		}
		logs, err := r.client.Logs(ctx, mirror.LogFilter{After: header.From - 1, Through: header.To})
		if err != nil {
			return nil, false, err
		}
		isOld := r.now().Sub(header.To.Time()) > settled
		if len(logs) == 0 && header.Bloom != (types.Bloom{}) && !isOld {
			return nil, false, mirror.ErrBehind
		}
		var gas uint64
		for _, result := range results {
			gas += result.GasUsed
		}
		r.sight(logs)
		r.counts.note(results...)
		// A replica that lacks the block lists nothing, and that must not be kept.
		return assemble(results, logs), gas >= header.GasUsed || isOld, nil
	})
}

func (r *Reader) sight(logs []mirror.Log) {
	for _, log := range logs {
		r.sightings.add(log.TransactionHash, log.BlockNumber)
	}
}

func assemble(results []mirror.Result, logs []mirror.Log) []*execution {
	var content []*execution
	byHash := make(map[common.Hash]*execution)
	for _, result := range results {
		if result.Executed() && byHash[result.Hash] == nil {
			result.Logs = nil
			byHash[result.Hash] = &execution{result}
			content = append(content, byHash[result.Hash])
		}
	}
	for _, log := range logs {
		e := byHash[log.TransactionHash]
		if e == nil {
			e = synthetic(log)
			byHash[e.Hash], content = e, append(content, e)
		}
		e.Logs = append(e.Logs, log)
	}
	slices.SortStableFunc(content, func(a, b *execution) int { return cmp.Compare(a.Index, b.Index) })
	return content
}

// synthetic stands for a native token's transfer, which has logs but never saw the EVM.
func synthetic(log mirror.Log) *execution {
	zero := new(big.Int)
	return &execution{mirror.Result{
		Hash: log.TransactionHash, BlockHash: log.BlockHash, BlockNumber: log.BlockNumber, Index: log.TransactionIndex,
		Timestamp: log.Timestamp, Status: "SUCCESS", Address: &log.Address,
		ChainID: zero, Value: zero, V: zero, R: zero, S: zero, GasPrice: zero, MaxFeePerGas: zero, MaxPriorityFeePerGas: zero,
	}}
}
