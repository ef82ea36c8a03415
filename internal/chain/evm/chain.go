// Package evm connects the dispatcher to an EVM chain through its JSON-RPC providers.
//
// Providers bill every call, so nothing is read unless some work waits on it. Three loops follow the chain,
// each at its own pace: the head reader brings the latest block and the price of gas, the scanner finds
// receipts, and the settler sees which blocks stay and become final. What they know of blocks is in canonical.
// A fourth reads the fee history, and only for slow or fast work.
package evm

import (
	"context"
	"encoding/json"
	"log/slog"
	"math/big"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
	"golang.org/x/sync/singleflight"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/internal/chain/profile"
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
	// NoMempool keeps transactions in order, since the chain refuses an early nonce.
	NoMempool bool
	// MaxGas is the most gas that the chain allows one transaction.
	MaxGas uint64
	// LeastTip, when set, is offered whatever the node suggests.
	LeastTip *big.Int
	// PollInterval is 0 to read at the pace of the chain's blocks.
	PollInterval time.Duration
	// BatchSize is the most calls in one JSON-RPC batch. CallsPerSecond is each provider's limit, or 0 to learn it.
	BatchSize, CallsPerSecond int
	Learns                    chain.Learnable
	Bind                      chain.Binder
	Logger                    *slog.Logger
	// Transport replaces the network, if it is set.
	Transport http.RoundTripper
}

// Chain implements actors.Chain, and passes wallets' reads upstream.
type Chain struct {
	config    Config
	profile   profile.Profile
	providers []*provider
	route     atomic.Pointer[route]
	// routed is closed once the first attempt to reach a provider has ended.
	routed    chan struct{}
	routeOnce sync.Once

	blocks *canonical
	young  youngBlocks
	traits traits
	demand demand
	// tipDemand is to the tip reader what demand is to the head reader.
	tipDemand demand
	ownGas    ownGas
	// wakeSettler follows anything that gives the settler work.
	wakeSettler signal
	// shared merges equal reads that are made at the same time.
	shared singleflight.Group
	// sent tells a rebroadcast from a first send. It holds the provider that last took the transaction, if one did.
	sent *lru.Cache[common.Hash, *provider]
	// countedBy holds the provider that last gave an address's count.
	countedBy *lru.Cache[common.Address, *provider]
}

// New prepares the chain's connections. It makes no call.
func New(config Config) (*Chain, error) {
	c := &Chain{
		config: config, profile: profile.Of(config.ID), routed: make(chan struct{}), wakeSettler: newSignal(),
		demand: demand{wake: newSignal()}, sent: lru.NewCache[common.Hash, *provider](maxRememberedSends),
		countedBy: lru.NewCache[common.Address, *provider](maxRememberedSends),
		tipDemand: demand{wake: newSignal()}, ownGas: ownGas{byBlock: lru.NewBasicLRU[uint64, uint64](maxOwnBlocks)},
	}
	c.blocks = newCanonical(c.linkedDepth(), c.wakeSettler)
	for _, url := range config.URLs {
		l, err := link.New(link.Config{
			URL: url, MaxBatch: config.BatchSize, CallsPerSecond: config.CallsPerSecond,
			IsNodesWord: isNodesWord, OnNotice: c.demand.noteNotice, Transport: config.Transport,
		})
		if err != nil {
			return nil, err
		}
		c.providers = append(c.providers, &provider{Link: l})
	}
	return c, nil
}

// Close ends the connections.
func (c *Chain) Close() {
	for _, p := range c.providers {
		p.Close()
	}
}

// everydayMethods are refused in the words of a rate limit only when there is one. An anonymous client can have others refused so at will.
var everydayMethods = []string{
	"eth_blockNumber", "eth_call", "eth_estimateGas", "eth_gasPrice", "eth_getBalance", "eth_getBlockByHash", getBlock, "eth_getCode",
	"eth_getTransactionByHash", "eth_getTransactionCount", "eth_getTransactionReceipt", "eth_maxPriorityFeePerGas",
}

// Read passes a call upstream. An error of the provider's implements rpc.Error.
func (c *Chain) Read(ctx context.Context, method string, params []json.RawMessage) (result json.RawMessage, first error) {
	args := make([]any, len(params))
	for i, param := range params {
		args[i] = param
	}
	providers, err := c.usable(ctx)
	if err != nil {
		return nil, err
	}
	// An anonymous client can make a read fail, so this counts against no provider.
	for i, p := range providers {
		call := link.NewCall(&result, method, args...)
		call.Rationed = anonymous.Is(ctx) && !slices.Contains(everydayMethods, method)
		err := p.One(inTurn(ctx, i, providers), link.Read, call)
		if err == nil || isRecognised(err) {
			return result, err
		}
		if first == nil || (link.IsAnswer(err) && !link.IsAnswer(first)) {
			first = err
		}
	}
	return nil, first
}

// signal wakes a loop. It never blocks, and several count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep ends at that time or at the signal, and after a second at the latest: the observer's work changes unannounced.
func (s signal) sleep(ctx context.Context, until time.Time) {
	timer := time.NewTimer(min(time.Until(until), time.Second))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-s:
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
