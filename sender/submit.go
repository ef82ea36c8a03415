package sender

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// admission is an id on its way to a nonce. An id has at most one, and only an admission
// makes an id live. So an id that the store did not have cannot be reserved, finished and
// archived by another request while this one still waits.
type admission struct {
	ticket Ticket
	vetted bool
	gas    uint64
	// estimatingSince is set when the account was to be read beside its estimate.
	estimatingSince time.Time
	// original is the live operation that the order retries, as it stood when the admission began.
	original *storage.Entry
	// rival is the id of another retry of it that has been live since then.
	rival string
	// requests[0] is being vetted. The others have the same id, and wait for its result.
	requests []Submit
}

func (submit Submit) apply(m *Machine) {
	id := submit.Order.ID
	if s := m.byID[id]; s != nil {
		if m.answerWith(submit, s.share()) && submit.Order.SignNow && s.State == storage.Reserved {
			m.toSign.set(s, true)
		}
		return
	}
	if a := m.admissions[id]; a != nil {
		a.requests = append(a.requests, submit)
		return
	}
	a := &admission{ticket: m.newTicket(), requests: []Submit{submit}}
	m.admissions[id] = a
	m.noteLiveRetry(a)
	m.effects.Vet = append(m.effects.Vet, Vet{Ticket: a.ticket, Order: submit.Order})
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
	// A refusal of the call itself comes last, since it is the least certain.
	switch refusal := cmp.Or(m.checkTiming(a.requests[0].Order), a.checkRetry(vetted), vetted.Refusal); {
	case vetted.Refusal != nil && vetted.Refusal.Code == Unavailable:
		m.refuseAdmission(a, vetted.Refusal) // the id may not have been looked up
	case vetted.Finished != nil:
		delete(m.admissions, vetted.ID)
		for _, submit := range a.requests {
			m.answerWith(submit, vetted.Finished)
		}
	case refusal != nil:
		m.refuseAdmission(a, refusal)
	default:
		a.vetted, a.gas = true, vetted.Gas
		m.awaitCount(waiter{admission: a})
	}
}

// checkTiming refuses a new id that comes during a pause, or too late.
func (m *Machine) checkTiming(order Order) *Refusal {
	switch {
	case m.record.Paused:
		return refusalf(Paused, "the sender is paused, and takes no new id until it is resumed")
	case !order.Deadline.IsZero() && !m.now.Before(order.Deadline):
		return refusalf(InvalidRequest, "deadline: %s has passed", order.Deadline.UTC().Format(time.RFC3339))
	}
	return nil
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

// reserve is the last step of an admission. The nonce and its operation are one change.
func (m *Machine) reserve(a *admission) {
	order := a.requests[0].Order
	nonce := m.nextNonce()
	refusal := cmp.Or(m.checkTiming(order), a.checkRival(), m.checkRoom(2*len(order.Intent.Data)), m.checkMaxFee(order, a.gas))
	switch {
	case !m.now.Before(a.requests[0].Expires):
		refusal = expired()
	case order.Nonce != nil && *order.Nonce < nonce:
		refusal = wrongNonce(nonce, *order.Nonce)
	case order.Nonce != nil && *order.Nonce > nonce && refusal == nil:
		m.holdEarly(waiter{admission: a}, *order.Nonce)
		return
	}
	if refusal != nil {
		m.refuseAdmission(a, refusal)
		return
	}
	s := &slot{Entry: &storage.Entry{
		Nonce: nonce, State: storage.Reserved, CreatedAt: m.stamp(), Revision: 1,
		ID: order.ID, Caller: order.Caller, Intent: order.Intent,
		Gas: a.gas, Estimated: order.Gas == 0, MaxFeePerGas: order.MaxFeePerGas, Metadata: order.Metadata,
		Deadline: order.Deadline.UTC().Truncate(time.Microsecond), RetryOf: order.RetryOf,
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
	for _, submit := range a.requests {
		submit.apply(m)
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

// checkMaxFee refuses an operation whose gas is so much that max_fee leaves it no price at which it would be mined.
func (m *Machine) checkMaxFee(order Order, gas uint64) *Refusal {
	if m.config.MaxFee == nil || m.head.Market.Tip == nil || !order.Deadline.IsZero() {
		return nil
	}
	price := lesser(m.head.Market.Price(), m.config.MaxFeePerGas)
	if fee := gasCost(gas, price); fee.Cmp(m.config.MaxFee) > 0 {
		return refusalf(InvalidRequest, "gas: %d at %s comes to %s, above the chain's max_fee of %s: wait for a lower price, or raise max_fee if the node allows more",
			gas, amount.Gwei(price), m.config.Coin.Format(fee), m.config.Coin.Format(m.config.MaxFee))
	}
	return nil
}

func (m *Machine) checkRoom(size int) *Refusal {
	switch {
	case m.open.len() >= m.config.MaxBacklog:
		return refusalf(BacklogFull, "the sender's backlog is at its limit of %d", m.config.MaxBacklog)
	case len(m.slots)-m.open.len() >= max(m.config.MaxBacklog, leastUnfinal):
		return refusalf(BacklogFull, "the sender is at its limit of %d that are included and wait to be final", max(m.config.MaxBacklog, leastUnfinal))
	case m.heldBytes+size > maxHeldBytes:
		return refusalf(BacklogFull, "the sender is at its limit of %d MiB for the data, signed copies and logs of all that is not final", maxHeldBytes>>20)
	}
	return nil
}

// expireAdmissions ends those whose Vet was never answered.
func (m *Machine) expireAdmissions() {
	for _, id := range slices.Sorted(maps.Keys(m.admissions)) {
		if a := m.admissions[id]; !a.vetted && !m.now.Before(a.requests[0].Expires) {
			m.refuseAdmission(a, expired())
		}
	}
}
