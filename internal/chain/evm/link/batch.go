package link

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
)

// usualBatchLimit is what public endpoints take, and so the first size to try after a refusal.
const usualBatchLimit = 10

// retrial is when a size that was refused is tried again. The refusal may have had another cause, or the plan may have changed.
var retrial = retry.Schedule{First: 5 * time.Second, Longest: time.Hour, Growth: 8}

// batchSize finds the largest batch that a provider takes, by bisection: passed < refused.
type batchSize struct {
	most int
	// refused is 0 while no limit is known. That size has been refused so many times, last at refusedAt.
	passed, refused, refusals int
	refusedAt                 time.Time
	// trying is set while a batch larger than passed is in flight. One at a time bounds what is wasted.
	trying bool
}

// safe is the size that is not in doubt.
func (b *batchSize) safe() int {
	if b.refused > 0 {
		return max(b.passed, 1)
	}
	return b.most
}

// next is the size for the next request.
func (b *batchSize) next(now time.Time) int {
	safe := b.safe()
	switch {
	case b.refused == 0 || b.trying:
		return safe
	case safe < usualBatchLimit && usualBatchLimit < b.refused:
		return usualBatchLimit
	case safe+1 >= b.refused && now.Sub(b.refusedAt) >= retrial.After(b.refusals):
		return b.refused
	}
	return min(2*safe, (safe+b.refused)/2)
}

func (b *batchSize) notePassed(size int) {
	if b.passed = max(b.passed, size); b.passed >= b.refused {
		b.refused = 0
	}
}

func (b *batchSize) noteRefused(now time.Time, size int) {
	switch {
	case b.refused == 0 || size < b.refused:
		b.refused, b.refusals, b.refusedAt = size, 1, now
	case now.Sub(b.refusedAt) >= retrial.After(b.refusals):
		b.refusals, b.refusedAt = b.refusals+1, now
	}
	if b.passed >= size {
		b.passed = size / 2
	}
}

// suspects are the calls of a batch that all got one error, in words that we do not know. Either
// the batch was too large, or the error is each call's own. The first, the witness, is sent alone to tell.
type suspects struct {
	entries []*entry
	err     *Error
	size    int
	lane    Lane
}

// holdSuspects reports whether the reply is of that kind. If so, it queues the witness, and the others wait for its answer.
func (l *Link) holdSuspects(r *request, got reply) bool {
	err, witness := got.answers[0].err, r.entries[0]
	switch {
	case len(r.entries) == 1 || err == nil || witness.stage != out || !err.mayMeanTooMany() || err.isBusyFor(r.lane):
		return false
	case !got.whole && (err.nodesWord || len(r.entries) <= l.batch.passed):
		return false
	case slices.ContainsFunc(got.answers, func(a answer) bool { return a.err == nil || a.err.Message != err.Message }):
		return false
	}
	witness.widest = 1
	witness.suspects = &suspects{entries: r.entries[1:], err: err, size: len(r.entries), lane: r.lane}
	l.requeue(witness)
	return true
}

func (l *Link) judgeSuspects(s *suspects, witness answer) {
	if witness.err != nil && witness.err.Message == s.err.Message && !s.err.nodesWord {
		for _, e := range s.entries {
			l.finish(e, answer{err: s.err})
		}
		return
	}
	if s.lane != anonymousWork && (witness.err == nil || IsAnswer(witness.err)) {
		l.batch.noteRefused(time.Now(), s.size)
	}
	for _, e := range slices.Backward(s.entries) {
		e.widest = s.size / 2
		l.requeue(e)
	}
}
