package sender

import (
	"math/big"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// A node demands a balance for the whole fee cap, although a transaction pays only the base fee and
// the tip. So a sender that can pay for an operation may still need a lower cap than usual to send it.

// affordableCap is the highest fee cap that the balance covers for the slot's next attempt, or nil where that does not matter.
func (m *Machine) affordableCap(s *slot) *big.Int {
	gas, value := s.Gas, s.Intent.Value
	if s.Cancellation != nil {
		gas, value = m.noOpGas, new(big.Int)
	}
	if m.balance == nil || gas == 0 || m.head.Market.BaseFee == nil || m.config.Envelopes {
		return nil
	}
	left := new(big.Int).Sub(m.balance, value)
	return left.Div(left, new(big.Int).SetUint64(gas))
}

// covered lowers the fees to what the balance covers, if a block could still take them.
func (m *Machine) covered(s *slot, fees storage.Fees) storage.Fees {
	if most := m.affordableCap(s); most != nil && most.Cmp(m.head.Market.BaseFee) >= 0 {
		return capped(fees, most)
	}
	return fees
}

// cheaperFees is for the next nonce when the node finds its cap too high, for the balance or for a limit of its own.
// If the balance seems to cover it, a rollup's other fees are what lacks, and the cap goes half way down to the going price.
func (m *Machine) cheaperFees(s *slot) (fees storage.Fees, helps bool) {
	// A refusal from before a top-up says nothing.
	lacksFunds := s.verdict.Outcome == InsufficientFunds && m.readAt.After(s.sentAt) && s.sentWith != nil && m.balance.Cmp(s.sentWith) <= 0
	tooHigh := s.verdict.Overpriced || lacksFunds
	most := m.affordableCap(s)
	if !tooHigh || most == nil || s != m.front() || len(s.Attempts) >= maxAttempts/2 {
		return fees, false
	}
	refused, market := s.newest().Fees, m.head.Market
	lower := new(big.Int).Add(refused.Cap, market.Price())
	if lower.Rsh(lower, 1); most.Cmp(refused.Cap) < 0 {
		lower = most
	}
	// An earlier attempt that is about as cheap would serve as well.
	const leastCutPercent = 2
	redundant := slices.ContainsFunc(s.Attempts, func(a storage.Attempt) bool {
		return (a.Kind == storage.Cancel) == (s.Cancellation != nil) && a.Fees.Cap.Cmp(raise(lower, leastCutPercent)) < 0
	})
	return capped(refused, lesser(lower, m.ceiling(s))), !redundant && lower.Cmp(market.BaseFee) >= 0
}
