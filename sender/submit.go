package sender

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// admission is an id on its way to a nonce. An id has at most one, and only an admission
// makes an id live. So an id that the store did not have cannot be reserved, finished and
// archived by another request while this one still waits.
type admission struct {
	// ticket is of its last Vet. A balance that refuses it is read after firstTicket, and is as new as since.
	ticket, firstTicket Ticket
	since               time.Time
	vetted              bool
	gas                 uint64
	// failure is how the call fared when it was tried. It is the least certain refusal, and so comes last.
	failure *Refusal
	// skipsToken is set when an earlier call may yet change what the token would answer.
	skipsToken bool
	// estimatingSince is set when the account was to be read beside its estimate.
	estimatingSince time.Time
	// original is the live operation that the order retries, as it stood when the admission began.
	original *storage.Entry
	// atNonce is the live operation that had the order's nonce at its last Vet. askedAtNonce is set if that asked the store too.
	atNonce      *storage.Entry
	askedAtNonce bool
	// retried is set once the call has been tried a second time.
	retried bool
	// rival is the id of another retry of it that has been live since then.
	rival string
	// requests[0] is being vetted. The others have the same id, and wait for its result.
	requests []Submit
}

func (a *admission) order() Order { return a.requests[0].Order }

// mayLack reports whether a lack of that asset could be why the call failed.
func (a *admission) mayLack(asset common.Address) bool {
	return a.failure != nil && (asset == coin) == (a.failure.Code == Unfunded)
}

func (submit Submit) apply(m *Machine) {
	id := submit.Order.ID
	if s := m.byID[id]; s != nil {
		if m.answerWith(submit, s.share()) {
			s.signBy = time.Time{} // it is no longer its creator's alone
			if submit.Order.SignNow && s.State == storage.Reserved {
				m.toSign.set(s, true)
			}
		}
		return
	}
	if a := m.admissions[id]; a != nil {
		a.requests = append(a.requests, submit)
		return
	}
	a := &admission{firstTicket: m.newTicket(), since: m.now, requests: []Submit{submit}}
	m.admissions[id] = a
	m.noteLiveRetry(a)
	if !m.awaitsRecall(a) {
		m.vet(a)
	}
}

func (m *Machine) vet(a *admission) {
	order := a.order()
	a.ticket, a.vetted, a.skipsToken = m.newTicket(), false, order.Gas > 0 && m.owed.calls > 0
	_, paysTokens := order.Intent.TokenPayment()
	if a.askedAtNonce = m.mayRepeatNonce(order); a.askedAtNonce && m.slots[*order.Nonce] != nil {
		a.atNonce = m.slots[*order.Nonce].share()
	}
	m.effects.Vet = append(m.effects.Vet, Vet{Ticket: a.ticket, Order: order, Token: paysTokens && !a.skipsToken, AtNonce: a.askedAtNonce})
}

// answerWith gives the operation that has the request's id, and reports whether their intents agree.
func (m *Machine) answerWith(submit Submit, entry *storage.Entry) bool {
	if field := entry.DifferingField(submit.Order.Intent); field != "" {
		m.refuse(submit.Request.Request, refusalf(IntentMismatch, "%s: differs from operation %q, which has nonce %d", field, entry.ID, entry.Nonce))
		return false
	}
	m.reply(Reply{Request: submit.Request.Request, Entry: entry})
	return true
}

func (estimating Estimating) apply(m *Machine) {
	if a := m.admissions[estimating.ID]; a != nil && a.ticket == estimating.Ticket && !a.vetted && m.open.len() == 0 && !m.config.Envelopes {
		a.estimatingSince = m.now
		// A read that is under way serves too, unless it leaves out what an admission needs.
		m.readWanted = m.reading.free(m.now) || !m.readAdmits
	}
}

func (vetted Vetted) apply(m *Machine) {
	a := m.admissions[vetted.ID]
	if a == nil || a.ticket != vetted.Ticket || a.vetted {
		return
	}
	if m.vetsAgainForNonce(a) {
		return
	}
	order, refusal := a.order(), vetted.Refusal
	if a.failure = nil; refusal != nil && (refusal.Code == WouldRevert || refusal.Code == Unfunded) {
		a.failure, refusal = refusal, nil
	}
	// What is known of an earlier operation answers before a pause does.
	conflict := cmp.Or(m.checkRepeat(a, cmp.Or(vetted.AtNonce, a.atNonce)), checkNonce(order, m.record.NextNonce), a.checkRetry(vetted))
	switch refusal = cmp.Or(conflict, m.checkTiming(order), refusal); {
	case vetted.Fault != "":
		m.refuseAdmission(a, refusalf(Unavailable, "%s", vetted.Fault))
	case vetted.Finished != nil:
		delete(m.admissions, vetted.ID)
		for _, submit := range a.requests {
			m.answerWith(submit, vetted.Finished)
		}
	case refusal != nil:
		m.readSoon = m.readSoon || m.hasUnknownNonces() // so that the status names them all
		m.refuseAdmission(a, refusal)
	default:
		a.vetted, a.gas = true, vetted.Gas
		m.awaitCount(waiter{admission: a})
	}
}

