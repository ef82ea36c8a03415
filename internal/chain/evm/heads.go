package evm

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	// idlePause separates reads while nothing waits on the chain. They only keep its health current.
	idlePause = time.Minute
	// failuresUntilDown lets one lost call pass without an outage.
	failuresUntilDown = 2
	// longestQuietPause is for work that has not moved for minutes.
	longestQuietPause = 10 * time.Second
	// saturatedPause leaves a provider's calls to the sends while they wait for its rate limit.
	saturatedPause = 1800 * time.Millisecond
	// maxAskedWithHead is how many receipts are asked for with the head, before any block is known to hold them. It saves a round trip.
	maxAskedWithHead = 2
	// The same is done with a whole block's receipts for a burst, unless it is so large that the head would wait for them.
	leastForNextBlock, mostForNextBlock = 16, 1000
	// maxLeap is how far a head may be from the last, off the chain's pace, before the provider must show again which chain it serves.
	maxLeap = 32
	// rewindPatience is how long the provider may stay below our tip before the tip is taken to be the mistake.
	rewindPatience = 10 * time.Second
)

// outagePause grows slowly, so that an outage lasts for us about a fiftieth longer than for the provider.
var outagePause = retry.Schedule{First: 250 * time.Millisecond, Longest: 15 * time.Second, Growth: 1.02}

// headReader reads the latest block and the price of gas, chooses the provider, and tells whether the chain can be reached.
type headReader struct {
	*watcher
	scanner    *scanner
	subscriber *subscriber
	cadence    cadence
	prices     prices

	current *provider
	// ownReadAt is of the last read that no other member made for this one.
	readAt, ownReadAt time.Time
	failures          int
	// movedAt is when the tip last rose, and belowSince when the provider fell below it.
	movedAt, belowSince time.Time
	// open counts the transactions on their way. It was last seen to be 0 at idleAt, and they last changed at changedAt.
	open              int
	idleAt, changedAt time.Time
	// busySince is from when a read can find one of them.
	busySince time.Time
}

// headWanted is what one read is for.
type headWanted struct {
	watch      actors.Watchlist
	forSigning bool
	maxAge     time.Duration
}

func (r *headReader) run(ctx context.Context) {
	for ctx.Err() == nil {
		watch, wishes := r.observer.Watching(), r.demand.peek()
		r.noteWork(watch, wishes)
		if due := r.nextRead(watch, wishes); time.Now().Before(due) {
			r.demand.wake.sleep(ctx, due)
			continue
		}
		r.demand.beginRead()
		began, wanted := time.Now(), headWanted{watch, wishes.fresh != nil, r.headAge(watch, wishes)}
		r.readAt = began
		if err := r.readFromAny(ctx, wanted); err != nil && ctx.Err() == nil {
			r.fail(err)
		}
		if !wanted.forSigning && began.Sub(r.readAt) > shortestPause {
			continue // another member's head is too old for whoever has begun to wait
		}
		freshFor := shortestPause
		if r.cadence.canForetell() {
			freshFor = r.cadence.blockTime / 2
		}
		if r.failures > 0 || r.prices.isOld(true) {
			freshFor = 0
		}
		r.demand.endRead(time.Now().Add(freshFor))
	}
}

func (r *headReader) noteWork(watch actors.Watchlist, wishes wishes) {
	now := time.Now()
	if watch.Open != r.open {
		r.changedAt = now
	}
	r.open, r.changedAt = watch.Open, later(r.changedAt, wishes.sentAt)
	switch {
	case r.open == 0:
		r.idleAt, r.busySince = now, time.Time{}
	case wishes.sentAt.After(r.idleAt) && (r.busySince.IsZero() || now.Before(r.busySince)):
		r.busySince = now
	case r.busySince.IsZero():
		// Until a node has taken something, only a transaction from before a takeover can be out there.
		r.busySince = now.Add(time.Second)
	}
	r.subscriber.want(r.current, r.open > 0 && now.Sub(r.changedAt) < idlePause)
}

func (r *headReader) nextRead(watch actors.Watchlist, wishes wishes) time.Time {
	due := r.readAt.Add(idlePause)
	switch {
	case r.failures > 0:
		due = r.readAt.Add(outagePause.After(r.failures))
	case wishes.fresh != nil:
		return time.Time{}
	case watch.Open > 0:
		due = r.nextReadForOpen(wishes)
	case watch.Included > 0 && r.config.FinalityTag == "":
		due = r.nextReadForDepth(watch)
	}
	if wishes.doubted || wishes.fresh != nil {
		due = earlier(due, r.readAt.Add(time.Second))
	}
	return due
}

// quietPause thins the reads for work that does not move.
func (r *headReader) quietPause() time.Duration {
	return min(r.readAt.Sub(r.changedAt)/20, longestQuietPause)
}

