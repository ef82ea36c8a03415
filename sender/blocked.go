package sender

import (
	"cmp"
	"fmt"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// The first of these that has an answer is shown.
var (
	whysOfReserved = []func(*Machine, *slot) (Reason, string){(*Machine).whyNotSettled, (*Machine).whyNotSigned, (*Machine).whyEarlierNonceIsMissing}
	whysOfSent     = []func(*Machine, *slot) (Reason, string){
		(*Machine).whyNotSigned, (*Machine).whyRunIsStopped, (*Machine).whyNotSettled, (*Machine).whyEarlierNonceIsMissing,
		(*Machine).whyProbeIsRefused, (*Machine).whyPricedOut, (*Machine).whyRefused, (*Machine).whyNotMined,
	}
)

// whyBlocked explains why the first open slot does not move, if it is known not to. One whose
// nonce is used holds up nothing, so it must not hide what stops the others.
func (m *Machine) whyBlocked(first *slot) (Reason, string) {
	if front := m.front(); first.unexplained && front != nil && front != first {
		if reason, detail := m.whyStuck(front); reason != "" {
			return reason, fmt.Sprintf("nonce %d is used but not settled, and nonce %d is stuck: %s", first.Nonce, front.Nonce, detail)
		}
	}
	return m.whyStuck(first)
}

func (m *Machine) whyStuck(s *slot) (Reason, string) {
	whys := whysOfSent
	if s.State == storage.Reserved {
		whys = whysOfReserved
	}
	for _, why := range whys {
		if reason, detail := why(m, s); reason != "" {
			return reason, detail
		}
	}
	return "", ""
}

func (m *Machine) whyNotSigned(s *slot) (Reason, string) {
	switch signed := s.State == storage.Sent && !s.awaitsNoOp(); {
	// Without the key, nothing that would mend a low price can be signed.
	case !m.config.HoldsKey && (!signed || s.IsOperation() && belowMarket(s.newest().Fees, m.head.Market)):
		return BlockedBySigner, "the sender's key is not in the configuration"
	case signed && (m.signerError == "" || !m.toSign.tree.Has(s)):
	case m.wantsNoOpGas && m.readFault != "":
		return BlockedByProvider, m.readFault
	case m.signerError != "":
		return BlockedBySigner, m.signerError
	}
	return "", ""
}

// whyNotSettled is for a nonce that seems used.
func (m *Machine) whyNotSettled(s *slot) (Reason, string) {
	switch {
	case s.Taker != nil && m.checkFault != "":
		return BlockedByProvider, "a block cannot be checked: " + m.checkFault
	case s.Taker != nil:
		return BlockedByForeignPending, fmt.Sprintf("nonce %d was taken by transaction %s, whose block %d is not final yet", s.Nonce, s.Taker.Hash, s.Taker.BlockNumber)
	case !s.searchAt.IsZero() && m.searchFault != "":
		return BlockedByProvider, "a receipt cannot be read: " + m.searchFault
	case m.config.Envelopes && s.Nonce < m.record.Mark && (s.Executed || !s.unexplained):
		if m.now.Sub(s.CreatedAt) >= mirrorPatience && (m.now.Sub(m.mirrorMovedAt) >= mirrorPatience || s.unexplained) {
			return BlockedByProvider, fmt.Sprintf("consensus has used nonce %d, and the mirror does not show it yet", s.Nonce)
		}
	case s.unexplained:
		detail := fmt.Sprintf("the chain counts nonce %d as used, but shows neither a receipt for any attempt nor what else took it", s.Nonce)
		if m.traceFault != "" {
			detail += ": " + m.traceFault
		}
		return BlockedByUnexplainedNonce, detail
	}
	return "", ""
}

// whyEarlierNonceIsMissing goes by a read made well after the entry arrived, since counts lag.
func (m *Machine) whyEarlierNonceIsMissing(s *slot) (Reason, string) {
	used := m.chainNonce()
	switch {
	case m.readAt.Sub(s.CreatedAt) < m.config.RebroadcastAfter/2:
		return "", ""
	case !m.config.Envelopes && m.latest < m.record.Mark && m.readAt.Sub(m.record.MarkedAt) >= m.config.RebroadcastAfter/2:
		return BlockedByNonceGap, fmt.Sprintf("the provider counts nonce %d as unused, though it was final: it lags, or the chain was rolled back", m.latest)
	case s.Nonce <= used:
		return "", ""
	case m.pending >= s.Nonce && m.slots[used] == nil && m.config.hasMempool() && m.config.HoldsKey:
		return m.whyCountedNonceIsOpen(used, s.Nonce)
	case m.pending >= s.Nonce:
		return heldElsewhere(used)
	case m.config.HoldsKey:
		return unusedNonces(m.firstFree(), s.Nonce)
	}
	return unusedNonces(m.firstFree(), m.firstFree()+1)
}

func unusedNonces(first, end uint64) (Reason, string) {
	if end-first > maxFilledGap {
		return BlockedByNonceGap, fmt.Sprintf("nonces %d to %d are unused, and more than %d are not filled unasked: cancel them by nonce", first, end-1, maxFilledGap)
	}
	return BlockedByNonceGap, fmt.Sprintf("nonce %d is unused, and no transaction is known for it", first)
}

func heldElsewhere(nonce uint64) (Reason, string) {
	return BlockedByForeignPending, fmt.Sprintf("nonce %d is held by a pending transaction that was sent elsewhere", nonce)
}

func (m *Machine) whyPricedOut(s *slot) (Reason, string) {
	if !s.IsOperation() || s.Nonce < m.chainNonce() || s.rival == foreignRival || m.mayBeHeld(s) || !m.atCeiling(s) {
		return "", ""
	}
	limit := "the ceiling is " + amount.Gwei(m.ceiling(s))
	if len(s.Attempts) >= s.attemptLimit() {
		limit = fmt.Sprintf("the last of %d attempts offers %s", len(s.Attempts), amount.Gwei(s.newest().Fees.Cap))
	}
	if s.rival == ownRival {
		return BlockedByFeeCeiling, limit + ", and the node wants more for a replacement"
	}
	if s.verdict.Outcome == Underpriced {
		return BlockedByFeeCeiling, limit + ", and the chain asks " + amount.Gwei(m.head.Market.Price()) + ": " + s.verdict.Message
	}
	return BlockedByFeeCeiling, limit + ", and the chain asks " + amount.Gwei(m.head.Market.Price())
}

// atCeiling reports whether the newest attempt offers too little, and no other can offer more.
func (m *Machine) atCeiling(s *slot) bool {
	tooLittle := m.isPricedOut(s) || s.rival == ownRival ||
		m.config.hasMempool() && m.now.Sub(s.newest().CreatedAt) >= m.config.BumpAfter && belowMarket(s.newest().Fees, m.head.Market)
	if !tooLittle {
		return false
	}
	_, room := m.nextFees(s)
	return !room
}

func (m *Machine) whyRefused(s *slot) (Reason, string) {
	// A node that has pooled a transaction says nothing when the balance is drained behind it.
	suspected := s.verdict.Outcome == InsufficientFunds || s.failure.Outcome == InsufficientFunds ||
		!m.config.Envelopes && m.readAt.Sub(s.newest().CreatedAt) >= m.config.RebroadcastAfter/2
	if suspected && s.IsOperation() && s.Nonce >= m.chainNonce() && m.balance != nil && m.balance.Cmp(m.mostCost(s)) < 0 {
		coin := m.config.Coin
		return BlockedByFunds, fmt.Sprintf("needs %s, has %s", coin.Format(m.mostCost(s)), coin.Format(m.balance))
	}
	// A bump starts afresh, and must not hide a refusal that lasts.
	if last := s.lastRefusal; last != "" && (s.refusals == 0 || s.verdict.Outcome == Underpriced) && m.now.Sub(s.refusedSince) >= obstacleGrace {
		return BlockedByProvider, last
	}
	if s.refusals == 0 {
		return "", ""
	}
	switch s.verdict.Outcome {
	case InsufficientFunds:
		return BlockedByFunds, s.verdict.Message
	case ReplacementUnderpriced:
		if s.rival == foreignRival || !s.IsOperation() {
			return heldElsewhere(s.Nonce)
		}
	case NonceGap:
		return BlockedByNonceGap, s.verdict.Message
	case PoolFull, Busy:
		return BlockedByThrottle, s.verdict.Message
	case Unknown, Invalid, Rejected, Unrecognised:
		return BlockedByProvider, s.verdict.Message
	default:
	}
	return "", ""
}

// whyNotMined is the last resort, for an attempt that waits long with no objection from the node.
func (m *Machine) whyNotMined(s *slot) (Reason, string) {
	patience := max(stallPatience, 2*m.config.BumpAfter)
	switch {
	case m.config.Envelopes || s.sentAt.IsZero() || m.now.Sub(s.sentAt) < patience:
		return "", ""
	case m.now.Sub(m.headMovedAt) >= patience:
		return BlockedByProvider, fmt.Sprintf("no block has followed block %d since %s", m.head.Number, m.headMovedAt.UTC().Format(time.RFC3339))
	case !s.IsOperation() && belowMarket(s.newest().Fees, m.head.Market):
		return BlockedByFeeCeiling, "the wallet's transaction offers " + amount.Gwei(s.newest().Fees.Cap) + ", which is below the chain's price"
	case s.refusals > 0:
		return BlockedByProvider, s.verdict.Message
	}
	return BlockedByProvider, "the node accepts the transaction, and no block has included it"
}

// mostCost is the balance that a node demands for an operation's newest attempt.
func (m *Machine) mostCost(s *slot) *big.Int {
	attempt, value := s.newest(), s.Intent.Value
	if attempt.Kind == storage.Cancel {
		value = new(big.Int)
	}
	price := attempt.Fees.Cap
	if m.config.Envelopes && m.head.Market.BaseFee != nil {
		price = lesser(price, m.head.Market.BaseFee)
	}
	cost := gasCost(cmp.Or(attempt.Gas, s.Gas), price)
	return cost.Add(cost, value)
}
