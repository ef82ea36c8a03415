package actors

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/big"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/spending"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// pursePrefix begins the addresses under which purses are stored. Nobody can find a key for one.
	pursePrefix = "dispatcher/payer"
	// maxPurseWallets forgets the wallet that has been quiet longest. A stranger could as well make a new one.
	maxPurseWallets = 4096
	// pledgeLife outlasts an envelope. A pledge that has had no answer by then is billed in full.
	pledgeLife = 4 * time.Minute
)

// PayerBudget bounds what wallets' transactions cost the payer in any window of Per. A nil amount is no limit.
type PayerBudget struct {
	// Total is divided evenly among the shards.
	Total, PerWallet *big.Int
	Per              time.Duration
}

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

// purse is one shard's share of a payer's budget. Before the payer signs, the most that it
// can lose is pledged and stored as spent. The answer then settles what it did lose.
type purse struct {
	key              storage.Key
	share, perWallet *big.Int

	mu    sync.Mutex
	spent storage.Spending
	// wallets is not stored.
	wallets lru.BasicLRU[common.Address, storage.Spending]
	pledges map[string]pledge
	pledged *big.Int
	// pledgedBy has no zero amounts.
	pledgedBy map[common.Address]*big.Int
	sweptAt   time.Time
	dirty     bool
}

type pledge struct {
	// hash is the transaction's, and zero for a query.
	hash   common.Hash
	wallet common.Address
	price  Price
	at     time.Time
}

func isPurse(key storage.Key) bool { return string(key.Address[:len(pursePrefix)]) == pursePrefix }

// purseKey counts up until the key falls in the shard. Stored data depends on the result.
func purseKey(chain uint64, shard, shards int) storage.Key {
	key := storage.Key{Chain: chain}
	copy(key.Address[:], pursePrefix)
	for n := uint32(1); key.Shard(shards) != shard; n++ {
		// The low byte comes first, because an address's last byte hardly moves its shard.
		binary.LittleEndian.PutUint32(key.Address[len(pursePrefix):], n)
	}
	return key
}

func newPurse(chain *chainSetup, shard, shards int) *purse {
	p := &purse{
		key: purseKey(chain.ID, shard, shards), perWallet: chain.PayerBudget.PerWallet, spent: storage.Spending{Per: chain.PayerBudget.Per},
		wallets: lru.NewBasicLRU[common.Address, storage.Spending](maxPurseWallets),
		pledges: map[string]pledge{}, pledged: new(big.Int), pledgedBy: map[common.Address]*big.Int{},
	}
	if total := chain.PayerBudget.Total; total != nil {
		p.share = new(big.Int).Div(total, big.NewInt(int64(shards)))
	}
	return p
}

// shortfall is a refusal by a purse. It is passing while open pledges, which mostly end as nothing, are all that is in the way.
type shortfall struct {
	message string
	passing bool
	// lasting is set when the transaction alone is over a limit, so that waiting will not help.
	lasting bool
}

func (s *shortfall) refusal() *sender.Refusal {
	advice := ": send the same bytes again later"
	if s.lasting {
		advice = ": make it smaller or cheaper, or ask the operator to raise the limit"
	}
	return &sender.Refusal{Code: sender.BacklogFull, Outcome: sender.PayerFunds, Message: s.message + advice}
}

