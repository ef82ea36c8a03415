package rpcgate

import (
	"context"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// equalWindow is how long equal bytes are taken for another payment, and not for a resend.
	equalWindow = 2 * time.Second
	// maxRemembered is several windows' worth of sends at the highest rate.
	maxRemembered = 50_000
)

// walletMemory is what the members have lately told wallets.
type walletMemory struct {
	// countedAt holds when an address was last given a pending count, and counts each one that was given.
	countedAt *lru.Cache[storage.Key, time.Time]
	counts    *lru.Cache[givenCount, struct{}]

	mu      sync.Mutex
	answers lru.BasicLRU[chainHash, answeredCall]
	sent    lru.BasicLRU[chainHash, struct{}]
}

type givenCount struct {
	key   storage.Key
	nonce uint64
}

type chainHash struct {
	chain uint64
	hash  common.Hash
}

type answeredCall struct{ arrived, answered time.Time }

func newWalletMemory() *walletMemory {
	return &walletMemory{
		countedAt: lru.NewCache[storage.Key, time.Time](maxCallerCalls), counts: lru.NewCache[givenCount, struct{}](maxRemembered),
		answers: lru.NewBasicLRU[chainHash, answeredCall](maxRemembered), sent: lru.NewBasicLRU[chainHash, struct{}](maxRemembered),
	}
}

func (w *walletMemory) noteCount(key storage.Key, nonce uint64) {
	w.countedAt.Add(key, time.Now())
	w.counts.Add(givenCount{key, nonce}, struct{}{})
}

// isNew is false for a resend.
func (w *walletMemory) isNew(chain uint64, hash common.Hash) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	known := w.sent.Contains(chainHash{chain, hash})
	w.sent.Add(chainHash{chain, hash}, struct{}{})
	return !known
}

func (w *walletMemory) noteAnswer(chain uint64, hash common.Hash, took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.answers.Add(chainHash{chain, hash}, answeredCall{now.Add(-took), now})
}

func (w *walletMemory) forgetAnswer(chain uint64, hash common.Hash) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers.Remove(chainHash{chain, hash})
}

// claimAnswer notes an answer, unless the call came just after another's answer or together with that call.
// One that came long after the other, and before its answer, is the retry of a wallet that has stopped waiting.
func (w *walletMemory) claimAnswer(chain uint64, hash common.Hash, arrived time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if other, known := w.answers.Get(chainHash{chain, hash}); known {
		sinceAnswer := arrived.Sub(other.answered)
		justAfter := sinceAnswer >= 0 && sinceAnswer < equalWindow
		together := arrived.Sub(other.arrived).Abs() < equalWindow
		if justAfter || together {
			return false
		}
	}
	w.answers.Add(chainHash{chain, hash}, answeredCall{arrived, time.Now()})
	return true
}

// answerOnce keeps a second payment from passing for a resend. A wallet that reuses our pending count signs equal
// payments to equal bytes, and with a hash for each it would believe that both were made.
// It decides as soon as the transaction is on its way, or a copy from the mempool could be answered first, and its
// own wallet be refused. conclude is for when the reply is ready.
func (s *session) answerOnce(ctx context.Context, from common.Address, tx *types.Transaction, arrived time.Time) (conclude func(), err error) {
	key, hash := s.key(from), tx.Hash()
	// A wallet that has hung up gets no answer, so its retry is given the hash.
	if hasHungUp(ctx) || !s.wallets.counts.Contains(givenCount{key, tx.Nonce()}) {
		return func() {}, nil
	}
	if !s.wallets.claimAnswer(s.chain.ID, hash, arrived) {
		return func() {}, errorData{Code: client.Conflict, Hash: &hash}.errorf(
			"already known: transaction %s has just been sent, and stands. If this is a retry, follow that hash. Another payment needs the next nonce", hash)
	}
	s.peers.tell(notice{Key: key, Hash: hash, Answered: new(time.Since(arrived))})
	return func() {
		s.tell(notice{Key: key, Hash: hash, Answered: new(time.Since(arrived)), HungUp: hasHungUp(ctx)})
	}, nil
}

func hasHungUp(ctx context.Context) bool { return ctx.Err() != nil }
