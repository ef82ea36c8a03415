// Package fees is the arithmetic of prices. It keeps no state, and never modifies a number that it is given.
package fees

import (
	"cmp"
	"math/big"

	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/storage"
)

// Ceiling is the most that the entry's next attempt may offer.
func Ceiling(config *msg.Config, entry *storage.Entry) *big.Int {
	if entry.Cancellation != nil {
		return config.MaxCancelFeePerGas
	}
	ceiling := config.MaxFeePerGas
	if entry.MaxFeePerGas != nil {
		ceiling = Lesser(ceiling, entry.MaxFeePerGas)
	}
	// The chain's ceiling may have been raised since the budget was checked.
	if entry.Hold != nil && entry.Hold.FeePerGas != nil {
		ceiling = Lesser(ceiling, entry.Hold.FeePerGas)
	}
	if config.MaxFee != nil {
		ceiling = Lesser(ceiling, new(big.Int).Div(config.MaxFee, new(big.Int).SetUint64(entry.Gas)))
	}
	return ceiling
}

// Going leaves room for the base fee to double, which takes six full blocks.
func Going(market msg.Market) storage.Fees {
	if market.BaseFee == nil {
		return storage.Fees{Cap: market.Tip}
	}
	feeCap := new(big.Int).Lsh(market.BaseFee, 1)
	return storage.Fees{Cap: feeCap.Add(feeCap, market.Tip), Tip: market.Tip}
}

// OfferedTip is what compares with Market.Tip: for a legacy transaction, its whole price.
func OfferedTip(offer storage.Fees) *big.Int { return cmp.Or(offer.Tip, offer.Cap) }

// Capped lowers an offer to the ceiling.
func Capped(offer storage.Fees, ceiling *big.Int) storage.Fees {
	offer.Cap = Lesser(offer.Cap, ceiling)
	if offer.Tip != nil {
		offer.Tip = Lesser(offer.Tip, offer.Cap)
	}
	return offer
}

// Bumped prices a replacement, whatever the ceiling. With effective, the price that would
// be paid now rises by the percentage too, as Besu demands.
func Bumped(previous storage.Fees, market msg.Market, percent int, effective bool) storage.Fees {
	going := Going(market)
	offer := storage.Fees{Cap: Greater(Raise(previous.Cap, percent), going.Cap)}
	if previous.Tip == nil {
		return offer
	}
	offer.Tip = Raise(previous.Tip, percent)
	if market.BaseFee == nil {
		return offer
	}
	offer.Tip = Greater(offer.Tip, going.Tip)
	if effective {
		price := Raise(Lesser(previous.Cap, new(big.Int).Add(market.BaseFee, previous.Tip)), percent)
		offer.Tip = Greater(offer.Tip, price.Sub(price, market.BaseFee))
	}
	return offer
}

// BelowBaseFee reports whether a transaction offers too little to be in the next block.
func BelowBaseFee(offer storage.Fees, market msg.Market) bool {
	return offer.Cap.Cmp(cmp.Or(market.BaseFee, market.Tip)) < 0
}

// IsShutOut is BelowBaseFee for a base fee that blocks enforce, and not for a legacy price that a node only suggests.
func IsShutOut(offer storage.Fees, market msg.Market) bool {
	baseFee := cmp.Or(market.BaseFee, market.LegacyBaseFee)
	return baseFee != nil && offer.Cap.Cmp(baseFee) < 0
}

// BelowMarket reports whether a transaction offers less than the chain now asks.
func BelowMarket(offer storage.Fees, market msg.Market) bool {
	if market.BaseFee == nil {
		return offer.Cap.Cmp(market.Tip) < 0
	}
	return offer.Cap.Cmp(market.Price()) < 0 || (offer.Tip != nil && offer.Tip.Cmp(market.Tip) < 0)
}

// Raise rounds up and adds at least one wei: geth wants even a zero tip to rise.
func Raise(price *big.Int, percent int) *big.Int {
	raised := new(big.Int).Mul(price, big.NewInt(int64(100+percent)))
	raised.Div(raised, big.NewInt(100))
	return raised.Add(raised, big.NewInt(1))
}

// Lesser returns one of its arguments.
func Lesser(a, b *big.Int) *big.Int {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

// Greater returns one of its arguments.
func Greater(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}
