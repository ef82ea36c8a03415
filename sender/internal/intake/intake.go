// Package intake is the book's host: it gives each order that the book has vetted its nonce, lets it wait, or refuses it.
//
// A nonce that was signed for cannot be given back, so what we can know will jam is refused before it takes one. The laws:
//   - An operation and its nonce are one change.
//   - No nonce is given before the chain's count is known, after the caller has stopped waiting, or during a pause.
//   - An operation ends with no no-op only while the store is known to be whole, so that nothing can have been signed for it.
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
	"github.com/dispatcher/dispatcher/sender/internal/topup"
	"github.com/dispatcher/dispatcher/storage"
)

// SignPatience is how long an order with SignNow waits for its signature.
const SignPatience = 10 * time.Second

// countLife is how long a read of the count serves a release, which can take longer than any request waits.
const countLife = 5 * time.Second

// Delivery is what intake needs to know of sending.
type Delivery interface {
	// HasFloor reports whether the market's tip is one that the node demands, and not only its advice.
	HasFloor() bool
	// QueueSuccessor has a no-op or a replacement signed, when it can be sent.
	QueueSuccessor(s *slots.Slot)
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
	TopUps   *topup.Refiller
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

// Submit refuses even the repeat of a message during a pause, since its answer lets a signature leave.
func (t *Intake) Submit(submit book.Submit) {
	if submit.Order.Message != nil {
		if refusal := t.in.Pause.CheckNewID(); refusal != nil {
			t.in.Env.Refuse(submit.Request.Request, refusal)
			return
		}
	}
	t.admissions.Submit(submit)
}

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
	if a != nil {
		t.awaitCount(a, a.EstimatingSince())
	}
}

func (t *Intake) hasOutlivedCount(a *book.Admission) bool {
	return a.Released() != nil && t.in.Env.Since(t.in.Counts.ReadAt()) >= countLife
}

func (t *Intake) awaitCount(a *book.Admission, servedSince time.Time) {
	if t.hasOutlivedCount(a) {
		servedSince = time.Time{}
	}
	// A message takes no nonce, so it needs no new count.
	if a.Order().Message != nil && t.in.Counts.Known() {
		t.reserve(a)
		return
	}
	t.in.Account.Await(account.Waiter{Expires: a.Request().Expires, ServedSince: servedSince, Resume: func(refusal *book.Refusal) {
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
		if t.hasOutlivedCount(a) {
			t.awaitCount(a, time.Time{})
		} else {
			t.reserve(a)
		}
	}
}

// reserve is the last step of an admission, unless that has to wait for something. Much may have happened since it was vetted, so it checks again.
func (t *Intake) reserve(a *book.Admission) {
	if t.admissions.VetsAgainForNonce(a) {
		return
	}
	order, nonce, inquiring := a.Order(), t.in.Counts.Next(), t.in.Unknown.IsInquiring()
	refusal := cmp.Or(
		t.admissions.CheckRepeat(a), t.checkRepeatAtNonce(order, nil), a.CheckOtherRetry(), a.CheckTies(),
		checkNonce(order, t.in.Counts.View().Given), t.admissions.CheckTiming(a))
	if refusal == nil && !inquiring {
		refusal = cmp.Or(checkNonce(order, nonce), t.checkRoom(a))
	}
	switch expires := a.Request().Expires; {
	case t.in.Env.Reached(expires):
		t.admissions.Refuse(a, book.Expired())
	case refusal != nil:
		t.admissions.Refuse(a, refusal)
	case inquiring:
		t.stalled = append(t.stalled, a)
	case order.Message != nil:
		t.admissions.RecordMessage(a)
	case len(order.After) > 0:
		t.park(a)
	case order.Nonce != nil && *order.Nonce > nonce && a.Failure() == nil:
		t.in.Early.Add(reorder.Early{Nonce: *order.Nonce, Expires: expires, Resume: func(refusal *book.Refusal) { t.resume(a, refusal) }})
	default:
		t.reserveIfFunded(a, nonce)
	}
}

func (t *Intake) checkRoom(a *book.Admission) *book.Refusal {
	switch order, s := a.Order(), t.contested(a); {
	case order.Message != nil:
		return t.in.Book.CheckRoomToRecord()
	case len(order.After) > 0:
		return nil
	case s != nil:
		return t.checkReplacement(a, s)
	default:
		return t.in.Slots.CheckRoom(2 * len(order.Intent.Data))
	}
}

func (t *Intake) reserveIfFunded(a *book.Admission, nonce uint64) {
	e, balances := t.in.Env, t.in.Book.Balances()
	refusal, known := t.checkPrice(a)
	if refusal == nil && known && !e.Config.QueueUnfunded {
		refusal, known = balances.Check(a, e.Head.Market.Price(), func(count uint64) []*storage.Entry { return t.notOwed(a, count) })
	}
	switch lastChance, failure := a.Request().Expires.Add(-book.RetryPause), a.Failure(); {
	case refusal != nil && refusal.Code == book.Unfunded:
		t.awaitTopUp(a, refusal, e.Reached(lastChance))
	case refusal != nil:
		t.admissions.Refuse(a, refusal)
	case !known && (e.Head.Fault != "" || (balances.Delay() != "" && e.Reached(lastChance))):
		t.admissions.Refuse(a, book.Refusef(book.Unavailable, "it is not known whether this can be paid for: %s", cmp.Or(e.Head.Fault, balances.Delay())))
	case !known:
		t.stalled = append(t.stalled, a)
	case failure == nil:
		t.create(a, nonce)
	case e.Config.QueueUnfunded && a.Released() != nil:
		t.admissions.Refuse(a, failure) // a lack of coin is no revert, for which it would be cancelled
	case e.Config.QueueUnfunded:
		t.admissions.Refuse(a, &book.Refusal{Code: book.WouldRevert, Message: failure.Message, RevertData: failure.RevertData})
	default:
		t.admissions.RetryOrRefuse(a, e.Traits.CountLags)
	}
}

// notOwed lists the open operations that an admission need not leave funds for: those below that nonce, and the one that it replaces.
func (t *Intake) notOwed(a *book.Admission, end uint64) (entries []*storage.Entry) {
	for _, s := range t.in.Slots.Open.Below(end) {
		if s.IsOperation() {
			entries = append(entries, s.Entry)
		}
	}
	if s := t.contested(a); s != nil && s.Nonce >= end {
		entries = append(entries, s.Entry)
	}
	return entries
}

func (t *Intake) create(a *book.Admission, nonce uint64) {
	e, contested := t.in.Env, t.contested(a)
	book.Assert(t.in.Counts.Known() && t.in.Pause.TakesNewWork(), "a nonce is given only on a known count, and not during a pause")
	if contested != nil {
		a.SetGas(t.in.Slots.DistinctGas(contested, a.Order().Intent, a.Gas()))
	}
	slot := storage.Slot{Nonce: nonce, State: storage.Reserved, CreatedAt: e.Stamp()}
	switch {
	case a.Order().Trial:
		t.admissions.Try(a, slot, t.mostPerGas)
		return
	case contested != nil:
		t.replace(a, contested)
		return
	}
	op := t.admissions.Draft(a, slot, t.mostPerGas)
	if op == nil {
		return
	}
	if a.Released() != nil {
		t.in.Book.GiveSlot(op, nonce)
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
