package simulation

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	limitedCaller = "limited"
	budgetWindow  = 20 * time.Second
)

type assets struct{ coin, tokens int64 }

var plenty = assets{1e15, 1e15}

func (a assets) plus(b assets) assets  { return assets{a.coin + b.coin, a.tokens + b.tokens} }
func (a assets) minus(b assets) assets { return assets{a.coin - b.coin, a.tokens - b.tokens} }

func (a assets) atLeast(b assets) assets { return assets{max(a.coin, b.coin), max(a.tokens, b.tokens)} }

// lacks looks only at the assets that are needed.
func (a assets) lacks(needs assets) bool {
	return a.coin < needs.coin || needs.tokens > 0 && a.tokens < needs.tokens
}

func amountOf(to common.Address, value int64) assets {
	if to == token {
		return assets{tokens: value}
	}
	return assets{coin: value}
}

type credit struct {
	assets
	block int
}

// funds is what the sender is given, and what it is allowed to spend.
type funds struct {
	// unit is the value of the first plan, and the step to each next one.
	unit      int64
	endowment assets
	topUps    []credit
	budgets   []book.Budget
	// unforeseen sums what has left the sender, or may, that no admission could count on.
	unforeseen assets
}

func (w *world) planFunds() {
	// Values are of the size of a fee, or under a budget of what it holds for one, so that both matter.
	w.unit, w.endowment = 20_000, plenty
	if w.chance(0.25) {
		w.unit = 1_000_000
		w.budgets = []book.Budget{
			{Limit: big.NewInt(300 * w.unit), Per: budgetWindow},
			{Pot: storage.Pot{Caller: limitedCaller, Token: token}, Limit: big.NewInt(100 * w.unit), Per: budgetWindow},
		}
	}
	if w.chance(0.4) {
		some := func() assets { return assets{w.random.Int64N(300 * w.unit), w.random.Int64N(80 * w.unit)} }
		w.endowment = some()
		for range w.random.IntN(5) {
			w.after(w.upTo(stormLength), func() { w.topUp(some()) })
		}
	}
}

func (w *world) topUp(amount assets) {
	w.note("block %d brings %+v", len(w.blocks), amount)
	w.topUps = append(w.topUps, credit{amount, len(w.blocks)})
}

func (w *world) budgetsOf(p *plan) []book.Budget {
	return slices.DeleteFunc(slices.Clone(w.budgets), func(b book.Budget) bool { return b.Pot.Caller != "" && b.Pot.Caller != p.caller })
}

// balanceBelow is the balance after the first blocks.
func (w *world) balanceBelow(blocks int) assets {
	has := w.endowment
	for _, c := range w.topUps {
		if c.block < blocks {
			has = has.plus(c.assets)
		}
	}
	for _, e := range w.executions[:w.nonceBelow(blocks)] {
		has = has.minus(e.cost())
	}
	if w.drained.on() {
		has.coin = 0
	}
	return has
}

func (w *world) balance() assets { return w.balanceBelow(len(w.blocks) + 1) }

func (w *world) affordable(tx *transaction) bool {
	return int64(tx.gas)*tx.feeCap+amountOf(tx.to, tx.value).coin <= w.balance().coin
}

// amountAt is the most of each asset that an operation with that nonce would pay.
func (w *world) amountAt(nonce uint64) (most assets) {
	for _, entry := range w.sharers(nonce) {
		if p := w.callers.byID[entry.ID]; p != nil {
			most = most.atLeast(amountOf(p.to, p.value))
		}
	}
	return most
}

// neededAt is the most that the nonce can cost at the usual price. Only one of a line runs, with its own gas and value.
func (w *world) neededAt(nonce uint64) (most assets) {
	for _, entry := range w.sharers(nonce) {
		fee := assets{coin: int64(entry.Gas) * w.usualPrice()}
		if p := w.callers.byID[entry.ID]; mayPay(entry) {
			most = most.atLeast(fee.plus(amountOf(p.to, p.value)))
		} else if entry.HasSlot() {
			most = most.atLeast(fee)
		}
	}
	return most
}

// mayPay is true of an operation that is still wanted, and of one whose replacement may come too late.
func mayPay(entry *storage.Entry) bool {
	return entry.Cancellation == nil || entry.ReplacedBy != "" && len(entry.Own().Attempts) > 0
}

// usualPrice is that of gas until a fault moves it.
func (w *world) usualPrice() int64 { return usualBaseFee + w.goingTip() }

// noteUnforeseen counts what strangers and fillers spend, and what a bump pays above the going price.
func (w *world) noteUnforeseen(e execution) {
	if entry := w.store.at(e.nonce); !w.store.knows(e.transaction) || w.callers.byID[entry.ID] == nil {
		w.unforeseen = w.unforeseen.plus(e.cost())
	} else {
		w.unforeseen.coin += max(0, e.fee-int64(entry.Gas)*w.usualPrice())
	}
}

