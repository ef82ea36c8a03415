package evm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	// idleInterval is the least time between polls while no transaction is watched.
	idleInterval = 2 * time.Second
	// marketInterval is the least time between reads of the going tip.
	marketInterval = time.Second
	// maxCatchUp is the most blocks that are read to catch up. Beyond it the watcher skips
	// to the head, and senders find what it missed by asking for their receipts.
	maxCatchUp = 2048
	// maxBlocksPerStep bounds the blocks held at once.
	maxBlocksPerStep = 50
	// failuresUntilDown lets one lost call pass without an outage.
	failuresUntilDown = 2
)

// watcher follows the chain by block number, since filters live on a single node.
type watcher struct {
	*Chain
	observer actors.Observer
	head     sender.Head

	current  *provider
	failures int
	polledAt time.Time
	// seen is the last block number that the provider reported.
	seen       uint64
	belowSince time.Time
	baseFee    *big.Int
	marketAt   time.Time
	finalityAt time.Time
	// taggedAhead is a final block that the watcher has not reached yet.
	taggedAhead *block
}

// Follow implements actors.Chain.
func (c *Chain) Follow(ctx context.Context, observer actors.Observer) {
	w := &watcher{Chain: c, observer: observer, current: c.providers[0]}
	var monitors sync.WaitGroup
	defer monitors.Wait()
	if len(c.providers) > 1 {
		for _, p := range c.providers {
			monitors.Go(func() { c.monitor(ctx, p) })
		}
	}
	ticker := time.NewTicker(c.config.PollInterval)
	defer ticker.Stop()
	for {
		if !observer.Idle() || w.failures > 0 || time.Since(w.polledAt) >= idleInterval {
			w.polledAt = time.Now()
			w.choose()
			if err := w.poll(ctx, w.current); err == nil {
				w.failures = 0
			} else if ctx.Err() == nil {
				w.fail(err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// choose moves to the best provider that is well, if any is known to be.
func (w *watcher) choose() {
	ranked := w.ranked()
	// During an outage every provider gets its turn.
	if len(ranked) == 0 || ranked[0] == w.current || w.head.Fault != "" {
		return
	}
	w.current, w.seen = ranked[0], math.MaxUint64 // so its chain is compared with ours
	if w.head.Up {
		w.config.Logger.Info("another provider is in use", "chain", w.config.ID, "provider", w.current.host)
		w.setLink(w.current, nil)
	}
}

func (w *watcher) fail(err error) {
	// One provider's failure is no outage while another is trusted.
	for _, other := range w.ranked() {
		if _, trusted := other.standing(); trusted && other != w.current {
			w.demote(w.current, err.Error())
			w.polledAt = time.Time{}
			return
		}
	}
	w.failures++
	if w.head.Up && w.failures < failuresUntilDown && !errors.Is(err, chain.ErrWrongChain) {
		return
	}
	if w.head.Fault == "" {
		w.config.Logger.Warn("the chain's provider is failing", "chain", w.config.ID, "error", err)
	}
	w.current = w.providers[(slices.Index(w.providers, w.current)+1)%len(w.providers)]
	w.setLink(nil, err)
	if w.head.Fault != err.Error() {
		w.head.Up, w.head.Fault = false, err.Error()
		w.observer.Observe(w.head, nil)
	}
}

func (w *watcher) poll(ctx context.Context, p *provider) error {
	var reported hexutil.Uint64
	if err := p.one(ctx, newCall(&reported, "eth_blockNumber")); err != nil {
		return err
	}
	latest := uint64(reported)
	// A head that falls back or leaps is a lagging node, a reorg, or another chain.
	if !p.identified.Load() || w.failures > 0 || latest < w.seen || latest-w.seen > maxBlocksPerStep {
		if err := w.identify(ctx, p); err != nil {
			return err
		}
		if err := w.rewindIfForked(ctx, p, latest); err != nil {
			return err
		}
	}
	w.seen = latest
	w.doubtOwnHead(latest)
	for {
		before := w.head
		receipts, more, err := w.step(ctx, p, latest)
		if err != nil {
			return err
		}
		if err := w.report(ctx, p, before, receipts); err != nil || !more {
			return err
		}
	}
}

// doubtOwnHead begins anew when the provider stays below every remembered block, since those may have been the mistake.
func (w *watcher) doubtOwnHead(latest uint64) {
	switch {
	case !w.blocks.at(latest).forgotten:
		w.belowSince = time.Time{}
	case w.belowSince.IsZero():
		w.belowSince = time.Now()
	case time.Since(w.belowSince) >= lagPatience:
		w.abandon(0)
		w.taggedAhead = nil
	}
}

func (w *watcher) rewindIfForked(ctx context.Context, p *provider, latest uint64) error {
	at := w.blocks.at(latest)
	if !at.known {
		return nil
	}
	var b *block
	if err := p.one(ctx, blockByNumber(&b, latest)); err != nil {
		return err
	}
	if b != nil && b.Hash != at.hash {
		w.abandon(latest)
	}
	return nil
}

func (w *watcher) abandon(number uint64) {
	w.blocks.abandon(number)
	w.head.Reorgs++
	w.head.FinalBelow = min(w.head.FinalBelow, number)
}

// step reads the next few blocks up to latest, and returns the watched receipts in them.
func (w *watcher) step(ctx context.Context, p *provider, latest uint64) (receipts []*receipt, more bool, err error) {
	tip, tipHash, linked := w.blocks.tip()
	if linked && latest <= tip {
		return nil, false, nil
	}
	from := tip + 1
	// Idle is asked after the head was read, and a hash is watched before it is broadcast.
	if !linked || from < latest && (latest-tip > maxCatchUp || w.observer.Idle()) {
		from, linked = latest, false
	}
	blocks := make([]*block, min(latest-from+1, maxBlocksPerStep))
	calls := make([]call, len(blocks))
	for i := range blocks {
		calls[i] = blockByNumber(&blocks[i], from+uint64(i))
	}
	if err := p.all(ctx, calls...); err != nil {
		return nil, false, err
	}
	for i, b := range blocks {
		switch {
		case b == nil || uint64(b.Number) != from+uint64(i):
			return receipts, false, nil // another node behind the URL is not there yet
		case linked && b.ParentHash != tipHash && i > 0:
			return receipts, false, nil // the chain changed under the batch
		case linked && b.ParentHash != tipHash:
			w.abandon(tip)
			return nil, true, nil
		}
		watched := slices.DeleteFunc(b.Transactions, func(hash common.Hash) bool { return !w.observer.Watches(hash) })
		if len(watched) > 0 {
			receipts = append(receipts, receiptsInBlock(ctx, p, b.Hash, watched)...)
		}
		w.blocks.push(b)
		w.blockGasLimit.Store(uint64(b.GasLimit))
		w.head.Number, w.baseFee = uint64(b.Number), b.BaseFee.ToInt()
		tipHash, linked = b.Hash, true
	}
	return receipts, w.head.Number < latest, nil
}

// report brings finality and prices up to date, and tells the observer what has changed.
func (w *watcher) report(ctx context.Context, p *provider, before sender.Head, receipts []*receipt) error {
	if _, _, linked := w.blocks.tip(); !linked {
		return nil
	}
	moved := w.head.Number != before.Number || w.head.Reorgs != before.Reorgs || !before.Up
	err := errors.Join(w.readFinality(ctx, p, moved), w.readMarket(ctx, p, moved))
	if err == nil && !w.head.Up {
		if w.head.Fault != "" {
			w.config.Logger.Info("the chain's provider is answering", "chain", w.config.ID, "provider", p.host)
		}
		w.head.Up, w.head.Fault = true, ""
		w.setLink(p, nil)
	}
	var inclusions []sender.Inclusion
	for _, r := range receipts {
		if inclusion, ok := r.inclusion(w.blocks.at(uint64(r.BlockNumber))); ok {
			inclusions = append(inclusions, inclusion)
		}
	}
	if w.head != before || len(inclusions) > 0 {
		w.observer.Observe(w.head, inclusions)
	}
	return err
}

func (w *watcher) readFinality(ctx context.Context, p *provider, moved bool) error {
	finalBelow := w.head.FinalBelow
	switch {
	case w.config.FinalityTag == "":
		tip, _, _ := w.blocks.tip()
		finalBelow = tip + 2 - min(w.config.Confirmations, tip+2)
	case moved || time.Since(w.finalityAt) >= idleInterval:
		w.finalityAt = time.Now()
		tagged, err := w.taggedBlock(ctx, p)
		if err != nil {
			return err
		}
		finalBelow = max(finalBelow, w.vouchedBelow(tagged))
	}
	w.head.FinalBelow = finalBelow
	w.blocks.setFinalBelow(finalBelow)
	return nil
}

// vouchedBelow returns how far the tagged block proves our chain final. On a fast chain
// the tag is always past the head that was read before it, so it is kept until we get there.
func (w *watcher) vouchedBelow(tagged *block) (below uint64) {
	candidates := []*block{w.taggedAhead, tagged}
	w.taggedAhead = nil
	for _, b := range candidates {
		if b == nil {
			continue
		}
		switch at := w.blocks.at(uint64(b.Number)); {
		case at.forgotten, at.known && at.hash == b.Hash:
			below = max(below, uint64(b.Number)+1)
		case !at.known && (w.taggedAhead == nil || b.Number < w.taggedAhead.Number):
			w.taggedAhead = b
		}
	}
	return below
}

func (w *watcher) readMarket(ctx context.Context, p *provider, moved bool) error {
	baseFee := w.baseFee
	if w.config.LegacyFees {
		baseFee = nil
	}
	market := &w.head.Market
	sameKind := (baseFee == nil) == (market.BaseFee == nil)
	if age := time.Since(w.marketAt); market.Tip != nil && sameKind && (age < marketInterval || !moved && age < callTimeout) {
		market.BaseFee = baseFee
		return nil
	}
	tip, err := goingTip(ctx, p, baseFee)
	if err != nil {
		return fmt.Errorf("reading the gas price: %w", err)
	}
	*market, w.marketAt = sender.Market{BaseFee: baseFee, Tip: tip}, time.Now()
	return nil
}

// goingTip returns the whole gas price when baseFee is nil.
func goingTip(ctx context.Context, p *provider, baseFee *big.Int) (*big.Int, error) {
	var price hexutil.Big
	if baseFee == nil {
		err := p.one(ctx, newCall(&price, "eth_gasPrice"))
		return price.ToInt(), err
	}
	err := p.one(ctx, newCall(&price, "eth_maxPriorityFeePerGas"))
	if node, refused := errors.AsType[*NodeError](err); !refused || node.isOutage() {
		return price.ToInt(), err
	}
	// A node without that method still gives the sum of base fee and tip.
	sum, err := goingTip(ctx, p, nil)
	if sum.Sub(sum, baseFee).Sign() < 0 {
		sum.SetInt64(0)
	}
	return sum, err
}
