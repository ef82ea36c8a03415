// Package acts serves what someone deliberately asks of a sender: cancel, fill, bump, pause and resume.
//
// Each act that changes something is in an audit trail. Every answer waits for a commit, even
// one that changes nothing, since it must not come from a member that has lost the shard.
package acts

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/gaps"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// askPatience is how long the reply to a bump or a cancel waits for its attempt.
const askPatience = 2 * time.Second

// Delivery is what acts need to know of sending.
type Delivery interface {
	// QueueSuccessor has a cancelled slot's no-op signed, when it can be sent.
	QueueSuccessor(s *slots.Slot)
	// NextFees prices the slot's next attempt, and reports whether there is a use for one.
	NextFees(s *slots.Slot) (storage.Fees, bool)
	// IsPricedOut reports whether the newest attempt offers less than the chain takes.
	IsPricedOut(s *slots.Slot) bool
	// MayReprice reports whether a bump of a sent slot can be signed now.
	MayReprice(s *slots.Slot) bool
}

// Rooms are the parts of a sender that acts work with.
type Rooms struct {
	Env      *env.Env
	Book     *book.Book
	Slots    *slots.Table
	Counts   *count.Counts
	Account  *account.Reader
	Pause    *pause.Pause
	Gaps     *gaps.Filler
	Delivery Delivery
}

// asker is a request that is answered once its operation has another attempt, or has waited long enough.
type asker struct {
	request  book.RequestID
	op       *book.Live
	attempts int
	until    time.Time
}

// Desk is one sender's acts.
type Desk struct {
	in     Rooms
	askers []asker
}

// New returns a desk at which nobody waits.
func New(in Rooms) *Desk { return &Desk{in: in} }

// target returns the operation that an act names, or refuses the act.
func (d *Desk) target(request book.Request, id string) *book.Live {
	e := d.in.Env
	e.NeedCommit()
	switch op := d.in.Book.Find(id); {
	case e.Reached(request.Expires):
		e.Refuse(request.Request, book.Expired())
	case op == nil:
		e.Refuse(request.Request, book.Refusef(book.NotFound, "id: no operation %q is known for this sender", id))
	case op.State.Final():
		e.Refuse(request.Request, book.AlreadyFinal(op.Entry))
	default:
		return op
	}
	return nil
}

// answerOnceSigned replies with the slot's entry, after its next attempt if that is being signed.
func (d *Desk) answerOnceSigned(request book.Request, s *slots.Slot) {
	until := d.in.Env.Now()
	if d.in.Slots.ToSign.Has(s) && d.in.Env.Head.Up {
		until = until.Add(askPatience)
	}
	d.askers = append(d.askers, asker{request.Request, s.Live, len(s.Attempts), until})
}

// Answer replies to those whose wait is over.
func (d *Desk) Answer() {
	d.askers = slices.DeleteFunc(d.askers, func(a asker) bool {
		done := len(a.op.Attempts) > a.attempts || !a.op.IsOpen() || d.in.Env.Reached(a.until)
		if done {
			d.in.Env.Reply(book.Reply{Request: a.request, Entry: a.op.Share()})
		}
		return done
	})
}

// Cancel asks that an operation not run.
func (d *Desk) Cancel(cancel msg.Cancel) {
	switch op := d.target(cancel.Request, cancel.ID); {
	case op == nil:
	case op.HasSlot() && op.ReplacedBy == "":
		d.cancel(cancel.Request, d.in.Slots.At(op.Nonce))
	default:
		// The answer waits for the end of the batch, by when one that waits has ended.
		d.in.Book.CancelOnRequest(op, cancel.Caller)
		d.askers = append(d.askers, asker{request: cancel.Request.Request, op: op})
	}
}

// cancel records only the first request, since a repeat changes nothing.
func (d *Desk) cancel(request book.Request, s *slots.Slot) {
	if !s.WasAskedToCancel() {
		d.in.Slots.RecordAct(s, storage.Act{Kind: storage.ActCancel, Caller: request.Caller})
	}
	d.in.Slots.Cancel(s, storage.CancelRequested, "")
	d.in.Delivery.QueueSuccessor(s)
	d.answerOnceSigned(request, s)
}

// Fill asks for a no-op at a nonce that no operation has.
func (d *Desk) Fill(fill msg.Fill) {
	d.in.Account.Await(account.Waiter{Expires: fill.Expires, Fresh: true, Resume: func(refusal *book.Refusal) {
		s := d.in.Slots.At(fill.Nonce)
		if refusal == nil {
			d.in.Env.NeedCommit()
			refusal = d.checkFill(fill, s)
		}
		if refusal != nil {
			d.in.Env.Refuse(fill.Request.Request, refusal)
			return
		}
		if s == nil {
			s = d.in.Gaps.Add(fill.Nonce, storage.Cancellation{Reason: storage.CancelRequested}, fill.Caller)
		}
		d.cancel(fill.Request, s)
	}})
}

func (d *Desk) checkFill(fill msg.Fill, s *slots.Slot) *book.Refusal {
	switch counts := d.in.Counts; {
	case d.in.Env.Reached(fill.Expires):
		return book.Expired()
	case s != nil && s.IsFiller() && !s.State.Final():
		return nil
	case fill.Nonce < counts.Chain():
		return book.Refusef(book.Conflict, "nonce: %d is used; the chain's next is %d", fill.Nonce, counts.Chain())
	case s != nil && s.IsOperation():
		return book.Refusef(book.Conflict, "nonce: %d belongs to operation %q; cancel that by its id", fill.Nonce, s.ID)
	case s != nil:
		return book.Refusef(book.Conflict, "nonce: %d belongs to the wallet transaction %s", fill.Nonce, s.Newest().Hash)
	case fill.Nonce >= counts.Next():
		return book.Refusef(book.Conflict, "nonce: %d holds nothing up; the next operation gets %d", fill.Nonce, counts.Next())
	}
	return nil
}

// SetPaused pauses or resumes the sender.
func (d *Desk) SetPaused(set msg.SetPaused) {
	e, informed := d.in.Env, d.in.Pause.NamesUnknown()
	// A failed read does not stop a resume.
	apply := func(*book.Refusal) {
		e.NeedCommit()
		if e.Reached(set.Expires) {
			e.Refuse(set.Request.Request, book.Expired())
			return
		}
		e.Reply(book.Reply{Request: set.Request.Request, Refusal: d.in.Pause.Set(set.Paused, set.Caller, informed)})
	}
	// A resume says whether the sender can go on, so it waits for the first read.
	if set.Paused || d.in.Counts.Known() {
		apply(nil)
	} else {
		d.in.Account.Await(account.Waiter{Expires: set.Expires, Resume: apply})
	}
}
