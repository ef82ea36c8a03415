package book

import (
	"fmt"

	"github.com/dispatcher/dispatcher/storage"
)

// A member keeps a line to one nonce. Its group must do the rest: for a replacement that has
// not reached the member, and for the ties of the operations that it learns after a rollback.

// SeeksNonce reports whether a group's operation has no nonce, and may run only with that of the one which it replaces.
// One that was replaced without a nonce stays live as long as its replacement, and no member knows it.
func (b *Book) SeeksNonce(op *Live) bool {
	old := b.byID[op.Replaces]
	return op.Replaces != "" && !op.HasNonce() && (old == nil || old.Assignment != nil)
}

// RejoinLine follows TakeBack.
func (b *Book) RejoinLine(op *Live) {
	if b.SeeksNonce(op) {
		b.touch(op)
		op.Superseded = true // if it ends here, the one that it was to replace may yet pay
	}
	next := b.byID[op.ReplacedBy]
	if op.Cancellation != nil && op.Cancellation.Reason == storage.CancelReplaced && (next == nil || next.State.Final()) {
		b.End(op)
	}
}

// BeganBefore reports whether the admission is older than that ticket.
func (a *Admission) BeganBefore(ticket Ticket) bool { return a.firstTicket < ticket }

// NoteLearned is for an operation that a group has learned from a member. What it replaces or retries must not get a nonce now.
func (b *Book) NoteLearned(op *Live) {
	if old := b.byID[op.Replaces]; old != nil && old.State == storage.Waiting && old.ReplacedBy == "" {
		b.update(old, func() {
			old.ReplacedBy = op.ID
			old.Superseded = true
		})
		b.Cancel(old, storage.Cancellation{Reason: storage.CancelReplaced, Detail: fmt.Sprintf("operation %q replaces it", op.ID)})
		if op.State.Final() {
			b.endReplaced(op)
		}
	}
	for original := b.byID[op.RetryOf]; original != nil; original = b.byID[original.ReplacedBy] {
		if original.State == storage.Waiting && original.Cancellation == nil {
			b.Cancel(original, storage.Cancellation{
				Reason: storage.CancelRequested, Detail: fmt.Sprintf("it had ended before the store went back, and operation %q retries it", op.ID),
			})
		}
	}
}
