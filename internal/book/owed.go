package book

import (
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

// coin stands for the native coin wherever an asset is named by its address.
var coin common.Address

// sum is an amount of one asset.
type sum struct {
	asset  common.Address
	amount *big.Int
}

// ownTransfer is TokenPayment for the sender's own tokens.
func ownTransfer(intent storage.Intent) (erc20.Payment, bool) {
	payment, ok := intent.TokenPayment()
	return payment, ok && payment.Method == erc20.Transfer
}

// isCall reports whether the intent may change any balance in a way that cannot be read from it.
func isCall(intent storage.Intent) bool {
	_, isTransfer := ownTransfer(intent)
	return len(intent.Data) > 0 && !isTransfer
}

// outflows is what leaves the sender if the intent runs, apart from its fee.
func outflows(self common.Address, intent storage.Intent) (sums []sum) {
	if intent.Value.Sign() > 0 && (intent.To == nil || *intent.To != self) {
		sums = append(sums, sum{coin, intent.Value})
	}
	if payment, ok := ownTransfer(intent); ok && payment.Recipient != self {
		sums = append(sums, sum{*intent.To, payment.Amount})
	}
	return sums
}

// owed sums what open operations may still take from the sender.
type owed struct {
	self    common.Address
	gas     uint64
	amounts map[common.Address]*big.Int
	// calls counts those that are not plain payments.
	calls int
	// find returns the live operation that an attempt is for.
	find func(id string) *Live
}

func newOwed(self common.Address, find func(id string) *Live) owed {
	return owed{self: self, amounts: map[common.Address]*big.Int{}, find: find}
}

// most is what the entry may take of each asset. Those that it replaces may still run in its place, if they were signed.
func (o *owed) most(entry *storage.Entry) (gas uint64, flows []sum, calls bool) {
	gas = entry.Gas
	if entry.Cancellation == nil || (len(entry.Attempts) > 0 && entry.Attempts[0].Kind != storage.Cancel) { // otherwise only a no-op can run
		flows = outflows(o.self, entry.Intent)
		calls = isCall(entry.Intent)
	}
	for _, attempt := range entry.Attempts {
		if attempt.For == "" || attempt.Kind == storage.Cancel {
			continue
		}
		intent := o.find(attempt.For).Intent
		gas = max(gas, attempt.Gas)
		calls = calls || isCall(intent)
		for _, flow := range outflows(o.self, intent) {
			if i := slices.IndexFunc(flows, func(s sum) bool { return s.asset == flow.asset }); i >= 0 {
				flows[i].amount = greater(flows[i].amount, flow.amount)
			} else {
				flows = append(flows, flow)
			}
		}
	}
	return gas, flows, calls
}

// count adds an open operation, or takes it out.
func (o *owed) count(entry *storage.Entry, member bool) {
	gas, flows, calls := o.most(entry)
	change, step := (*big.Int).Add, 1
	if member {
		o.gas += gas
	} else {
		change = (*big.Int).Sub
		step = -1
		o.gas -= gas
	}
	if calls {
		o.calls += step
	}
	for _, flow := range flows {
		total := o.amountOf(flow.asset)
		o.amounts[flow.asset] = change(total, total, flow.amount)
		Assert(total.Sign() >= 0, "what operations owe is never negative")
		if total.Sign() == 0 {
			delete(o.amounts, flow.asset)
		}
	}
}

func (o *owed) amountOf(asset common.Address) *big.Int {
	if total := o.amounts[asset]; total != nil {
		return total
	}
	return new(big.Int)
}

// of returns a new number, which for the coin includes gas at that price.
func (o *owed) of(asset common.Address, price *big.Int) *big.Int {
	total := new(big.Int)
	if asset == coin {
		total = GasCost(o.gas, price)
	}
	return total.Add(total, o.amountOf(asset))
}
