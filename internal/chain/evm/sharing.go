package evm

import (
	"context"
	"errors"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
)

// Members share what their watchers read: heads, final blocks, prices, and blocks with their receipts. Each judges the
// answers by itself, as it would those of a node that lags. Proofs, counts and second tries are always a member's own calls.

// sharedBlockLife is how old an answer about one given block may be.
const sharedBlockLife = 10 * time.Second

// ShareThrough implements actors.Sharing.
func (c *Chain) ShareThrough(ask func(context.Context, actors.Question) (actors.Answer, error)) {
	for _, p := range c.providers {
		p.ShareThrough(func(ctx context.Context, q link.Question) (link.Answer, error) {
			answer, err := ask(ctx, actors.Question(q))
			return link.Answer(answer), err
		})
	}
}

// Answer implements actors.Sharing.
func (c *Chain) Answer(ctx context.Context, question actors.Question) (actors.Answer, error) {
	for _, p := range c.ranked() {
		if q := link.Question(question); p.Serves(q) {
			answer, err := p.Answer(ctx, q)
			return actors.Answer(answer), err
		}
	}
	return actors.Answer{}, errors.New("the reader does not have that provider, or finds it failing")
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
		oldest = max(shortestPause, min(r.cadence.blockTime, longestForetold)/2)
	}
	return newsSince(r.readAt, oldest)
}
