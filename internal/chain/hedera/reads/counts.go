package reads

import (
	"context"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/lru"

	"github.com/dispatcher/dispatcher/mirror"
)

// counts holds what outranks the mirror's nonce of an account.
type counts struct {
	mu sync.Mutex
	// served is one past the newest nonce in a receipt or a block that was read, by the sender as results name it.
	served lru.BasicLRU[common.Address, uint64]
	// disputed is by account id.
	disputed lru.BasicLRU[string, dispute]
}

// dispute is a nonce that the mirror gave, and the lower one that a consensus node gave afterwards.
type dispute struct{ mirror, consensus uint64 }

func newCounts() *counts {
	return &counts{served: lru.NewBasicLRU[common.Address, uint64](cachedAddresses), disputed: lru.NewBasicLRU[string, dispute](cachedAddresses)}
}

func (c *counts) note(results ...mirror.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, result := range results {
		if known, _ := c.served.Get(result.From); result.UsedNonce() && result.Nonce >= known {
			c.served.Add(result.From, result.Nonce+1)
		}
	}
}

// NoteTrueNonce takes a consensus node's answer, given after the account was read.
func (r *Reader) NoteTrueNonce(account mirror.Account, nonce uint64) {
	r.counts.mu.Lock()
	defer r.counts.mu.Unlock()
	if nonce < account.EthereumNonce {
		r.counts.disputed.Add(account.ID, dispute{account.EthereumNonce, nonce})
	} else {
		r.counts.disputed.Remove(account.ID)
	}
}

// count is never behind a receipt that was served, though a replica of the mirror may be.
func (r *Reader) count(ctx context.Context, address common.Address) (uint64, error) {
	account, err := r.client.Account(ctx, hexutil.Encode(address[:]))
	if err = unlessMissing(err); err != nil {
		return 0, err
	}
	r.counts.mu.Lock()
	byAddress, _ := r.counts.served.Get(address)
	byNumber, _ := r.counts.served.Get(account.LongZero())
	disputed, isDisputed := r.counts.disputed.Get(account.ID)
	r.counts.mu.Unlock()
	count := account.EthereumNonce
	// The mirror's figure comes right without changing, if the account's next transaction brings it there.
	if isDisputed && disputed.mirror == count {
		proved, err := r.client.ProvedNonce(ctx, account.ID)
		if err != nil {
			return 0, err
		}
		count = max(disputed.consensus, proved)
		r.NoteTrueNonce(account, count)
	}
	return max(count, byAddress, byNumber), nil
}
