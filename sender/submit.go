package sender

import (
	"bytes"
	"maps"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// admission is an id on its way to a nonce. An id has at most one, and only an admission
// makes an id live. So an id that the store did not have cannot be reserved, finished and
// archived by another request while this one still waits.
type admission struct {
	ticket Ticket
	vetted bool
	gas    uint64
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
	m.effects.Vet = append(m.effects.Vet, Vet{Ticket: a.ticket, Order: submit.Order})
}

// answerWith gives the operation that has the request's id, and reports whether their intents agree.
func (m *Machine) answerWith(submit Submit, entry *storage.Entry) bool {
	if field := differingField(entry.Intent, submit.Order.Intent); field != "" {
		m.refuse(submit.Request.Request, refusalf(IntentMismatch, "%s: differs from operation %q, which has nonce %d", field, entry.ID, entry.Nonce))
		return false
	}
	m.reply(Reply{Request: submit.Request.Request, Entry: entry})
	return true
}

func differingField(a, b storage.Intent) string {
	switch {
	case (a.To == nil) != (b.To == nil) || a.To != nil && *a.To != *b.To:
		return "to"
	case a.Value.Cmp(b.Value) != 0:
		return "value"
	case !bytes.Equal(a.Data, b.Data):
		return "data"
	}
	return ""
}

func (vetted Vetted) apply(m *Machine) {
	a := m.admissions[vetted.ID]
	if a == nil || a.ticket != vetted.Ticket || a.vetted {
		return
	}
	switch {
	case vetted.Finished != nil:
		delete(m.admissions, vetted.ID)
		for _, submit := range a.requests {
			m.answerWith(submit, vetted.Finished)
		}
	case vetted.Refusal != nil:
		m.refuseAdmission(a, vetted.Refusal)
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

// reserve is the last step of an admission. The nonce and its operation are one change.
func (m *Machine) reserve(a *admission) {
	order := a.requests[0].Order
	nonce := m.nextNonce()
	refusal := m.checkRoom(len(order.Intent.Data))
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
		Gas: a.gas, MaxFeePerGas: order.MaxFeePerGas, Metadata: order.Metadata,
	}}
	m.insert(s)
	m.edit(s)
	m.record.NextNonce, m.recordDirty = nonce+1, true
	delete(m.admissions, order.ID)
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

func (m *Machine) checkRoom(size int) *Refusal {
	switch {
	case m.open.len() >= m.config.MaxBacklog:
		return refusalf(BacklogFull, "the sender's backlog is at its limit of %d", m.config.MaxBacklog)
	case m.openBytes+size > maxBacklogBytes:
		return refusalf(BacklogFull, "the sender's backlog is at its limit of %d MiB of data", maxBacklogBytes>>20)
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
