// Package evm connects the dispatcher to an EVM chain through its JSON-RPC providers.
package evm

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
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
	market        atomic.Pointer[sender.Market]
}

// link is the provider in use, or the reason why there is none. A provider is used only
// once it has shown that it serves the chain that the store was written for.
type link struct {
	provider *provider
	err      error
}

// New prepares the chain's connections. It makes no call.
func New(config Config) (*Chain, error) {
	c := &Chain{config: config, settled: make(chan struct{})}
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

func (c *Chain) provider(ctx context.Context) (*provider, error) {
	select {
	case <-c.settled:
		link := c.link.Load()
		return link.provider, link.err
	case <-ctx.Done():
		return nil, errors.New("the provider has not answered yet")
	}
}

// Account implements actors.Chain.
func (c *Chain) Account(ctx context.Context, address common.Address, read sender.ReadAccount) (sender.Account, error) {
	p, err := c.provider(ctx)
	if err != nil {
		return sender.Account{}, err
	}
	var latest, pending hexutil.Uint64
	var balance *hexutil.Big
	calls := []call{newCall(&latest, "eth_getTransactionCount", address, "latest")}
	if read.Full {
		calls = append(calls, newCall(&pending, "eth_getTransactionCount", address, "pending"), newCall(&balance, "eth_getBalance", address, "latest"))
	}
	err = p.all(ctx, calls...)
	return sender.Account{Latest: uint64(latest), Pending: uint64(pending), Balance: balance.ToInt()}, err
}

// Broadcast implements actors.Chain.
func (c *Chain) Broadcast(ctx context.Context, attempts []storage.Attempt) []sender.Verdict {
	p, err := c.provider(ctx)
	if err == nil && !p.identified.Load() {
		if failed := c.identify(ctx, p); failed != nil {
			err = errors.New(failed.Error()) // not the node's verdict on a transaction
		}
	}
	calls := make([]call, len(attempts))
	for i, attempt := range attempts {
		calls[i] = newCall(new(json.RawMessage), "eth_sendRawTransaction", hexutil.Bytes(attempt.Raw))
		calls[i].Error = err
	}
	if err == nil {
		p.each(ctx, calls)
	}
	verdicts := make([]sender.Verdict, len(attempts))
	for i, attempt := range attempts {
		verdicts[i] = judge(attempt.Hash, calls[i].Error)
	}
	return verdicts
}

// Precheck implements rpcgate.Upstream. The node's own verdict is the check.
func (c *Chain) Precheck(context.Context, common.Address, *types.Transaction) error { return nil }

// Relay implements rpcgate.Upstream.
func (c *Chain) Relay(ctx context.Context, _ common.Address, tx sender.Transaction) sender.Verdict {
	return c.Broadcast(ctx, []storage.Attempt{{Hash: tx.Hash, Raw: tx.Raw}})[0]
}

// Read passes a call upstream. The node's own refusal is a *NodeError.
func (c *Chain) Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error) {
	p, err := c.provider(ctx)
	if err != nil {
		return nil, err
	}
	var result json.RawMessage
	read := newCall(&result, method)
	for _, param := range params {
		read.Args = append(read.Args, param)
	}
	err = p.one(ctx, read)
	return result, err
}
