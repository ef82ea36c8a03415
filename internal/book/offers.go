package book

import (
	"math/big"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// An offer may be repeated, and arrive late. So a refusal alone would not show that the sender will never run it.
// Each refusal of an id that the sender does not have therefore raises a fence, in the commit before the answer.
// To revoke an offer is to repeat it with a Denial: that finds the operation, or raises the fence.

// isOffer is false for a trial.
func (o Order) isOffer() bool { return o.Link != nil && !o.Trial }

// source names who has made an offer.
func (o Order) source() string {
	if o.Link.Group != "" {
		return o.Link.Group
	}
	return o.Intent.To.Hex()
}

// Revoked is the offer in a form that no sender takes.
func (o Order) Revoked() Order {
	o.Denial = "the offer was revoked"
	return o
}

// differingField names what keeps the operation with the order's id from being its answer.
func (o Order) differingField(entry *storage.Entry) string {
	switch field := entry.DifferingField(o.Intent); {
	case o.Link != nil && o.Link.Group == "":
		return "" // a sender whose store went back gives a number again, and must follow the top-up that has it
	case field != "" || o.Link != nil:
		return field
	}
	return entry.DifferingTie(o.After, o.Replaces)
}

func (b *Book) sourceOf(order Order) (source storage.Source, index int) {
	name := order.source()
	if index = slices.IndexFunc(b.sources, func(s storage.Source) bool { return s.Name == name }); index >= 0 {
		return b.sources[index], index
	}
	return storage.Source{Name: name}, index
}

// setSource copies the list, which the last commit shares.
func (b *Book) setSource(source storage.Source, index int) {
	b.sources = slices.Clone(b.sources)
	if index < 0 {
		b.sources = append(b.sources, source)
	} else {
		b.sources[index] = source
	}
	b.turn.NeedCommit()
}

func (b *Book) checkFence(order Order) *Refusal {
	if !order.isOffer() {
		return nil
	}
	if source, _ := b.sourceOf(order); order.Link.Generation <= source.Refused {
		return Refusef(Unavailable, "the offer came after a later one was refused")
	}
	return nil
}

// fence makes a refusal last.
func (b *Book) fence(order Order, refusal Refusal) *Refusal {
	source, index := b.sourceOf(order)
	source.Refused = max(source.Refused, order.Link.Generation)
	b.setSource(source, index)
	refusal.Fenced = source.Refused
	return &refusal
}

func (b *Book) noteTaken(order Order) {
	if order.Link != nil && order.Link.Group != "" {
		source, index := b.sourceOf(order)
		source.Taken = max(source.Taken, order.Link.Generation)
		b.setSource(source, index)
	}
}

// Try ends the admission of a trial. The draft that answers it has the gas, and as its hold the highest price.
func (d *Admissions) Try(a *Admission, slot storage.Slot, mostPerGas func(*storage.Entry) *big.Int) {
	entry := a.entry(slot)
	if entry.Hold = holdFor(entry, a.Order(), mostPerGas); entry.Hold != nil {
		if refusal := d.book.budgets.check(a.Order().Budgets, entry, heldBy(entry), false); refusal != nil {
			d.Refuse(a, refusal)
			return
		}
	}
	entry.Hold = &storage.Hold{FeePerGas: mostPerGas(entry)}
	delete(d.byID, entry.ID)
	d.turn.Reply(Reply{Request: a.Request().Request, Entry: entry})
	d.resubmitOthers(a)
}

// Assign gives a group's operation to a member, changes what the group has noted of that, or with nil takes it back.
func (b *Book) Assign(op *Live, assignment *storage.Assignment) {
	Assert(!op.HasNonce() || (assignment != nil && assignment.Sender == op.Assignment.Sender), "an operation that has a nonce never moves")
	b.update(op, func() { op.Assignment = assignment })
}

// Copy brings a group's operation up to that of its member.
func (b *Book) Copy(op *Live, member *storage.Entry, assignment storage.Assignment) {
	Assert(!op.State.Final(), "a final entry never moves")
	if op.Receipt != nil && member.Receipt == nil {
		b.KeepReceipt(op)
	}
	b.update(op, func() {
		slot := member.Slot
		slot.Attempts = withoutSignedBytes(member.Attempts)
		slot.ReservedAt = member.NonceSince()
		slot.CreatedAt = op.CreatedAt
		op.Slot = slot
		op.copySlot(member.HasNonce())
		op.Assignment = &assignment
		op.Awaited = nil
		op.Superseded = member.Superseded
		op.Doubted = op.Doubted || member.Doubted
		if member.Cancellation != nil {
			op.Cancellation = member.Cancellation
		}
		if member.Expired == nil {
			op.copyLimits(member)
		}
		op.Revision++
	})
}

func (l *Live) copyLimits(member *storage.Entry) {
	if member.ReplacedBy != "" {
		l.ReplacedBy = storage.IDAtGroup(member.Group(), member.ReplacedBy)
	}
	// The group's own acts were asked for before the member had the operation, or have yet to reach it.
	for _, act := range member.Acts {
		if !slices.ContainsFunc(l.Acts, func(own storage.Act) bool {
			return own.Kind == act.Kind && (own.At.Equal(act.At) || act.Kind == storage.ActCancel)
		}) {
			l.Acts = append(slices.Clip(l.Acts), act)
		}
	}
	// A member that raises the gas lowers the price, so that the two hold no more than before.
	if l.Hold != nil && l.Hold.FeePerGas != nil && member.Gas > l.Gas {
		hold, approved := *l.Hold, GasCost(l.Gas, l.Hold.FeePerGas)
		hold.FeePerGas = approved.Div(approved, new(big.Int).SetUint64(member.Gas))
		l.Hold = &hold
	}
	l.Gas = member.Gas
	l.MaxFeePerGas = member.MaxFeePerGas
}

func withoutSignedBytes(attempts []storage.Attempt) []storage.Attempt {
	bare := slices.Clone(attempts)
	for i := range bare {
		bare[i].Raw = nil
	}
	return bare
}

// Memory is whether a sender's store knows all that its key has done. Only then is an id that it lacks sure to be new.
type Memory uint8

// What is known of a sender's memory.
const (
	// Unread is before the chain's count has been read, and Inquiring while unknown nonces may yet be explained.
	Unread Memory = iota
	Inquiring
	// InDoubt lasts until an operator resumes the sender, or the nonces prove not to be used.
	InDoubt
	Whole
)
