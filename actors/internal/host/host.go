// Package host runs pure state machines on a cluster's shards. It knows nothing of what they are for.
//
// A machine takes events with Step, closes a batch of them with Ready, and gives up the batch's effects with
// Committed. The host gives each machine an actor, and makes that cycle safe and cheap:
//
//	Forwarder --> Host --> shard --> Ownership --> Actor --> machine
//	                                     '--> one commit for all its machines' changes
//
// Its laws:
//
//  1. Effects follow their commit. An actor calls Committed only once the change from Ready is stored.
//  2. A shard has one writer. All that its machines have ready goes into one commit, under one claim.
//  3. Memory is never repaired. After a failed commit the outcome is unknown, and after a panic a machine may be
//     damaged. Either ends the Ownership: its machines are dropped, and a new claim learns the truth from the store.
//  4. A forwarded request is served only under the claim that it names, and only if all of it is understood.
//
// Safety rests on the store's fence alone. Proto.Actor is the mailbox and the scheduler, and no more: its
// supervision, remoting and clustering are not used. Time comes from package time, which testing/synctest
// replaces, and messages go through a cluster.Transport, so a test can run whole members in simulated time.
package host

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/dispatcher/dispatcher/actors/internal/cluster"
	"github.com/dispatcher/dispatcher/storage"
)

// TickInterval is how often a busy machine is ticked.
const TickInterval = 250 * time.Millisecond

// Config is what a host runs with.
type Config struct {
	cluster.Config
	Loader Loader
	// Go is the go statement, or something that does the same.
	Go func(task func())
	// Meter may be nil.
	Meter Meter
}

// Loader makes machines of what a shard has stored.
type Loader interface {
	// Load also returns the changes that must be committed before the contents start.
	Load(ctx context.Context, ownership *Ownership, claimed cluster.Claimed) (Contents, []storage.Change, error)
	// Forget says that the shard's home is another member.
	Forget(shard int)
}

// Contents is all that runs in a shard during one Ownership. It may have Actors of several kinds.
type Contents interface {
	// Start starts the actors. The shard is opened to requests after it.
	Start()
	// Outdated reports whether the shard should be loaded anew, under a configuration that has changed.
	Outdated() bool
	// ExtraChanges returns what the next commit should store besides the machines' changes.
	ExtraChanges() []storage.Change
	// Committed is given the machines' changes once they are stored, and before any machine is told.
	Committed(changes []storage.Change)
}

// Meter is told of commits. Its methods must not block.
type Meter interface {
	CountCommit(took time.Duration)
	CountFailedCommit()
}

// Host is one member's shards.
type Host struct {
	config  Config
	cluster *cluster.Membership
	system  *actor.ActorSystem
	shards  []*shard
	// startFailures takes the first error that should end Start.
	startFailures chan error

	// running ends with stop.
	running context.Context
	stop    context.CancelFunc
	// closing guards closed, after which tasks takes no more.
	closing sync.RWMutex
	closed  bool
	tasks   sync.WaitGroup
}

// New returns a host that owns nothing until Start. It runs until Close, whatever becomes of ctx.
func New(ctx context.Context, config Config) (*Host, error) {
	membership, err := cluster.New(config.Config)
	if err != nil {
		return nil, err
	}
	h := &Host{config: config, cluster: membership, startFailures: make(chan error, 1)}
	// Proto.Actor logs whole messages, and ours hold signed bytes.
	h.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
	for number := range config.Storage.Shards() {
		h.shards = append(h.shards, &shard{host: h, number: number})
	}
	h.running, h.stop = context.WithCancel(context.WithoutCancel(ctx))
	return h, nil
}

