// Package intake is the book's host: it gives each order that the book has vetted its nonce, or refuses it.
//
// A nonce cannot be given back, so what we can know will jam is refused before it takes one. The laws:
//   - An operation and its nonce are one change.
//   - No nonce is given before the chain's count is known, after the caller has stopped waiting, or during a pause.
package intake

import (
	"cmp"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/reorder"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// SignPatience is how long an order with SignNow waits for its signature.
const SignPatience = 10 * time.Second

// Delivery is what intake needs to know of sending.
type Delivery interface {
	// HasFloor reports whether the market's tip is one that the node demands, and not only its advice.
	HasFloor() bool
	// QueueNoOp has a cancelled slot's no-op signed, when it can be sent.
	QueueNoOp(s *slots.Slot)
}

// Rooms are the parts of a sender that intake works with.
type Rooms struct {
	Env      *env.Env
	Book     *book.Book
	Slots    *slots.Table
	Counts   *count.Counts
	Account  *account.Reader
	Pause    *pause.Pause
	Unknown  *pause.Unknown
	Early    *reorder.Queue
	Delivery Delivery
}

type note struct {
	// signBy is set while only the request that created the operation knows of it, and needs its hash.
	signBy time.Time
}

// Intake is one sender's new operations.
type Intake struct {
	in         Rooms
	notes      slots.Notes[note]
	admissions *book.Admissions
	// stalled holds the admissions that wait for a balance, or for the end of an inquiry.
	stalled []*book.Admission
	// hurried holds the operations that were given a signBy, oldest first.
	hurried []*slots.Slot
}

// New returns an intake with no admission.
func New(in Rooms) *Intake {
	t := &Intake{in: in, notes: slots.NewNotes[note](in.Slots)}
	t.admissions = book.NewAdmissions(in.Book, host{t})
	return t
}

// Admissions takes the events that need nothing of the slots.
func (t *Intake) Admissions() *book.Admissions { return t.admissions }

// Estimating has an idle sender's account read beside the estimate, and not after it.
func (t *Intake) Estimating(estimating msg.Estimating) {
	if t.in.Slots.Open.Len() == 0 && !t.in.Env.Traits.CountLags && t.admissions.NoteEstimating(estimating.ID, estimating.Ticket) {
		t.in.Account.ExpectAdmission()
	}
}

// Vetted goes on with an order that the book has nothing against.
func (t *Intake) Vetted(vetted book.Vetted) {
	a, refused := t.admissions.Vetted(vetted)
	if refused && t.in.Unknown.Exist() {
		t.in.Account.ReadSoon() // so that the status names them all
	}
	if a == nil {
		return
	}
	t.in.Account.Await(account.Waiter{Expires: a.Request().Expires, ServedSince: a.EstimatingSince(), Resume: func(refusal *book.Refusal) {
		// A sender that knows its nonce takes operations through an outage.
		if t.in.Counts.Known() {
			refusal = nil
		}
		t.resume(a, refusal)
	}})
}

func (t *Intake) resume(a *book.Admission, refusal *book.Refusal) {
	if refusal != nil {
		t.admissions.Refuse(a, refusal)
	} else {
		t.reserve(a)
	}
}

// ResumeStalled gives another turn to the admissions that wait for a balance, or for the end of an inquiry.
func (t *Intake) ResumeStalled() {
	stalled := t.stalled
	t.stalled = nil
	for _, a := range stalled {
		t.reserve(a)
	}
}

// reserve is the last step of an admission, unless that has to wait for something. Much may have happened since it was vetted, so it checks again.
func (t *Intake) reserve(a *book.Admission) {
	if t.admissions.VetsAgainForNonce(a) {
		return
	}
	order, nonce, inquiring := a.Order(), t.in.Counts.Next(), t.in.Unknown.IsInquiring()
	refusal := cmp.Or(
		t.admissions.CheckRepeat(a), t.checkRepeatAtNonce(order, nil), a.CheckOtherRetry(),
		checkNonce(order, t.in.Counts.View().Given), t.admissions.CheckTiming(a))
	if refusal == nil && !inquiring {
		refusal = cmp.Or(checkNonce(order, nonce), t.in.Slots.CheckRoom(2*len(order.Intent.Data)))
	}
	switch expires := a.Request().Expires; {
	case t.in.Env.Reached(expires):
		t.admissions.Refuse(a, book.Expired())
	case refusal != nil:
		t.admissions.Refuse(a, refusal)
	case inquiring:
		t.stalled = append(t.stalled, a)
	case order.Nonce != nil && *order.Nonce > nonce && a.Failure() == nil:
		t.in.Early.Add(reorder.Early{Nonce: *order.Nonce, Expires: expires, Resume: func(refusal *book.Refusal) { t.resume(a, refusal) }})
	default:
		t.reserveIfFunded(a, nonce)
	}
}

func (t *Intake) reserveIfFunded(a *book.Admission, nonce uint64) {
	e, balances := t.in.Env, t.in.Book.Balances()
	refusal, known := t.checkPrice(a)
	if refusal == nil && known && !e.Config.QueueUnfunded {
		refusal, known = balances.Check(a, e.Head.Market.Price(), t.openBelow)
	}
	switch lastChance, failure := a.Request().Expires.Add(-book.RetryPause), a.Failure(); {
	case refusal != nil:
		t.admissions.Refuse(a, refusal)
	case !known && (e.Head.Fault != "" || (balances.Delay() != "" && e.Reached(lastChance))):
		t.admissions.Refuse(a, book.Refusef(book.Unavailable, "it is not known whether this can be paid for: %s", cmp.Or(e.Head.Fault, balances.Delay())))
	case !known:
		t.stalled = append(t.stalled, a)
	case failure == nil:
		t.create(a, nonce)
	case e.Config.QueueUnfunded:
		t.admissions.Refuse(a, &book.Refusal{Code: book.WouldRevert, Message: failure.Message, RevertData: failure.RevertData})
	default:
		t.admissions.RetryOrRefuse(a, e.Traits.CountLags)
	}
}

// openBelow lists the open operations below that nonce.
func (t *Intake) openBelow(end uint64) (entries []*storage.Entry) {
	for _, s := range t.in.Slots.Open.Below(end) {
		if s.IsOperation() {
			entries = append(entries, s.Entry)
		}
	}
	return entries
}

func (t *Intake) create(a *book.Admission, nonce uint64) {
	e := t.in.Env
	book.Assert(t.in.Counts.Known() && t.in.Pause.TakesNewWork(), "a nonce is given only on a known count, and not during a pause")
	op := t.admissions.Draft(a, storage.Slot{Nonce: nonce, State: storage.Reserved, CreatedAt: e.Stamp()}, t.mostPerGas)
	if op == nil {
		return
	}
	t.in.Counts.Give(nonce)
	s := t.in.Slots.Insert(op)
	t.admissions.Admit(a, op)
	if a.Order().SignNow && a.IsAlone() {
		t.notes.Of(s).signBy = e.Now().Add(SignPatience)
		t.hurried = append(t.hurried, s)
	}
	t.in.Early.Release()
}

// mostPerGas is the entry's ceiling. Under one that no block takes, it can end only as a no-op at the going price.
func (t *Intake) mostPerGas(entry *storage.Entry) *big.Int {
	e := t.in.Env
	return fees.Greater(fees.Ceiling(&e.Config, entry), fees.Lesser(e.Head.Market.Price(), e.Config.MaxCancelFeePerGas))
}

// CancelLate cancels the operations that have missed their deadline, or their creator's wait for a signature.
func (t *Intake) CancelLate() {
	for op := t.in.Book.Overdue(); op != nil; op = t.in.Book.Overdue() {
		t.cancel(t.in.Slots.At(op.Nonce), storage.CancelDeadline, "it was not included by "+op.Deadline.Format(time.RFC3339))
	}
	// signBy is not stored. So this spares every operation that another machine has created, which may have been signed before its store went back.
	for ; len(t.hurried) > 0; t.hurried = t.hurried[1:] {
		s := t.hurried[0]
		switch signBy := t.notes.Of(s).signBy; {
		case s.State != storage.Reserved || signBy.IsZero():
		case !t.in.Env.Reached(signBy):
			return
		case t.in.Unknown.Exist(): // another node may be paying it with this very nonce
		default:
			t.cancel(s, storage.CancelUnsigned, "it could not be signed in time")
			t.in.Book.ForgetIfUnpaid(s.Live)
		}
	}
}

func (t *Intake) cancel(s *slots.Slot, reason storage.CancelReason, detail string) {
	t.in.Slots.Cancel(s, reason, detail)
	t.in.Delivery.QueueNoOp(s)
}
