package book

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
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

// IsNative reports whether the budget is one of the chain's coin.
func (b Budget) IsNative() bool { return isNative(b.Pot) }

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

// GasCost returns a new number.
func GasCost(gas uint64, price *big.Int) *big.Int {
	cost := new(big.Int).SetUint64(gas)
	return cost.Mul(cost, price)
}

func greater(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

// heldBy needs an entry with a Hold.
func heldBy(entry *storage.Entry) cost {
	held := cost{tokens: entry.Hold.Tokens}
	if price := entry.Hold.FeePerGas; price != nil {
		held.native = GasCost(entry.Gas, price)
		held.native = greater(held.native.Add(held.native, entry.Intent.Value), cmp.Or(entry.Hold.NoOp, new(big.Int)))
		for _, attempt := range entry.Attempts {
			most := GasCost(attempt.Gas, attempt.Fees.Cap)
			if attempt.Kind != storage.Cancel {
				most.Add(most, entry.Intent.Value)
			}
			held.native = greater(held.native, most)
		}
	}
	return held
}

// budgets counts each operation once: in held until it is final, and in spent from then on.
// The limits are not kept, since each order brings those that apply to it.
type budgets struct {
	turn  *Turn
	coin  amount.Coin
	owner string
	spent []storage.Spending
	held  map[storage.Pot]*big.Int
	// parked is the part of held that is for operations with neither a nonce nor a member.
	parked map[storage.Pot]*big.Int
}

// count adds an entry's hold to the sums of its pots, or takes it out.
func (b *budgets) count(entry *storage.Entry, member bool) {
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
			part := held.from(pot, entry)
			addTo(b.held, pot, part, member)
			if entry.State == storage.Waiting && entry.Assignment == nil {
				addTo(b.parked, pot, part, member)
			}
		}
	}
}

func addTo(sums map[storage.Pot]*big.Int, pot storage.Pot, part *big.Int, member bool) {
	if part == nil {
		return
	}
	sum := cmp.Or(sums[pot], new(big.Int))
	if member {
		sum.Add(sum, part)
	} else {
		sum.Sub(sum, part)
	}
	Assert(sum.Sign() >= 0, "a pot gives back no more than was held of it")
	sums[pot] = sum
}

func (b *budgets) heldFrom(pot storage.Pot) *big.Int {
	if sum := b.held[pot]; sum != nil {
		return sum
	}
	return new(big.Int)
}

// holdFor returns nil for an entry that none of the budgets covers.
func holdFor(entry *storage.Entry, order Order, mostPerGas func(*storage.Entry) *big.Int) *storage.Hold {
	hold := storage.Hold{}
	for _, budget := range order.Budgets {
		if budget.IsNative() {
			hold.FeePerGas = mostPerGas(entry)
		} else {
			hold.Tokens = cmp.Or(hold.Tokens, cost{tokens: order.Tokens}.from(budget.Pot, entry))
		}
	}
	if held := order.HeldPerGas; held != nil && (hold.FeePerGas == nil || held.Cmp(hold.FeePerGas) < 0) {
		hold.FeePerGas = held
	}
	if hold == (storage.Hold{}) {
		return nil
	}
	return &hold
}

// spendingOf lets a budget whose window was changed go on from what the longest other one of its pot has counted.
func (b *budgets) spendingOf(budget Budget) (found storage.Spending) {
	for _, s := range b.spent {
		if s.Pot == budget.Pot && found.Per != budget.Per && (s.Per == budget.Per || s.Per > found.Per) {
			found = s
		}
	}
	found.Pot = budget.Pot
	found.Per = budget.Per
	return found
}