// lacks needs p.mu.
func (p *purse) lacks(wallet common.Address, most *big.Int) (found *shortfall) {
	now := time.Now()
	if now.Sub(p.sweptAt) >= time.Second {
		p.sweptAt = now
		for id, open := range p.pledges {
			if now.Sub(open.at) >= pledgeLife {
				p.close(id, sender.BillMost)
			}
		}
	}
	ofWallet, _ := p.wallets.Peek(wallet)
	for _, limit := range []struct {
		name            string
		amount, pledged *big.Int
		spent           storage.Spending
	}{
		{"payer_budget_per_wallet", p.perWallet, cmp.Or(p.pledgedBy[wallet], new(big.Int)), ofWallet},
		{"this shard's share of payer_budget", p.share, p.pledged, p.spent},
	} {
		if limit.amount == nil {
			continue
		}
		named := func(words string) string {
			return fmt.Sprintf("%s (%s, %s per %s)", words, limit.name, amount.Hbar.Format(limit.amount), p.spent.Per)
		}
		if most.Cmp(limit.amount) > 0 {
			return &shortfall{message: named("this transaction could cost the dispatcher's payer " + amount.Hbar.Format(most) + ", which is over its limit for wallets"), lasting: true}
		}
		needed := spending.Total(limit.spent, now)
		passing := needed.Add(needed, most).Cmp(limit.amount) <= 0
		if needed.Add(needed, limit.pledged).Cmp(limit.amount) > 0 && (found == nil || found.passing) {
			words := "the dispatcher's payer is at its limit for wallets"
			if passing {
				words = "too many sends are in flight for what the dispatcher's payer may lose"
			}
			found = &shortfall{message: named(words), passing: passing}
		}
	}
	return found
}

// check returns what a pledge would lack, or nil.
func (p *purse) check(wallet common.Address, price Price) *shortfall {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lacks(wallet, price.Most)
}

// pledge does nothing for an id that is open, and then reports that it is not fresh.
func (p *purse) pledge(id string, hash common.Hash, wallet common.Address, price Price) (fresh bool, short *shortfall) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, open := p.pledges[id]; open {
		return false, nil
	}
	if short := p.lacks(wallet, price.Most); short != nil {
		return false, short
	}
	p.pledges[id] = pledge{hash, wallet, price, time.Now()}
	p.shift(wallet, price.Most)
	return true, nil
}

func (p *purse) shift(wallet common.Address, by *big.Int) {
	p.pledged.Add(p.pledged, by)
	own := cmp.Or(p.pledgedBy[wallet], new(big.Int))
	if p.pledgedBy[wallet] = own.Add(own, by); own.Sign() == 0 {
		delete(p.pledgedBy, wallet)
	}
	p.dirty = p.share != nil
}

// settle ignores an id that is not open.
func (p *purse) settle(id string, bill sender.Bill) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.close(id, bill)
}

// settleMined is for transactions that the mirror has shown before any node did. One envelope of each ran, and the others failed.
func (p *purse) settleMined(inclusions []sender.Inclusion) {
	bills := map[common.Hash]sender.Bill{}
	for _, inclusion := range inclusions {
		if bills[inclusion.Receipt.Hash] = sender.BillFee | sender.BillAllowance; inclusion.Receipt.Status == 1 {
			bills[inclusion.Receipt.Hash] = sender.BillAllowance
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, open := range p.pledges {
		if bill, mined := bills[open.hash]; mined {
			p.close(id, bill)
			bills[open.hash] = sender.BillFee
		}
	}
}

func (p *purse) close(id string, bill sender.Bill) {
	open, ok := p.pledges[id]
	if !ok {
		return
	}
	delete(p.pledges, id)
	p.shift(open.wallet, new(big.Int).Neg(open.price.Most))
	if cost, now := open.price.of(bill), time.Now(); cost.Sign() > 0 {
		ofWallet, _ := p.wallets.Peek(open.wallet)
		ofWallet.Per = p.spent.Per
		p.wallets.Add(open.wallet, spending.Add(ofWallet, now, cost))
		p.spent = spending.Add(p.spent, now, cost)
	}
}

// change counts open pledges as spent, which is what they become if the owner dies.
func (p *purse) change() (_ storage.Change, needed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.dirty {
		return storage.Change{}, false
	}
	p.dirty = false
	return storage.Change{Key: p.key, Sender: storage.Sender{Spending: []storage.Spending{spending.Add(p.spent, time.Now(), new(big.Int).Set(p.pledged))}}}, true
}

// used is the part of the share that is spent.
func (p *purse) used() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.share == nil || p.share.Sign() == 0 {
		return 0
	}
	ratio, _ := new(big.Rat).SetFrac(spending.Total(p.spent, time.Now()), p.share).Float64()
	return ratio
}
