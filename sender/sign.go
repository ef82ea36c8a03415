package sender

import (
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// ceiling is the most that the slot's next attempt may offer.
func (m *Machine) ceiling(s *slot) *big.Int {
	if s.Cancellation != nil {
		return m.config.MaxCancelFeePerGas
	}
	ceiling := m.config.MaxFeePerGas
	if s.MaxFeePerGas != nil {
		ceiling = lesser(ceiling, s.MaxFeePerGas)
	}
	// The chain's ceiling may have been raised since the budget was checked.
	if s.Hold != nil && s.Hold.FeePerGas != nil {
		ceiling = lesser(ceiling, s.Hold.FeePerGas)
	}
	if m.config.MaxFee != nil {
		ceiling = lesser(ceiling, new(big.Int).Div(m.config.MaxFee, new(big.Int).SetUint64(s.Gas)))
	}
	return ceiling
}

func (m *Machine) planSigning() {
	if !m.config.HoldsKey || !m.activated || !m.signing.free(m.now) {
		return
	}
	// Within the window, wait for a provider, so that the price is current.
	end := uint64(0)
	if m.head.Up && m.takesNewWork() {
		end = m.windowEnd()
	}
	if next := m.toSend.first(); next != nil && !m.config.Envelopes {
		end = min(end, next.Nonce+maxSignedAhead)
	}
	stale := 0
	for s := range m.unsigned.all {
		if s.Nonce >= end || len(m.effects.Sign) == maxDrafts || stale == maxEstimates {
			break
		}
		// Those behind one that waits for its estimate wait too, so that they leave in order.
		if m.awaitsEstimate(s) || stale > 0 {
			stale++
		} else {
			m.addDraft(s)
		}
	}
	var unwanted []*slot
	for s := range m.toSign.all {
		if len(m.effects.Sign) == maxDrafts {
			break
		}
		if s.State == storage.Sent && !s.deliberate() && m.awaitsEstimate(s) {
			continue
		}
		if (s.State == storage.Sent || s.Nonce >= end) && (!m.maySign(s) || !m.addDraft(s)) {
			unwanted = append(unwanted, s)
		}
	}
	for _, s := range unwanted {
		m.toSign.set(s, false)
	}
	if len(m.effects.Sign) > 0 {
		m.signing.start(m.now)
	}
}

// addDraft asks for the slot's next attempt, and reports false if there is to be none.
func (m *Machine) addDraft(s *slot) bool {
	draft := Draft{Nonce: s.Nonce, Index: len(s.Attempts), Kind: storage.Original, Intent: s.Intent, Gas: s.Gas}
	if s.State == storage.Sent {
		draft.Kind = storage.Bump
	}
	if s.Cancellation != nil {
		if m.noOpGas == 0 {
			m.wantsNoOpGas = true
			return true
		}
		draft.Kind, draft.Intent, draft.Gas = storage.Cancel, m.noOp(), m.noOpGas
		if draft.Gas == s.Gas && draft.Intent.DifferingField(s.Intent) == "" {
			draft.Gas++ // or it could be the very transaction that it cancels
		}
	}
	fees, wanted := m.nextFees(s)
	if draft.Fees = fees; wanted {
		m.effects.Sign = append(m.effects.Sign, draft)
	}
	return wanted
}

func (signed Signed) apply(m *Machine) {
	m.signing.finish(m.now, signed.Fault != "")
	m.signerError = signed.Fault
	for _, signature := range signed.Signatures {
		draft := signature.Draft
		s := m.slots[draft.Nonce]
		if s == nil || !m.stillWants(s, draft) {
			continue
		}
		if m.byHash[signature.Hash] != nil {
			m.toSign.set(s, false)
			continue
		}
		attempt := storage.Attempt{Hash: signature.Hash, Kind: draft.Kind, CreatedAt: m.stamp(), Fees: draft.Fees, Raw: signature.Raw, Gas: draft.Gas}
		m.addAttempt(s, attempt)
	}
}

// stillWants checks a draft against what has happened while it was being signed.
func (m *Machine) stillWants(s *slot, draft Draft) bool {
	return s.IsOperation() && s.isOpen() && !s.Executed && len(s.Attempts) == draft.Index && m.maySign(s) &&
		(draft.Kind == storage.Cancel) == (s.Cancellation != nil) && (draft.Kind == storage.Cancel || draft.Gas == s.Gas) && draft.Fees.Cap.Cmp(m.ceiling(s)) <= 0
}

// addAttempt queues the attempt's broadcast, which leaves with the commit that stores it or with a later one.
func (m *Machine) addAttempt(s *slot, attempt storage.Attempt) {
	m.edit(s)
	m.update(s, func() {
		s.Attempts = append(s.Attempts, attempt)
		s.State = storage.Sent
	})
	s.Revision++
	m.byHash[attempt.Hash] = s
	s.verdict, s.refusals, s.invalid, s.rival = Verdict{}, 0, 0, unknownRival
	s.sentAt, s.admittedAt = time.Time{}, time.Time{}
	s.probed, s.doubtedAt = false, time.Time{}
	if attempt.Kind == storage.Cancel {
		s.failure, s.failures = Verdict{}, 0
	}
}
