package evm

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/internal/chain/token"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// message leaves out the nonce: some nodes refuse one that lies ahead.
type message struct {
	From  common.Address  `json:"from"`
	To    *common.Address `json:"to,omitempty"`
	Value *hexutil.Big    `json:"value"`
	Data  hexutil.Bytes   `json:"data,omitempty"`
}

func messageOf(from common.Address, intent storage.Intent) message {
	return message{from, intent.To, (*hexutil.Big)(intent.Value), intent.Data}
}

// failureOf returns the refusal of a call for an error that is evidence against it, and otherwise nil.
func failureOf(err error) error {
	switch node, ok := errors.AsType[*link.Error](err); {
	case !ok || node.Kind != link.Refusal || !cannotRun(node):
		return nil
	case ranAndFailed(node):
		return chain.WouldRevert(node.Message, node.Data)
	default:
		return &book.Refusal{Code: book.Unfunded, Message: node.Message}
	}
}

// Call implements token.Caller.
func (c *Chain) Call(ctx context.Context, from common.Address, intent storage.Intent, block *uint64) ([]byte, error) {
	var output hexutil.Bytes
	var failure error
	state := "latest"
	if block != nil {
		state = hexutil.EncodeUint64(*block)
	}
	err := c.withFailover(ctx, func(ctx context.Context, p *provider) error {
		err := p.One(ctx, link.Read, link.NewCall(&output, "eth_call", messageOf(from, intent), state))
		if failure = failureOf(err); failure != nil {
			return nil //nolint:nilerr // The node has answered.
		}
		return p.cannot("eth_call", err)
	})
	return output, errors.Join(err, failure)
}

// HasCode implements token.Caller.
func (c *Chain) HasCode(ctx context.Context, address common.Address) (bool, error) {
	return await[bool](ctx, share(ctx, c, "code "+address.Hex(), func(ctx context.Context, p *provider) (bool, error) {
		var code hexutil.Bytes
		err := p.One(ctx, link.Read, link.NewCall(&code, "eth_getCode", address, "latest"))
		return len(code) > 0, p.cannot("eth_getCode", err)
	}))
}

// Funds implements actors.Chain. Every read names the block, since any two may be answered by two nodes.
func (c *Chain) Funds(ctx context.Context, address common.Address, tokens []common.Address) (book.Funds, error) {
	var latest *block
	var count hexutil.Uint64
	var balance hexutil.Big
	if err := c.withFailover(ctx, func(ctx context.Context, p *provider) error {
		err := p.One(ctx, link.Read, blockByTag(&latest, "latest"))
		return p.checkLatest(latest, err)
	}); err != nil {
		return book.Funds{}, err
	}
	number := max(latest.Number, hexutil.Uint64(c.blocks.extent().tip))

	var reads errgroup.Group
	reads.Go(func() error {
		return c.withFailover(ctx, func(ctx context.Context, p *provider) error {
			calls := []link.Call{link.NewCall(&count, "eth_getTransactionCount", address, number), link.NewCall(&balance, "eth_getBalance", address, number)}
			_ = p.Do(ctx, link.Read, calls) // each call has its error
			return p.firstFailure(calls)
		})
	})
	balances := make([]*big.Int, len(tokens))
	for i, contract := range tokens {
		reads.Go(func() (err error) {
			balances[i], err = token.Balance(ctx, c, contract, address, new(uint64(number)))
			return err
		})
	}
	err := reads.Wait()
	return book.Funds{Count: uint64(count), Block: uint64(number), Coin: balance.ToInt(), Tokens: balances, BaseFee: latest.BaseFee.ToInt()}, err
}

// FinalCount implements actors.Chain. It needs every provider that is in use to answer, and believes the one that shows most.
func (c *Chain) FinalCount(ctx context.Context, address common.Address) (counted sender.FinalCounted, err error) {
	providers, err := c.usable(ctx)
	if err != nil {
		return counted, err
	}
	if counted.Block, err = c.finalNumber(ctx, providers[0]); err != nil {
		return counted, err
	}
	for _, p := range providers {
		var count, pending hexutil.Uint64
		calls := []link.Call{
			link.NewCall(&count, "eth_getTransactionCount", address, hexutil.Uint64(counted.Block)),
			link.NewCall(&pending, "eth_getTransactionCount", address, "pending"),
		}
		if p.Do(ctx, link.Read, calls) != nil {
			return counted, p.firstFailure(calls)
		}
		counted.Count, counted.Pending = max(counted.Count, uint64(count)), max(counted.Pending, uint64(pending))
	}
	return counted, nil
}

func (c *Chain) finalNumber(ctx context.Context, p *provider) (uint64, error) {
	tag, depth := c.config.FinalityTag, uint64(1)
	if tag == "" {
		tag, depth = "latest", c.config.Confirmations
	}
	var top *block
	if err := p.One(ctx, link.Read, blockByTag(&top, tag)); err != nil {
		return 0, err
	}
	if top == nil || uint64(top.Number)+1 < depth {
		return 0, fmt.Errorf("%s has no final block", p.Host)
	}
	return uint64(top.Number) + 1 - depth, nil
}
