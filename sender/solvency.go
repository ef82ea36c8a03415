package sender

import (
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// An operation is admitted on a balance that errs low, which costs no call. Only when that seems short is
// one read at a known block, together with the count there, so that no operation is counted twice or not at all.

const (
	// tokenBalanceLife is how long one read of a token's balance admits operations.
	tokenBalanceLife = 5 * time.Second
	// longestBalanceLag is how long after an inclusion a node's latest balance may still be from before it.
	longestBalanceLag = time.Minute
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

// debit is what an included operation has taken.
type debit struct {
	nonce uint64
	sum
}

// solvency is what the sender has, and the read that will tell more exactly.
type solvency struct {
	holdings map[common.Address]*holding
	// wanted holds the assets for which an admission waits.
	wanted  map[common.Address]struct{}
	reading call
	asked   ReadFunds
	askedAt time.Time
	// includedBelow is the count that the read must reach, and debits are those since it left.
	includedBelow uint64
	debits        []debit
	// baseFee is that of the block which the read with the ticket pricedBy has found.
	baseFee  *big.Int
	pricedBy Ticket
	// delay says why the last read did not serve.
	delay string
}

func newSolvency() solvency {
	return solvency{holdings: map[common.Address]*holding{}, wanted: map[common.Address]struct{}{}}
}

// noteBalance takes a balance at no known block, and the count that came with it. It may lack our latest payments,
// so until those are old and counted it can only lower ours.
func (m *Machine) noteBalance(balance *big.Int, count uint64) {
	m.balance = balance
	h, whole := m.solvency.holdings[coin], count >= m.includedBelow() && m.now.Sub(m.paidAt()) >= longestBalanceLag
	if balance != nil && (whole || (h != nil && balance.Cmp(h.balance) < 0)) {
		m.solvency.holdings[coin] = &holding{balance: balance}
	}
}

// paidAt is no earlier than the last inclusion, also if that was before this machine was made.
func (m *Machine) paidAt() time.Time {
	switch {
	case !m.room.includedAt.IsZero():
		return m.room.includedAt
	case m.included.len() > 0:
		return m.now
	}
	return m.record.MarkedAt
}

func (m *Machine) includedBelow() uint64 {
	if s := m.included.last(); s != nil {
		return max(m.record.Settled, s.Nonce+1)
	}
	return m.record.Settled
}

// debitInclusion is for an open operation that has got its receipt.
func (m *Machine) debitInclusion(s *slot, receipt *storage.Receipt) {
	sums := []sum{{coin, receipt.Fee}}
	if receipt.Status == 1 && s.Attempt(receipt.Hash).Kind != storage.Cancel {
		sums = append(sums, outflows(m.config.Key.Address, s.Intent)...)
	}
	for _, taken := range sums {
		m.solvency.holdings[taken.asset].take(debit{s.Nonce, taken})
		if m.solvency.asked.Ticket != 0 {
			m.solvency.debits = append(m.solvency.debits, debit{s.Nonce, taken})
		}
	}
	if isCall(s.Intent) {
		m.forgetTokens(0)
	}
}

func (h *holding) take(d debit) {
	if h != nil && h.balance != nil && d.nonce >= h.count {
		h.balance = new(big.Int).Sub(h.balance, d.amount)
	}
}

func (m *Machine) forgetTokens(age time.Duration) {
	maps.DeleteFunc(m.solvency.holdings, func(asset common.Address, h *holding) bool { return asset != coin && m.now.Sub(h.askedAt) >= age })
}

// needsOf is what the sender must have for the order to run.
func (m *Machine) needsOf(a *admission) []sum {
	intent := a.order().Intent
	most := gasCost(max(a.gas, transferGas), m.head.Market.Price())
	needs := []sum{{coin, most.Add(most, intent.Value)}}
	if payment, ok := ownTransfer(intent); ok && !a.skipsToken {
		needs = append(needs, sum{*intent.To, payment.Amount})
	}
	return needs
}

// checkFunds refuses an order that the balance does not cover beside the open operations. If it cannot tell yet, it asks for a read.
func (m *Machine) checkFunds(a *admission) (refusal *Refusal, known bool) {
	known = true
	if m.config.QueueUnfunded {
		return nil, known
	}
	for _, need := range m.needsOf(a) {
		h := m.solvency.holdings[need.asset]
		current := h != nil && h.ticket > a.firstTicket && !h.asOf.Before(a.since)
		usable := current || (h != nil && !a.mayLack(need.asset) && (need.asset == coin || h.ticket > a.firstTicket || m.now.Sub(h.askedAt) < tokenBalanceLife))
		switch {
		case usable && (h.balance == nil || m.covers(h, need)):
		case current:
			return m.shortOf(need, h), true
		default:
			m.solvency.wanted[need.asset], known = struct{}{}, false
		}
	}
	return nil, known
}

func (m *Machine) covers(h *holding, need sum) bool {
	fits := func(others *big.Int) bool { return others.Add(others, need.amount).Cmp(h.balance) <= 0 }
	return fits(m.owed.of(need.asset, m.head.Market.Price())) || fits(m.owedBeyond(h, need.asset))
}

// owedBeyond leaves out the open operations that have run, and whose receipts are still to come.
func (m *Machine) owedBeyond(h *holding, asset common.Address) *big.Int {
	run, price := newOwed(m.config.Key.Address), m.head.Market.Price()
	for _, s := range m.openBelow(h.count) {
		run.count(s.Entry, true)
	}
	all := m.owed.of(asset, price)
	return all.Sub(all, run.of(asset, price))
}

func (m *Machine) shortOf(need sum, h *holding) *Refusal {
	show, what := m.config.Coin.Format, "gas * price + value"
	if need.asset != coin {
		show, what = func(units *big.Int) string { return units.String() + " units" }, "a transfer of the token "+need.asset.Hex()
	}
	return refusalf(Unfunded, "insufficient funds for %s: this needs %s, open operations need %s, and the sender has %s",
		what, show(need.amount), show(m.owedBeyond(h, need.asset)), show(greater(h.balance, new(big.Int))))
}

func (m *Machine) planFundsRead() {
	f := &m.solvency
	if len(f.wanted) == 0 || !m.head.Up || !f.reading.free(m.now) {
		return
	}
	delete(f.wanted, coin)
	tokens := slices.SortedFunc(maps.Keys(f.wanted), common.Address.Cmp)
	clear(f.wanted)
	f.reading.start(m.now)
	f.asked = ReadFunds{Ticket: m.newTicket(), Tokens: tokens[:min(len(tokens), maxTokenReads)]}
	f.askedAt, f.debits, f.includedBelow = m.now, nil, m.includedBelow()
	m.effects.ReadFunds = new(f.asked)
}

func (read FundsRead) apply(m *Machine) {
	f := &m.solvency
	if read.Ticket != f.asked.Ticket {
		return
	}
	if f.reading.finish(m.now, read.Fault != ""); read.Fault == "" {
		f.baseFee, f.pricedBy = read.Funds.BaseFee, read.Ticket
	}
	switch f.delay = read.Fault; {
	case read.Fault != "":
	case read.Funds.Count < f.includedBelow:
		f.delay = "the provider is behind the sender's own receipts"
	default:
		m.takeFunds(read.Funds)
	}
	if read.Fault == "" && f.delay != "" {
		f.reading.blockedUntil = m.now.Add(laggingReadPause)
	}
	f.asked, f.debits = ReadFunds{}, nil
	m.resumeStalled()
}

func (m *Machine) takeFunds(funds Funds) {
	f := &m.solvency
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
		f.delay = "the mirror is behind the request"
	}
}