// Start joins the cluster, and returns once the member's shards are loaded.
func (h *Host) Start(ctx context.Context) error {
	h.Go(func() { h.cluster.Beat(h.running) })
	if err := h.cluster.Join(ctx); err != nil {
		return err
	}
	h.Go(func() { h.cluster.WatchStore(h.running, h.claimsFail) })
	for _, s := range h.shards {
		h.Go(s.run)
	}
	for layout := h.cluster.Layout(); !h.Ready(); layout = h.cluster.Layout() {
		if h.cluster.BelowLevel() {
			return cluster.ErrBelowLevel
		}
		select {
		case <-layout.Outdated:
		case err := <-h.startFailures:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (h *Host) claimsFail() bool {
	return slices.ContainsFunc(h.shards, func(s *shard) bool { return s.claimFails.Load() })
}

// Cluster returns the member's view of the others.
func (h *Host) Cluster() *cluster.Membership { return h.cluster }

// Running ends when the host closes.
func (h *Host) Running() context.Context { return h.running }

// Shards is the number of shards in the store.
func (h *Host) Shards() int { return len(h.shards) }

// ShardOf places a machine.
func (h *Host) ShardOf(key storage.Key) int { return key.Shard(len(h.shards)) }

// Owned returns this member's ownership of the shard, or nil.
func (h *Host) Owned(shard int) *Ownership { return h.shards[shard].ownership.Load() }

// Serving is Owned, but also nil while a commit of the shard is stalled.
func (h *Host) Serving(shard int) *Ownership {
	if o := h.Owned(shard); o != nil && !o.isStalled() {
		return o
	}
	return nil
}

// UnservedSince is for a shard that is not Serving. It is when that began, as far as this process has seen, or else zero.
func (h *Host) UnservedSince(shard int) time.Time {
	since := h.shards[shard].unownedSince.Load()
	if o := h.shards[shard].ownership.Load(); o != nil {
		since = o.committingSince.Load()
	}
	if since == nil {
		return time.Time{}
	}
	return *since
}

// Answering lists the shards whose requests are routed to this member.
func (h *Host) Answering() (shards []int) {
	for shard, place := range h.cluster.Layout().Places {
		if place.Instance == h.cluster.Instance() {
			shards = append(shards, shard)
		}
	}
	return shards
}

// Ready reports whether the member may use the store, and has loaded every shard that belongs with it.
func (h *Host) Ready() bool {
	places := h.cluster.Layout().Places
	unloaded := func(s *shard) bool { return places[s.number].Mine && s.ownership.Load() == nil }
	return !h.cluster.BelowLevel() && !slices.ContainsFunc(h.shards, unloaded)
}

// Reload claims and loads anew each shard whose contents are outdated. It returns once that is done, or ctx ends.
func (h *Host) Reload(ctx context.Context) {
	endIfOutdated := func(s *shard) bool {
		o := s.ownership.Load()
		if o == nil || !o.contents.Outdated() {
			return false
		}
		o.end(errReconfigured)
		return true
	}
	for ctx.Err() == nil {
		layout := h.cluster.Layout()
		if !slices.ContainsFunc(h.shards, endIfOutdated) && h.Ready() {
			return
		}
		cluster.Pause(ctx, TickInterval, layout.Outdated)
	}
}

// HandOver asks the other members to take this one's shards, and serves each until it has been taken or ctx ends.
func (h *Host) HandOver(ctx context.Context) {
	h.cluster.Leave()
	for ctx.Err() == nil {
		layout := h.cluster.Layout()
		awaitsSuccessor := func(s *shard) bool { return s.ownership.Load() != nil && layout.Places[s.number].Home != "" }
		if !slices.ContainsFunc(h.shards, awaitsSuccessor) {
			return
		}
		cluster.Pause(ctx, TickInterval, layout.Outdated)
	}
}

// Go runs a task that Close waits for. It reports false, and runs nothing, once Close has begun.
func (h *Host) Go(task func()) bool {
	h.closing.RLock()
	defer h.closing.RUnlock()
	if h.closed {
		return false
	}
	h.tasks.Add(1)
	h.config.Go(func() {
		defer h.tasks.Done()
		task()
	})
	return true
}

// Close stops all work and waits for it. Nothing needs saving: what was acknowledged is committed.
func (h *Host) Close() {
	h.stop()
	h.closing.Lock()
	h.closed = true
	h.closing.Unlock()
	h.tasks.Wait()
	h.cluster.Close()
	h.system.Shutdown()
}