// noteUndone counts what an operation had turned out not to need, and needs again after a reorg.
func (w *world) noteUndone(e execution) {
	if entry := w.store.at(e.nonce); entry != nil {
		if e.moved == (assets{}) || len(w.sharers(e.nonce)) > 1 {
			w.unforeseen = w.unforeseen.plus(w.amountAt(e.nonce))
		}
		w.unforeseen.coin += max(0, int64(entry.Gas)*w.usualPrice()-e.fee)
	}
}

// checkCovered holds after each admission: at a steady price, the true balance covers all that has not run.
func (w *world) checkCovered(newest *storage.Entry) {
	p := w.callers.byID[newest.ID]
	if w.config.QueueUnfunded || w.struck&(costs|forgetting) != 0 || p == nil || len(newest.Attempts) > 0 {
		return
	}
	var needs assets
	for nonce, entry := range w.store.live {
		if nonce < w.nonce() || w.callers.byID[entry.ID] == nil {
			continue
		}
		needs = needs.plus(w.neededAt(nonce))
	}
	if p.to != token {
		needs.tokens = 0
	}
	if has := w.balance(); has.plus(w.unforeseen).lacks(needs) {
		w.failf("with %s, admitted work needs %+v; the sender has %+v, and %+v was unforeseen", newest.ID, needs, has, w.unforeseen)
	} else if has.coin < 2*needs.coin {
		w.reach("funds", "an admission was judged")
	}
}

// checkUnfunded demands a block as new as the request whose balance did not cover it beside the operations after that block.
// An EVM node does not tell that it lags, so there its latest block counts as new.
func (w *world) checkUnfunded(order book.Order, sentAt time.Duration, refusal *book.Refusal) {
	if w.config.QueueUnfunded {
		w.failf("%s was refused although unfunded work may queue: %s", order.ID, refusal.Message)
	}
	if w.wasOn(&w.drained, sentAt) || w.reorgedAt >= sentAt || w.repricedAt >= sentAt || max(w.checker.gaveBackAt, w.checker.briefNonceAt) >= sentAt {
		return
	}
	oldest, _ := slices.BinarySearch(w.sealedAt, sentAt)
	if w.kind != withEnvelopes && (w.wasOn(&w.lagging, sentAt) || w.wasOn(&w.uneven, sentAt)) {
		oldest -= longestLag
	}
	price := w.toldPrice + w.highestBump()
	for blocks := max(1, oldest); blocks <= len(w.blocks); blocks++ {
		left := w.balanceBelow(blocks)
		for nonce := w.nonceBelow(blocks); nonce < w.store.record.NextNonce; nonce++ {
			if entry := w.store.at(nonce); entry != nil {
				var fee int64
				for _, sharer := range w.sharers(nonce) {
					fee = max(fee, int64(sharer.Gas)*price)
				}
				if entry.Receipt != nil {
					fee = max(fee, entry.Receipt.Fee.Int64())
				}
				left = left.minus(w.amountAt(nonce).plus(assets{coin: fee}))
			}
		}
		gas := max(cmp.Or(order.Gas, w.estimate()), usualLeastGas)
		if w.wasOn(&w.dearData, sentAt) {
			gas = max(gas, dearLeastGas+estimateMargin)
		}
		if left.lacks(amountOf(*order.Intent.To, valueOf(order.Intent)).plus(assets{coin: int64(gas) * price})) {
			w.reach("funds", "a refusal was judged")
			return
		}
	}
	w.failf("%s was refused, and every balance since %s covered it: %s", order.ID, sentAt, refusal.Message)
}

// highestBump is how far the sender may have inferred the going tip to be above the provider's.
func (w *world) highestBump() (most int64) {
	for _, tx := range w.wild {
		if tx.origin == ours {
			most = max(most, tx.tip-usualTip)
		}
	}
	return most
}

// checkBudgets sums what payments took in the window that this one ends. A no-op is never refused, and a store cannot count what it forgot.
func (w *world) checkBudgets(last execution) {
	for _, budget := range w.budgets {
		var spent assets
		for _, e := range w.executions {
			if p := w.planOf(e.transaction); p != nil && e.origin == ours && last.at-e.at < budget.Per && w.store.knows(e.transaction) && cmp.Or(budget.Pot.Caller, p.caller) == p.caller {
				spent = spent.plus(e.cost())
			}
		}
		total := spent.coin
		if budget.Pot.Token == token {
			total = spent.tokens
		}
		if total > budget.Limit.Int64() {
			w.failf("%d was spent within %s, over the budget of %s for %+v", total, budget.Per, budget.Limit, budget.Pot)
		} else if 2*total > budget.Limit.Int64() {
			w.reach("funds", "a budget was half spent")
		}
	}
}
