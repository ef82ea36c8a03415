package evm

import (
	"context"
	"math/big"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/chain/profile"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// An attempt is bumped once that many blocks have passed it by, within these bounds.
	blocksUntilBump           = 4
	soonestBump, latestBump   = 10 * time.Second, 45 * time.Second
	soonestResend, lateResend = 10 * time.Second, 30 * time.Second
)

// traits is what a chain's blocks and refusals have shown of its rules.
type traits struct {
	mu            sync.Mutex
	blockGasLimit uint64
	nitro         bool
	amsterdam     bool
	// refusesEarly is set once a node has refused a nonce only for coming early, until one shows that it keeps a pool.
	refusesEarly bool
	// estimateTrouble is set while no provider serves estimates.
	estimateTrouble string
	// stride is how many transactions go at once to a chain with no mempool.
	stride int
	// These follow from the chain's usual price, and are nil until that is recorded.
	maxFeePerGas, maxFee *big.Int
}

func (t *traits) change(edit func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit()
}

func (t *traits) noteHead(head *block) {
	t.change(func() {
		t.blockGasLimit = uint64(head.GasLimit)
		t.nitro = len(head.SendRoot) > len("null")
		t.amsterdam = len(head.AccessListHash) > len("null")
	})
}

func (c *Chain) lacksMempool() bool {
	c.traits.mu.Lock()
	defer c.traits.mu.Unlock()
	return c.config.NoMempool || (c.config.Learns.Mempool && (c.traits.nitro || c.traits.refusesEarly))
}

func (c *Chain) isAmsterdam() bool {
	c.traits.mu.Lock()
	defer c.traits.mu.Unlock()
	return c.profile.Amsterdam || c.traits.amsterdam
}

// maxGas is the most that one transaction may have.
func (c *Chain) maxGas() uint64 {
	c.traits.mu.Lock()
	defer c.traits.mu.Unlock()
	if limit := c.traits.blockGasLimit; limit > 0 && !c.profile.MixedBlocks {
		return min(c.config.MaxGas, limit)
	}
	return c.config.MaxGas
}

// noteUsualPrice sets the ceilings of a chain that is not known. They rest on the first price that the store
// recorded: ceilings that followed the market, or a restart during a spike, would be none.
func (c *Chain) noteUsualPrice(ctx context.Context, market sender.Market) {
	var known bool
	if c.traits.change(func() { known = c.traits.maxFeePerGas != nil }); known || !c.config.Learns.MaxFeePerGas {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// While the store is away, the usual ceilings hold.
	if recorded, err := c.config.Bind(ctx, storage.Chain{ID: c.config.ID, UsualPrice: market.Price()}); err == nil && recorded.UsualPrice != nil {
		c.traits.change(func() { c.traits.maxFeePerGas, c.traits.maxFee = profile.CeilingsAt(recorded.UsualPrice) })
	}
}

// learned returns the rules that the configuration has left to the chain. The block time is 0 when it is not known.
func (c *Chain) learned(blockTime time.Duration) sender.Learned {
	learns := c.config.Learns
	learned := sender.Learned{BlockTime: min(blockTime, longestForetold), MaxGas: c.maxGas(), NoMempool: c.lacksMempool()}
	if learns.BumpAfter && blockTime > 0 {
		learned.BumpAfter = min(max(blocksUntilBump*learned.BlockTime, soonestBump), latestBump)
	}
	if learns.RebroadcastAfter {
		learned.RebroadcastAfter = min(max(5*learned.BlockTime/2, soonestResend), lateResend)
	}
	c.traits.change(func() {
		if learned.MaxFeePerGas = c.traits.maxFeePerGas; learns.MaxFee {
			learned.MaxFee = c.traits.maxFee
		}
	})
	return learned
}
