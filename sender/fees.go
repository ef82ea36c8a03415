package sender

import (
	"math/big"

	"github.com/dispatcher/dispatcher/storage"
)

// firstFees leaves room for the base fee to double, which takes six full blocks.
func firstFees(market Market, ceiling *big.Int) storage.Fees {
	if market.BaseFee == nil {
		return storage.Fees{Cap: lesser(market.Tip, ceiling)}
	}
	feeCap := new(big.Int).Lsh(market.BaseFee, 1)
	feeCap = lesser(feeCap.Add(feeCap, market.Tip), ceiling)
	return storage.Fees{Cap: feeCap, Tip: lesser(market.Tip, feeCap)}
}

// bumpedFees prices a replacement, and reports whether the ceiling leaves room for one.
func bumpedFees(previous storage.Fees, market Market, ceiling *big.Int) (storage.Fees, bool) {
	if raise(previous.Cap).Cmp(ceiling) > 0 {
		return storage.Fees{}, false
	}
	going := firstFees(market, ceiling)
	fees := storage.Fees{Cap: greater(raise(previous.Cap), going.Cap)}
	if previous.Tip != nil {
		fees.Tip = raise(previous.Tip)
		if going.Tip != nil {
			fees.Tip = greater(fees.Tip, going.Tip)
		}
	}
	return fees, true
}

// belowMarket reports whether a transaction offers less than the chain now asks.
func belowMarket(fees storage.Fees, market Market) bool {
	if market.BaseFee == nil {
		return fees.Cap.Cmp(market.Tip) < 0
	}
	return fees.Cap.Cmp(new(big.Int).Add(market.BaseFee, market.Tip)) < 0 || fees.Tip != nil && fees.Tip.Cmp(market.Tip) < 0
}

// raise rounds up and adds at least one wei: geth wants even a zero tip to rise.
func raise(price *big.Int) *big.Int {
	raised := new(big.Int).Mul(price, big.NewInt(100+bumpPercent))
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
