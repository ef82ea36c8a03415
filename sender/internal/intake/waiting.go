package intake

import (
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// park makes an operation that waits without a nonce.
func (t *Intake) park(a *book.Admission) {
	if refusal := t.in.Book.CheckRoomToWait(a.Order(), t.in.Env.Config.MaxBacklog); refusal != nil {
		t.admissions.Refuse(a, refusal)
		return
	}
	if op := t.admissions.Draft(a, storage.Slot{State: storage.Waiting, CreatedAt: t.in.Env.Stamp()}, t.mostPerGas); op != nil {
		t.in.Book.Add(op)
		t.admissions.Admit(a, op)
	}
}

// awaitTopUp is for an order that the balance does not cover. If a top-up on its way will, the order waits for that without
// a nonce, so that a top-up which fails jams nothing. An offer waits with its source, and a wallet needs its hash at once.
func (t *Intake) awaitTopUp(a *book.Admission, refusal *book.Refusal, lastChance bool) {
	order, failure := a.Order(), a.Failure()
	lack := t.in.Book.Lack(refusal, t.in.Env.Head.Market.Price())
	if lack == nil || a.Released() != nil || order.SignNow || t.contested(a) != nil || (failure != nil && failure.Code == book.WouldRevert) {
		t.admissions.Refuse(a, refusal)
		return
	}
	switch covers := lack.Cmp(t.in.TopUps.Coming()) <= 0; {
	case covers && order.Link == nil:
		t.park(a)
	case !covers && t.in.TopUps.IsDeciding() && !lastChance:
		t.stalled = append(t.stalled, a)
	default:
		refusal.Passing = covers
		t.admissions.Refuse(a, refusal)
	}
}

// PlanReleases has the waiting operations admitted that are due, while they could get a nonce.
func (t *Intake) PlanReleases() {
	e := t.in.Env
	if e.Config.HoldsKey && e.Head.Up && t.in.Pause.TakesNewWork() && t.in.Slots.Open.Len() < e.Config.MaxBacklog {
		t.admissions.PlanReleases()
	}
}
