package book

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// Host is what admissions need to know of the machine that runs a book's operations.
type Host interface {
	// AtNonce reports whether the order may repeat an operation at the nonce that it names, and returns that if it is live.
	AtNonce(order Order) (live *storage.Entry, mayRepeat bool)
	// CheckNonce refuses an order that names a nonce which was given out. earlier is what had it when the order was vetted.
	CheckNonce(order Order, earlier *storage.Entry) *Refusal
	// CheckPause refuses a new id during a pause.
	CheckPause() *Refusal
	// Answered follows each submit that was answered with a live operation.
	Answered(op *Live, order Order)
}

// Admission is an id on its way into the book.
type Admission struct {
	// requests[0] is being vetted. The others have the same id, and wait for its result.
	requests []Submit
	// ticket is of its last Vet. A balance that refuses it is read after firstTicket, and is as new as since.
	ticket, firstTicket Ticket
	since               time.Time
	vetted              bool
	gas                 uint64
	// failure is how the call fared when it was tried. It is the least certain refusal, and so comes last.
	failure *Refusal
	// triedTwice is set once the call has been tried a second time.
	triedTwice bool
	// skipsToken is set when an earlier call may yet change what the token would answer.
	skipsToken bool
	// estimatingSince is set when the account was to be read beside its estimate.
	estimatingSince time.Time
	// original is the live operation that the order retries, as it stood when the admission began.
	original *storage.Entry
	// retryNamed is what the caller gave as RetryOf, once the order has the first of that line in its place.
	retryNamed string
	// otherRetry is the id of another retry of that operation which has been live since then.
	otherRetry string
	// atNonce is the live operation that had the order's nonce at its last Vet. askedAtNonce is set if that asked the store too.
	atNonce      *storage.Entry
	askedAtNonce bool
	// tied holds the operations that the order's After and Replaces name, as they are found. A live one stays current when it leaves the book.
	tied map[string]*Live
	// isNew is set once the store has shown that it does not have the id.
	isNew bool
	// released is set when the admission is that of an operation which has waited. Nobody waits for its answer.
	released *Live
}

// Order is that of the request which is being vetted.
func (a *Admission) Order() Order { return a.requests[0].Order }

// Request is the one that is being vetted.
func (a *Admission) Request() Request { return a.requests[0].Request }

// IsAlone reports whether no other request has asked for the id.
func (a *Admission) IsAlone() bool { return len(a.requests) == 1 }

// Gas is the limit that vetting has found.
func (a *Admission) Gas() uint64 { return a.gas }

// SetGas is for a host that has found the limit in another way.
func (a *Admission) SetGas(gas uint64) { a.gas = gas }

// Failure is how the call failed when it was tried, or nil.
func (a *Admission) Failure() *Refusal { return a.failure }

// EstimatingSince is zero unless Admissions.NoteEstimating has taken it.
func (a *Admission) EstimatingSince() time.Time { return a.estimatingSince }

// mayLack reports whether a lack of that asset could be why the call failed.
func (a *Admission) mayLack(asset common.Address) bool {
	return a.failure != nil && (asset == coin) == (a.failure.Code == Unfunded)
}

// Admissions is the only way for a caller's id into a book. An id has at most one admission. So an id that the
// store did not have cannot be admitted, finished and archived by another request while this one still waits.
//
// Submit begins an admission, and Vetted hands it to the host, which ends it with Refuse, or with Draft and Admit.
type Admissions struct {
	turn *Turn
	book *Book
	host Host
	byID map[string]*Admission
	vets []Vet
}

// NewAdmissions returns the entrance to a book.
func NewAdmissions(book *Book, host Host) *Admissions {
	return &Admissions{turn: book.turn, book: book, host: host, byID: map[string]*Admission{}}
}

// Len counts the admissions that are under way.
func (d *Admissions) Len() int { return len(d.byID) }

// Submit answers for an id that is live, and otherwise begins its admission or joins it.
func (d *Admissions) Submit(submit Submit) {
	id := submit.Order.ID
	if op := d.book.byID[id]; op != nil {
		if d.answerWith(submit, op.Share()) {
			d.host.Answered(op, submit.Order)
		}
		return
	}
	if a := d.byID[id]; a != nil {
		a.requests = append(a.requests, submit)
		return
	}
	a := &Admission{firstTicket: d.turn.NewTicket(), since: d.turn.now, requests: []Submit{submit}}
	d.byID[id] = a
	d.noteLiveRetry(a)
	d.noteTied(a, nil)
	if !d.awaitsRecall(a) {
		d.vet(a)
	}
}

