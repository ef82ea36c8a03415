// Package actors runs senders. A Member owns shards: it claims and loads each, runs an actor
// for every active sender in it, and commits their changes in groups. A Router is how
// entrances reach the owner, over NATS, even within one process.
package actors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Config is what a member runs with.
type Config struct {
	// Name is one NATS subject token.
	Name string
	// Conn carries forwarded requests. Callers must have no access to its account.
	Conn    *nats.Conn
	Storage storage.Storage
	// MaxRetained is the most operations, live and finished, that the store may hold.
	MaxRetained int
	// ClearPool drops stored wallet transactions at the start.
	ClearPool bool
	Chains    []ChainConfig
	Events    Publisher
	Logger    *slog.Logger
}

// ChainConfig is one chain and its configured senders.
type ChainConfig struct {
	ID      uint64
	Chain   Chain
	Signers []Signer
	// Rules applies to every sender of the chain. The member fills in Key, HoldsKey and Envelopes.
	Rules sender.Config
	// MaxWalletBacklog replaces Rules.MaxBacklog for wallets.
	MaxWalletBacklog int
}

// Member is one dispatcher process's share of the senders.
type Member struct {
	config   Config
	system   *actor.ActorSystem
	chains   map[uint64]*watchedChain
	shards   []*shard
	view     *view
	requests atomic.Uint64
	wallets  atomic.Int64

	subscription *nats.Subscription
	inFlight     atomic.Int64
	stop         context.CancelFunc
	tasks        tasks
}

// Start claims and loads every shard, and resumes their unfinished work.
func Start(ctx context.Context, config Config) (*Member, error) {
	m := &Member{config: config, chains: map[uint64]*watchedChain{}, view: newView()}
	// Proto.Actor logs whole messages, and ours hold signed bytes.
	m.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
	for _, chain := range config.Chains {
		m.chains[chain.ID] = newWatchedChain(m, chain)
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	m.stop = stop
	if err := m.start(ctx, running); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Member) start(ctx, running context.Context) error {
	m.shards = make([]*shard, m.config.Storage.Shards())
	tenures := make([]*tenure, len(m.shards))
	for number := range m.shards {
		m.shards[number] = &shard{member: m, number: number}
		var err error
		if tenures[number], err = m.shards[number].claim(ctx, running, m.config.ClearPool); err != nil {
			return fmt.Errorf("loading shard %d: %w", number, err)
		}
	}
	for number, shard := range m.shards {
		shard.install(tenures[number])
		m.tasks.Go(func() { shard.run(running, tenures[number]) })
	}
	for _, chain := range m.chains {
		m.tasks.Go(func() { chain.Chain.Follow(running, chain) })
	}
	var err error
	m.subscription, err = m.config.Conn.Subscribe(forwardSubject(m.config.Name), func(msg *nats.Msg) { m.accept(running, msg) })
	return err
}

// Close stops all work and waits for it. Nothing needs saving: what was acknowledged is committed.
func (m *Member) Close() {
	if m.subscription != nil {
		if err := m.subscription.Unsubscribe(); err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
			m.config.Logger.Warn("forwarding did not stop cleanly", "error", err)
		}
	}
	m.stop()
	m.tasks.closeAndWait()
	m.system.Shutdown()
}

// Ready reports whether every shard is loaded.
func (m *Member) Ready() bool {
	return !slices.ContainsFunc(m.shards, func(s *shard) bool { return s.tenure.Load() == nil })
}

// Statuses describes the member's senders and active wallets, as last committed.
func (m *Member) Statuses() []sender.Status {
	statuses := m.view.statuses()
	for i := range statuses {
		statuses[i] = m.withStorageFault(statuses[i])
	}
	return statuses
}

func (m *Member) withStorageFault(status sender.Status) sender.Status {
	if m.shardOf(status.Key).serving() == nil {
		status.Blocked, status.BlockedDetail = sender.BlockedByStorage, ErrNoOwner.Error()
	}
	return status
}

func (m *Member) shardOf(key storage.Key) *shard { return m.shards[key.Shard(len(m.shards))] }

// tasks is a wait group that refuses new work once it is being waited for.
type tasks struct {
	mu      sync.RWMutex
	closed  bool
	running sync.WaitGroup
}

func (t *tasks) Go(task func()) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if !t.closed {
		t.running.Go(task)
	}
}

func (t *tasks) closeAndWait() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.running.Wait()
}
