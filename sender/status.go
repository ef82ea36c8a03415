package sender

import (
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// Reason says why a sender cannot move.
type Reason string

// The reasons for which a sender is blocked.
const (
	BlockedByFunds            Reason = "insufficient_funds"
	BlockedByFeeCeiling       Reason = "fee_ceiling"
	BlockedBySigner           Reason = "signer"
	BlockedByProvider         Reason = "provider"
	BlockedByStorage          Reason = "storage"
	BlockedByPayerFunds       Reason = "payer_funds"
	BlockedByThrottle         Reason = "throttled"
	BlockedByForeignPending   Reason = "foreign_pending"
	BlockedByNonceGap         Reason = "nonce_gap"
	BlockedByUnexplainedNonce Reason = "nonce_unexplained"
)

// Status is a sender at a glance. Its times are stored ones, so ages survive a restart.
type Status struct {
	Key      storage.Key
	HoldsKey bool
	// ChainNonce is the lowest nonce not known to be used.
	ChainNonce uint64
	NextNonce  uint64
	// Balance is nil for a wallet, and until it has been read.
	Balance *big.Int

	// Backlog counts the entries that are not included. The next four describe the first of them.
	Backlog         int
	FirstUnresolved uint64
	PendingSince    time.Time
	BlockingID      string
	BlockingHash    common.Hash
	// UnfinalizedSince is the creation of the first entry that is not final, or zero.
	UnfinalizedSince time.Time

	Blocked       Reason
	BlockedDetail string
}

func (m *Machine) status() Status {
	status := Status{
		Key: m.config.Key, HoldsKey: m.config.HoldsKey, ChainNonce: m.chainNonce(), NextNonce: m.usableNonce(),
		Balance: m.balance, Backlog: m.open.len(),
	}
	first := m.open.first()
	if first != nil {
		status.FirstUnresolved, status.BlockingID = first.Nonce, first.ID
		status.PendingSince, status.UnfinalizedSince = first.CreatedAt, first.CreatedAt
		if first.State == storage.Sent {
			status.BlockingHash = first.newest().Hash
		}
	}
	if s := m.included.first(); s != nil && (first == nil || s.CreatedAt.Before(first.CreatedAt)) {
		status.UnfinalizedSince = s.CreatedAt
	}
	switch {
	case m.head.Fault != "":
		status.Blocked, status.BlockedDetail = BlockedByProvider, m.head.Fault
	case !m.activated && m.readFault != "":
		status.Blocked, status.BlockedDetail = BlockedByProvider, m.readFault
	case first != nil && m.activated:
		status.Blocked, status.BlockedDetail = m.whyBlocked(first)
	}
	if s := m.included.first(); status.Blocked == "" && s != nil && m.checkFault != "" && s.Receipt.BlockNumber < m.head.FinalBelow {
		status.Blocked, status.BlockedDetail = BlockedByProvider, "a block cannot be checked: "+m.checkFault
	}
	return status
}

// whyBlocked explains why the first open slot does not move, if it is known not to.
func (m *Machine) whyBlocked(s *slot) (Reason, string) {
	if s.State == storage.Reserved {
		if !m.config.HoldsKey {
			return BlockedBySigner, "the sender's key is not in the configuration"
		}
		if m.signerError != "" {
			return BlockedBySigner, m.signerError
		}
		return "", ""
	}
	if reason, detail := m.whyRunIsStopped(); m.config.Envelopes && reason != "" {
		return reason, detail
	}
	if !s.searchAt.IsZero() && m.searchFault != "" {
		return BlockedByProvider, "a receipt cannot be read: " + m.searchFault
	}
	if m.config.Envelopes && s.Nonce < m.record.Mark && (s.Executed || !s.unexplained) {
		if m.now.Sub(s.CreatedAt) < mirrorPatience || m.now.Sub(m.mirrorMovedAt) < mirrorPatience && !s.unexplained {
			return "", ""
		}
		return BlockedByProvider, fmt.Sprintf("consensus has used nonce %d, and the mirror does not show it yet", s.Nonce)
	}
	if s.unexplained {
		return BlockedByUnexplainedNonce, fmt.Sprintf("the chain counts nonce %d as used, but has no receipt for any attempt", s.Nonce)
	}
	if reason, detail := m.whyEarlierNonceIsMissing(s); reason != "" {
		return reason, detail
	}
	if s.IsOperation() && m.atCeiling(s) {
		return m.explainCeiling(s)
	}
	return m.whyRefused(s)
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
	case m.pending >= s.Nonce:
		return BlockedByForeignPending, fmt.Sprintf("nonce %d is held by a pending transaction that was sent elsewhere", used)
	}
	return BlockedByNonceGap, fmt.Sprintf("nonce %d is unused, and no transaction is known for it", max(used, m.pending))
}

