// Package evm connects the dispatcher to an EVM chain through its JSON-RPC providers.
package evm

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/sender"
)

// Config describes one chain.
type Config struct {
	ID   uint64
	URLs []string
	// FinalityTag is "safe" or "finalized". When it is empty, Confirmations counts blocks instead.
	FinalityTag   string
	Confirmations uint64
	// LegacyFees signs legacy transactions even where blocks have a base fee.
	LegacyFees bool
	// NoMempool sends one transaction at a time, since the chain refuses an early nonce.
	NoMempool bool
	// MaxGas is the most gas that the chain allows one transaction.
	MaxGas       uint64
	PollInterval time.Duration
	// BatchSize is the most calls in one JSON-RPC batch.
	BatchSize int
	Bind      chain.Binder
	Logger    *slog.Logger
}

// Chain implements actors.Chain, and passes wallets' reads upstream.
type Chain struct {
	config    Config
	providers []*provider
	link      atomic.Pointer[link]
	// settled is closed once the first attempt to reach a provider has ended.
	settled chan struct{}
	settle  sync.Once

	blocks        canonical
	blockGasLimit atomic.Uint64
	// sent tells a rebroadcast from a first send. It holds the provider that last took the transaction, if one did.
	sent *lru.Cache[common.Hash, *provider]
}

// link is the provider in use, or the reason why there is none. A provider is used only
// once it has shown that it serves the chain that the store was written for.
type link struct {
	provider *provider
	err      error
}

// New prepares the chain's connections. It makes no call.
func New(config Config) (*Chain, error) {
	c := &Chain{config: config, settled: make(chan struct{}), sent: lru.NewCache[common.Hash, *provider](maxRememberedSends)}
	for _, url := range config.URLs {
		p, err := newProvider(url, config.BatchSize)
		if err != nil {
			return nil, err
		}
		c.providers = append(c.providers, p)
	}
	return c, nil
}

// Close drops idle connections.
func (c *Chain) Close() {
	for _, p := range c.providers {
		p.transport.CloseIdleConnections()
	}
}

func (c *Chain) setLink(p *provider, err error) {
	c.link.Store(&link{p, err})
	c.settle.Do(func() { close(c.settled) })
}

// Account implements actors.Chain.
func (c *Chain) Account(ctx context.Context, address common.Address, read sender.ReadAccount) (account sender.Account, err error) {
	providers, err := c.usable(ctx)
	if err != nil {
		return account, err
	}
	if read.Exact {
		providers = slices.Concat(providers[1:], providers[:1])
	}
	var latest, pending, block hexutil.Uint64
	var balance *hexutil.Big
	var code hexutil.Bytes
	err = c.firstToAnswer(ctx, providers, func(p *provider) error {
		calls := []call{newCall(&latest, "eth_getTransactionCount", address, "latest")}
		if read.Full {
			calls = append(calls, newCall(&pending, "eth_getTransactionCount", address, "pending"),
				newCall(&balance, "eth_getBalance", address, "latest"), newCall(&code, "eth_getCode", address, "latest"), newCall(&block, "eth_blockNumber"))
		}
		p.merged(ctx, &p.reads, calls, 0)
		return firstError(calls)
	})
	account = sender.Account{Latest: uint64(latest), Block: uint64(block), Pending: uint64(pending), Balance: balance.ToInt()}
	_, account.Delegated = types.ParseDelegation(code)
	if err == nil && read.NoOpGas {
		account.NoOpGas, err = chain.NoOpGas(ctx, address, c.Gas)
	}
	return account, err
}

// Read passes a call upstream. The node's own refusal is a *NodeError.
func (c *Chain) Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error) {
	var result json.RawMessage
	read := newCall(&result, method)
	for _, param := range params {
		read.Args = append(read.Args, param)
	}
	providers, err := c.usable(ctx)
	if err != nil {
		return nil, err
	}
	// A stranger can make a read time out, so this counts against no provider.
	for _, p := range providers {
		if err = p.one(ctx, read); isAnswer(err) {
			break
		}
	}
	return result, err
}
