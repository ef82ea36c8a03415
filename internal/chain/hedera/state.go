package hedera

import (
	"context"
	"errors"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/hedera/reads"
	"github.com/dispatcher/dispatcher/internal/chain/token"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// asFailure turns the error of a call that the mirror has run into its refusal.
func asFailure(err error) error {
	failed, ok := errors.AsType[rpc.DataError](err)
	if !ok {
		return err
	}
	if strings.HasPrefix(failed.Error(), "insufficient funds") {
		return &book.Refusal{Code: book.Unfunded, Message: failed.Error()}
	}
	refusal := &book.Refusal{Code: book.WouldRevert, Message: failed.Error()}
	returned, _ := failed.ErrorData().(string)
	if reason, data := reads.DecodeRevert(returned); data != nil {
		refusal.Message, refusal.RevertData = "execution reverted: "+reason, data
	}
	return refusal
}

// Call implements token.Caller.
func (c *Chain) Call(ctx context.Context, from common.Address, intent storage.Intent, block *uint64) ([]byte, error) {
	output, err := c.reader.Call(ctx, from, intent, block)
	return output, asFailure(err)
}

// HasCode implements token.Caller.
func (c *Chain) HasCode(ctx context.Context, address common.Address) (bool, error) {
	return c.reader.IsContract(ctx, address)
}

// Funds implements actors.Chain. The mirror keeps no history of nonces, so its latest state is read, after a block that says how far the mirror is.
// The account may come from a replica that lacks that block, so Block is the one in which the balance last changed.
func (c *Chain) Funds(ctx context.Context, address common.Address, tokens []common.Address) (book.Funds, error) {
	began := time.Now()
	latest, err := c.mirror.LatestBlock(ctx)
	if err != nil {
		return book.Funds{}, err
	}
	account, err := c.account(ctx, address, 0)
	if err != nil {
		return book.Funds{}, err
	}
	funds := book.Funds{Count: account.EthereumNonce, Coin: wei(account.Balance), Tokens: make([]*big.Int, len(tokens)), Behind: max(0, began.Sub(latest.To.Time()))}
	if funds.Block, err = c.mirror.BlockOfBalance(ctx, account, latest); err != nil || len(tokens) == 0 {
		return funds, err
	}
	for i, contract := range tokens {
		if funds.Tokens[i], err = token.Balance(ctx, c, contract, address, nil); err != nil {
			return funds, err
		}
	}
	// An import in between has lowered the tokens by payments that the count lacks. That may admit, but not refuse.
	after, err := c.account(ctx, address, 0)
	if after.EthereumNonce != funds.Count {
		funds.Behind = time.Hour
	}
	return funds, err
}

// FinalCount implements actors.Chain. A consensus node's count is as new as can be, and final.
func (c *Chain) FinalCount(ctx context.Context, address common.Address) (sender.FinalCounted, error) {
	account, err := c.Account(ctx, address, sender.ReadAccount{Exact: true})
	if err == nil && !account.Exact {
		err = errors.New(account.WhyNotExact.Message)
	}
	return sender.FinalCounted{Block: math.MaxUint64, Count: account.Pending}, err
}

// ProbeCount is the mirror's count of the address, which costs the payer nothing.
func (c *Chain) ProbeCount(ctx context.Context, address common.Address) (uint64, error) {
	account, err := c.account(ctx, address, 0)
	return account.EthereumNonce, err
}
