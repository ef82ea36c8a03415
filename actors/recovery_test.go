package actors_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/internal/signer"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

// unreliable fails its first commits now and then, before or after they take effect, and its first events.
type unreliable struct {
	storage.Storage
	mu            sync.Mutex
	random        *rand.Rand
	commitFaults  int
	publishFaults int
	published     map[string]bool
}

type unreliableClaim struct {
	storage.Claim
	store *unreliable
}

func (u *unreliable) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	claim, live, err := u.Storage.Claim(ctx, shard)
	return unreliableClaim{claim, u}, live, err
}

func (c unreliableClaim) Commit(ctx context.Context, changes []storage.Change) error {
	u := c.store
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.commitFaults == 0 || u.random.IntN(2) == 0 {
		return c.Claim.Commit(ctx, changes)
	}
	if u.commitFaults--; u.commitFaults%2 == 0 {
		return errors.New("the commit was lost")
	}
	return errors.Join(c.Claim.Commit(ctx, changes), errors.New("the reply was lost"))
}

func (u *unreliable) Publish(_ context.Context, _ storage.Key, events []*storage.Entry) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.publishFaults > 0 {
		u.publishFaults--
		return errors.New("the stream is away")
	}
	for _, event := range events {
		u.published[event.ID] = true
	}
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startMember(t *testing.T, store *unreliable, nodeURL string) *actors.Router {
	log := slog.New(slog.DiscardHandler)
	server, err := natsd.Start(natsd.Config{StoreDir: t.TempDir(), Directory: access.NewDirectory(nil, nil, nil), Logger: log})
	check(t, err)
	t.Cleanup(server.Close)
	conn, err := server.ConnectInternal()
	check(t, err)
	chain, err := evm.New(evm.Config{
		ID: devnet.EVMChainID, URLs: []string{nodeURL}, Confirmations: 1, MaxGas: params.MaxTxGas,
		PollInterval: 20 * time.Millisecond, BatchSize: 100, Logger: log,
		Bind: func(_ context.Context, seen storage.Chain) (storage.Chain, error) { return seen, nil },
	})
	check(t, err)
	member, err := actors.Start(t.Context(), actors.Config{
		Name: "a", Conn: conn, Storage: store, MaxRetained: 1000, Events: store, Logger: log,
		Chains: []actors.ChainConfig{{
			ID: devnet.EVMChainID, Chain: chain, Signers: []actors.Signer{signer.New(devnet.Key(0))},
			Rules: sender.Config{Window: 16, MaxBacklog: 1000, MaxFeePerGas: big.NewInt(params.GWei), RebroadcastAfter: time.Second, BumpAfter: time.Hour},
		}},
	})
	check(t, err)
	t.Cleanup(member.Close)
	return member.Router()
}

func startNode(t *testing.T) (url string) {
	node, err := devnet.StartEVM(devnet.EVMConfig{Listen: "127.0.0.1:0", BlockTime: 50 * time.Millisecond})
	check(t, err)
	t.Cleanup(func() { check(t, node.Close()) })
	return node.URL()
}

// stalled never answers a lookup.
type stalled struct {
	storage.Storage
	onLookUp func()
}

func (s stalled) FindByID(ctx context.Context, _ storage.Key, _ string) (*storage.Entry, error) {
	s.onLookUp()
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestACallerThatGivesUpDoesNotWaitForTheActor(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	store := &unreliable{Storage: stalled{memory.New(memory.Options{Shards: 1, Retention: time.Hour}), giveUp}}
	key := storage.Key{Chain: devnet.EVMChainID, Address: devnet.Address(0)}
	order := book.Order{ID: "a", Intent: storage.Intent{To: &key.Address, Value: big.NewInt(1)}}
	// The actor's own answer, once the request has expired, is a refusal.
	if _, _, err := startMember(t, store, startNode(t)).Submit(ctx, key, order, actors.Wait{}); !errors.Is(err, actors.ErrUnknownOutcome) {
		t.Fatalf("got %v", err)
	}
}

func TestCommitsWithAnUnknownOutcomePayOnce(t *testing.T) {
	const payments = 40
	nodeURL := startNode(t)
	store := &unreliable{
		Storage: memory.New(memory.Options{Shards: 1, Retention: time.Hour}),
		random:  rand.New(rand.NewPCG(1, 2)), commitFaults: 6, publishFaults: 2, published: map[string]bool{},
	}
	router := startMember(t, store, nodeURL)
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()

	key, to := storage.Key{Chain: devnet.EVMChainID, Address: devnet.Address(0)}, common.Address{0xee}
	var callers errgroup.Group
	callers.SetLimit(4)
	for i := range payments {
		callers.Go(func() error {
			order := book.Order{ID: fmt.Sprint(i), Intent: storage.Intent{To: &to, Value: big.NewInt(1)}}
			for {
				if _, _, err := router.Submit(ctx, key, order, actors.Wait{}); err == nil || ctx.Err() != nil {
					return err
				}
			}
		})
	}
	check(t, callers.Wait())
	for store.Retained() < payments {
		check(t, ctx.Err())
		time.Sleep(10 * time.Millisecond)
	}

	chain, err := ethclient.Dial(nodeURL)
	check(t, err)
	defer chain.Close()
	nonce, err := chain.NonceAt(ctx, key.Address, nil)
	check(t, err)
	received, err := chain.BalanceAt(ctx, to, nil)
	check(t, err)
	store.mu.Lock()
	defer store.mu.Unlock()
	if nonce != payments || received.Int64() != payments || len(store.published) != payments || store.commitFaults+store.publishFaults > 0 {
		t.Fatalf("%d nonces used, %d wei received, %d events, %d faults unused", nonce, received, len(store.published), store.commitFaults+store.publishFaults)
	}
}
