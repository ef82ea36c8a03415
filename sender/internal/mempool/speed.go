package mempool

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// These count in a normal operation's time until its bump.
const (
	fastBumpDivisor  = 2
	slowBumpMultiple = 4
	// slowPatience is how long a slow operation stays slow while none of its sender's is mined.
	slowPatience = 8
)

// hurry is where the open slots are that those before them must not hold up.
type hurry struct {
	// normalBelow is the highest nonce that is not slow.
	normalBelow uint64
	// fast has the nonces of the fast ones, in order.
	fast []uint64
}

// noteHurry looks a little past the window, which may hold a single nonce. Those further back show by the last of them.
func (p *pricer) noteHurry() {
	open, end := p.in.Slots.Open, p.window.end()
	p.hurry = hurry{fast: p.hurry.fast[:0]}
	for s := range open.All {
		if s.Nonce >= end+guaranteedWindow {
			break
		}
		if s.Speed != storage.Slow {
			p.hurry.normalBelow = s.Nonce
		}
		if s.Speed == storage.Fast {
			p.hurry.fast = append(p.hurry.fast, s.Nonce)
		}
	}
	if last := open.Last(); last != nil && last.Speed != storage.Slow {
		p.hurry.normalBelow = last.Nonce
	}
}

// isJustBeforeFast is limited to a few nonces, so that one fast operation does not raise the price of a whole backlog.
func (h *hurry) isJustBeforeFast(nonce uint64) bool {
	next, _ := slices.BinarySearch(h.fast, nonce+1)
	return next < len(h.fast) && h.fast[next]-nonce <= guaranteedWindow
}

// speedOf is the speed of the slot's next attempt. The first has its own. One that is not mined takes that of the work which it holds up.
func (p *pricer) speedOf(s *slots.Slot) storage.Speed {
	switch {
	case !p.in.Env.Traits.Pools:
		return storage.Normal
	case len(s.Attempts) == 0 && s.Cancellation == nil:
		return s.Speed
	case s.Speed == storage.Fast || p.hurry.isJustBeforeFast(s.Nonce):
		return storage.Fast
	case s.Speed == storage.Slow && p.mayStaySlow(s):
		return storage.Slow
	}
	return storage.Normal
}

// mayStaySlow is false once the slot holds up other work, is to be cancelled or bumped on request, is refused, or has waited long enough.
func (p *pricer) mayStaySlow(s *slots.Slot) bool {
	if s.Nonce < p.hurry.normalBelow || s.Cancellation != nil || s.IsDeliberate() || p.notes.Of(s).lastRefusal != "" {
		return false
	}
	e := p.in.Env
	return min(e.Since(s.Attempts[0].CreatedAt), e.Since(p.in.Slots.IncludedAt())) < slowPatience*e.Config.BumpAfter
}

// marketFor is the market at the slot's speed, and no lower than the floor.
func (p *pricer) marketFor(s *slots.Slot) msg.Market {
	e, speed := p.in.Env, p.speedOf(s)
	if speed == storage.Normal {
		return e.Head.Market
	}
	tips := e.Head.Tips
	// That the history is not known, as after a restart, is no reason to raise a slow one.
	if tips.Low == nil && len(s.Attempts) > 0 {
		tips.Low = s.Newest().Fees.Tip
	}
	return p.floor.raise(fees.AtSpeed(e.Suggested, tips, speed))
}

// leastMarketFor is the market that the slot must meet to count as paying enough. A fast one under a low ceiling is not stuck.
func (p *pricer) leastMarketFor(s *slots.Slot) msg.Market {
	if p.speedOf(s) == storage.Slow {
		return p.marketFor(s)
	}
	return p.in.Env.Head.Market
}

// bumpAfter is how long the slot's attempt may go unmined.
func (p *pricer) bumpAfter(s *slots.Slot) time.Duration {
	usual := p.in.Env.Config.BumpAfter
	switch p.speedOf(s) {
	case storage.Fast:
		return usual / fastBumpDivisor
	case storage.Slow:
		return usual * slowBumpMultiple
	default:
		return usual
	}
}
