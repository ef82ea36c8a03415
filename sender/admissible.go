package sender

import (
	"cmp"
	"time"

	"github.com/dispatcher/dispatcher/internal/amount"
)

// checkTiming refuses a new id that comes during a pause, or too late.
func (m *Machine) checkTiming(order Order) *Refusal {
	switch {
	case m.awaitsReview() || m.isPausedByUnknown():
		return refusalf(Paused, "the sender is paused, and takes no new id: %s", m.status().BlockedDetail)
	case m.record.Paused:
		return refusalf(Paused, "the sender is paused, and takes no new id until it is resumed")
	case !order.Deadline.IsZero() && !m.now.Before(order.Deadline):
		return refusalf(InvalidRequest, "deadline: %s has passed", order.Deadline.UTC().Format(time.RFC3339))
	}
	return nil
}

// checkNonce refuses a given nonce that is below next.
func checkNonce(order Order, next uint64) *Refusal {
	if order.Nonce != nil && *order.Nonce < next {
		return wrongNonce(next, *order.Nonce)
	}
	return nil
}

// checkPrice refuses an operation that no block would take now, and that nothing would end.
// The head's base fee may have fallen since, so a refusal waits for one that is read after the request.
func (m *Machine) checkPrice(a *admission) (refusal *Refusal, known bool) {
	market, f := m.head.Market, &m.solvency
	if market.Tip == nil || !a.order().Deadline.IsZero() {
		return nil, true
	}
	current := f.pricedBy > a.firstTicket
	if current && market.BaseFee != nil {
		market.BaseFee = cmp.Or(f.baseFee, market.BaseFee)
	}
	refusal = m.checkCeilings(a.order(), a.gas, market)
	if refusal == nil || current || market.BaseFee == nil || m.config.Envelopes {
		return refusal, true
	}
	f.wanted[coin] = struct{}{}
	return nil, false
}

func (m *Machine) checkCeilings(order Order, gas uint64, market Market) *Refusal {
	const wayOut = "or give a deadline to let it wait"
	price := market.Price()
	// The node's tip is only advice. On a quiet chain one generous sender can raise it, and it stays there until others send.
	required := price
	if baseFee := cmp.Or(market.BaseFee, market.LegacyBaseFee); baseFee != nil && m.floor.until.IsZero() {
		required = baseFee
	}
	least := price
	// A wallet fills in its ceiling from a tip of its own, which may be below the node's and serve all the same.
	if order.SignNow {
		least = required
	}
	switch {
	case order.MaxFeePerGas != nil && order.MaxFeePerGas.Cmp(least) < 0:
		return refusalf(InvalidRequest, "max_fee_per_gas: max fee per gas less than block base fee and tip: the ceiling is %s, and the chain asks %s. Raise it, %s",
			amount.Gwei(order.MaxFeePerGas), amount.Gwei(price), wayOut)
	case m.config.MaxFeePerGas.Cmp(required) < 0:
		return refusalf(InvalidRequest, "max_fee_per_gas: the chain's configured ceiling is %s, and it asks %s. Wait for a lower price, raise that setting, %s",
			amount.Gwei(m.config.MaxFeePerGas), amount.Gwei(price), wayOut)
	case m.config.MaxFee != nil && gasCost(gas, required).Cmp(m.config.MaxFee) > 0:
		return refusalf(InvalidRequest, "gas: %d at %s comes to %s, above the chain's max_fee of %s: wait for a lower price, or raise max_fee if the node allows more",
			gas, amount.Gwei(price), m.config.Coin.Format(gasCost(gas, price)), m.config.Coin.Format(m.config.MaxFee))
	}
	return nil
}

func (m *Machine) checkRoom(size int) *Refusal {
	switch {
	case m.open.len() >= m.config.MaxBacklog:
		return refusalf(BacklogFull, "the sender's backlog is at its limit of %d", m.config.MaxBacklog)
	case len(m.slots)-m.open.len() >= max(m.config.MaxBacklog, leastUnfinal):
		return refusalf(BacklogFull, "the sender is at its limit of %d that are included and wait to be final", max(m.config.MaxBacklog, leastUnfinal))
	case m.heldBytes+size > maxHeldBytes:
		return refusalf(BacklogFull, "the sender is at its limit of %d MiB for the data, signed copies and logs of all that is not final", maxHeldBytes>>20)
	}
	return nil
}
