package actors_test

import (
	"context"
	"math/big"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

// large stands for a store whose claim, or whose first commit, takes longer than a member bears silence.
type large struct {
	storage.Storage
	slowClaim  bool
	slowCommit atomic.Bool
	claims     atomic.Int64
}

type largeClaim struct {
	storage.Claim
	store *large
}

func workLong(ctx context.Context) {
	for until := time.Now().Add(16 * time.Second); time.Now().Before(until) && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		storage.Progress(ctx)
	}
}

func (l *large) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	l.claims.Add(1)
	if l.slowClaim {
		workLong(ctx)
	}
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	claim, live, err := l.Storage.Claim(ctx, shard)
	return largeClaim{claim, l}, live, err
}

func (c largeClaim) Commit(ctx context.Context, changes []storage.Change) error {
	if c.store.slowCommit.Swap(false) {
		workLong(ctx)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.Claim.Commit(ctx, changes)
}

func TestAMemberWaitsForAStoreThatMakesProgress(t *testing.T) {
	for name, slowClaim := range map[string]bool{"in its claim": true, "in its first commit": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := &large{Storage: memory.New(memory.Options{Shards: 1, Retention: time.Hour}), slowClaim: slowClaim}
			store.slowCommit.Store(!slowClaim)
			router := startMember(t, &unreliable{Storage: store, published: map[string]bool{}}, startNode(t))
			ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
			defer cancel()
			key := storage.Key{Chain: devnet.EVMChainID, Address: devnet.Address(0)}
			order := book.Order{ID: "a", Intent: storage.Intent{To: &key.Address, Value: big.NewInt(1)}}
			for store.Retained() == 0 {
				check(t, ctx.Err())
				_, _, _ = router.Submit(ctx, key, order, actors.Wait{}) // it is refused while the commit lasts
				time.Sleep(10 * time.Millisecond)
			}
			if claims := store.claims.Load(); claims != 1 {
				t.Fatalf("the shard was claimed %d times", claims)
			}
		})
	}
}
