// Package actors runs senders. Members find each other by heartbeats over NATS, and place shards
// by rendezvous hashing. A Member claims and loads each of its shards, runs an actor for every active
// sender in it, and commits their changes in groups. A Router is how entrances reach the owner, over
// NATS unless it is their own member. Safety rests on the store's fence alone.
package actors

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/workers"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Config is what a member runs with.
type Config struct {
	// Name places shards, and must differ between members.
	Name string
	// Clustered is set when other members may share Conn's account.
	Clustered bool
	// Cluster is recorded in the store, which then refuses any other. See CheckManifest.
	Cluster string
	// Settings are compared with those of other members.
	Settings []Setting
	// WitnessFile, when set, lets a member see after a restart that the store has gone back.
	WitnessFile string
	// Retention is the store's.
	Retention time.Duration
	// Conn carries heartbeats and forwarded requests. Callers must have no access to its account.
	Conn    *nats.Conn
	Storage storage.Storage
	// MaxRetained is the most operations, live and finished, that the store may hold.
	MaxRetained int
	// MaxWallets bounds the actors that strangers can start on this member, and MaxPooled their transactions.
	MaxWallets, MaxPooled int
	// ClearPool drops stored wallet transactions at the start.
	ClearPool bool
	Chains    []ChainConfig
	Events    Publisher
	// Meter may be nil.
	Meter  Meter
	Logger *slog.Logger
}

// ChainConfig is one chain and its configured senders.
type ChainConfig struct {
	ID      uint64
	Chain   Chain
	Signers []Signer
	// Terms need not list a sender that has the zero ones.
	Terms map[common.Address]sender.Terms
	// Rules applies to every sender of the chain. The member fills in Key, HoldsKey, Terms and Envelopes.
	Rules sender.Config
	// MaxWalletBacklog replaces Rules.MaxBacklog for wallets.
	MaxWalletBacklog int
	// PayerBudget is for an Enveloping chain.
	PayerBudget PayerBudget
}

// Member is one dispatcher process's share of the senders.
type Member struct {
	config Config
	// instance is new at every start.
	instance  string
	system    *actor.ActorSystem
	setup     atomic.Pointer[setup]
	shards    []*shard
	view      *view
	roster    *roster
	witness   *witness
	requests  atomic.Uint64
	wallets   atomic.Int64
	onAttempt atomic.Pointer[AttemptNoter]

	subscriptions []*nats.Subscription
	inFlight      atomic.Int64
	startFailures chan error
	// running ends with stop.
	running context.Context
	stop    context.CancelFunc
	tasks   tasks
}

// Start joins the cluster, and returns once the member's shards are loaded and their unfinished work has resumed.
func Start(ctx context.Context, config Config) (*Member, error) {
	shards := config.Storage.Shards()
	witness, err := openWitness(config.WitnessFile, shards)
	if err != nil {
		return nil, err
	}
	m := &Member{config: config, instance: rand.Text(), view: newView(), witness: witness, startFailures: make(chan error, 1)}
	m.setup.Store(&setup{})
	m.roster = newRoster(config.Conn, heartbeat{
		Name: config.Name, Instance: m.instance, StartedAt: time.Now().Round(0), Standing: joining, StorageUp: true, Tenures: map[int]uint64{}, Settings: config.Settings,
	}, shards, witness)
	// Proto.Actor logs whole messages, and ours hold signed bytes.
	m.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
	for number := range shards {
		m.shards = append(m.shards, &shard{member: m, number: number})
	}
	m.running, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.adopt(config.Chains)
	if err := m.start(ctx, m.running); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Member) start(ctx, running context.Context) error {
	for subject, handler := range map[string]nats.MsgHandler{
		heartbeatSubject: m.roster.hear, forwardSubject(m.instance): func(msg *nats.Msg) { m.accept(running, msg) },
	} {
		subscription, err := m.config.Conn.Subscribe(subject, handler)
		if err != nil {
			return err
		}
		m.subscriptions = append(m.subscriptions, subscription)
	}
	m.tasks.Go(func() { m.roster.beat(running) })
	if err := m.join(ctx); err != nil {
		return err
	}
	m.tasks.Go(func() { m.watchStorage(running) })
	for _, shard := range m.shards {
		m.tasks.Go(func() { shard.run(running) })
	}
	for layout := m.roster.layout.Load(); !m.Ready(); layout = m.roster.layout.Load() {
		select {
		case <-layout.outdated:
		case err := <-m.startFailures:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Router returns the way to every sender's owner. It works until Close.
func (m *Member) Router() *Router { return &Router{m.config.Conn, m.roster, m} }

// HandOver asks the other members to take this one's shards, and serves each until it has been taken or ctx ends.
func (m *Member) HandOver(ctx context.Context) {
	m.roster.update(func(self *heartbeat) { self.Standing = leaving })
	for ctx.Err() == nil {
		layout := m.roster.layout.Load()
		if !slices.ContainsFunc(m.shards, func(s *shard) bool { return s.tenure.Load() != nil && layout.places[s.number].home != "" }) {
			return
		}
		pause(ctx, tickInterval, layout.outdated)
	}
}

// Close stops all work and waits for it. Nothing needs saving: what was acknowledged is committed.
func (m *Member) Close() {
	m.stop()
	m.tasks.closeAndWait()
	m.roster.update(func(self *heartbeat) { self.Standing = gone })
	for _, subscription := range m.subscriptions {
		_ = subscription.Unsubscribe() // it fails only with the connection, which ends it too
	}
	_ = m.config.Conn.FlushTimeout(time.Second) // without the goodbye, the others merely wait longer
	m.system.Shutdown()
	if err := m.witness.close(); err != nil {
		m.config.Logger.Warn("the witness file did not close cleanly", "error", err)
	}
}

// Ready reports whether every shard that belongs with this member is loaded.
func (m *Member) Ready() bool {
	places := m.roster.layout.Load().places
	return !slices.ContainsFunc(m.shards, func(s *shard) bool { return places[s.number].mine && s.tenure.Load() == nil })
}

// Statuses describes the senders and active wallets that the member answers for, as last committed.
func (m *Member) Statuses() []Status {
	var hosted []int
	for shard, p := range m.roster.layout.Load().places {
		if p.instance == m.instance {
			hosted = append(hosted, shard)
		}
	}
	return m.statuses(hosted)
}

func (m *Member) shardOf(key storage.Key) *shard { return m.shards[key.Shard(len(m.shards))] }

// tasks is a wait group that refuses new work once it is being waited for.
type tasks struct {
	mu      sync.RWMutex
	closed  bool
	running sync.WaitGroup
}

// enter reports whether work may begin. If so, running.Done must follow it.
func (t *tasks) enter() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if !t.closed {
		t.running.Add(1)
	}
	return !t.closed
}

func (t *tasks) Go(task func()) {
	if t.enter() {
		workers.Go(func() {
			defer t.running.Done()
			task()
		})
	}
}

func (t *tasks) closeAndWait() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.running.Wait()
}
