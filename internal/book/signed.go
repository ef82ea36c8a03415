package book

import (
	"math/big"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// maxUnpublished bounds the records of messages that stay in memory while the event log is away.
const maxUnpublished = 2000

// CheckRoomToRecord refuses one more message.
func (b *Book) CheckRoomToRecord() *Refusal {
	if b.messages >= maxUnpublished {
		return Refusef(BacklogFull, "the sender is at its limit of %d signed messages whose events are not yet stored", maxUnpublished)
	}
	return nil
}

// RecordMessage ends the admission of a message's record, which is final from the start. What a permit grants is
// charged at once, as an approve that has succeeded is: nothing will show whether the signature was used.
func (d *Admissions) RecordMessage(a *Admission) {
	b, order := d.book, a.Order()
	approvals := approvalsOf(order)
	for _, approval := range approvals {
		if refusal := b.budgets.check(order.Budgets, approval.entry, approval.cost, false); refusal != nil {
			d.Refuse(a, refusal)
			return
		}
	}
	if len(approvals) > 0 && len(order.Budgets) > 0 {
		b.budgets.track(order)
		for _, approval := range approvals {
			b.budgets.spend(approval.entry, approval.cost)
		}
	}
	now := d.turn.Stamp()
	op := &Live{Entry: (&storage.Operation{
		Revision: 1, ID: order.ID, Caller: order.Caller, Intent: order.Intent, Message: order.Message, FinalAt: now,
		Slotless: &storage.Slotless{State: storage.Signed, CreatedAt: now},
	}).AsEntry()}
	b.Add(op)
	b.Announce(op)
	d.Admit(a, op)
}

// approval is all that a permit grants of one token, in the form in which budgets judge a call.
type approval struct {
	entry *storage.Entry
	cost  cost
}

func approvalsOf(order Order) (approvals []approval) {
	for _, grant := range order.Message.Grants {
		i := slices.IndexFunc(approvals, func(a approval) bool { return *a.entry.Intent.To == grant.Token })
		if i < 0 {
			i = len(approvals)
			entry := &storage.Entry{Operation: storage.Operation{Caller: order.Caller, Intent: storage.Intent{To: &grant.Token}}}
			approvals = append(approvals, approval{entry, cost{tokens: new(big.Int)}})
		}
		approvals[i].cost.tokens.Add(approvals[i].cost.tokens, grant.Amount)
	}
	return approvals
}
