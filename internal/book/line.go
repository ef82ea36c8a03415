package book

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// An operation and its replacements form a line, of which at most one runs. Either they share a nonce, or
// the earlier one has none and will never get one. All stay open until it is known how the line has fared.
//
// In a sender, one of the line has the slot: the last, or the one whose attempt is in a block. The slot has the
// attempts of them all, since any may be mined. The others are slotless, with a copy of their own.

func checkReplaceable(op *Live) *Refusal {
	switch {
	case op.ReplacedBy != "":
		return Refusef(Conflict, "replaces: operation %q is already replaced by %q", op.ID, op.ReplacedBy)
	case !op.IsOpen():
		return Refusef(Conflict, "replaces: operation %q is already %s", op.ID, op.State)
	case op.Executed:
		return Refusef(Conflict, "replaces: consensus has already run operation %q", op.ID)
	case op.Cancellation != nil:
		return Refusef(Conflict, "replaces: operation %q is being cancelled", op.ID)
	}
	return nil
}

// replace leaves the cancelling of a group's operation to its member, if it has one.
func (b *Book) replace(old, next *Live) {
	b.update(next, func() { next.Origin = cmp.Or(old.Origin, old.ID) })
	b.update(old, func() { old.ReplacedBy = next.ID })
	if old.Assignment == nil {
		b.Cancel(old, storage.Cancellation{Reason: storage.CancelReplaced, Detail: fmt.Sprintf("operation %q replaces it", callersID(next))})
		b.TellGroup(old)
	}
}

func callersID(op *Live) string { return storage.IDAtGroup(op.Group(), op.ID) }

// Rivals lists the live operations that share the operation's nonce, in the order of their line.
func (b *Book) Rivals(op *Live) (rivals []*Live) {
	for earlier := b.byID[op.Replaces]; earlier != nil && earlier.HasNonce(); earlier = b.byID[earlier.Replaces] {
		rivals = append(rivals, earlier)
	}
	slices.Reverse(rivals)
	for later := b.byID[op.ReplacedBy]; later != nil; later = b.byID[later.ReplacedBy] {
		rivals = append(rivals, later)
	}
	return rivals
}

// HandOver moves an open slot from one operation of a line to another.
func (b *Book) HandOver(from, to *Live) {
	Assert(from.IsOpen() && from.HasSlot() && !to.HasSlot(), "only an open slot changes hands")
	slot := from.Slot
	slot.ReservedAt = from.NonceSince()
	slot.Attempts = slices.Clone(slot.Attempts)
	for i, attempt := range slot.Attempts {
		switch attempt.For {
		case "":
			slot.Attempts[i].For = from.ID
		case to.ID:
			slot.Attempts[i].For = ""
		}
	}
	b.update(from, func() {
		from.Slot = from.Own().Slot
		from.Attempts = withoutSignedBytes(from.Attempts)
		from.copySlot(true)
	})
	b.update(to, func() {
		slot.CreatedAt = to.CreatedAt
		to.Slot = slot
		to.Slotless = nil
	})
}

// CloseLine is Close for the operation that has a line's slot, and ends its rivals with it. Where an outsider has the nonce, each has its own Taker.
func (b *Book) CloseLine(holder *Live, rivals []*Live) {
	for _, rival := range rivals {
		state := storage.Displaced
		if holder.State != storage.Displaced {
			state = storage.Cancelled
			if rival.Cancellation == nil {
				b.Cancel(rival, storage.Cancellation{Reason: storage.CancelTooLate, Detail: fmt.Sprintf("operation %q ran first", callersID(holder))})
			}
		}
		b.EditSlot(rival, func(slot *storage.Slot) {
			slot.State = state
			slot.Executed = false
			if state == storage.Cancelled {
				slot.Taker = nil
			}
		})
		b.Revise(rival)
		b.Announce(rival)
	}
	line := slices.Concat(rivals, []*Live{holder})
	for _, op := range line {
		b.touch(op)
		op.Superseded = slices.ContainsFunc(line, func(other *Live) bool { return other != op && other.Verdict() != storage.Never })
		b.Close(op)
	}
}

// endReplaced follows the close of an operation. One that it replaced without a nonce ends with it, and one that it never reached goes on.
func (b *Book) endReplaced(op *Live) {
	switch old := b.byID[op.Replaces]; {
	case old == nil || old.State.Final() || old.ReplacedBy != op.ID:
	case old.State == storage.Waiting && old.Assignment == nil:
		b.touch(old)
		old.Superseded = op.Superseded || op.Verdict() != storage.Never
		b.End(old)
	case !op.HasNonce():
		b.update(old, func() { old.ReplacedBy = "" })
		b.Revise(old)
	}
}

// EndTooLate is for a group's replacement that never reached the nonce of its operation, which may have paid.
func (b *Book) EndTooLate(op *Live, detail string) {
	b.Cancel(op, storage.Cancellation{Reason: storage.CancelTooLate, Detail: detail})
	op.Superseded = true
}