// answerWith gives the operation that has the request's id, and reports whether their intents agree.
func (d *Admissions) answerWith(submit Submit, entry *storage.Entry) bool {
	field := submit.Order.differingField(entry)
	if field == "" {
		d.turn.Reply(Reply{Request: submit.Request.Request, Entry: entry})
		return true
	}
	refusal := Refusef(IntentMismatch, "%s: differs from operation %q", field, entry.ID)
	if entry.HasNonce() {
		refusal.Message += fmt.Sprint(", which has nonce ", entry.Nonce)
	}
	d.turn.Refuse(submit.Request.Request, refusal)
	return false
}

func (d *Admissions) vet(a *Admission) {
	order := a.Order()
	a.ticket = d.turn.NewTicket()
	a.vetted = false
	a.skipsToken = order.Gas > 0 && d.book.balances.owed.calls > 0
	live, mayRepeat := d.host.AtNonce(order)
	a.askedAtNonce = mayRepeat
	a.atNonce = cmp.Or(live, a.atNonce)
	_, paysTokens := order.Intent.TokenPayment()
	d.vets = append(d.vets, Vet{Ticket: a.ticket, Order: order, Token: paysTokens && !a.skipsToken && !order.isOffer(), AtNonce: mayRepeat, Release: a.released != nil})
}

// PlanVets returns the orders that are to be vetted.
func (d *Admissions) PlanVets() []Vet {
	vets := d.vets
	d.vets = nil
	return vets
}

// awaiting returns the admission that waits for that Vet, or nil.
func (d *Admissions) awaiting(id string, ticket Ticket) *Admission {
	if a := d.byID[id]; a != nil && a.ticket == ticket && !a.vetted {
		return a
	}
	return nil
}

// NoteEstimating records that a Vet has found its id new, and reports whether an admission still waits for it.
func (d *Admissions) NoteEstimating(id string, ticket Ticket) bool {
	a := d.awaiting(id, ticket)
	if a != nil {
		a.estimatingSince = d.turn.now
	}
	return a != nil
}

// Vetted returns the admission if it goes on to the host. refused is set if its order was found wanting.
func (d *Admissions) Vetted(vetted Vetted) (passed *Admission, refused bool) {
	a := d.awaiting(vetted.ID, vetted.Ticket)
	if a == nil || d.VetsAgainForNonce(a) {
		return nil, false
	}
	order, refusal := a.Order(), vetted.Refusal
	a.failure = nil
	a.isNew = vetted.Fault == "" && vetted.Finished == nil
	d.noteTied(a, vetted.Tied)
	if a.released != nil {
		a.requests[0].Order.Budgets = vetted.Budgets
		a.requests[0].Order.Tokens = vetted.Tokens
	}
	if refusal != nil && (refusal.Code == WouldRevert || refusal.Code == Unfunded) {
		a.failure = refusal
		refusal = nil
	}
	// What is known of an earlier operation answers before a pause does.
	conflict := cmp.Or(d.CheckRepeat(a), d.host.CheckNonce(order, cmp.Or(vetted.AtNonce, a.atNonce)), a.checkRetry(vetted), a.CheckTies())
	switch refusal = cmp.Or(conflict, d.CheckTiming(a), refusal); {
	case vetted.Fault != "":
		d.Refuse(a, Refusef(Unavailable, "%s", vetted.Fault))
	case vetted.Finished != nil:
		delete(d.byID, vetted.ID)
		for _, submit := range a.requests {
			d.answerWith(submit, vetted.Finished)
		}
	case refusal != nil:
		d.Refuse(a, refusal)
		return nil, true
	case d.vetsAgainForLine(a, vetted):
	default:
		a.vetted = true
		a.gas = vetted.Gas
		return a, false
	}
	return nil, false
}

// VetsAgainForNonce is for an order whose nonce was given out since its Vet, to an operation that has already finished and left.
func (d *Admissions) VetsAgainForNonce(a *Admission) bool {
	live, mayRepeat := d.host.AtNonce(a.Order())
	missed := !a.askedAtNonce && mayRepeat && live == nil
	if missed {
		d.vet(a)
	}
	return missed
}

// CheckTiming refuses a new id that comes during a pause, or too late.
func (d *Admissions) CheckTiming(a *Admission) *Refusal {
	if refusal := cmp.Or(a.checkStillWaits(), d.book.checkFence(a.Order()), d.host.CheckPause()); refusal != nil {
		return refusal
	}
	if deadline := a.Order().Deadline; !deadline.IsZero() && d.turn.Reached(deadline) {
		return Refusef(InvalidRequest, "deadline: %s has passed", deadline.UTC().Format(time.RFC3339))
	}
	return nil
}

