package intake

import (
	"cmp"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
)

// checkPrice refuses an operation that no block would take now, and that nothing would end.
// The head's base fee may have fallen since, so a refusal waits for one that is read after the request.
func (t *Intake) checkPrice(a *book.Admission) (refusal *book.Refusal, known bool) {
	market, balances := t.in.Env.Head.Market, t.in.Book.Balances()
	if market.Tip == nil || !a.Order().Deadline.IsZero() {
		return nil, true
	}
	baseFee, current := balances.BaseFee(a)
	if current && market.BaseFee != nil {
		market.BaseFee = cmp.Or(baseFee, market.BaseFee)
	}
	if refusal = t.checkCeilings(a.Order(), a.Gas(), market); refusal != nil {
		refusal.Passing = true
	}
	if refusal == nil || current || market.BaseFee == nil || t.in.Env.Traits.SteadyPrice {
		return refusal, true
	}
	balances.WantRead()
	return nil, false
}

func (t *Intake) checkCeilings(order book.Order, limit uint64, market msg.Market) *book.Refusal {
	const wayOut = "or give a deadline to let it wait"
	config, price := &t.in.Env.Config, market.Price()
	// The node's tip is only advice. On a quiet chain one generous sender can raise it, and it stays there until others send.
	required := price
	if baseFee := cmp.Or(market.BaseFee, market.LegacyBaseFee); baseFee != nil && !t.in.Delivery.HasFloor() {
		required = baseFee
	}
	least := price
	// A wallet fills in its ceiling from a tip of its own, which may be below the node's and serve all the same.
	if order.SignNow {
		least = required
	}
	switch {
	case order.MaxFeePerGas != nil && order.MaxFeePerGas.Cmp(least) < 0:
		return book.Refusef(book.InvalidRequest, "max_fee_per_gas: max fee per gas less than block base fee and tip: the ceiling is %s, and the chain asks %s. Raise it, %s",
			amount.Gwei(order.MaxFeePerGas), amount.Gwei(price), wayOut)
	case config.MaxFeePerGas.Cmp(required) < 0:
		return book.Refusef(book.InvalidRequest, "max_fee_per_gas: the chain's configured ceiling is %s, and it asks %s. Wait for a lower price, raise that setting, %s",
			amount.Gwei(config.MaxFeePerGas), amount.Gwei(price), wayOut)
	case config.MaxFee != nil && book.GasCost(limit, required).Cmp(config.MaxFee) > 0:
		return book.Refusef(book.InvalidRequest, "gas: %d at %s comes to %s, above the chain's max_fee of %s: wait for a lower price, or raise max_fee if the node allows more",
			limit, amount.Gwei(price), config.Coin.Format(book.GasCost(limit, price)), config.Coin.Format(config.MaxFee))
	}
	return nil
}
