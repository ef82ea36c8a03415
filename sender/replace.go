package sender

import (
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// rival is the pooled transaction that a node prefers to a slot's newest attempt.
type rival uint8

const (
	unknownRival rival = iota
	ownRival
	foreignRival
)

// nextFees prices the slot's next attempt, and reports whether there is a use for one.
func (m *Machine) nextFees(s *slot) (storage.Fees, bool) {
	market, ceiling := m.head.Market, m.ceiling(s)
	first := firstFees(market, ceiling)
	if s.State == storage.Reserved {
		return first, true
	}
	previous := s.newest().Fees
	newNoOp := s.awaitsNoOp() || m.noOpLacksGas(s)
	switch {
	case len(s.Attempts) >= s.attemptLimit():
		return first, false
	case !m.config.hasMempool():
		return first, newNoOp || first.Cap.Cmp(previous.Cap) > 0 && !belowBaseFee(first, market)
	case s.rival == foreignRival && !s.deliberate():
		return capped(previous, ceiling), newNoOp
	}
	escalation := max(s.escalation, m.escalation)
	percent := max(m.config.BumpPercent, min(m.config.BumpPercent<<min(max(escalation-1, 0), 10), 100))
	fees := capped(bumpedFees(previous, market, percent, escalation > 0), ceiling)
	// A cap just under the ceiling could never be replaced, and with a base fee a higher cap costs nothing.
	if fees.Tip != nil && raise(fees.Cap, percent).Cmp(ceiling) > 0 {
		fees.Cap = ceiling
	}
	return fees, newNoOp || fees.Cap.Cmp(previous.Cap) > 0
}

// wantsReplacement reports whether another attempt is due.
func (m *Machine) wantsReplacement(s *slot) bool {
	switch {
	case !s.IsOperation() || !m.config.HoldsKey || !m.head.Up || s.Taker != nil:
		return false
	case m.noOpLacksGas(s):
		return s.admittedAt.IsZero()
	case !m.config.hasMempool():
		return m.wantsRepricing(s)
	}
	return m.wantsBump(s)
}

// wantsBump reports whether a higher price could help. It cannot while the chain stands
// still or the node objects to something else, and a stranger is not outbid unasked.
func (m *Machine) wantsBump(s *slot) bool {
	if !s.searchAt.IsZero() || s.sentAt.IsZero() || m.head.Number == s.sentAtBlock || m.now.Sub(s.sentAt) < m.config.BumpAfter {
		return false
	}
	if s.verdict.Outcome == Underpriced || s.rival == foreignRival && s.deliberate() {
		return true
	}
	// Half of the attempts are kept for a rise that can be seen.
	next := s.Nonce == m.latest && len(s.Attempts) < maxAttempts/2
	return (s.verdict.pooled() || s.rival == ownRival) && (next || belowMarket(s.newest().Fees, m.head.Market))
}

// wantsRepricing is for a chain with no mempool, where an attempt that is not in flight lies nowhere.
func (m *Machine) wantsRepricing(s *slot) bool {
	return s.Nonce >= m.chainNonce() && s.admittedAt.IsZero() && !s.verdict.pooled() && m.isPricedOut(s)
}

func (m *Machine) isPricedOut(s *slot) bool {
	return s.verdict.Outcome == Underpriced || belowBaseFee(s.newest().Fees, m.head.Market)
}

// noteRival follows a refusal of the newest attempt as a replacement. Only the pool can tell whose transaction it would replace.
func (m *Machine) noteRival(s *slot) {
	switch {
	case !s.IsOperation():
	case len(s.Attempts) == 1:
		m.faceRival(s, foreignRival)
	case m.peeking.free(m.now) && len(m.effects.Peek) < maxSearches:
		m.effects.Peek = append(m.effects.Peek, s.hashes()[:len(s.Attempts)-1]...)
	}
}

func (peeked Peeked) apply(m *Machine) {
	m.peeking.finish(m.now, peeked.Fault != "")
	if peeked.Fault != "" {
		return
	}
	for _, hash := range peeked.Hashes {
		s := m.byHash[hash]
		// A slot is judged once, at the attempt before its newest, and only if the question was about that one.
		if s == nil || s.State != storage.Sent || s.verdict.Outcome != ReplacementUnderpriced ||
			len(s.Attempts) < 2 || s.Attempts[len(s.Attempts)-2].Hash != hash {
			continue
		}
		found := foreignRival
		if slices.ContainsFunc(s.Attempts, func(a storage.Attempt) bool { return slices.Contains(peeked.Pooled, a.Hash) }) {
			found = ownRival
		}
		m.faceRival(s, found)
	}
}

// faceRival raises a refused replacement at once, and further than before.
func (m *Machine) faceRival(s *slot, found rival) {
	s.rival = found
	if escalation := max(s.escalation, m.escalation); !m.toSign.tree.Has(s) && (s.deliberate() || found == ownRival && escalation < maxEscalation) {
		s.escalation = escalation + 1
		s.outbidsStranger = found == foreignRival
		m.toSign.set(s, true)
	}
}

// learnEscalation spares the sender's other operations the refusals that this one has had.
func (m *Machine) learnEscalation(s *slot) {
	if !s.outbidsStranger {
		m.escalation = max(m.escalation, min(s.escalation, maxEscalation))
	}
	s.escalation, s.outbidsStranger = 0, false
}