func (r *headReader) nextReadForOpen(wishes wishes) time.Time {
	if r.config.PollInterval > 0 {
		return r.readAt.Add(r.config.PollInterval)
	}
	due, least := r.cadence.nextRead(r.busySince), r.quietPause()
	switch {
	case wishes.noticed:
		due = r.readAt.Add(min(r.cadence.blockTime/2, shortestPause))
	case r.subscriber.covers(r.readAt):
		due = r.readAt.Add(min(max(2*r.cadence.blockTime, 2*time.Second), longestForetold))
	}
	if r.current != nil && r.current.Limits().Saturated && r.open > maxAskedWithHead {
		least = max(least, saturatedPause)
	}
	// A block that is foretold from a wrong timestamp must not be awaited for long.
	return later(earlier(due, later(r.readAt, r.busySince).Add(longestForetold)), r.readAt.Add(least))
}

// nextReadForDepth is for blocks that wait for their confirmations.
func (r *headReader) nextReadForDepth(watch actors.Watchlist) time.Time {
	known := r.blocks.extent()
	switch {
	case watch.Highest < known.finalBelow:
		return r.readAt.Add(idlePause)
	case r.config.PollInterval > 0:
		return r.readAt.Add(r.config.PollInterval)
	case !r.cadence.steady || time.Since(r.movedAt) > max(4*r.cadence.blockTime, longestTagPause+time.Second):
		return r.readAt.Add(max(shortestPause, 2*r.quietPause()))
	}
	lacking := known.untilFinal(watch.Lowest)
	return r.readAt.Add(min(max(time.Duration(lacking)*r.cadence.blockTime, shortestPause), longestTagPause))
}

// readFromAny gives the providers that are not well a turn too, when all others fail.
func (r *headReader) readFromAny(ctx context.Context, wanted headWanted) error {
	providers := r.ranked()
	for _, p := range r.providers {
		if !slices.Contains(providers, p) {
			providers = append(providers, p)
		}
	}
	return r.firstToAnswer(ctx, providers, func(ctx context.Context, p *provider) error {
		err := r.read(ctx, p, wanted)
		p.setUnwell(err != nil)
		return err
	})
}

func (r *headReader) fail(err error) {
	r.failures++
	head := r.head()
	if head.Up && r.failures < failuresUntilDown && !errors.Is(err, chain.ErrWrongChain) {
		return
	}
	if head.Fault == "" {
		r.config.Logger.Warn("the chain's provider is failing", "chain", r.config.ID, "error", err)
	}
	r.setRoute(nil, err)
	r.report(nil, func(n *news) { n.head.Up, n.head.Fault = false, err.Error() })
}

func (r *headReader) read(ctx context.Context, p *provider, wanted headWanted) error {
	if err := r.ensureIdentity(ctx, p); err != nil {
		return err
	}
	var seen sighting
	watch, calls := wanted.watch, []link.Call{blockByTag(&seen.head, "latest")}
	calls[0].MaxAge = wanted.maxAge
	if watch.Open <= maxAskedWithHead {
		calls = append(calls, seen.askFor(r.observer.Open(maxAskedWithHead))...)
	}
	receiptCalls := len(calls)
	if r.expectsManyReceipts(p, watch) {
		calls = append(calls, link.NewCall(&seen.blockReceipts, getBlockReceipts, hexutil.Uint64(r.cadence.last.number+1)))
		calls[receiptCalls].MaxAge = wanted.maxAge
	}
	quote := r.prices.askIfOld(wanted.forSigning, watch.Open > 0, &calls)
	if quote != nil && wanted.maxAge > 0 {
		calls[len(calls)-1].MaxAge = r.prices.life(wanted.forSigning) / 2
	}
	asked := r.blocks.beginRead()
	_ = p.Do(ctx, link.Head, calls) // each call has its error
	if err := p.checkLatest(seen.head, calls[0].Err); err != nil {
		return err
	}
	if err := r.checkKinship(ctx, p, seen.head); err != nil {
		return err
	}
	asked.at, r.readAt = asked.at.Add(-calls[0].Age), r.readAt.Add(-calls[0].Age)
	if quote != nil {
		quote.age = calls[len(calls)-1].Age
	}
	// The watchlist is taken after the head was read, and a hash is watched before it is broadcast.
	seen.provider, seen.open, seen.unclear = p, r.observer.Watching().Open, p.firstFailure(calls[1:receiptCalls]) != nil
	isTip := r.place(ctx, p, seen.head, asked)
	if err := r.prices.update(ctx, r.Chain, p, seen.head, isTip, quote); err != nil {
		return err
	}
	r.succeed(p, seen.head)
	if isTip {
		r.scanner.take(seen)
	}
	r.probeStandbys(ctx, p, seen.head, watch)
	r.checkReader(ctx, p, seen.head, wanted, isTip)
	return nil
}