// RetryOrRefuse is for a call that failed although the funds are there. If a lack of funds
// could explain the failure, it may have been tried on an older state, and is tried once more.
// stateLags is set where every try may be on an older state.
func (d *Admissions) RetryOrRefuse(a *Admission, stateLags bool) {
	_, isTransfer := ownTransfer(a.Order().Intent)
	if !a.triedTwice && (a.failure.Code == Unfunded || isTransfer) {
		a.triedTwice = true
		d.vet(a)
		return
	}
	// A plain payment needs nothing that the balance has not shown.
	if stateLags && a.failure.Code == Unfunded && len(a.Order().Intent.Data) == 0 {
		d.Refuse(a, Refusef(Unavailable, "the balance covers this, but it was tried on an older state: %s", a.failure.Message))
		return
	}
	d.Refuse(a, a.failure)
}

// Refuse ends an admission. The other requests for its id get one of their own, since theirs may be sound.
func (d *Admissions) Refuse(a *Admission, refusal *Refusal) {
	first := a.requests[0]
	delete(d.byID, first.Order.ID)
	switch {
	case a.released != nil:
		d.book.holdBack(a.released, refusal)
	case a.isNew && first.Order.isOffer():
		d.turn.Refuse(first.Request.Request, d.book.fence(first.Order, *refusal))
	default:
		d.turn.Refuse(first.Request.Request, refusal)
	}
	d.resubmitOthers(a)
}

func (d *Admissions) resubmitOthers(a *Admission) {
	for _, submit := range a.requests[1:] {
		if d.turn.Reached(submit.Expires) {
			d.turn.Refuse(submit.Request.Request, Expired())
		} else {
			d.Submit(submit)
		}
	}
}

// entry is the operation that the admission would make. A slot that is Waiting makes a slotless one.
func (a *Admission) entry(slot storage.Slot) *storage.Entry {
	order := a.Order()
	entry := &storage.Entry{Slot: slot, Operation: storage.Operation{
		Revision: 1, ID: order.ID, Caller: order.Caller, Intent: order.Intent, Gas: a.gas, Estimated: order.Gas == 0 || order.Estimated,
		MaxFeePerGas: order.MaxFeePerGas, Metadata: order.Metadata, Deadline: order.Deadline.UTC().Truncate(time.Microsecond),
		RetryOf: order.RetryOf, RetryNamed: a.retryNamed, Speed: order.Speed, After: order.After, AfterIncluded: order.AfterIncluded, Replaces: order.Replaces, Link: order.Link,
	}}
	if slot.State == storage.Waiting {
		entry.Slotless = &storage.Slotless{State: slot.State, CreatedAt: slot.CreatedAt}
		entry.Gas = cmp.Or(a.gas, order.Gas, TransferGas)
	}
	return entry
}

// Draft makes the admission's operation, with its hold on budgets, or refuses the admission and returns nil.
// mostPerGas is the highest price that the operation can come to pay.
// An operation that has waited is returned itself, with the gas and the hold that it is to run with.
func (d *Admissions) Draft(a *Admission, slot storage.Slot, mostPerGas func(*storage.Entry) *big.Int) *Live {
	entry, op := a.entry(slot), a.released
	if op != nil {
		entry.MaxFeePerGas = op.MaxFeePerGas // a bump may have raised it meanwhile
		d.book.budgets.count(op.Entry, false)
	}
	refusal := d.book.budgets.hold(entry, a.Order(), mostPerGas, op != nil)
	if op != nil {
		d.book.budgets.count(op.Entry, true)
	}
	switch {
	case refusal != nil:
		d.Refuse(a, refusal)
		return nil
	case op != nil:
		d.book.SetLimits(op, entry.Gas, entry.MaxFeePerGas, entry.Hold)
		return op
	}
	return &Live{Entry: entry}
}

// Admit ends an admission whose draft has been added to the book, and answers all its requests.
func (d *Admissions) Admit(a *Admission, op *Live) {
	Assert(a.vetted && d.byID[op.ID] == a && d.book.byID[op.ID] == op, "only a vetted admission makes an id live")
	delete(d.byID, op.ID)
	if first := a.requests[0]; a.released != nil {
		d.book.noteReleased(op)
	} else {
		d.noteNewRetry(op)
		d.book.recents.note(op)
		d.book.noteTaken(first.Order)
		d.book.tie(op, a)
		d.turn.Reply(Reply{Request: first.Request.Request, Entry: op.Share(), Created: true})
		d.host.Answered(op, first.Order)
	}
	for _, submit := range a.requests[1:] {
		d.Submit(submit)
	}
}

// Expire ends the admissions whose Vet was never answered.
func (d *Admissions) Expire() {
	if len(d.byID) == 0 {
		return // as on most ticks, and sorting nothing still allocates
	}
	for _, id := range slices.Sorted(maps.Keys(d.byID)) {
		if a := d.byID[id]; a != nil && !a.vetted && d.turn.Reached(a.Request().Expires) {
			d.Refuse(a, Expired())
		}
	}
}
