package sender

import (
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	// transferGas is the estimate of a payment that runs no code, which time does not change.
	transferGas = 21_000
	// maxBlindRaises is how often a limit goes up by a quarter when the node wants more gas than it estimates.
	maxBlindRaises = 4
)

// reestimate is the state of a gas limit that we chose. It is only ever raised.
type reestimate struct {
	// estimatedAt is zero until it has been estimated a second time.
	estimatedAt time.Time
	// starvedSince is set while the node refuses attempts for too little gas.
	starvedSince time.Time
	blindRaises  int
}

func (m *Machine) mayReestimate(s *slot) bool {
	return s.Estimated && s.Cancellation == nil && !m.config.Envelopes
}

// awaitsEstimate reports whether the slot's next attempt waits for a new estimate, and asks for one if the last is stale.
func (m *Machine) awaitsEstimate(s *slot) bool {
	if m.mayReestimate(s) && s.Gas > transferGas && m.now.Sub(s.CreatedAt) >= estimateLife && m.now.Sub(s.estimatedAt) >= estimateLife {
		m.toEstimate.set(s, true)
	}
	return m.toEstimate.tree.Has(s)
}

// noteGasRefusal asks for a new estimate when the node wants more gas, or first refuses in words that may mean so.
func (m *Machine) noteGasRefusal(s *slot, verdict Verdict) {
	switch {
	case !m.mayReestimate(s):
	case verdict.NeedsGas:
		if s.starvedSince.IsZero() {
			s.starvedSince = m.now
		}
		m.toEstimate.set(s, true)
	case verdict.Outcome == Unrecognised && s.refusals == 1:
		m.toEstimate.set(s, true)
	case verdict.pooled():
		s.starvedSince = time.Time{}
	}
}

// mayGetMoreGas reports whether a refusal for too little gas may yet be mended, or pass: on a rollup the need moves with the price of data.
func (m *Machine) mayGetMoreGas(s *slot) bool {
	return m.mayReestimate(s) && s.verdict.NeedsGas && m.now.Sub(s.starvedSince) < starvedPatience
}

// hasOutgrownAttempt reports whether the node refuses an attempt that has less gas than the operation now has.
func (s *slot) hasOutgrownAttempt() bool {
	attempt := s.newest()
	return s.Estimated && s.Cancellation == nil && attempt.Gas < s.Gas && (s.verdict.NeedsGas || s.verdict.Outcome == Unrecognised)
}

func (m *Machine) planEstimates() {
	if !m.head.Up || !m.estimating.free(m.now) {
		return
	}
	for s := range m.toEstimate.all {
		if len(m.effects.Estimate) == maxEstimates {
			break
		}
		m.effects.Estimate = append(m.effects.Estimate, Estimate{Nonce: s.Nonce, Intent: s.Intent})
		m.estimating.start(m.now)
	}
}

func (estimated Estimated) apply(m *Machine) {
	m.estimating.finish(m.now, false)
	for _, estimate := range estimated.Estimates {
		s := m.slots[estimate.Nonce]
		if s == nil || !m.toEstimate.tree.Has(s) {
			continue
		}
		m.toEstimate.set(s, false)
		s.estimatedAt = m.now
		gas := estimate.Gas
		if gas <= s.Gas && s.verdict.NeedsGas && s.newest().Gas >= s.Gas && s.blindRaises < maxBlindRaises {
			s.blindRaises++
			gas = min(s.Gas+s.Gas/4, m.head.Learned.MaxGas)
		}
		if m.mayReestimate(s) && gas > s.Gas {
			m.raiseGas(s, gas)
		}
		if s.State == storage.Sent && s.hasOutgrownAttempt() {
			m.toSign.set(s, true)
		}
	}
}

// raiseGas holds no more of a budget than was approved: the ceiling for each unit of gas falls as
// their number rises. If the going price would then be out of reach, the limit stays as it is.
func (m *Machine) raiseGas(s *slot, gas uint64) {
	raised := s.Clone()
	raised.Gas = gas
	if s.Hold != nil && s.Hold.FeePerGas != nil {
		hold, approved := *s.Hold, gasCost(s.Gas, s.Hold.FeePerGas)
		hold.FeePerGas = approved.Div(approved, new(big.Int).SetUint64(gas))
		raised.Hold = &hold
	}
	if ceiling := m.ceiling(&slot{Entry: raised}); ceiling.Cmp(m.head.Market.Price()) < 0 && ceiling.Cmp(m.ceiling(s)) < 0 {
		return
	}
	m.edit(s)
	m.countHold(s.Entry, false)
	m.owed.gas += raised.Gas - s.Gas
	s.Gas, s.Hold = raised.Gas, raised.Hold
	m.countHold(s.Entry, true)
	s.Revision++
}
