package sender

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/spending"
	"github.com/dispatcher/dispatcher/storage"
)

// Budget is the most that may leave a pot in any window of that length. An operation counts
// at the most that it can cost until it is final, and from then on at what it did cost.
type Budget struct {
	Pot   storage.Pot
	Limit *big.Int
	Per   time.Duration
}

func isNative(pot storage.Pot) bool { return pot.Token == common.Address{} }

// cost is an amount of each asset that an operation touches. Either may be nil.
type cost struct{ native, tokens *big.Int }

// from returns the part of an entry's cost that comes out of the pot, or nil.
func (c cost) from(pot storage.Pot, entry *storage.Entry) *big.Int {
	switch {
	case pot.Caller != "" && pot.Caller != entry.Caller:
		return nil
	case isNative(pot):
		return c.native
	case entry.Intent.To != nil && pot.Token == *entry.Intent.To:
		return c.tokens
	}
	return nil
}

func gasCost(gas uint64, price *big.Int) *big.Int {
	cost := new(big.Int).SetUint64(gas)
	return cost.Mul(cost, price)
}

// heldBy needs an entry with a Hold.
func heldBy(entry *storage.Entry) cost {
	held := cost{tokens: entry.Hold.Tokens}
	if price := entry.Hold.FeePerGas; price != nil {
		held.native = gasCost(entry.Gas, price)
		held.native = greater(held.native.Add(held.native, entry.Intent.Value), cmp.Or(entry.Hold.NoOp, new(big.Int)))
		for _, attempt := range entry.Attempts {
			most := gasCost(attempt.Gas, attempt.Fees.Cap)
			if attempt.Kind != storage.Cancel {
				most.Add(most, entry.Intent.Value)
			}
			held.native = greater(held.native, most)
		}
	}
	return held
}

// countHold adds an entry's hold to the sums of its pots, or takes it out.
func (t *table) countHold(entry *storage.Entry, member bool) {
	if entry.Hold == nil || entry.State.Final() {
		return
	}
	held, tokens := heldBy(entry), []common.Address{{}}
	if held.tokens != nil {
		tokens = append(tokens, *entry.Intent.To)
	}
	for _, caller := range slices.Compact([]string{"", entry.Caller}) {
		for _, token := range tokens {
			pot := storage.Pot{Caller: caller, Token: token}
			part, sum := held.from(pot, entry), t.heldFrom(pot)
			switch {
			case part == nil:
			case member:
				t.holds[pot] = sum.Add(sum, part)
			default:
				t.holds[pot] = sum.Sub(sum, part)
			}
		}
	}
}

func (t *table) heldFrom(pot storage.Pot) *big.Int {
	if sum := t.holds[pot]; sum != nil {
		return sum
	}
	return new(big.Int)
}

// holdFor returns nil for an entry that none of the budgets covers.
func (m *Machine) holdFor(entry *storage.Entry, order Order) *storage.Hold {
	hold := storage.Hold{}
	for _, budget := range order.Budgets {
		if !isNative(budget.Pot) {
			hold.Tokens = cmp.Or(hold.Tokens, cost{tokens: order.Tokens}.from(budget.Pot, entry))
			continue
		}
		hold.FeePerGas = m.ceiling(&slot{Entry: entry})
		// Under a ceiling that no block takes, it can end only as a no-op at the going price.
		if m.head.Market.Tip != nil {
			hold.FeePerGas = greater(hold.FeePerGas, lesser(m.head.Market.Price(), m.config.MaxCancelFeePerGas))
		}
	}
	if hold == (storage.Hold{}) {
		return nil
	}
	return &hold
}

// spendingOf lets a budget whose window was changed go on from what the longest other one of its pot has counted.
func (m *Machine) spendingOf(budget Budget) (found storage.Spending) {
	for _, s := range m.record.Spending {
		if s.Pot == budget.Pot && found.Per != budget.Per && (s.Per == budget.Per || s.Per > found.Per) {
			found = s
		}
	}
	found.Pot, found.Per = budget.Pot, budget.Per
	return found
}

