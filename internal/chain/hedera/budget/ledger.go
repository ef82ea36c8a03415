package budget

import (
	"cmp"
	"fmt"
	"math/big"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/spending"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// maxWallets forgets the wallet that has been quiet longest. An anonymous client could as well make a new one.
	maxWallets = 4096
	// earmarkLife outlasts an envelope. An earmark that has had no answer by then is billed in full.
	earmarkLife = 4 * time.Minute
)

// Price is what the payer, or a paymaster in its place, can lose on one envelope or query.
type Price struct {
	// Each is the amount of the sender.Bill of its name.
	Fee, Allowance, Query, Most *big.Int
}

func (p Price) of(bill sender.Bill) *big.Int {
	if bill&sender.BillMost != 0 {
		return p.Most
	}
	total := new(big.Int)
	for charge, amount := range map[sender.Bill]*big.Int{sender.BillFee: p.Fee, sender.BillAllowance: p.Allowance, sender.BillQuery: p.Query} {
		if bill&charge != 0 {
			total.Add(total, amount)
		}
	}
	return total
}

// ledger does the sums of one share.
type ledger struct {
	limits Limits
	// share is this ledger's part of limits.Total, or nil for no limit.
	share *big.Int

	mu    sync.Mutex
	spent storage.Spending
	// wallets holds what each has cost, and is not stored.
	wallets lru.BasicLRU[common.Address, storage.Spending]
	// earmarks holds the open ones by id. earmarked is the sum of their Most, and earmarkedBy that sum for each wallet that has any.
	earmarks    map[string]earmark
	earmarked   *big.Int
	earmarkedBy map[common.Address]*big.Int
	// sweptAt is when earmarks were last looked through for those past their life.
	sweptAt time.Time
	// dirty is set while the stored record is behind.
	dirty bool
}

type earmark struct {
	// hash is the transaction's, and zero for a query.
	hash   common.Hash
	wallet common.Address
	price  Price
	at     time.Time
}

func newLedger(limits Limits, shards int) *ledger {
	l := &ledger{
		limits: limits, spent: storage.Spending{Per: limits.Per},
		wallets:  lru.NewBasicLRU[common.Address, storage.Spending](maxWallets),
		earmarks: map[string]earmark{}, earmarked: new(big.Int), earmarkedBy: map[common.Address]*big.Int{},
	}
	if limits.Total != nil {
		l.share = new(big.Int).Div(limits.Total, big.NewInt(int64(shards)))
	}
	return l
}

// shortfall is a refusal by a ledger. It is passing while open earmarks, which mostly end as nothing, are all that is in the way.
type shortfall struct {
	message string
	passing bool
	// lasting is set when the transaction alone is over a limit, so that waiting will not help.
	lasting bool
}

func (s *shortfall) refusal() *book.Refusal {
	advice := ": send the same bytes again later"
	if s.lasting {
		advice = ": make it smaller or cheaper, or ask the operator to raise the limit"
	}
	return &book.Refusal{Code: book.BacklogFull, Outcome: sender.PayerFunds, Message: s.message + advice}
}

// lacks returns what stands in the way of earmarking that much, or nil. It needs l.mu.
func (l *ledger) lacks(wallet common.Address, most *big.Int) (found *shortfall) {
	now := time.Now()
	if now.Sub(l.sweptAt) >= time.Second {
		l.sweptAt = now
		for id, open := range l.earmarks {
			if now.Sub(open.at) >= earmarkLife {
				l.close(id, sender.BillMost)
			}
		}
	}
	ofWallet, _ := l.wallets.Peek(wallet)
	for _, limit := range []struct {
		name              string
		amount, earmarked *big.Int
		spent             storage.Spending
	}{
		{"payer_budget_per_wallet", l.limits.PerWallet, cmp.Or(l.earmarkedBy[wallet], new(big.Int)), ofWallet},
		{"this shard's share of payer_budget", l.share, l.earmarked, l.spent},
	} {
		if limit.amount == nil {
			continue
		}
		named := func(words string) string {
			return fmt.Sprintf("%s (%s, %s per %s)", words, limit.name, amount.Hbar.Format(limit.amount), l.spent.Per)
		}
		if most.Cmp(limit.amount) > 0 {
			return &shortfall{message: named("this transaction could cost the dispatcher's payer " + amount.Hbar.Format(most) + ", which is over its limit for wallets"), lasting: true}
		}
		needed := spending.Total(limit.spent, now)
		passing := needed.Add(needed, most).Cmp(limit.amount) <= 0
		if needed.Add(needed, limit.earmarked).Cmp(limit.amount) > 0 && (found == nil || found.passing) {
			words := "the dispatcher's payer is at its limit for wallets"
			if passing {
				words = "too many sends are in flight for what the dispatcher's payer may lose"
			}
			found = &shortfall{message: named(words), passing: passing}
		}
	}
	return found
}

