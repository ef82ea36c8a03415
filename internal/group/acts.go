package group

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// maxPauses is how many pauses and resumes the group's record keeps.
const maxPauses = 64

// target returns the operation that an act names, or refuses the act.
func (m *Machine) target(request book.Request, id string) *book.Live {
	e := m.env
	e.NeedCommit()
	switch op := e.book.Find(id); {
	case e.Reached(request.Expires):
		e.Refuse(request.Request, book.Expired())
	case op == nil:
		e.Refuse(request.Request, book.Refusef(book.NotFound, "id: no operation %q is known for this group", id))
	case op.State.Final():
		e.Refuse(request.Request, book.AlreadyFinal(op.Entry))
	default:
		return op
	}
	return nil
}

// cancel stores the request, which the operation's member then hears with the next offer.
func (m *Machine) cancel(cancel Cancel) {
	e, op := m.env, m.target(cancel.Request, cancel.ID)
	if op == nil {
		return
	}
	// To cancel a replacement stops its line, also before the member has heard of it.
	if old := e.book.Find(op.Replaces); e.book.SeeksNonce(op) && old != nil && !old.State.Final() {
		m.requestCancel(old, cancel.Caller)
	}
	m.requestCancel(op, cancel.Caller)
	e.Reply(book.Reply{Request: cancel.Request.Request, Entry: op.Share()})
}

func (m *Machine) requestCancel(op *book.Live, caller string) {
	e := m.env
	isNew := e.book.CancelOnRequest(op, caller)
	switch a := op.Assignment; {
	case a == nil && m.brake.memory() == book.Whole:
		e.book.EndCancelled()
	case a == nil:
	case a.Lost:
		m.offers.endLost(op)
	case isNew:
		asked := *a
		asked.Cancel = new(op.Acts[len(op.Acts)-1])
		e.book.Assign(op, &asked)
		m.offers.ask(op)
	}
}

func (m *Machine) bump(bump Bump) {
	e, op := m.env, m.target(bump.Request, bump.ID)
	var refusal *book.Refusal
	switch {
	case op == nil:
		return
	case op.Assignment == nil:
		refusal = e.book.BumpWaiting(op, bump.Caller, bump.MaxFeePerGas)
	case !op.HasNonce():
		refusal = book.Refusef(book.Unavailable, "id: operation %q is on its way to a member", op.ID)
	case bump.MaxFeePerGas != nil && op.Hold != nil && op.Hold.FeePerGas != nil && bump.MaxFeePerGas.Cmp(op.Hold.FeePerGas) > 0:
		// The hold stays raised if the member refuses, since a try of the request may yet reach it.
		hold := *op.Hold
		hold.FeePerGas = bump.MaxFeePerGas
		if refusal = e.book.CheckHold(bump.Budgets, op, &hold); refusal == nil {
			e.book.SetLimits(op, op.Gas, op.MaxFeePerGas, &hold)
		}
	}
	e.Reply(book.Reply{Request: bump.Request.Request, Refusal: refusal, Entry: op.Share()})
}

// brake decides whether the group may take and assign work. An operator stops it, and so does any store that may have forgotten ids.
type brake struct {
	env    *env
	roster *roster

	paused   bool
	acts     []storage.Act
	rollback storage.Rollback
	// resumers are answered once the members in doubt have been heard again, so that the status which follows is true.
	resumers []resumer
}

type resumer struct {
	request book.RequestID
	came    time.Time
}

func (b *brake) save(record *storage.Sender) {
	record.Paused = b.paused
	record.Pauses = b.acts
	record.Rollback = b.rollback
}

func (b *brake) awaitsReview() bool {
	return b.paused && !b.rollback.Epoch.IsZero() && !b.rollback.Resumed
}

// memory is the worst of the group's own and its members'.
func (b *brake) memory() book.Memory {
	switch worst := b.roster.worst(); {
	case b.awaitsReview():
		return book.InDoubt
	case worst != nil:
		return worst.memory
	case b.roster.ahead() != nil:
		return book.Inquiring
	}
	return book.Whole
}

func (b *brake) takesNewWork() bool { return !b.paused && b.memory() == book.Whole }

// checkNewID lets an order wait while the members are being heard, unless that is known to take long.
func (b *brake) checkNewID() *book.Refusal {
	switch reason, detail := b.whyStopped(); reason {
	case BlockedByPause:
		return book.Refusef(book.Paused, "the group is paused, and takes no new id: %s", detail)
	case BlockedByMembers:
		return book.Refusef(book.Unavailable, "the group takes no new id: %s", detail)
	}
	if b.roster.ahead() != nil {
		return stillLearning(b.env.config.Key.Name)
	}
	return nil
}

func (b *brake) set(set SetPaused) {
	e := b.env
	e.NeedCommit()
	if e.Reached(set.Expires) {
		e.Refuse(set.Request.Request, book.Expired())
		return
	}
	act := storage.Act{Kind: storage.ActPause, Caller: set.Caller, At: e.Stamp()}
	if !set.Paused {
		act.Kind = storage.ActResume
		if b.awaitsReview() {
			b.rollback.Resumed = true
			e.book.DoubtWaiting()
		}
	}
	if set.Paused != b.paused {
		b.acts = append(slices.Clip(b.acts[max(0, len(b.acts)+1-maxPauses):]), act)
	}
	b.paused = set.Paused
	if set.Paused {
		e.Reply(book.Reply{Request: set.Request.Request})
	} else {
		b.resumers = append(b.resumers, resumer{set.Request.Request, e.Now()})
	}
}

func (b *brake) answerResumers() {
	b.resumers = slices.DeleteFunc(b.resumers, func(r resumer) bool {
		done := !b.roster.mayHaveHealed(r.came) || b.env.Since(r.came) >= silencePatience
		if done {
			b.env.Reply(book.Reply{Request: r.request})
		}
		return done
	})
}
