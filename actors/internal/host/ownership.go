package host

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// An owner proves its claim this often, so that it learns of a successor, an outage or a rollback unasked.
const (
	busyProofInterval = time.Second
	idleProofInterval = 5 * time.Second
)

// Ownership is the life of one claim on a shard: its machines, and the one writer that commits for them.
// It ends for good at the first failed commit or panic, or when the shard moves. Nothing in it outlives it.
type Ownership struct {
	host  *Host
	shard int
	// token names the ownership in heartbeats and requests. It is never 0.
	token uint64
	ctx   context.Context
	end   context.CancelCauseFunc

	// These are set by load, before anything is served. epoch is the store's at the claim.
	claim    storage.Claim
	epoch    time.Time
	contents Contents
	kinds    []kind

	// mu guards queue and proofs, which wait for the next commit. queue holds at most one change for each actor.
	mu     sync.Mutex
	queue  []pendingChange
	proofs []chan struct{}
	wake   chan struct{}
	// spare is the writer's own: the last group's room, which becomes the next queue.
	spare []pendingChange
	// committingSince is set during a commit. provedAt is when the last one began that succeeded.
	committingSince, provedAt atomic.Pointer[time.Time]
}

// kind is the Actors of one kind of machine.
type kind interface {
	// tickDue ticks the actors whose turn it is in that round.
	tickDue(round int) (actors, busy int)
	tickAll()
	stopAll()
}

func newOwnership(ctx context.Context, end context.CancelCauseFunc, h *Host, shard int) *Ownership {
	return &Ownership{host: h, shard: shard, token: rand.Uint64() | 1, ctx: ctx, end: end, wake: make(chan struct{}, 1)}
}

// load claims the shard. Its calls of the store end with ctx.
func (o *Ownership) load(ctx context.Context) error {
	claimed, err := o.host.cluster.Claim(ctx, o.shard)
	if err != nil {
		return err
	}
	o.claim = claimed.Claim
	o.epoch = claimed.Manifest.Epoch
	contents, changes, err := o.host.config.Loader.Load(ctx, o, claimed)
	if err != nil {
		return err
	}
	o.contents = contents
	o.provedAt.Store(new(time.Now()))
	if len(changes) == 0 {
		return o.noteCommits()
	}
	return o.commit(ctx, changes)
}

// Shard is the shard's number.
func (o *Ownership) Shard() int { return o.shard }

// Contents is what the Loader made of the shard.
func (o *Ownership) Contents() Contents { return o.contents }

// Context ends with the ownership.
func (o *Ownership) Context() context.Context { return o.ctx }

// IsOver reports whether the ownership has ended.
func (o *Ownership) IsOver() bool { return o.ctx.Err() != nil }

// run commits and ticks until the ownership ends, and returns why it did.
func (o *Ownership) run() error {
	for _, k := range o.kinds {
		k.tickAll()
		defer k.stopAll()
	}
	ticker := time.NewTicker(TickInterval)
	defer ticker.Stop()
	for round := 0; !o.IsOver(); {
		select {
		case <-o.ctx.Done():
		case <-o.wake:
			if err := o.commitQueued(); err != nil {
				o.end(fmt.Errorf("a commit failed: %w", err))
			}
		case <-ticker.C:
			round++
			o.tick(round)
		}
	}
	return context.Cause(o.ctx)
}

// tick also keeps the claim proved. A shard with no actors has nothing to be wrong about.
func (o *Ownership) tick(round int) {
	interval := time.Duration(math.MaxInt64)
	for _, k := range o.kinds {
		switch actors, busy := k.tickDue(round); {
		case busy > 0:
			interval = busyProofInterval
		case actors > 0:
			interval = min(interval, idleProofInterval)
		}
	}
	o.proveIfOlder(interval)
}
