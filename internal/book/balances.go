package book

import (
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// TransferGas is the gas of a payment that runs no code, and the least of any transaction.
const TransferGas = 21_000

const (
	// tokenBalanceLife is how long one read of a token's balance admits operations.
	tokenBalanceLife = 5 * time.Second
	// laggingReadPause spaces the reads of a source that is behind.
	laggingReadPause = 250 * time.Millisecond
	maxTokenReads    = 32
)

// holding is what the sender has of one asset.
type holding struct {
	// balance is what is left after the operations that are included, or below count. It is nil for a token that tells none.
	balance *big.Int
	count   uint64
	// ticket and askedAt are of the last read at a known block, and asOf is how new that block was.
	ticket        Ticket
	askedAt, asOf time.Time
}

func (h *holding) take(d debit) {
	if h != nil && h.balance != nil && d.nonce >= h.count {
		h.balance = new(big.Int).Sub(h.balance, d.amount)
	}
}

// debit is what an included operation has taken.
type debit struct {
	nonce uint64
	sum
}

// Balances tells whether the account can pay for one more operation.
//
// An operation is admitted on a balance that errs low, which costs no request to a node. Only when that seems short is
// one read at a known block, together with the count there, so that no operation is counted twice or not at all.
type Balances struct {
	turn     *Turn
	config   Config
	owed     owed
	holdings map[common.Address]*holding
	// wanted holds the assets for which an admission waits.
	wanted  map[common.Address]struct{}
	reading Gate
	asked   ReadFunds
	askedAt time.Time
	// overtaken is the last read that was under way at a reorg.
	overtaken Ticket
	// includedBelow is the count that the read must reach, and debits are those since it left.
	includedBelow uint64
	debits        []debit
	// baseFee is that of the block which the read with the ticket pricedBy has found.
	baseFee  *big.Int
	pricedBy Ticket
	delay    string
}

func newBalances(turn *Turn, config Config, find func(id string) *Live) Balances {
	return Balances{
		turn: turn, config: config, owed: newOwed(config.Address, find),
		holdings: map[common.Address]*holding{}, wanted: map[common.Address]struct{}{},
	}
}

// Needed is the coin that the open operations can cost at that price of gas.
func (f *Balances) Needed(price *big.Int) *big.Int { return f.owed.of(coin, price) }

// Delay says why the last read did not serve, if it did not.
func (f *Balances) Delay() string { return f.delay }

// NoteCoin takes a balance at no known block. Unless it is sure to have all our payments in it, it can only lower ours.
func (f *Balances) NoteCoin(balance *big.Int, hasAllPayments bool) {
	h := f.holdings[coin]
	if balance != nil && (hasAllPayments || (h != nil && balance.Cmp(h.balance) < 0)) {
		f.holdings[coin] = &holding{balance: balance}
	}
}

// Debit is for an open operation that has got its receipt.
func (f *Balances) Debit(op *Live, receipt *storage.Receipt) {
	sums := []sum{{coin, receipt.Fee}}
	if receipt.Status == 1 && op.Attempt(receipt.Hash).Kind != storage.Cancel {
		sums = append(sums, outflows(f.config.Address, op.Intent)...)
	}
	for _, taken := range sums {
		f.holdings[taken.asset].take(debit{op.Nonce, taken})
		if f.asked.Ticket != 0 {
			f.debits = append(f.debits, debit{op.Nonce, taken})
		}
	}
	if isCall(op.Intent) {
		f.ForgetTokens(0)
	}
}

// ForgetTokens drops the balances of tokens that were read at least that long ago.
func (f *Balances) ForgetTokens(age time.Duration) {
	maps.DeleteFunc(f.holdings, func(asset common.Address, h *holding) bool { return asset != coin && f.turn.Since(h.askedAt) >= age })
}

// Reorged stops relying on the counts of the balances: an operation that had lost its nonce may have it again, and owe its amount.
func (f *Balances) Reorged() {
	f.overtaken = f.asked.Ticket
	for asset, h := range f.holdings {
		f.holdings[asset] = &holding{balance: h.balance, askedAt: h.askedAt}
	}
}

// needs is what the account must have for the order to run.
func (a *Admission) needs(price *big.Int) []sum {
	intent := a.Order().Intent
	most := GasCost(max(a.gas, TransferGas), price)
	needs := []sum{{coin, most.Add(most, intent.Value)}}
	if payment, ok := ownTransfer(intent); ok && !a.skipsToken {
		needs = append(needs, sum{*intent.To, payment.Amount})
	}
	return needs
}

// Check refuses an order that the balance does not cover beside the open operations. If it cannot tell yet, it asks for a read.
// ranBy lists the open operations that a transaction count covers: they have run, and only their receipts are still to come.
func (f *Balances) Check(a *Admission, price *big.Int, ranBy func(count uint64) []*storage.Entry) (refusal *Refusal, known bool) {
	known = true
	for _, need := range a.needs(price) {
		h := f.holdings[need.asset]
		current := h != nil && h.ticket > a.firstTicket && !h.asOf.Before(a.since)
		usable := current || (h != nil && !a.mayLack(need.asset) && (need.asset == coin || h.ticket > a.firstTicket || f.turn.Since(h.askedAt) < tokenBalanceLife))
		switch {
		case usable && (h.balance == nil || h.covers(need, f.owed.of(need.asset, price))):
		case usable && h.covers(need, f.owedBeyond(ranBy(h.count), need.asset, price)):
		case current:
			return f.shortOf(need, h, f.owedBeyond(ranBy(h.count), need.asset, price)), true
		default:
			f.wanted[need.asset] = struct{}{}
			known = false
		}
	}
	return nil, known
}

// covers overwrites others.
func (h *holding) covers(need sum, others *big.Int) bool {
	return others.Add(others, need.amount).Cmp(h.balance) <= 0
}

// owedBeyond is what the open operations owe, apart from those that have run.
func (f *Balances) owedBeyond(ran []*storage.Entry, asset common.Address, price *big.Int) *big.Int {
	paid := newOwed(f.config.Address, f.owed.find)
	for _, entry := range ran {
		paid.count(entry, true)
	}
	all := f.owed.of(asset, price)
	return all.Sub(all, paid.of(asset, price))
}

func (f *Balances) shortOf(need sum, h *holding, others *big.Int) *Refusal {
	show, what := f.config.Coin.Format, "gas * price + value"
	if need.asset != coin {
		show = func(units *big.Int) string { return units.String() + " units" }
		what = "a transfer of the token " + need.asset.Hex()
	}
	refusal := Refusef(Unfunded, "insufficient funds for %s: this needs %s, open operations need %s, and the sender has %s",
		what, show(need.amount), show(others), show(greater(h.balance, new(big.Int))))
	if need.asset == coin {
		refusal.lack = others.Sub(others.Add(others, need.amount), h.balance)
	}
	return refusal
}

// Coin is a balance that errs low, or nil.
func (f *Balances) Coin() *big.Int {
	if h := f.holdings[coin]; h != nil {
		return h.balance
	}
	return nil
}

// BaseFee is that of the last read, if it is known. current is set if that read began after the admission.
func (f *Balances) BaseFee(a *Admission) (baseFee *big.Int, current bool) {
	return f.baseFee, f.pricedBy > a.firstTicket
}

// WantRead asks for a read, for the sake of its base fee or its block.
func (f *Balances) WantRead() { f.wanted[coin] = struct{}{} }

// PlanRead returns the read that admissions wait for, or nil. includedBelow is the count that our own receipts show.
func (f *Balances) PlanRead(includedBelow uint64) *ReadFunds {
	if len(f.wanted) == 0 || !f.reading.IsOpen(f.turn.now) {
		return nil
	}
	delete(f.wanted, coin)
	tokens := slices.SortedFunc(maps.Keys(f.wanted), common.Address.Cmp)
	clear(f.wanted)
	f.reading.Start(f.turn.now)
	f.asked = ReadFunds{Ticket: f.turn.NewTicket(), Tokens: tokens[:min(len(tokens), maxTokenReads)]}
	f.askedAt = f.turn.now
	f.debits = nil
	f.includedBelow = includedBelow
	return new(f.asked)
}

// Read takes the answer. It reports whether that was awaited, and whether its balances have all of our own payments in them.
func (f *Balances) Read(read FundsRead) (awaited, current bool) {
	if read.Ticket != f.asked.Ticket {
		return false, false
	}
	f.reading.Finish(f.turn.now, read.Fault != "")
	f.delay = read.Fault
	if read.Fault == "" {
		f.baseFee = read.Funds.BaseFee
		f.pricedBy = read.Ticket
		f.delay = f.take(read.Funds)
		if f.delay != "" {
			f.reading.closedUntil = f.turn.now.Add(laggingReadPause)
		}
		if read.Ticket == f.overtaken {
			f.Reorged()
		}
	}
	f.asked = ReadFunds{}
	f.debits = nil
	return true, read.Fault == "" && read.Funds.Count >= f.includedBelow
}

// take says how the source lags, if it does.
func (f *Balances) take(funds Funds) (delay string) {
	if funds.Count < f.includedBelow {
		return "the provider is behind the sender's own receipts"
	}
	balances := append([]*big.Int{funds.Coin}, funds.Tokens...)
	for i, asset := range append([]common.Address{coin}, f.asked.Tokens...) {
		h := &holding{balance: balances[i], count: funds.Count, ticket: f.asked.Ticket, askedAt: f.askedAt, asOf: f.askedAt.Add(-funds.Behind)}
		for _, d := range f.debits {
			if d.asset == asset {
				h.take(d)
			}
		}
		f.holdings[asset] = h
	}
	if funds.Behind > 0 {
		return "the mirror is behind the request"
	}
	return ""
}
