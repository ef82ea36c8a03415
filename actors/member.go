// Package actors runs senders on a cluster, and is how the rest of the dispatcher reaches them.
//
// The work has four rooms, so that another kind of machine can be hosted without touching the first two:
//
//	internal/cluster   who is there, where each shard belongs, and whether the store may be used
//	internal/host      any pure machine: shards, actors, the group commit, and forwarding
//	internal/view      what reads are answered from
//	this package       what is particular to senders and groups: their verbs, and performing their effects
//
// A request enters at a Router, which forwards it to the member that owns its sender's shard. There a verb
// (verbs.go) reads the view or asks the sender's machine, whose driver (driver.go) performs the effects of
// each commit through the ports (ports.go).
//
// Its laws, beside those of the host:
//
//   - Every verb may be repeated, and no repeat pays twice.
//   - A *book.Refusal and ErrNoOwner promise that the request changed nothing. When in doubt it is ErrUnknownOutcome.
//   - A deposed owner does not answer out of its memory: a refusal, or word that something does not
//     exist, is given only after the claim has been proved again.
package actors

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors/internal/cluster"
	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/actors/internal/view"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/internal/workers"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Level is the highest feature level that this release understands. Raise it with a feature that an older member
// would get wrong, and give the requests that use the feature that level. Owners refuse them until the store has it.
const Level = 0

// MaxReverts is at how many members of a group a call is tried before it is taken to fail at all of them.
const MaxReverts = group.MaxReverts

// The types of the inner rooms that users of this package need to name.
type (
	// Transport is the connection between members. A *nats.Conn is one.
	Transport = cluster.Transport
	// Setting is a part of a member's configuration, as a digest that others compare with their own.
	Setting = cluster.Setting
	// MemberStatus describes a member of the cluster.
	MemberStatus = cluster.MemberStatus
	// Location is where a transaction is held.
	Location = view.Location
	// Watchlist is the work that waits on a chain.
	Watchlist = view.Watchlist
)

// Config is what a member runs with.
type Config struct {
	// Name places shards, and must differ between members.
	Name string
	// Clustered is set when other members may share Conn's account.
	Clustered bool
	// Cluster is recorded in the store, which then refuses any other. See CheckManifest.
	Cluster string
	// Level is the feature level that the member announces. Outside tests it is the constant Level.
	Level int
	// Settings are compared with those of other members.
	Settings []Setting
	// HighWaterFile, when set, lets a member see after a restart that the store has gone back.
	HighWaterFile string
	// Conn carries heartbeats and forwarded requests. Callers must have no access to its account.
	Conn    Transport
	Storage storage.Storage
	// MaxRetained is the most operations, live and finished, that the store may hold.
	MaxRetained int
	// MaxWallets bounds the actors that anonymous clients can start on this member, and MaxPooled their transactions.
	MaxWallets, MaxPooled int
	// ClearPool drops stored wallet transactions at the start.
	ClearPool bool
	Chains    []ChainConfig
	Events    Publisher
	// Policy fills in an order's Denial, Budgets and Tokens, for orders that come from no service: offers, and the releases of
	// waiting operations. An offer obeys only its sender's policy, since its group has applied the caller's.
	Policy func(key storage.Key, order *book.Order)
	// Meter may be nil.
	Meter  Meter
	Logger *slog.Logger
	// Go, when set, starts the member's goroutines. Without it they come from a pool that the
	// process shares, and so would escape the clock of a testing/synctest bubble.
	Go func(task func())
}

// ChainConfig is one chain and its configured senders.
type ChainConfig struct {
	ID      uint64
	Chain   Chain
	Signers []Signer
	// Terms need not list a sender that has the zero ones.
	Terms map[common.Address]sender.Terms
	// Groups has the members of each group, by its name in lower case.
	Groups map[string][]common.Address
	// Rules applies to every sender of the chain. The member fills in Key, HoldsKey, Terms and Envelopes.
	Rules sender.Config
	// MaxWalletBacklog replaces Rules.MaxBacklog for wallets.
	MaxWalletBacklog int
	// Payer is set where the dispatcher pays for wallets' sends, to bound what they cost.
	Payer Payer
}

// Member is one dispatcher process's share of the senders.
type Member struct {
	config    Config
	host      *host.Host
	forwarder *host.Forwarder[request, response]
	view      *view.View
	setup     atomic.Pointer[setup]
	// loadedOnce is set for each shard that has been served since the start.
	loadedOnce []atomic.Bool
	// lastRequest numbers the requests to machines, and wallets counts the wallets' actors.
	lastRequest atomic.Uint64
	wallets     atomic.Int64
	onAttempt   atomic.Pointer[AttemptNoter]
}

// CheckManifest refuses a store that this release, as a member of that cluster, must not use. The
// cluster is empty for a store that only one cluster can reach.
func CheckManifest(m storage.Manifest, clusterID string) error {
	return cluster.CheckManifest(m, clusterID, Level)
}

// Start joins the cluster, and returns once the member's shards are loaded and their unfinished work has resumed.
func Start(ctx context.Context, config Config) (_ *Member, err error) {
	if config.Go == nil {
		config.Go = workers.Go
	}
	m := &Member{config: config, view: view.New(), loadedOnce: make([]atomic.Bool, config.Storage.Shards())}
	m.host, err = host.New(ctx, host.Config{
		Config: cluster.Config{
			Name: config.Name, Clustered: config.Clustered, ClusterID: config.Cluster, Level: config.Level, Settings: config.Settings,
			HighWaterFile: config.HighWaterFile, Conn: config.Conn, Storage: config.Storage, Logger: config.Logger,
		},
		Loader: loader{m}, Go: config.Go, Meter: config.Meter,
	})
	if err != nil {
		return nil, err
	}
	m.setup.Store(&setup{})
	if m.forwarder, err = host.NewForwarder(m.host, m.handle); err == nil {
		m.adopt(config.Chains)
		err = m.host.Start(ctx)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Router returns the way to every sender's owner. It works until Close.
func (m *Member) Router() *Router { return &Router{m} }

// Reconfigure replaces Config.Chains and Config.Settings. A shard whose senders or chains have changed
// is claimed and loaded again, as after a takeover. It returns once that is done, or ctx ends.
// Calls must not overlap.
func (m *Member) Reconfigure(ctx context.Context, chains []ChainConfig, settings []Setting) {
	m.adopt(chains)
	m.host.Cluster().AnnounceSettings(settings)
	m.host.Reload(ctx)
}

// HandOver asks the other members to take this one's shards, and serves each until it has been taken or ctx ends.
func (m *Member) HandOver(ctx context.Context) { m.host.HandOver(ctx) }

// Close stops all work and waits for it. Nothing needs saving: what was acknowledged is committed.
func (m *Member) Close() { m.host.Close() }

// Ready reports whether the member may use the store, and has loaded every shard that belongs with it.
func (m *Member) Ready() bool { return m.host.Ready() }

// Statuses describes the senders, groups and active wallets that the member answers for, as last committed.
func (m *Member) Statuses() []Status { return m.statuses(m.host.Answering()) }

// owned returns the senders of a shard that this member owns, or nil.
func (m *Member) owned(shard int) *shardSenders {
	if o := m.host.Owned(shard); o != nil {
		return sendersOf(o)
	}
	return nil
}
