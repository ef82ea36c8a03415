package evm

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
)

// othersFirst is for a second opinion. The provider that gave the first may have lost its rank since, and must not confirm itself.
func (c *Chain) othersFirst(providers []*provider, address common.Address) []*provider {
	first, _ := c.countedBy.Get(address)
	at := max(0, slices.Index(providers, first))
	return slices.Concat(providers[:at], providers[at+1:], providers[at:at+1])
}

// Account implements actors.Chain.
func (c *Chain) Account(ctx context.Context, address common.Address, read sender.ReadAccount) (account sender.Account, err error) {
	providers, err := c.usable(ctx)
	if err != nil {
		return account, err
	}
	awaitHead := func(context.Context) {}
	if read.Prices {
		awaitHead = c.demand.freshHead()
	}
	if read.Exact {
		providers = c.othersFirst(providers, address)
	}
	var latest, pending, block hexutil.Uint64
	var balance *hexutil.Big
	var code hexutil.Bytes
	var calls []link.Call
	for _, part := range []struct {
		wanted bool
		call   link.Call
	}{
		{!read.BalanceOnly, link.NewCall(&latest, "eth_getTransactionCount", address, "latest")},
		{read.Full, link.NewCall(&pending, "eth_getTransactionCount", address, "pending")},
		{read.Full || read.BalanceOnly, link.NewCall(&balance, "eth_getBalance", address, "latest")},
		{read.Code, link.NewCall(&code, "eth_getCode", address, "latest")},
		{read.Block, link.NewCall(&block, "eth_blockNumber")},
	} {
		if part.wanted {
			calls = append(calls, part.call)
		}
	}
	err = c.firstToAnswer(ctx, providers, func(ctx context.Context, p *provider) error {
		_ = p.Do(ctx, link.Read, calls) // each call has its error
		if !read.Exact && !read.BalanceOnly {
			c.countedBy.Add(address, p)
		}
		return p.firstFailure(slices.DeleteFunc(slices.Clone(calls), func(c link.Call) bool {
			// A sender can do without these two.
			return link.IsAnswer(c.Err) && (c.Method == "eth_getCode" || c.Method == "eth_blockNumber")
		}))
	})
	// The head may show that these answers are another chain's.
	if awaitHead(ctx); err == nil {
		_, err = c.usable(ctx)
	}
	account = sender.Account{Latest: uint64(latest), Block: uint64(block), Pending: uint64(pending), Balance: balance.ToInt()}
	_, account.Delegated = types.ParseDelegation(code)
	if err == nil && read.NoOpGas {
		account.NoOpGas, err = chain.NoOpGas(ctx, address, c.Gas)
	}
	return account, err
}