func (m *Machine) explainCeiling(s *slot) (Reason, string) {
	market := m.head.Market
	price := market.Tip
	if market.BaseFee != nil {
		price = new(big.Int).Add(market.BaseFee, market.Tip)
	}
	limit := "the ceiling is " + amount.Gwei(m.ceiling(s))
	if len(s.Attempts) >= maxAttempts {
		limit = fmt.Sprintf("the last of %d attempts offers %s", maxAttempts, amount.Gwei(s.newest().Fees.Cap))
	}
	return BlockedByFeeCeiling, limit + ", and the chain asks " + amount.Gwei(price)
}

func (m *Machine) atCeiling(s *slot) bool {
	fees, market := s.newest().Fees, m.head.Market
	if _, room := m.replacementFees(s); room && len(s.Attempts) < maxAttempts {
		return false
	}
	return s.verdict.Outcome == Underpriced ||
		market.BaseFee != nil && fees.Cap.Cmp(market.BaseFee) < 0 ||
		belowMarket(fees, market) && m.now.Sub(s.newest().CreatedAt) >= m.config.BumpAfter
}

func (m *Machine) whyRefused(s *slot) (Reason, string) {
	if needs := m.mostCost(s); needs != nil && m.balance != nil && m.balance.Cmp(needs) < 0 && s.Nonce >= m.latest &&
		(s.verdict.Outcome == InsufficientFunds || s.failure.Outcome == InsufficientFunds || !m.config.Envelopes && m.readAt.Sub(s.newest().CreatedAt) >= m.config.RebroadcastAfter/2) {
		coin := amount.Ether
		if m.config.Envelopes {
			coin = amount.Hbar
		}
		return BlockedByFunds, fmt.Sprintf("needs %s, has %s", coin.Format(needs), coin.Format(m.balance))
	}
	if s.refusals == 0 {
		return "", ""
	}
	switch s.verdict.Outcome {
	case InsufficientFunds:
		return BlockedByFunds, s.verdict.Message
	case ReplacementUnderpriced:
		if len(s.Attempts) > 1 {
			return BlockedByProvider, s.verdict.Message
		}
		return BlockedByForeignPending, fmt.Sprintf("nonce %d is held by a pending transaction that was sent elsewhere", s.Nonce)
	case NonceGap:
		return BlockedByNonceGap, s.verdict.Message
	case PoolFull:
		return BlockedByThrottle, s.verdict.Message
	case Unknown, Invalid, Rejected:
		return BlockedByProvider, s.verdict.Message
	default:
		return "", ""
	}
}

// mostCost is the balance that a node demands for an operation's newest attempt.
func (m *Machine) mostCost(s *slot) *big.Int {
	if !s.IsOperation() {
		return nil
	}
	price := s.newest().Fees.Cap
	if m.config.Envelopes && m.head.Market.BaseFee != nil {
		price = lesser(price, m.head.Market.BaseFee)
	}
	cost := new(big.Int).Mul(new(big.Int).SetUint64(s.Gas), price)
	return cost.Add(cost, s.Intent.Value)
}