// check refuses a further cost of the entry that does not fit. A release goes before the operations that still wait:
// each of those may need more than it holds, so they would otherwise keep one another waiting for good.
func (b *budgets) check(limits []Budget, entry *storage.Entry, further cost, isRelease bool) *Refusal {
	for _, budget := range limits {
		needed := further.from(budget.Pot, entry)
		if needed == nil || needed.Sign() <= 0 {
			continue
		}
		held, left := b.heldFrom(budget.Pot), spending.Total(b.spendingOf(budget), b.turn.now)
		if parked := b.parked[budget.Pot]; isRelease && parked != nil {
			held = new(big.Int).Sub(held, parked)
		}
		if left.Sub(budget.Limit, left.Add(left, held)); needed.Cmp(left) <= 0 {
			continue
		}
		owner, show := "the "+b.owner+"'s", b.coin.Format
		if budget.Pot.Caller != "" {
			owner = "the caller's"
		}
		if !budget.IsNative() {
			show = func(units *big.Int) string { return units.String() + " units of " + budget.Pot.Token.Hex() }
		}
		return Refusef(PolicyDenied, "budgets: %s budget of %s per %s has %s left, and this may cost %s; unfinished operations hold %s",
			owner, show(budget.Limit), budget.Per, show(greater(left, new(big.Int))), show(needed), show(held))
	}
	return nil
}

// hold gives a new entry its hold, or refuses it.
func (b *budgets) hold(entry *storage.Entry, order Order, mostPerGas func(*storage.Entry) *big.Int, isRelease bool) *Refusal {
	entry.Hold = holdFor(entry, order, mostPerGas)
	if entry.Hold == nil {
		return nil
	}
	if refusal := b.check(order.Budgets, entry, heldBy(entry), isRelease); refusal != nil {
		return refusal
	}
	b.track(order)
	return nil
}

// track has what is spent counted from now on for each of the order's budgets.
func (b *budgets) track(order Order) {
	var kept []storage.Spending
	for _, s := range b.spent {
		inOrder := slices.ContainsFunc(order.Budgets, func(b Budget) bool { return b.Pot == s.Pot && b.Per == s.Per })
		anothers := s.Pot.Caller != "" && s.Pot.Caller != order.Caller
		// A budget that the order lacks may still be in another member's configuration, so it goes only once it counts nothing.
		if !inOrder && (anothers || b.heldFrom(s.Pot).Sign() > 0 || spending.Total(s, b.turn.now).Sign() > 0) {
			kept = append(kept, s)
		}
	}
	for _, budget := range order.Budgets {
		kept = append(kept, b.spendingOf(budget))
	}
	b.spent = kept
	b.turn.NeedCommit()
}

// CheckHold refuses a hold of the coin that is higher than the operation's by more than its budgets have left.
func (b *Book) CheckHold(limits []Budget, op *Live, hold *storage.Hold) *Refusal {
	raised := *op.Entry
	raised.Hold = hold
	further := new(big.Int).Set(heldBy(&raised).native)
	if op.Hold != nil && op.Hold.FeePerGas != nil {
		further.Sub(further, heldBy(op.Entry).native)
	}
	return b.budgets.check(limits, op.Entry, cost{native: further}, false)
}

// charge counts what a final operation has cost, whatever it held.
func (b *budgets) charge(entry *storage.Entry) {
	if len(b.spent) == 0 {
		return
	}
	spent, mayHavePaid := cost{native: new(big.Int)}, entry.Verdict() != storage.Never
	if entry.Receipt != nil && entry.Receipt.Fee != nil { // a group may have only its member's short record
		spent.native.Set(entry.Receipt.Fee)
	}
	if mayHavePaid || entry.State == storage.NoTransfer {
		spent.native.Add(spent.native, entry.Intent.Value)
	}
	if mayHavePaid && entry.Hold != nil {
		spent.tokens = entry.Hold.Tokens
	}
	b.spend(entry, spent)
}

func (b *budgets) spend(entry *storage.Entry, spent cost) {
	b.spent = slices.Clone(b.spent)
	for i, record := range b.spent {
		if part := spent.from(record.Pot, entry); part != nil {
			b.spent[i] = spending.Add(record, b.turn.now, part)
		}
	}
}
