// Package budget bounds what wallets can cost Hedera's payer.
//
// The dispatcher's payer signs an envelope around each wallet's transaction. It is charged when one fails, for
// queries, and as a paymaster for gas, so anonymous clients could drain it. What a send costs is known only
// afterwards. So the most that it can cost is earmarked first, and the answer then settles what it did cost.
//
// The budget is divided evenly among the shards, because a shard's owner can store its share in its own
// fenced commits, with no word to any other member. The laws of a share:
//
//  1. What is spent in the window, with all that is earmarked, stays within the share, and likewise for each wallet.
//  2. An earmark is stored as spent before the payer signs. If the owner dies, it stays spent.
//  3. An earmark is settled once. One that has no answer is billed in full.
package budget

import (
	"context"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Limits bound what wallets' transactions cost the payer in any window of Per. A nil amount is no limit.
type Limits struct {
	// Total is divided evenly among the shards.
	Total, PerWallet *big.Int
	Per              time.Duration
}

func (l Limits) equal(other Limits) bool {
	same := func(a, b *big.Int) bool { return a == b || (a != nil && b != nil && a.Cmp(b) == 0) }
	return same(l.Total, other.Total) && same(l.PerWallet, other.PerWallet) && l.Per == other.Per
}

// Chain is one on which a payer pays for envelopes.
type Chain interface {
	actors.Chain
	actors.Enveloping
	// Price says what the payer can lose on a wallet's attempt, in its envelope or else in a new one.
	Price(ctx context.Context, attempt storage.Attempt) (Price, error)
}

// Budget implements actors.Payer.
type Budget struct {
	Chain  Chain
	Limits Limits
}

// Open implements actors.Payer.
func (b Budget) Open(stored storage.Live, shards int, commit func() error) actors.PayerShare {
	l := newLedger(b.Limits, shards)
	l.spent.Slices = stored.Payer.Spent.Slices
	s := &share{key: stored.Key, chain: b.Chain, ledger: l}
	// Only the total is stored, so without one there is nothing to wait for.
	if b.Limits.Total != nil {
		s.commit = commit
	}
	return s
}

// Spare implements actors.Payer.
func (b Budget) Spare(shards int, previous actors.PayerShare) (actors.PayerShare, bool) {
	if old, ok := previous.(*share); ok && old.ledger.limits.equal(b.Limits) {
		return &share{chain: b.Chain, ledger: old.ledger}, true
	}
	return &share{chain: b.Chain, ledger: newLedger(b.Limits, shards)}, false
}

// share implements actors.PayerShare. It asks the chain for prices, and its ledger for room.
type share struct {
	key    storage.Key
	chain  Chain
	ledger *ledger
	// commit is nil for a share that is not stored.
	commit func() error
}

// store returns once the ledger is stored as it stands.
func (s *share) store() error {
	if s.commit == nil {
		return nil
	}
	return s.commit()
}

func (s *share) ChainFor(wallet common.Address) actors.Chain {
	return walletChain{Chain: s.chain, share: s, wallet: wallet}
}

func (s *share) Check(ctx context.Context, wallet common.Address, raw []byte, mayWait bool) error {
	price, err := s.chain.Price(ctx, storage.Attempt{Raw: raw})
	if err != nil {
		return err
	}
	short := s.ledger.check(wallet, price)
	if short == nil || (short.passing && mayWait) {
		return nil
	}
	return short.refusal()
}

// Earmark covers one envelope, a query before it, and one after its failure.
func (s *share) Earmark(ctx context.Context, id string, wallet common.Address, raw []byte) error {
	price, err := s.chain.Price(ctx, storage.Attempt{Raw: raw})
	if err != nil {
		return err
	}
	price.Query = new(big.Int).Lsh(price.Query, 1)
	price.Most = new(big.Int).Add(price.Most, price.Query)
	if _, short := s.ledger.earmark(id, common.Hash{}, wallet, price); short != nil {
		return short.refusal()
	}
	return s.store()
}

func (s *share) Settle(id string, bill sender.Bill) { s.ledger.settle(id, bill) }

func (s *share) Change() (storage.Change, bool) {
	record, changed := s.ledger.record()
	return storage.Change{Key: s.key, Payer: record}, changed
}

func (s *share) Used() float64 { return s.ledger.used() }
