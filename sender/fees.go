package sender

import (
	"cmp"
	"math/big"

	"github.com/dispatcher/dispatcher/storage"
)

// goingFees leaves room for the base fee to double, which takes six full blocks.
func goingFees(market Market) storage.Fees {
	if market.BaseFee == nil {
		return storage.Fees{Cap: market.Tip}
	}
	feeCap := new(big.Int).Lsh(market.BaseFee, 1)
	return storage.Fees{Cap: feeCap.Add(feeCap, market.Tip), Tip: market.Tip}
}

// Price is what a unit of gas costs now, or 0 before the first head.
func (market Market) Price() *big.Int {
	if market.BaseFee == nil {
		return cmp.Or(market.Tip, new(big.Int))
	}
	return new(big.Int).Add(market.BaseFee, market.Tip)
}

// offeredTip is what compares with Market.Tip: for a legacy transaction, its whole price.
func offeredTip(fees storage.Fees) *big.Int { return cmp.Or(fees.Tip, fees.Cap) }

func firstFees(market Market, ceiling *big.Int) storage.Fees {
	return capped(goingFees(market), ceiling)
}

func capped(fees storage.Fees, ceiling *big.Int) storage.Fees {
	if fees.Cap = lesser(fees.Cap, ceiling); fees.Tip != nil {
		fees.Tip = lesser(fees.Tip, fees.Cap)
	}
	return fees
}

// bumpedFees prices a replacement, whatever the ceiling. With effective, the price that would
// be paid now rises by the percentage too, as Besu demands.
func bumpedFees(previous storage.Fees, market Market, percent int, effective bool) storage.Fees {
	going := goingFees(market)
	fees := storage.Fees{Cap: greater(raise(previous.Cap, percent), going.Cap)}
	if previous.Tip == nil {
		return fees
	}
	fees.Tip = raise(previous.Tip, percent)
	if market.BaseFee == nil {
		return fees
	}
	fees.Tip = greater(fees.Tip, going.Tip)
	if effective {
		price := raise(lesser(previous.Cap, new(big.Int).Add(market.BaseFee, previous.Tip)), percent)
		fees.Tip = greater(fees.Tip, price.Sub(price, market.BaseFee))
	}
	return fees
}

// belowBaseFee reports whether a transaction offers too little to be in the next block.
func belowBaseFee(fees storage.Fees, market Market) bool {
	return fees.Cap.Cmp(cmp.Or(market.BaseFee, market.Tip)) < 0
}

// isShutOut is belowBaseFee for a base fee that blocks enforce, and not for a legacy price that a node only suggests.
func isShutOut(fees storage.Fees, market Market) bool {
	baseFee := cmp.Or(market.BaseFee, market.LegacyBaseFee)
	return baseFee != nil && fees.Cap.Cmp(baseFee) < 0
}

// belowMarket reports whether a transaction offers less than the chain now asks.
func belowMarket(fees storage.Fees, market Market) bool {
	if market.BaseFee == nil {
		return fees.Cap.Cmp(market.Tip) < 0
	}
	return fees.Cap.Cmp(new(big.Int).Add(market.BaseFee, market.Tip)) < 0 || fees.Tip != nil && fees.Tip.Cmp(market.Tip) < 0
}

// raise rounds up and adds at least one wei: geth wants even a zero tip to rise.
func raise(price *big.Int, percent int) *big.Int {
	raised := new(big.Int).Mul(price, big.NewInt(int64(100+percent)))
	raised.Div(raised, big.NewInt(100))
	return raised.Add(raised, big.NewInt(1))
}

func lesser(a, b *big.Int) *big.Int {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

func greater(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}
