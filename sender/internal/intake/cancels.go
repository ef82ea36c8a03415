package intake

import (
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// CancelLate cancels the operations that have missed their deadline, or their creator's wait for a signature.
func (t *Intake) CancelLate() {
	for op := t.in.Book.Overdue(); op != nil; op = t.in.Book.Overdue() {
		if why := op.Lateness(); op.HasSlot() {
			t.cancel(t.in.Slots.At(op.Nonce), why.Reason, why.Detail)
		} else {
			t.in.Book.Cancel(op, why)
		}
	}
	// signBy is not stored. So this spares every operation that another machine has created, which may have been signed before its store went back.
	for ; len(t.hurried) > 0; t.hurried = t.hurried[1:] {
		s := t.hurried[0]
		switch signBy := t.notes.Of(s).signBy; {
		case s.State != storage.Reserved || signBy.IsZero():
		case !t.in.Env.Reached(signBy):
			return
		case t.in.Unknown.Exist(): // another node may be paying it with this very nonce
		case s.Taker != nil && s.Taker.Doubted: // its verdict will be open, so it must not be never first
		default:
			t.cancel(s, storage.CancelUnsigned, "it could not be signed in time")
			t.in.Book.ForgetIfUnpaid(s.Live)
		}
	}
}

func (t *Intake) cancel(s *slots.Slot, reason storage.CancelReason, detail string) {
	t.in.Slots.Cancel(s, reason, detail)
	t.in.Delivery.QueueSuccessor(s)
}

// EndUnsigned ends the cancelled operations that need no no-op: those that wait, and from the highest nonce down those that were never signed.
func (t *Intake) EndUnsigned() {
	if t.in.Pause.Memory() != book.Whole {
		return
	}
	for s := t.in.Slots.Unsigned.Last(); s != nil && t.mayVacate(s); s = t.in.Slots.Unsigned.Last() {
		t.in.Counts.TakeBack(s.Nonce)
		t.in.Slots.Vacate(s)
	}
	t.in.Book.EndCancelled()
}

// mayVacate is false for a filler, whose nonce must be used, and for a group's line, whose ends the group hears one by one.
func (t *Intake) mayVacate(s *slots.Slot) bool {
	return s.Cancellation != nil && s.Nonce+1 == t.in.Counts.View().Given && !s.IsFiller() && (s.Link == nil || len(t.in.Slots.Rivals(s)) == 0) &&
		!t.in.Account.IsUnchecked() && t.in.Pause.WasNeverSigned(s)
}
