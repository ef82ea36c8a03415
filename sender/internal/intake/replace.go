package intake

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// contested returns the slot whose nonce the order is to take, or nil.
func (t *Intake) contested(a *book.Admission) *slots.Slot {
	if old := a.Replaced(); old != nil && old.HasNonce() {
		return t.in.Slots.At(old.Nonce)
	}
	return nil
}

// checkReplacement refuses an order that could not take the slot's nonce.
func (t *Intake) checkReplacement(a *book.Admission, s *slots.Slot) *book.Refusal {
	e, order := t.in.Env, a.Order()
	switch {
	case s.Live != a.Replaced() || s.Taker != nil || s.Nonce < t.in.Counts.Chain():
		return book.Refusef(book.Conflict, "replaces: nonce %d of operation %q is already used", s.Nonce, order.Replaces)
	case len(t.in.Slots.Rivals(s))+1 >= slots.MaxLine:
		return book.Refusef(book.Conflict, "replaces: nonce %d is at its limit of %d operations", s.Nonce, slots.MaxLine)
	case len(s.Attempts) >= slots.MaxAttempts:
		return book.Refusef(book.Conflict, "replaces: nonce %d is at its limit of %d attempts", s.Nonce, slots.MaxAttempts)
	case !t.in.Slots.HasBytes(2 * len(order.Intent.Data)):
		return t.in.Slots.CheckRoom(2 * len(order.Intent.Data))
	case len(s.Attempts) == 0 || !e.Traits.Pools:
		return nil
	}
	draft := storage.Entry{Operation: storage.Operation{
		Gas: max(a.Gas(), book.TransferGas), MaxFeePerGas: order.MaxFeePerGas, Hold: &storage.Hold{FeePerGas: order.HeldPerGas},
	}}
	offered := s.Newest().Fees.Cap
	if ceiling, least := fees.Ceiling(&e.Config, &draft), fees.Raise(offered, e.Config.BumpPercent); ceiling.Cmp(least) < 0 {
		return book.Refusef(book.InvalidRequest, "max_fee_per_gas: operation %q offers %s, so its replacement must offer %s, and the ceiling is %s",
			order.Replaces, amount.Gwei(offered), amount.Gwei(least), amount.Gwei(ceiling))
	}
	return nil
}

// replace gives the slot to the admission's operation. Where nothing can be outbid, that is signed only once the last attempt lies nowhere.
func (t *Intake) replace(a *book.Admission, s *slots.Slot) {
	op := t.admissions.Draft(a, storage.Slot{State: storage.Waiting, CreatedAt: t.in.Env.Stamp()}, t.mostPerGas)
	if op == nil {
		return
	}
	t.in.Book.Add(op)
	t.in.Slots.Hand(s, op)
	t.notes.Of(s).signBy = time.Time{}
	s.EndBump()
	t.admissions.Admit(a, op)
	t.in.Delivery.QueueSuccessor(s)
}
