package evm

import (
	"context"
	"errors"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/lru"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	getFeeHistory = "eth_feeHistory"
	// tipBlocks is how many blocks are asked for. Geth gives up to 1,024, and reads the receipts of each.
	tipBlocks = 10
	// The percentiles are of a block's gas, in the order of its tips.
	lowPercentile, highPercentile = 10, 80
	// ownShare is the part of a block's gas from which its high percentile may be a tip of ours.
	ownShare = (100 - highPercentile) / 100.0
	// tipsLife is how long the tips count after they were read.
	tipsLife = time.Minute
	// tipsPatience is how long a submit waits for them, and tipsTimeout how long a provider has.
	tipsPatience, tipsTimeout = 2 * time.Second, 10 * time.Second
	// maxOwnBlocks is well above tipBlocks, since receipts also come from old blocks.
	maxOwnBlocks = 256
)

// tipsPause spaces the reads while no provider gives a history.
var tipsPause = retry.Schedule{First: quoteLifeInFlight, Longest: 10 * time.Minute}

// feeHistory has a Reward and a GasUsedRatio for each block from OldestBlock on. An empty block's rewards are 0.
type feeHistory struct {
	OldestBlock  hexutil.Uint64   `json:"oldestBlock"`
	Reward       [][]*hexutil.Big `json:"reward"`
	GasUsedRatio []float64        `json:"gasUsedRatio"`
}

// tips takes the median of the blocks. Those that show nothing of others' bids count for the normal tip, so most must show something.
// Nothing is added to a tip, and no block of mostly our own counts, so what we offer never raises what we will offer.
func (h *feeHistory) tips(ownRatio func(block uint64) float64) sender.Tips {
	var low, high []*big.Int
	for i, rewards := range h.Reward {
		if len(rewards) != 2 || slices.Contains(rewards, nil) || ownRatio(uint64(h.OldestBlock)+uint64(i)) >= ownShare*h.GasUsedRatio[i] {
			continue
		}
		// A tip of 0 is a system transaction's or a builder's own, and pools refuse it.
		if tip := rewards[0].ToInt(); tip.Sign() > 0 {
			low = append(low, tip)
		}
		high = append(high, rewards[1].ToInt())
	}
	var tips sender.Tips
	majority := len(h.Reward)/2 + 1
	if slices.SortFunc(low, (*big.Int).Cmp); len(low) >= majority {
		tips.Low = low[majority-1]
	}
	if slices.SortFunc(high, (*big.Int).Cmp); len(high) >= majority {
		tips.High = high[len(high)-majority]
	}
	return tips
}

// ownGas is what our transactions have used in recent blocks. A receipt that is found twice counts twice, which errs towards the normal tip.
type ownGas struct {
	mu      sync.Mutex
	byBlock lru.BasicLRU[uint64, uint64]
}

func (o *ownGas) note(inclusions []sender.Inclusion) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, inclusion := range inclusions {
		used, _ := o.byBlock.Peek(inclusion.Receipt.BlockNumber)
		o.byBlock.Add(inclusion.Receipt.BlockNumber, used+inclusion.Receipt.GasUsed)
	}
}

func (o *ownGas) in(block uint64) uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	used, _ := o.byBlock.Peek(block)
	return used
}

// tipReader reads the fee history while slow or fast work needs it. It has a loop and requests of its own, so that a provider
// which refuses the method or is slow at it holds up no head.
type tipReader struct {
	*watcher
	readAt   time.Time
	failures int
}

func (r *tipReader) run(ctx context.Context) {
	defer r.tipDemand.endRead(time.Time{})
	for ctx.Err() == nil {
		watch, age := r.observer.Watching(), time.Since(r.readAt)
		if r.tipDemand.peek().fresh != nil || (watch.Open > 0 && watch.SlowOrFast > 0 && age >= r.pause(quoteLifeInFlight)) {
			r.refresh(ctx)
			continue
		}
		if age >= tipsLife && r.head().Tips != (sender.Tips{}) {
			r.report(nil, func(n *news) { n.head.Tips = sender.Tips{} })
		}
		r.tipDemand.wake.sleep(ctx, time.Now().Add(time.Second))
	}
}

func (r *tipReader) pause(usual time.Duration) time.Duration {
	if r.failures > 0 {
		return tipsPause.After(r.failures)
	}
	return usual
}

func (r *tipReader) refresh(ctx context.Context) {
	tips, err := r.read(ctx)
	r.readAt = time.Now()
	if err == nil {
		r.failures = 0
	} else if r.failures++; r.failures == 1 && ctx.Err() == nil {
		r.config.Logger.Warn("no provider gives a fee history, so slow and fast operations offer the normal tip", "chain", r.config.ID, "error", err)
	}
	r.report(nil, func(n *news) { n.head.Tips = tips })
	r.tipDemand.endRead(r.readAt.Add(r.pause(quoteLifeForSigning)))
}

// read makes no call where a tip buys nothing or is not signed. A failure counts against no provider, since all else works without it.
func (r *tipReader) read(ctx context.Context) (sender.Tips, error) {
	providers, err := r.usable(ctx)
	// The first head is reported just after its provider becomes usable, so the market may be unknown.
	head := r.head()
	legacy := head.Market.Tip != nil && head.Market.BaseFee == nil
	if err != nil || legacy || head.Learned.NoMempool || r.config.NoMempool {
		return sender.Tips{}, err
	}
	for i, p := range providers {
		var history *feeHistory
		if history, err = askFeeHistory(inTurn(ctx, i, providers), p); err == nil {
			return r.tipsOf(history), nil
		}
	}
	return sender.Tips{}, err
}

func askFeeHistory(ctx context.Context, p *provider) (*feeHistory, error) {
	ctx, cancel := context.WithTimeout(ctx, tipsTimeout)
	defer cancel()
	var history *feeHistory
	call := link.NewCall(&history, getFeeHistory, hexutil.Uint64(tipBlocks), "latest", []int{lowPercentile, highPercentile})
	call.Rationed = true
	if err := p.One(ctx, link.Read, call); err != nil {
		return nil, p.cannot(getFeeHistory, err)
	}
	if history == nil || len(history.Reward) == 0 || len(history.Reward) != len(history.GasUsedRatio) {
		return nil, p.cannot(getFeeHistory, errors.New("its answer lacks the tips of its blocks"))
	}
	return history, nil
}

func (r *tipReader) tipsOf(history *feeHistory) sender.Tips {
	var gasLimit uint64
	r.traits.change(func() { gasLimit = max(r.traits.blockGasLimit, 1) })
	tips := history.tips(func(block uint64) float64 { return float64(r.ownGas.in(block)) / float64(gasLimit) })
	if least := r.config.LeastTip; least != nil && tips.Low != nil {
		tips.Low = greater(tips.Low, least)
	}
	return tips
}

// wantTips asks for the history to be current. The function that it returns waits a little, until the observer has the tips.
func (c *Chain) wantTips(ctx context.Context) (await func()) {
	awaitTips := c.tipDemand.freshHead()
	ctx, cancel := context.WithTimeout(ctx, tipsPatience)
	return func() {
		defer cancel()
		awaitTips(ctx)
	}
}
