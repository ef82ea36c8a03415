package sender

import (
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// blindBumpPercent is the least rise of the whole price after a refusal as underpriced that names no minimum.
const blindBumpPercent = 25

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
	if m.mayBeHeld(s) {
		return m.probeFees(s)
	}
	first := m.covered(s, firstFees(market, ceiling))
	if s.State == storage.Reserved {
		return first, true
	}
	previous := s.newest().Fees
	// An attempt that differs in more than its fees is of use at any price.
	differs := s.awaitsNoOp() || m.noOpLacksGas(s) || s.hasOutgrownAttempt()
	if len(s.Attempts) >= s.attemptLimit() {
		return first, false
	}
	if cheaper, helps := m.cheaperFees(s); helps && !differs {
		return cheaper, true
	}
	switch {
	case !m.config.hasMempool() && !m.isRefusedAtGoingPrice(s):
		return first, differs || (first.Cap.Cmp(previous.Cap) > 0 && !belowBaseFee(first, market))
	case s.rival == foreignRival && !s.deliberate():
		return capped(previous, ceiling), differs
	}
	escalation := max(s.escalation, m.escalation)
	percent := max(m.config.BumpPercent, min(m.config.BumpPercent<<min(max(escalation-1, 0), 10), 100))
	fees := bumpedFees(previous, market, percent, escalation > 0)
	// The node wants more than it suggests, and does not say how much. Small steps would use up the attempts.
	if s.verdict.Outcome == Underpriced && !belowMarket(previous, market) {
		fees = bumpedFees(previous, market, max(percent, blindBumpPercent), true)
		if fees.Tip != nil {
			fees.Tip = greater(fees.Tip, raise(previous.Tip, 100))
			fees.Cap = greater(fees.Cap, goingFees(Market{BaseFee: market.BaseFee, Tip: fees.Tip}).Cap)
		}
	}
	fees = capped(fees, ceiling)
	// A cap just under the ceiling could never be replaced, and with a base fee a higher cap costs nothing.
	if fees.Tip != nil && raise(fees.Cap, percent).Cmp(ceiling) > 0 {
		fees.Cap = ceiling
	}
	if covered := m.covered(s, fees); covered.Cap.Cmp(previous.Cap) > 0 {
		fees = covered
	}
	return fees, differs || fees.Cap.Cmp(previous.Cap) > 0
}

// wantsReplacement reports whether another attempt is due.
func (m *Machine) wantsReplacement(s *slot) bool {
	switch {
	case !s.IsOperation() || !m.config.HoldsKey || !m.head.Up || s.Taker != nil:
		return false
	case m.noOpLacksGas(s):
		return s.admittedAt.IsZero()
	case m.config.Envelopes:
		return m.wantsRepricing(s)
	case !s.searchAt.IsZero():
		return false
	case s.hasOutgrownAttempt():
		return true
	case m.mayBeHeld(s):
		_, due := m.probeFees(s)
		return due
	// A higher offer would make these two worse.
	case s.verdict.Outcome == InsufficientFunds || s.verdict.Overpriced:
		_, helps := m.cheaperFees(s)
		return helps
	case m.config.NoMempool:
		return m.wantsRepricing(s) || (m.isRefusedAtGoingPrice(s) && m.wantsBump(s))
	}
	return m.wantsBump(s)
}

// wantsBump reports whether a higher price could help. No node's words are trusted to say that it could not.
// But nothing helps while the chain stands still, and a stranger is not outbid unasked.
func (m *Machine) wantsBump(s *slot) bool {
	fees, market, outcome := s.newest().Fees, m.head.Market, s.verdict.Outcome
	answered := s.verdict.Hash != common.Hash{}
	switch {
	case outcome == ReplacementUnderpriced && s.rival != ownRival && (s.rival != foreignRival || !s.deliberate()):
		return false
	// Without an answer, only a nonce that the node does not count is sure to be no stranger's.
	case !answered && s.Nonce < m.pending:
		return false
	case isShutOut(fees, market) || m.floor.excludes(fees) || (s.gapIsReal && answered && belowMarket(fees, market)):
		return true
	case !answered || outcome == Busy || s.verdict.Unseen || outcome == Invalid || m.head.Number == s.sentAtBlock || s.Nonce >= m.sendEnd():
		return false
	case outcome == Underpriced:
		return m.now.Sub(s.sentAt) >= m.blindBumpPause(fees)
	case m.now.Sub(s.sentAt) < m.config.BumpAfter:
		return false
	case s.rival == foreignRival:
		return true
	case belowMarket(fees, market):
		// While earlier ones are being mined, those far behind wait for their turn, not for their price.
		return m.depthOf(s) < guaranteedWindow || m.now.Sub(m.room.includedAt) >= m.config.BumpAfter || m.floor.tip != nil
	}
	// One that has only just become the next has waited for its turn. Half of the attempts are kept for a rise that can be seen.
	next := s.Nonce == m.latest && m.now.Sub(m.room.includedAt) >= m.config.BumpAfter && len(s.Attempts) < maxAttempts/2
	s.wasPassedBy = s.wasPassedBy || next
	return next
}

// blindBumpPause grows with how many times the suggested price the refused offer already pays.
// A pool that is full for a moment says the same as one that wants more, and must not drive the price to the ceiling.
func (m *Machine) blindBumpPause(refused storage.Fees) time.Duration {
	const pausePerMultiple, longest = 4 * time.Second, time.Minute
	suggested, paid := m.floor.suggested, refused.Cap
	if refused.Tip != nil {
		paid = lesser(paid, Market{BaseFee: suggested.BaseFee, Tip: refused.Tip}.Price())
	}
	multiple := new(big.Int).Div(paid, greater(suggested.Price(), big.NewInt(1)))
	beyond := lesser(multiple, big.NewInt(1+int64(longest/pausePerMultiple))).Int64() - 1
	return max(min(m.config.BumpAfter, 2*retryPause), time.Duration(beyond)*pausePerMultiple)
}

// planReplacement has an attempt that the node took sent once more first, and its answer brings the bump.
// A stranger's transaction may have replaced it since, and the bump would outbid that.
func (m *Machine) planReplacement(s *slot) {
	if !m.config.hasMempool() || !s.verdict.pooled() {
		m.toSign.set(s, true)
		return
	}
	if _, room := m.nextFees(s); room && !m.toSign.tree.Has(s) && m.now.Sub(s.doubtedAt) >= m.config.RebroadcastAfter {
		s.doubtedAt = m.now
		m.toSend.set(s, true)
	}
}

// wantsRepricing is for a chain with no mempool, where an attempt that is not in flight lies nowhere.
func (m *Machine) wantsRepricing(s *slot) bool {
	return s.Nonce >= m.chainNonce() && s.admittedAt.IsZero() && !s.verdict.pooled() && m.isPricedOut(s) && !m.isRefusedAtGoingPrice(s)
}

// isRefusedAtGoingPrice is for a sequencer that may want more than it suggests.
func (m *Machine) isRefusedAtGoingPrice(s *slot) bool {
	return m.config.NoMempool && (s.verdict.Outcome == Underpriced || s.verdict.Outcome == Unrecognised) && !belowMarket(s.newest().Fees, m.head.Market)
}

func (m *Machine) isPricedOut(s *slot) bool {
	return s.verdict.Outcome == Underpriced || belowBaseFee(s.newest().Fees, m.head.Market) || m.floor.excludes(s.newest().Fees)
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
		if s != nil && s.isFiller() && slices.Contains(peeked.Pooled, hash) {
			m.confirmGap(s)
		}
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
