package reads

import (
	"context"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/mirror"
)

// subject is the address that a read of state is about, and the end of the block named. That is zero for the head.
func (r *Reader) subject(ctx context.Context, args arguments, blockIndex int) (common.Address, mirror.Timestamp, error) {
	address, err := required[common.Address](args, 0, "address")
	if err != nil {
		return address, 0, err
	}
	name, err := optional(args, blockIndex, "block", latest)
	if err != nil || isHead(name) {
		return address, 0, err
	}
	header, err := r.existingHeader(ctx, name)
	return address, header.To, err
}

func (r *Reader) getBalance(ctx context.Context, args arguments) (*hexutil.Big, error) {
	address, at, err := r.subject(ctx, args, 1)
	if err != nil {
		return nil, err
	}
	if at == 0 {
		account, err := r.client.Account(ctx, hexutil.Encode(address[:]))
		return hexBig(wei(account.Balance)), unlessMissing(err)
	}
	balance, err := r.client.BalanceAt(ctx, hexutil.Encode(address[:]), at)
	return hexBig(wei(max(balance, 0))), unlessMissing(err)
}

func (r *Reader) getTransactionCount(ctx context.Context, args arguments) (hexutil.Uint64, error) {
	address, at, err := r.subject(ctx, args, 1)
	if err != nil {
		return 0, err
	}
	if at == 0 {
		count, err := r.count(ctx, address)
		return hexutil.Uint64(count), err
	}
	nonce, err := r.client.NonceAt(ctx, hexutil.Encode(address[:]), at)
	return hexutil.Uint64(nonce), unlessMissing(err)
}

func (r *Reader) getStorageAt(ctx context.Context, args arguments) (common.Hash, error) {
	text, err := required[string](args, 1, "slot")
	if err != nil {
		return common.Hash{}, err
	}
	// Like geth, this takes hex of any length up to a word.
	digits := strings.TrimPrefix(text, "0x")
	var slot common.Hash
	if slot.UnmarshalText([]byte("0x"+strings.Repeat("0", max(0, 2*common.HashLength-len(digits)))+digits)) != nil {
		return common.Hash{}, invalid(1, "slot", errors.New("expected hex of at most 32 bytes"))
	}
	address, at, err := r.subject(ctx, args, 2)
	if err != nil {
		return common.Hash{}, err
	}
	value, err := r.client.Storage(ctx, address, slot, at)
	return value, unlessMissing(err)
}
