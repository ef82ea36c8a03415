package book

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// AnswerTimeout is how long an effect may go unanswered before it is made again.
	AnswerTimeout = 30 * time.Second
	// RetryPause is the least time before something that failed is tried again.
	RetryPause = time.Second
)

// effectPause follows an effect that failed.
var effectPause = retry.Schedule{First: RetryPause, Longest: 8 * time.Second}

// Assert panics if a law is broken. Nothing of the batch has been stored or sent by then, and the driver reloads from the store.
func Assert(holds bool, law string) {
	if !holds {
		panic("broken law: " + law)
	}
}

// RequestID pairs a request with its Reply. The driver chooses it.
type RequestID uint64

// Ticket pairs an effect with its answer, where a stale answer could do harm.
type Ticket uint64

// Request is what all requests have in common.
type Request struct {
	Request RequestID
	// Expires is when the caller stops waiting. No nonce is taken after it.
	Expires time.Time
	// Caller is who asks for a deliberate act, for the audit trail.
	Caller string
}

// Reply ends a request.
type Reply struct {
	Request RequestID
	Refusal *Refusal
	// Entry answers a request about an operation.
	Entry *storage.Entry
	// Created is set for the one submit that made Entry.
	Created bool
	// Nonce answers CountPending.
	Nonce uint64
	// Hold is how long to keep the answer to a Relay from the wallet.
	Hold time.Duration
}

// Turn is what a book shares with its host between two commits: the time, one series of tickets,
// and the replies, which wait here until the host closes the batch.
type Turn struct {
	now        time.Time
	tickets    Ticket
	replies    []Reply
	mustCommit bool
}

// Begin sets the time of the next step.
func (t *Turn) Begin(now time.Time) { t.now = now }

// Now is the time of the current step.
func (t *Turn) Now() time.Time { return t.now }

// Since is how long ago that was.
func (t *Turn) Since(then time.Time) time.Duration { return t.now.Sub(then) }

// Reached reports whether that time has come.
func (t *Turn) Reached(at time.Time) bool { return !t.now.Before(at) }

// Stamp is the current time as it is stored, at a precision that every backend keeps.
func (t *Turn) Stamp() time.Time { return t.now.UTC().Truncate(time.Microsecond) }

// NewTicket is higher than all before it, so tickets also tell which of two things began first.
func (t *Turn) NewTicket() Ticket {
	t.tickets++
	return t.tickets
}

// Reply ends a request.
func (t *Turn) Reply(reply Reply) { t.replies = append(t.replies, reply) }

// Refuse ends a request that has changed nothing.
func (t *Turn) Refuse(request RequestID, refusal *Refusal) {
	t.Reply(Reply{Request: request, Refusal: refusal})
}

// NeedCommit makes the batch wait for a commit: the record has changed, or a reply rests on our still owning the shard.
func (t *Turn) NeedCommit() { t.mustCommit = true }

// End closes the batch.
func (t *Turn) End() ([]Reply, bool) {
	replies, mustCommit := t.replies, t.mustCommit
	t.replies = nil
	t.mustCommit = false
	return replies, mustCommit
}

// Gate allows one effect of a kind at a time. It opens by itself, so a lost answer cannot jam a machine.
type Gate struct {
	closedUntil time.Time
	failures    int
}

// IsOpen reports whether the next effect may be made.
func (g *Gate) IsOpen(now time.Time) bool { return !now.Before(g.closedUntil) }

// Start closes the gate behind an effect.
func (g *Gate) Start(now time.Time) { g.closedUntil = now.Add(AnswerTimeout) }

// Finish opens the gate: at once, or after a pause that grows with each failure in a row.
func (g *Gate) Finish(now time.Time, failed bool) {
	if failed {
		g.failures++
	} else {
		g.failures = 0
	}
	g.closedUntil = now.Add(effectPause.After(g.failures))
}

// Forgive ends the pause after a failure whose cause is gone.
func (g *Gate) Forgive(now time.Time) {
	if g.failures > 0 && g.closedUntil.Sub(now) <= effectPause.Longest {
		g.Finish(now, false)
	}
}

// Failures counts those in a row.
func (g *Gate) Failures() int { return g.failures }
