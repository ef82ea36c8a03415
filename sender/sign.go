package sender

import (
	"math"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// windowEnd is the first nonce that has to wait for earlier ones to be included.
func (m *Machine) windowEnd() uint64 {
	start := m.chainNonce()
	if s := m.open.first(); s != nil {
		start = max(start, s.Nonce)
	}
	return start + min(uint64(m.config.Window), math.MaxUint64-start)
}

func (m *Machine) ceiling(s *slot) *big.Int {
	ceiling := m.config.MaxFeePerGas
	if s.MaxFeePerGas != nil {
		ceiling = lesser(ceiling, s.MaxFeePerGas)
	}
	if m.config.MaxFee != nil {
		ceiling = lesser(ceiling, new(big.Int).Div(m.config.MaxFee, new(big.Int).SetUint64(s.Gas)))
	}
	return ceiling
}

// replacementFees prices the slot's next attempt, and reports whether the ceiling leaves room for one.
func (m *Machine) replacementFees(s *slot) (storage.Fees, bool) {
	if !m.config.Envelopes {
		return bumpedFees(s.newest().Fees, m.head.Market, m.ceiling(s))
	}
	// No pool has to be outbid.
	fees := firstFees(m.head.Market, m.ceiling(s))
	return fees, fees.Cap.Cmp(s.newest().Fees.Cap) > 0 && !belowMarket(fees, m.head.Market)
}

func (m *Machine) planSigning() {
	if !m.config.HoldsKey || !m.activated || !m.signing.free(m.now) {
		return
	}
	var drafts []Draft
	var atCeiling []*slot
	// Within the window, wait for a provider, so that the price is current.
	end := uint64(0)
	if m.head.Up {
		end = m.windowEnd()
	}
	for s := range m.unsigned.all {
		if s.Nonce >= end || len(drafts) == maxDrafts {
			break
		}
		drafts = append(drafts, m.draft(s, firstFees(m.head.Market, m.ceiling(s))))
	}
	for s := range m.toSign.all {
		if len(drafts) == maxDrafts {
			break
		}
		if s.State == storage.Sent {
			if fees, ok := m.replacementFees(s); ok {
				drafts = append(drafts, m.draft(s, fees))
			} else {
				atCeiling = append(atCeiling, s)
			}
		} else if s.Nonce >= end {
			drafts = append(drafts, m.draft(s, firstFees(m.head.Market, m.ceiling(s))))
		}
	}
	for _, s := range atCeiling {
		m.toSign.set(s, false)
	}
	if len(drafts) > 0 {
		m.signing.start(m.now)
		m.effects.Sign = drafts
	}
}

func (m *Machine) draft(s *slot, fees storage.Fees) Draft {
	return Draft{Nonce: s.Nonce, Index: len(s.Attempts), Intent: s.Intent, Gas: s.Gas, Fees: fees}
}

func (signed Signed) apply(m *Machine) {
	m.signing.finish(m.now, signed.Fault != "")
	m.signerError = signed.Fault
	for _, signature := range signed.Signatures {
		draft := signature.Draft
		s := m.slots[draft.Nonce]
		if s == nil || !s.IsOperation() || !s.isOpen() || s.Executed || len(s.Attempts) != draft.Index {
			continue
		}
		kind := storage.Original
		if draft.Index > 0 {
			kind = storage.Bump
		}
		m.addAttempt(s, storage.Attempt{Hash: signature.Hash, Kind: kind, CreatedAt: m.stamp(), Fees: draft.Fees, Raw: signature.Raw})
	}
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
	s.verdict, s.refusals, s.signedAtBlock, s.admittedAt = Verdict{}, 0, m.head.Number, time.Time{}
}

// wantsBump reports whether a higher price could help the operation. It cannot while the
// chain stands still or the node objects to something else, and a stranger's transaction
// is never outbid.
func (m *Machine) wantsBump(s *slot) bool {
	if !s.IsOperation() || len(s.Attempts) >= maxAttempts || m.head.Number <= s.signedAtBlock ||
		m.now.Sub(s.newest().CreatedAt) < m.config.BumpAfter {
		return false
	}
	if s.verdict.Outcome == Underpriced {
		return true
	}
	// Half of the attempts are kept for a rise that can be seen.
	next := s.Nonce == m.latest && len(s.Attempts) < maxAttempts/2
	return s.verdict.pooled() && (next || belowMarket(s.newest().Fees, m.head.Market))
}
