package evm

import (
	"context"
	"time"

	"github.com/dispatcher/dispatcher/actors"
)

// Members share what their watchers read: heads, final blocks, prices, and blocks with their receipts. Each judges the
// answers by itself, as it would those of a node that lags. Proofs, counts and second tries are always a member's own calls.

const (
	// sharedBlockLife is how old an answer about one given block may be.
	sharedBlockLife = 10 * time.Second
	// One URL can lead each member to another node, and the reader's may fall behind. So a member with work reads
	// the head and the final block itself every ownReadPause, and goes on alone for laggardPause if its head is ahead.
	ownReadPause, laggardPause = time.Minute, 5 * time.Minute
)

// ShareThrough implements actors.Sharing.
func (c *Chain) ShareThrough(ask func(context.Context, actors.Question) (actors.Answer, error)) {
	for _, p := range c.providers {
		p.ShareThrough(ask)
	}
}

// Answer implements actors.Sharing.
func (c *Chain) Answer(ctx context.Context, question actors.Question) (actors.Answer, error) {
	for _, p := range c.ranked() {
		if p.Serves(question) {
			return p.Answer(ctx, question)
		}
	}
	return actors.Answer{NoProvider: true}, nil
}

// newsSince is the MaxAge of a read that is repeated. Half of the time since the last one cannot bring that one's
// answer again. A member that takes an answer counts its next pause from when that was asked for, so all fall into step.
func newsSince(last time.Time, oldest time.Duration) time.Duration {
	return min(time.Since(last)/2, oldest)
}

// headAge is how old a head from another member's read may be.
func (r *headReader) headAge(watch actors.Watchlist, wishes wishes) time.Duration {
	oldest := idlePause
	switch {
	case r.current == nil || r.failures > 0 || wishes.doubted:
		return 0
	case wishes.noticed:
		oldest = shortestPause / 2
	case wishes.fresh != nil:
		oldest = shortestPause
	case watch.Open > 0:
		oldest = max(shortestPause, r.blockTime()/2)
	}
	return r.blocks.sinceReorg(newsSince(r.readAt, oldest))
}

// checkReader compares the reader's head with the member's own, and sooner if it stands still or has fallen back.
func (r *headReader) checkReader(ctx context.Context, p *provider, head *block, wanted headWanted, isTip bool) {
	still, pause := r.isStill(wanted.watch), ownReadPause
	if still || !isTip {
		pause = lagPatience
	}
	switch {
	case wanted.maxAge == 0 || !p.IsShared():
		r.ownReadAt = time.Now()
	case time.Since(r.ownReadAt) >= pause && (!wanted.watch.IsEmpty() || !isTip):
		r.ownReadAt = time.Now()
		if own, err := latestBlock(ctx, p); err == nil && (lags(head, own, r.blockTime()) || (still && own.Number > head.Number)) {
			r.config.Logger.Warn("the member that reads the chain for all is behind this one, which now reads for itself", "chain", r.config.ID, "provider", p.Host)
			p.StayAlone(laggardPause)
			r.demand.noteDoubt()
		}
	}
}

// tagAge is how old a final block from another member's read may be.
func (s *settler) tagAge() time.Duration {
	if s.tagFailures > 0 || time.Since(s.ownTagAt) >= ownReadPause {
		s.ownTagAt = time.Now()
		return 0
	}
	return s.blocks.sinceReorg(newsSince(s.tagReadAt, longestTagPause/2))
}