// check returns what an earmark would lack, or nil.
func (l *ledger) check(wallet common.Address, price Price) *shortfall {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lacks(wallet, price.Most)
}

// earmark does nothing for an id that is open, and then reports that it is not fresh.
func (l *ledger) earmark(id string, hash common.Hash, wallet common.Address, price Price) (fresh bool, short *shortfall) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.earmarks[id]; open {
		return false, nil
	}
	if short := l.lacks(wallet, price.Most); short != nil {
		return false, short
	}
	l.earmarks[id] = earmark{hash, wallet, price, time.Now()}
	l.shift(wallet, price.Most)
	return true, nil
}

// shift changes both sums of what is earmarked. It needs l.mu.
func (l *ledger) shift(wallet common.Address, by *big.Int) {
	l.earmarked.Add(l.earmarked, by)
	own := cmp.Or(l.earmarkedBy[wallet], new(big.Int))
	l.earmarkedBy[wallet] = own.Add(own, by)
	if own.Sign() < 0 {
		panic("budget: more was settled than earmarked")
	}
	if own.Sign() == 0 {
		delete(l.earmarkedBy, wallet)
	}
	l.dirty = l.share != nil
}

// settle ignores an id that is not open.
func (l *ledger) settle(id string, bill sender.Bill) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.close(id, bill)
}

// settleMined is for transactions that the mirror has shown before any node did. One envelope of each ran, and the others failed.
func (l *ledger) settleMined(inclusions []sender.Inclusion) {
	bills := map[common.Hash]sender.Bill{}
	for _, inclusion := range inclusions {
		bills[inclusion.Receipt.Hash] = sender.BillFee | sender.BillAllowance
		if inclusion.Receipt.Status == 1 {
			bills[inclusion.Receipt.Hash] = sender.BillAllowance
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, open := range l.earmarks {
		if bill, mined := bills[open.hash]; mined {
			l.close(id, bill)
			bills[open.hash] = sender.BillFee
		}
	}
}

// close turns an earmark into what its bill costs. It needs l.mu.
func (l *ledger) close(id string, bill sender.Bill) {
	open, ok := l.earmarks[id]
	if !ok {
		return
	}
	delete(l.earmarks, id)
	l.shift(open.wallet, new(big.Int).Neg(open.price.Most))
	if cost, now := open.price.of(bill), time.Now(); cost.Sign() > 0 {
		ofWallet, _ := l.wallets.Peek(open.wallet)
		ofWallet.Per = l.spent.Per
		l.wallets.Add(open.wallet, spending.Add(ofWallet, now, cost))
		l.spent = spending.Add(l.spent, now, cost)
	}
}

// record counts open earmarks as spent, which is what they become if the owner dies.
func (l *ledger) record() (_ storage.PayerShare, changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dirty {
		return storage.PayerShare{}, false
	}
	l.dirty = false
	return storage.PayerShare{Spent: spending.Add(l.spent, time.Now(), new(big.Int).Set(l.earmarked))}, true
}

// used is the part of the share that is spent.
func (l *ledger) used() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.share == nil || l.share.Sign() == 0 {
		return 0
	}
	ratio, _ := new(big.Rat).SetFrac(spending.Total(l.spent, time.Now()), l.share).Float64()
	return ratio
}