// checkBudgets refuses a further cost of the entry that does not fit.
func (m *Machine) checkBudgets(budgets []Budget, entry *storage.Entry, further cost) *Refusal {
	for _, budget := range budgets {
		needed := further.from(budget.Pot, entry)
		if needed == nil || needed.Sign() <= 0 {
			continue
		}
		held, left := m.heldFrom(budget.Pot), spending.Total(m.spendingOf(budget), m.now)
		if left.Sub(budget.Limit, left.Add(left, held)); needed.Cmp(left) <= 0 {
			continue
		}
		owner, show := "the sender's", m.config.Coin.Format
		if budget.Pot.Caller != "" {
			owner = "the caller's"
		}
		if !isNative(budget.Pot) {
			show = func(units *big.Int) string { return units.String() + " units of " + budget.Pot.Token.Hex() }
		}
		return refusalf(PolicyDenied, "budgets: %s budget of %s per %s has %s left, and this may cost %s; unfinished operations hold %s",
			owner, show(budget.Limit), budget.Per, show(greater(left, new(big.Int))), show(needed), show(held))
	}
	return nil
}

// holdBudgets gives a new entry its hold, or refuses it.
func (m *Machine) holdBudgets(entry *storage.Entry, order Order) *Refusal {
	if entry.Hold = m.holdFor(entry, order); entry.Hold == nil {
		return nil
	}
	if refusal := m.checkBudgets(order.Budgets, entry, heldBy(entry)); refusal != nil {
		return refusal
	}
	var kept []storage.Spending
	for _, s := range m.record.Spending {
		inOrder := slices.ContainsFunc(order.Budgets, func(b Budget) bool { return b.Pot == s.Pot && b.Per == s.Per })
		// One that the order lacks may still be in another member's configuration, so it goes only once it counts nothing.
		if !inOrder && (s.Pot.Caller != "" && s.Pot.Caller != entry.Caller || m.heldFrom(s.Pot).Sign() > 0 || spending.Total(s, m.now).Sign() > 0) {
			kept = append(kept, s)
		}
	}
	for _, budget := range order.Budgets {
		kept = append(kept, m.spendingOf(budget))
	}
	m.record.Spending, m.recordDirty = kept, true
	return nil
}

// raiseHold gives raised, the slot as a bump would leave it, the hold for that, or refuses the bump.
// A cancel is never refused, but paying more for its no-op on request is.
func (m *Machine) raiseHold(bump Bump, s, raised *slot) *Refusal {
	hold, before := *cmp.Or(s.Hold, &storage.Hold{}), new(big.Int)
	if hold.FeePerGas != nil {
		before = heldBy(s.Entry).native
	}
	switch {
	case s.Cancellation != nil && !s.awaitsNoOp() && slices.ContainsFunc(bump.Budgets, func(b Budget) bool { return isNative(b.Pot) }):
		fees, _ := m.nextFees(s)
		hold.FeePerGas, hold.NoOp = cmp.Or(hold.FeePerGas, new(big.Int)), gasCost(s.newest().Gas, fees.Cap)
	case hold.FeePerGas != nil && bump.MaxFeePerGas != nil && s.Cancellation == nil:
		raised.Hold = nil
		hold.FeePerGas = greater(hold.FeePerGas, m.ceiling(raised))
	default:
		return nil
	}
	raised.Hold = &hold
	return m.checkBudgets(bump.Budgets, s.Entry, cost{native: new(big.Int).Sub(heldBy(raised.Entry).native, before)})
}

// charge counts what a final operation has cost, whatever it held.
func (m *Machine) charge(s *slot) {
	if len(m.record.Spending) == 0 {
		return
	}
	spent, mayHavePaid := cost{native: new(big.Int)}, s.Verdict() != storage.Never
	if s.Receipt != nil {
		spent.native.Set(s.Receipt.Fee)
	}
	if mayHavePaid || s.State == storage.NoTransfer {
		spent.native.Add(spent.native, s.Intent.Value)
	}
	if mayHavePaid && s.Hold != nil {
		spent.tokens = s.Hold.Tokens
	}
	m.record.Spending = slices.Clone(m.record.Spending)
	for i, record := range m.record.Spending {
		if part := spent.from(record.Pot, s.Entry); part != nil {
			m.record.Spending[i] = spending.Add(record, m.now, part)
		}
	}
}
