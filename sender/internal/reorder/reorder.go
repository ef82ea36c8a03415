// Package reorder keeps requests whose nonce lies beyond the next. Concurrent requests
// arrive shuffled, so each waits a little for those before it.
package reorder

import (
	"cmp"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
)

// Early is such a request.
type Early struct {
	Nonce   uint64
	Expires time.Time
	// Resume goes on with the request: with nil once its turn has come, or with why it has not.
	Resume func(*book.Refusal)

	until time.Time
}

// Queue is in nonce order.
type Queue struct {
	env    *env.Env
	counts *count.Counts
	early  []Early
}

// New returns an empty queue.
func New(e *env.Env, counts *count.Counts) *Queue { return &Queue{env: e, counts: counts} }

// Len counts the requests that wait.
func (q *Queue) Len() int { return len(q.early) }

// Add lets a request wait.
func (q *Queue) Add(early Early) {
	early.until = q.env.Now().Add(q.env.Config.ReorderWindow)
	at, _ := slices.BinarySearchFunc(q.early, early.Nonce, func(e Early, nonce uint64) int { return cmp.Compare(e.Nonce, nonce) })
	q.early = slices.Insert(q.early, at, early)
}

// Release resumes the requests whose turn has come.
func (q *Queue) Release() {
	for len(q.early) > 0 && q.early[0].Nonce <= q.counts.Usable() {
		next := q.early[0]
		q.early = q.early[1:]
		next.Resume(nil)
	}
}

// Expire refuses the requests that have waited long enough.
func (q *Queue) Expire() {
	q.Release()
	overdue := func(e Early) bool { return q.env.Reached(e.until) || q.env.Reached(e.Expires) }
	waiting := q.early
	q.early = slices.DeleteFunc(slices.Clone(waiting), overdue)
	for _, e := range waiting {
		if overdue(e) {
			e.Resume(msg.WrongNonce(q.counts.Usable(), e.Nonce))
		}
	}
}
