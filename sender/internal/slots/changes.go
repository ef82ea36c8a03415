package slots

import (
	"math/big"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// touch includes the slot in the next commit.
func (t *Table) touch(s *Slot) { t.dirty[s.nonce] = struct{}{} }

// edit runs a change that no queue depends on.
func (t *Table) edit(s *Slot, change func(*storage.Slot)) {
	t.book.EditSlot(s.Live, change)
	t.touch(s)
}

// refile runs a change and keeps the queues true. Signing and estimating that were due are called off, and a sent slot is due to be sent.
func (t *Table) refile(s *Slot, change func(*storage.Slot)) {
	t.file(s, false)
	t.edit(s, change)
	t.file(s, true)
}

// Insert gives a new entry the slot of its nonce.
func (t *Table) Insert(entry *book.Live) *Slot {
	s := t.load(entry)
	t.touch(s)
	return s
}

// Remove forgets a wallet's transaction.
func (t *Table) Remove(s *Slot) {
	book.Assert(!s.IsOperation(), "an operation is never deleted")
	t.touch(s)
	t.unload(s)
}

// Vacate ends a cancelled operation that was never signed, and leaves its nonce to the next.
func (t *Table) Vacate(s *Slot) {
	t.touch(s)
	t.unload(s)
	t.book.TakeSlot(s.Live)
}

// Finish moves an operation that has left the book to the store's finished ones.
func (t *Table) Finish(op *book.Live) {
	book.Assert(op.State.Final() && len(op.Outbox) == 0, "an operation finishes when it is final and published")
	t.unload(t.byNonce[op.Nonce])
	t.finished = append(t.finished, op.Share())
}

// AddAttempt queues the attempt's broadcast, which leaves with the commit that stores it or with a later one.
func (t *Table) AddAttempt(s *Slot, attempt storage.Attempt) {
	book.Assert(s.IsOpen(), "only an open slot gets an attempt")
	t.refile(s, func(slot *storage.Slot) {
		slot.Attempts = append(slot.Attempts, attempt)
		slot.State = storage.Sent
	})
	t.book.Revise(s.Live)
	t.byHash[attempt.Hash] = s
	t.book.TellGroup(s.Live)
}

// Withdraw takes back a wallet's newest attempt, and with its only one the slot.
func (t *Table) Withdraw(s *Slot) {
	book.Assert(!s.IsOperation(), "an operation never loses an attempt")
	if len(s.Attempts) == 1 {
		t.Remove(s)
		return
	}
	delete(t.byHash, s.Newest().Hash)
	t.refile(s, func(slot *storage.Slot) { slot.Attempts = slot.Attempts[:len(slot.Attempts)-1] })
}

// Move puts a slot in the state that a block gives it, which is an event for an operation. A final one loses its signed bytes.
func (t *Table) Move(s *Slot, state storage.State, receipt *storage.Receipt) {
	book.Assert(receipt != nil || state == storage.Sent || (state == storage.Displaced && s.Taker != nil), "an outcome rests on a receipt or a taker")
	if s.IsOpen() && receipt != nil {
		t.includedAt = t.env.Now()
	}
	if state == storage.Sent {
		t.book.KeepReceipt(s.Live)
	}
	t.refile(s, func(slot *storage.Slot) {
		slot.State = state
		slot.Receipt = receipt
		if receipt != nil {
			slot.Taker = nil
		}
		if state.Final() {
			for i := range slot.Attempts {
				slot.Attempts[i].Raw = nil
			}
		}
	})
	t.book.Revise(s.Live)
	s.EndBump()
	if s.IsOperation() {
		t.book.Announce(s.Live)
	}
}

// SetTaker records what else has used the slot's nonce, or with nil that nothing has.
func (t *Table) SetTaker(s *Slot, taker *storage.Taker) {
	t.refile(s, func(slot *storage.Slot) { slot.Taker = taker })
}

// SetEnvelope records what carries the newest attempt, or with nil that nothing does.
func (t *Table) SetEnvelope(s *Slot, envelope *storage.Envelope) {
	t.edit(s, func(slot *storage.Slot) { slot.Attempts[len(slot.Attempts)-1].Envelope = envelope })
}

// SetExecuted records that consensus has run the newest attempt.
func (t *Table) SetExecuted(s *Slot) {
	t.edit(s, func(slot *storage.Slot) { slot.Executed = true })
}

// Cancel decides that only no-ops are signed and sent from now on. The outcome is still that of whatever is mined.
func (t *Table) Cancel(s *Slot, reason storage.CancelReason, detail string) {
	// A request takes the place of another reason, because it may do more. But not of one on which a verdict rests.
	if was := s.Cancellation; was != nil && (reason != storage.CancelRequested || was.Reason == reason || was.Reason == storage.CancelUnsigned) {
		return
	}
	t.file(s, false)
	t.book.Cancel(s.Live, storage.Cancellation{Reason: reason, Detail: detail})
	t.file(s, true)
	t.touch(s)
}

// QueueSuccessor has the attempt signed that is to follow one which is no longer wanted. It leaves an unsigned slot to the window, unless someone waits.
func (t *Table) QueueSuccessor(s *Slot) {
	if s.AwaitsSuccessor() && s.IsOpen() && !s.Executed && (s.State == storage.Sent || s.IsDeliberate()) {
		t.ToSign.Add(s)
	}
}

// RecordAct adds to the operation's audit trail.
func (t *Table) RecordAct(s *Slot, act storage.Act) {
	t.book.RecordAct(s.Live, act)
	t.touch(s)
}

// SetCeiling gives the operation the ceiling and the hold that a bump was granted.
func (t *Table) SetCeiling(s *Slot, maxFeePerGas *big.Int, hold *storage.Hold) {
	t.book.SetLimits(s.Live, s.Gas, maxFeePerGas, hold)
	t.touch(s)
}

// RaiseGas gives the operation a higher limit, and the hold that goes with it.
func (t *Table) RaiseGas(s *Slot, gas uint64, hold *storage.Hold) {
	book.Assert(s.Estimated && gas > s.Gas, "only a gas limit that we chose changes, and it only rises")
	t.book.SetLimits(s.Live, gas, s.MaxFeePerGas, hold)
	t.book.Revise(s.Live)
	t.touch(s)
}
