package book

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// A waiting operation is released by an admission of its own, so that it is estimated and checked as a new one is.
// One that is refused goes on waiting, unless the refusal shows that it can never run.

const (
	// maxReleases is how many are under way at once.
	maxReleases = 256
	// retrySpacing lies between two tries of operations that were refused, however many those are. Each try costs requests to a provider.
	retrySpacing = 250 * time.Millisecond
	// RevertPatience is how long a call may fail at its release before it is cancelled: a provider may not have its predecessor's block yet.
	RevertPatience = 30 * time.Second
	leastReverts   = 3
)

// release is how the tries of one operation have fared.
type release struct {
	underWay bool
	retryAt  time.Time
	// heldSince is the first refusal.
	heldSince time.Time
	refusals  int
	// reverts counts the refusals for a revert, since the first of them at revertedAt.
	reverts    int
	revertedAt time.Time
}

// pace limits the releases of a book.
type pace struct {
	// underWay counts the releases, and retrying those of operations that were refused before.
	underWay, retrying int
	// cautious is set by a refusal, and cleared when such an operation is released. Retries then go one at a time, from retryAt.
	cautious bool
	retryAt  time.Time
	// why is the last refusal.
	why string
}

// Released is the waiting operation that the admission is for, or nil for a new id.
func (a *Admission) Released() *Live { return a.released }

// checkStillWaits ends the release of an operation that was cancelled or found at a member meanwhile.
func (a *Admission) checkStillWaits() *Refusal {
	if op := a.released; op != nil && (op.State != storage.Waiting || op.Cancellation != nil || op.Assignment != nil) {
		return Refusef(Conflict, "operation %q no longer waits", op.ID)
	}
	return nil
}

// PlanReleases begins the admissions of waiting operations that are due. A host calls it while it could take them.
func (d *Admissions) PlanReleases() {
	w := &d.book.waiting
	for w.pace.underWay < maxReleases {
		op := w.nextToRelease(d.turn)
		if op == nil {
			return
		}
		w.count(op, false)
		if op.release == nil {
			op.release = &release{}
		} else {
			w.pace.retrying++
		}
		op.release.underWay = true
		w.pace.underWay++
		w.count(op, true)

		submit := Submit{Request: Request{Expires: d.turn.now.Add(AnswerTimeout)}, Order: OrderOf(op.Entry)}
		a := &Admission{firstTicket: d.turn.NewTicket(), since: d.turn.now, requests: []Submit{submit}, released: op}
		d.byID[op.ID] = a
		d.vet(a)
	}
}

func (w *waiting) nextToRelease(turn *Turn) *Live {
	if op, found := w.ready.Min(); found {
		return op
	}
	op, found := w.held.Min()
	if !found || !turn.Reached(op.release.retryAt) || (w.pace.cautious && (w.pace.retrying > 0 || !turn.Reached(w.pace.retryAt))) {
		return nil
	}
	return op
}

// OrderOf is what an operation that has waited asks for. Its ties were judged when it came.
func OrderOf(op *storage.Entry) Order {
	order := Order{
		ID: op.ID, Caller: op.Caller, Intent: op.Intent, MaxFeePerGas: op.MaxFeePerGas, Metadata: op.Metadata, Deadline: op.Deadline, Speed: op.Speed,
	}
	if !op.Estimated {
		order.Gas = op.Gas
	}
	return order
}

func (p *pace) end(r *release) {
	if !r.underWay {
		return
	}
	r.underWay = false
	p.underWay--
	if r.refusals > 0 {
		p.retrying--
	}
}

// noteReleased needs an operation that has left the queues of those that wait.
func (b *Book) noteReleased(op *Live) {
	p := &b.waiting.pace
	p.cautious = p.cautious && op.release.refusals == 0
	p.end(op.release)
}

// TakeBack has a group's operation wait again, after its member has refused it for good.
func (b *Book) TakeBack(op *Live, refusal *Refusal) {
	if op.release == nil {
		op.release = &release{}
	}
	b.Assign(op, nil)
	b.postpone(op, refusal)
}

// holdBack follows the refusal of a release.
func (b *Book) holdBack(op *Live, refusal *Refusal) {
	r := op.release
	if op.State != storage.Waiting || op.Cancellation != nil || op.Assignment != nil {
		b.waiting.pace.end(r)
		return
	}
	b.postpone(op, refusal)
	if refusal.Code == WouldRevert {
		if r.reverts++; r.reverts == 1 {
			r.revertedAt = b.turn.now
		}
	}
	switch {
	case !op.Deadline.IsZero() && b.turn.Reached(op.Deadline):
	case refusal.Code == InvalidRequest && !refusal.Passing,
		refusal.Code == WouldRevert && r.reverts >= leastReverts && b.turn.Since(r.revertedAt) >= RevertPatience:
		b.Cancel(op, storage.Cancellation{Reason: storage.CancelInvalid, Detail: refusal.Message})
	}
}

func (b *Book) postpone(op *Live, refusal *Refusal) {
	w, r, now := &b.waiting, op.release, b.turn.now
	w.count(op, false)
	w.pace.end(r)
	if r.refusals++; r.refusals == 1 {
		r.heldSince = b.turn.Stamp()
	}
	r.retryAt = now.Add(effectPause.After(r.refusals))
	w.count(op, true)
	w.pace.cautious = true
	w.pace.retryAt = now.Add(retrySpacing)
	w.pace.why = fmt.Sprintf("operation %q: %s", op.ID, refusal.Message)
}
