package account

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
)

// Waiter is a request that needs the sender's count.
type Waiter struct {
	Expires time.Time
	// Fresh asks for a read that begins after the request.
	Fresh bool
	// ServedSince, when set, lets a read serve that has ended since then.
	ServedSince time.Time
	// Resume goes on with the request: with nil once the count has been read, or with why it has not.
	Resume func(*book.Refusal)

	// after is the last read that began before the request arrived.
	after book.Ticket
}

// Await resumes at once while the sender has work in flight. An idle sender reads its
// count first, because the key may have been used elsewhere in the meantime.
func (r *Reader) Await(w Waiter) {
	w.after = r.ticket
	switch {
	case r.env.Head.Fault != "":
		w.Resume(unanswered(r.env.Head.Fault))
	case r.counts.Known() && r.slots.Open.Len() > 0 && !w.Fresh:
		w.Resume(nil)
	case !w.ServedSince.IsZero() && r.admittedAt.After(w.ServedSince):
		w.Resume(nil)
	default:
		r.waiting = append(r.waiting, w)
	}
}

// Waiters counts the requests that wait.
func (r *Reader) Waiters() int { return len(r.waiting) }

// Release resumes the requests that the last read serves.
func (r *Reader) Release() {
	// A sender that has work on its way hears of prices without asking.
	if r.admits || r.slots.Open.Len() > 0 {
		r.admittedAt = r.env.Now()
		r.resume("", func(w Waiter) bool { return !w.Fresh || w.after < r.asked.Ticket })
	}
}

// Fail resumes all requests, since the provider does not answer.
func (r *Reader) Fail(fault string) { r.resume(fault, func(Waiter) bool { return true }) }

// Expire resumes the requests whose callers have stopped waiting.
func (r *Reader) Expire() {
	r.resume("it was too slow", func(w Waiter) bool { return r.env.Reached(w.Expires) })
}

func (r *Reader) resume(fault string, ready func(Waiter) bool) {
	waiting := r.waiting
	r.waiting = slices.DeleteFunc(slices.Clone(waiting), ready)
	for _, w := range waiting {
		if ready(w) {
			w.Resume(unanswered(fault))
		}
	}
}

func unanswered(fault string) *book.Refusal {
	if fault == "" {
		return nil
	}
	return book.Refusef(book.Unavailable, "the chain's provider is not answering: %s", fault)
}