// expectsManyReceipts reports whether the next block's receipts are worth asking for with the head, before that block is known to be there.
func (r *headReader) expectsManyReceipts(p *provider, watch actors.Watchlist) bool {
	return watch.Open >= leastForNextBlock && watch.Open <= mostForNextBlock && r.cadence.canForetell() &&
		r.readAt.Sub(r.changedAt) < 2*r.cadence.blockTime && p.hasBlockReceipts() && p.Limits().CallsPerSecond == 0
}

// checkKinship has the provider identified again when its head may be another chain's: a node can be reset between two reads.
func (r *headReader) checkKinship(ctx context.Context, p *provider, head *block) error {
	number, last := uint64(head.Number), r.cadence.last
	known := r.blocks.at(number).hash == head.Hash || (number > 0 && r.blocks.at(number-1).hash == head.ParentHash)
	wild := number > last.number+maxLeap || (number <= last.number && head.time().After(last.time)) || number+maxLeap < last.number
	onPace := r.cadence.fits(stampOf(head)) && head.time().Sub(last.time) <= time.Since(r.cadence.askedAt)+longestForetold
	if r.current == nil || known || onPace || (!wild && p.identifiedWithin(idlePause/2)) {
		return nil
	}
	return r.identify(ctx, p)
}

// place remembers the head, and reports whether it is the tip. A lower one is mostly from a node that lags behind the same URL.
func (r *headReader) place(ctx context.Context, p *provider, head *block, asked reading) (isTip bool) {
	number, before := uint64(head.Number), r.blocks.extent().tip
	if r.blocks.remember(asked, head) != nil {
		r.demand.noteDoubt()
		return false
	}
	if number < r.blocks.extent().tip {
		if r.belowSince.IsZero() {
			r.belowSince = time.Now()
		}
		if time.Since(r.belowSince) < rewindPatience {
			return false
		}
		r.blocks.rewind(number)
		r.cadence = cadence{blockTime: r.cadence.blockTime}
	}
	r.belowSince = time.Time{}
	r.blocks.noteTip(head)
	if number != before {
		r.movedAt = time.Now()
	}
	if r.cadence.last.number == 0 {
		r.measureFrom(ctx, p, head)
	}
	r.cadence.note(stampOf(head), asked.at)
	if depth := r.config.Confirmations; r.config.FinalityTag == "" {
		r.blocks.noteFinal(head, number+2-min(depth, number+2))
	}
	r.traits.noteHead(head)
	return true
}

// measureFrom gives the cadence two earlier blocks, so that the first payment is already read at the chain's pace.
// Without them the pace is learned from later heads. It returns the block before the head, or nil.
func (r *headReader) measureFrom(ctx context.Context, p *provider, head *block) (parent *block) {
	number := uint64(head.Number)
	if number < 2 {
		return nil
	}
	blocks, _ := r.readBlocks(ctx, p, link.Head, slices.Compact([]uint64{max(number, measuredBlocks+1) - measuredBlocks, number - 1}))
	for _, b := range blocks {
		if b != nil {
			r.cadence.measure(stampOf(b))
		}
	}
	return blocks[len(blocks)-1]
}

func (r *headReader) succeed(p *provider, head *block) {
	if fault := r.head().Fault; fault != "" {
		r.config.Logger.Info("the chain's provider is answering", "chain", r.config.ID, "provider", p.Host)
	} else if r.current != nil && r.current != p {
		r.config.Logger.Info("another provider is in use", "chain", r.config.ID, "provider", p.Host)
	}
	first := r.current == nil
	r.current, r.failures = p, 0
	r.setRoute(p, nil)
	r.report(nil, func(n *news) {
		n.head.Up, n.head.Fault = true, ""
		n.head.Market, n.head.Learned = r.prices.market, r.learned(r.cadence.blockTime)
		if first {
			n.head.Number = uint64(head.Number)
		}
	})
	r.wakeSettler.send()
}

func (r *headReader) blockTime() time.Duration { return min(r.cadence.blockTime, longestForetold) }

// isStill reports whether work waits on a head that should have moved.
func (r *headReader) isStill(watch actors.Watchlist) bool {
	return !watch.IsEmpty() && time.Since(r.movedAt) > max(lagPatience, 3*r.blockTime())
}

func (r *headReader) probeStandbys(ctx context.Context, current *provider, head *block, watch actors.Watchlist) {
	blockTime, still := r.blockTime(), r.isStill(watch)
	for _, p := range r.providers {
		if p != current && p.beginProbe(still) {
			r.loops.Go(func() { r.compare(ctx, p, current, head, blockTime) })
		}
	}
}
