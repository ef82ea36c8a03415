package sender

import (
	"cmp"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// asker is a request that is answered once its slot has another attempt, or has waited long enough.
type asker struct {
	request  RequestID
	slot     *slot
	attempts int
	until    time.Time
}

// target returns the operation that an act names, or refuses the act.
func (m *Machine) target(request Request, id string) *slot {
	// Even an answer that changes nothing must not come from a deposed owner.
	m.fence = true
	switch s := m.byID[id]; {
	case !m.now.Before(request.Expires):
		m.refuse(request.Request, expired())
	case s == nil:
		m.refuse(request.Request, refusalf(NotFound, "id: no operation %q is known for this sender", id))
	case s.State.Final():
		m.refuse(request.Request, AlreadyFinal(s.Entry))
	default:
		return s
	}
	return nil
}

// AlreadyFinal refuses an act on a final operation. The machine answers NotFound for one that
// has left it, and the driver, which can find it in the store, answers with this.
func AlreadyFinal(entry *storage.Entry) *Refusal {
	return refusalf(Conflict, "id: operation %q is %s, which is final", entry.ID, entry.State)
}

// answerOnceSigned replies with the slot's entry, after its next attempt if that is being signed.
func (m *Machine) answerOnceSigned(request Request, s *slot) {
	until := m.now
	if m.toSign.tree.Has(s) && m.head.Up {
		until = until.Add(askPatience)
	}
	m.askers = append(m.askers, asker{request.Request, s, len(s.Attempts), until})
}

func (m *Machine) answerAskers() {
	m.askers = slices.DeleteFunc(m.askers, func(a asker) bool {
		done := len(a.slot.Attempts) > a.attempts || !a.slot.isOpen() || !m.now.Before(a.until)
		if done {
			m.reply(Reply{Request: a.request, Entry: a.slot.share()})
		}
		return done
	})
}

func (cancel Cancel) apply(m *Machine) {
	if s := m.target(cancel.Request, cancel.ID); s != nil {
		m.cancelOnRequest(s, cancel.Request)
		m.answerOnceSigned(cancel.Request, s)
	}
}

// cancelOnRequest records only the first request, since a repeat changes nothing.
func (m *Machine) cancelOnRequest(s *slot, request Request) {
	if !s.wasAskedToCancel() {
		m.recordAct(s, storage.Act{Kind: storage.ActCancel, Caller: request.Caller})
	}
	m.cancel(s, storage.CancelRequested, "")
}

func (s *slot) wasAskedToCancel() bool {
	return slices.ContainsFunc(s.Acts, func(act storage.Act) bool { return act.Kind == storage.ActCancel })
}

func (m *Machine) recordAct(s *slot, act storage.Act) {
	m.edit(s)
	act.At, act.Attempts = m.stamp(), len(s.Attempts)
	s.Acts = append(slices.Clip(s.Acts), act)
	s.Revision++
}

func (bump Bump) apply(m *Machine) {
	s := m.target(bump.Request, bump.ID)
	if s == nil {
		return
	}
	raised := slot{Entry: s.Clone(), escalation: s.escalation, verdict: s.verdict}
	if bump.MaxFeePerGas != nil {
		raised.MaxFeePerGas = bump.MaxFeePerGas
	}
	// Prices are known only once the sender is active, which checkBump demands.
	var overBudget *Refusal
	if m.activated {
		overBudget = m.raiseHold(bump, s, &raised)
	}
	if refusal := cmp.Or(m.checkBump(bump, s, &raised), overBudget); refusal != nil {
		m.refuse(bump.Request.Request, refusal)
		return
	}
	m.recordAct(s, storage.Act{Kind: storage.ActBump, Caller: bump.Caller, MaxFeePerGas: bump.MaxFeePerGas})
	m.countHold(s.Entry, false)
	s.MaxFeePerGas, s.Hold = raised.MaxFeePerGas, raised.Hold
	m.countHold(s.Entry, true)
	s.asked = true
	if m.config.hasMempool() || s.State == storage.Reserved || m.wantsRepricing(s) {
		m.toSign.set(s, true)
	}
	m.answerOnceSigned(bump.Request, s)
}

// checkBump is given the slot as it is, and as it would be under the ceiling that is asked for.
func (m *Machine) checkBump(bump Bump, s, raised *slot) *Refusal {
	given := bump.MaxFeePerGas
	switch {
	case given != nil && given.Cmp(m.config.MaxFeePerGas) > 0:
		return refusalf(InvalidRequest, "max_fee_per_gas: %s is above the chain's ceiling of %s", amount.Gwei(given), amount.Gwei(m.config.MaxFeePerGas))
	case given != nil && s.Cancellation != nil:
		return refusalf(Conflict, "max_fee_per_gas: operation %q is being cancelled, and its no-op obeys only max_cancel_fee_per_gas", s.ID)
	case given != nil && s.MaxFeePerGas != nil && given.Cmp(s.MaxFeePerGas) < 0:
		return refusalf(InvalidRequest, "max_fee_per_gas: %s is below the operation's ceiling of %s, which can only be raised", amount.Gwei(given), amount.Gwei(s.MaxFeePerGas))
	case given != nil && given.Cmp(m.ceiling(s)) < 0:
		return refusalf(InvalidRequest, "max_fee_per_gas: %s is below the ceiling of %s that the operation has from its chain, which a bump cannot lower", amount.Gwei(given), amount.Gwei(m.ceiling(s)))
	case s.State == storage.Included || s.Executed:
		return refusalf(Conflict, "id: operation %q has run, and waits only to be final", s.ID)
	case !m.activated:
		return refusalf(Unavailable, "the chain's provider has not answered yet")
	case len(s.Acts) >= maxBumpActs:
		return refusalf(Conflict, "id: operation %q is at its limit of %d requested bumps", s.ID, maxBumpActs)
	case s.State == storage.Reserved || s.awaitsNoOp():
		return nil
	case len(s.Attempts) >= s.attemptLimit():
		return refusalf(Conflict, "id: operation %q is at its limit of %d attempts", s.ID, s.attemptLimit())
	case m.ceiling(raised).Cmp(s.newest().Fees.Cap) <= 0:
		return refusalf(Conflict, "max_fee_per_gas: the last attempt offers %s, which leaves no room under the ceiling of %s", amount.Gwei(s.newest().Fees.Cap), amount.Gwei(m.ceiling(raised)))
	case !m.config.hasMempool() && given == nil && !m.isPricedOut(s):
		return refusalf(Conflict, "id: operation %q offers the chain's price, and with no mempool a higher one buys nothing", s.ID)
	}
	return nil
}

func (set SetPaused) apply(m *Machine) {
	set.informed = m.isPausedByUnknown() || (m.awaitsReview() && m.activated)
	// A resume says whether the sender can go on, so it waits for the first read.
	if set.Paused || m.activated {
		m.setPaused(set)
	} else {
		m.awaitCount(waiter{resume: &set})
	}
}

func (m *Machine) setPaused(set SetPaused) {
	m.fence = true
	if !m.now.Before(set.Expires) {
		m.refuse(set.Request.Request, expired())
		return
	}
	if unknown := m.record.Unknown; !set.Paused && m.hasUnknownNonces() && !set.informed {
		m.inquiry.until = time.Time{}
		m.refuse(set.Request.Request, refusalf(Conflict, "this is new since the request was made: %s", DescribeUnknown(unknown.From, unknown.Below)))
		return
	}
	changes := set.Paused != m.record.Paused || (!set.Paused && m.hasUnknownNonces())
	if !set.Paused {
		m.record.Rollback.Resumed = m.record.Rollback.Resumed || m.awaitsReview()
		m.acceptUnknown()
	}
	if changes {
		act := storage.Act{Kind: storage.ActResume, Caller: set.Caller, At: m.stamp()}
		if set.Paused {
			act.Kind = storage.ActPause
		}
		m.record.Pauses = append(slices.Clip(m.record.Pauses[max(0, len(m.record.Pauses)+1-maxPauses):]), act)
	}
	m.record.Paused, m.recordDirty = set.Paused, true
	m.reply(Reply{Request: set.Request.Request})
}

// deliberate reports whether someone asked for the slot's next step, which may then pass a pause and outbid a stranger.
func (s *slot) deliberate() bool {
	return s.asked || s.Cancellation != nil && (s.Cancellation.Reason == storage.CancelRequested || s.wasAskedToCancel())
}

// takesNewWork reports whether a nonce may be given, or signed for the first time.
func (m *Machine) takesNewWork() bool { return !m.record.Paused && !m.hasUnknownNonces() }

func (m *Machine) maySign(s *slot) bool {
	return m.takesNewWork() || s.deliberate() || (!m.record.Paused && s.State != storage.Reserved)
}

// maySend reports whether the newest attempt is still wanted on the chain.
func (m *Machine) maySend(s *slot) bool { return m.maySign(s) && !s.awaitsNoOp() }