// refuseAdmission gives the other requests a turn of their own, since theirs may be sound.
func (m *Machine) refuseAdmission(a *admission, refusal *Refusal) {
	first := a.requests[0]
	delete(m.admissions, first.Order.ID)
	m.refuse(first.Request.Request, refusal)
	for _, submit := range a.requests[1:] {
		if m.now.Before(submit.Expires) {
			submit.apply(m)
		} else {
			m.refuse(submit.Request.Request, expired())
		}
	}
}

func expired() *Refusal { return refusalf(Unavailable, "the request timed out before it was admitted") }

// reserve is the last step of an admission, unless that has to wait for something.
func (m *Machine) reserve(a *admission) {
	if m.vetsAgainForNonce(a) {
		return
	}
	order, nonce := a.order(), m.nextNonce()
	refusal := cmp.Or(m.checkRepeat(a, nil), a.checkRival(), checkNonce(order, m.record.NextNonce), m.checkTiming(order))
	if refusal == nil && !m.isInquiring() {
		refusal = cmp.Or(checkNonce(order, nonce), m.checkRoom(2*len(order.Intent.Data)))
	}
	switch {
	case !m.now.Before(a.requests[0].Expires):
		m.refuseAdmission(a, expired())
	case refusal != nil:
		m.refuseAdmission(a, refusal)
	case m.isInquiring():
		m.stalled = append(m.stalled, a)
	case order.Nonce != nil && *order.Nonce > nonce && a.failure == nil:
		m.holdEarly(waiter{admission: a}, *order.Nonce)
	default:
		m.reserveIfFunded(a, nonce)
	}
}

func (m *Machine) reserveIfFunded(a *admission, nonce uint64) {
	refusal, known := m.checkPrice(a)
	if refusal == nil && known {
		refusal, known = m.checkFunds(a)
	}
	_, isTransfer := ownTransfer(a.order().Intent)
	switch lastChance := a.requests[0].Expires.Add(-retryPause); {
	case refusal != nil:
		m.refuseAdmission(a, refusal)
	case !known && (m.head.Fault != "" || (m.solvency.delay != "" && !m.now.Before(lastChance))):
		m.refuseAdmission(a, refusalf(Unavailable, "it is not known whether this can be paid for: %s", cmp.Or(m.head.Fault, m.solvency.delay)))
	case !known:
		m.stalled = append(m.stalled, a)
	case a.failure == nil:
		m.create(a, nonce)
	case m.config.QueueUnfunded:
		m.refuseAdmission(a, &Refusal{Code: WouldRevert, Message: a.failure.Message, RevertData: a.failure.RevertData})
	// The funds are there, so the call may have been tried on an older state.
	case !a.retried && (a.failure.Code == Unfunded || isTransfer):
		a.retried = true
		m.vet(a)
	default:
		m.refuseAdmission(a, a.failure)
	}
}

// resumeStalled gives another turn to the admissions that wait for a balance, or for the end of an inquiry.
func (m *Machine) resumeStalled() {
	stalled := m.stalled
	m.stalled = nil
	for _, a := range stalled {
		m.reserve(a)
	}
}

// create makes the nonce and its operation one change.
func (m *Machine) create(a *admission, nonce uint64) {
	order := a.order()
	s := &slot{Entry: &storage.Entry{
		Operation: storage.Operation{
			Revision: 1, ID: order.ID, Caller: order.Caller, Intent: order.Intent, Gas: a.gas, Estimated: order.Gas == 0,
			MaxFeePerGas: order.MaxFeePerGas, Metadata: order.Metadata, Deadline: order.Deadline.UTC().Truncate(time.Microsecond),
			RetryOf: order.RetryOf,
		},
		Slot: storage.Slot{
			Nonce: nonce, State: storage.Reserved, CreatedAt: m.stamp(),
		},
	}}
	if refusal := m.holdBudgets(s.Entry, order); refusal != nil {
		m.refuseAdmission(a, refusal)
		return
	}
	m.insert(s)
	m.edit(s)
	m.record.NextNonce, m.recordDirty = nonce+1, true
	delete(m.admissions, order.ID)
	m.noteNewRetry(s)
	m.noteRecent(s)
	for _, submit := range a.requests {
		submit.apply(m)
	}
	if order.SignNow && len(a.requests) == 1 {
		s.signBy, m.hurried = m.now.Add(SignPatience), append(m.hurried, s)
	}
	m.admitEarly()
}

// nextNonce is the nonce that the next operation gets.
func (m *Machine) nextNonce() uint64 {
	nonce := max(m.record.NextNonce, m.record.Mark, m.skipTo, m.usedBelow)
	// Wallet transactions from before the key was configured may lie ahead.
	for m.slots[nonce] != nil {
		nonce++
	}
	return nonce
}

// expireAdmissions ends those whose Vet was never answered.
func (m *Machine) expireAdmissions() {
	for _, id := range slices.Sorted(maps.Keys(m.admissions)) {
		if a := m.admissions[id]; a != nil && !a.vetted && !m.now.Before(a.requests[0].Expires) {
			m.refuseAdmission(a, expired())
		}
	}
}
