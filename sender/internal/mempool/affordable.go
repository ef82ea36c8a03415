package mempool

import (
	"math/big"
	"slices"

	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// A node demands a balance for the whole fee cap, although a transaction pays only the base fee and
// the tip. So a sender that can pay for an operation may still need a lower cap than usual to send it.

// affordableCap is the highest fee cap that the balance covers for the slot's next attempt, or nil where that does not matter.
func (p *pricer) affordableCap(s *slots.Slot) *big.Int {
	balance, limit, value := p.in.Account.Balance(), s.Gas, s.Intent.Value
	if s.Cancellation != nil {
		limit = p.in.Account.NoOpGas()
		value = new(big.Int)
	}
	if balance == nil || limit == 0 || p.in.Env.Head.Market.BaseFee == nil {
		return nil
	}
	left := new(big.Int).Sub(balance, value)
	return left.Div(left, new(big.Int).SetUint64(limit))
}

// covered lowers an offer to what the balance covers, if a block could still take it.
func (p *pricer) covered(s *slots.Slot, offer storage.Fees) storage.Fees {
	if most := p.affordableCap(s); most != nil && most.Cmp(p.in.Env.Head.Market.BaseFee) >= 0 {
		return fees.Capped(offer, most)
	}
	return offer
}

// cheaper is for the next nonce when the node finds its cap too high, for the balance or for a limit of its own.
// If the balance seems to cover it, a rollup's other fees are what lacks, and the cap goes half way down to the going price.
func (p *pricer) cheaper(s *slots.Slot) (offer storage.Fees, helps bool) {
	n := p.notes.Of(s)
	// A refusal from before a top-up says nothing.
	lacksFunds := n.response.Outcome == msg.InsufficientFunds && p.in.Counts.ReadAt().After(n.sentAt) &&
		n.sentWith != nil && p.in.Account.Balance().Cmp(n.sentWith) <= 0
	tooHigh := n.response.Overpriced || lacksFunds
	most := p.affordableCap(s)
	if !tooHigh || most == nil || s != p.in.Counts.Front() || len(s.Attempts) >= maxGuesses {
		return offer, false
	}
	refused, market := s.Newest().Fees, p.in.Env.Head.Market
	lower := most
	if most.Cmp(refused.Cap) >= 0 {
		lower = new(big.Int).Add(refused.Cap, market.Price())
		lower.Rsh(lower, 1)
	}
	// An earlier attempt that is about as cheap would serve as well.
	const leastCutPercent = 2
	redundant := slices.ContainsFunc(s.Attempts, func(a storage.Attempt) bool {
		return isOfPresentWork(s, a) && a.Fees.Cap.Cmp(fees.Raise(lower, leastCutPercent)) < 0
	})
	return fees.Capped(refused, fees.Lesser(lower, p.ceiling(s))), !redundant && lower.Cmp(market.BaseFee) >= 0
}
