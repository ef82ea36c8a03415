package actors

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// commitPatience is how long the store may be silent during a commit.
	commitPatience = 15 * time.Second
	tickInterval   = 250 * time.Millisecond
	// An actor with no work gets only one in so many ticks, and so does a wallet's that waits.
	quietTickEvery, walletTickEvery = 20, 6
)

// tenure is the life of one claim on a shard: its actors, and the one writer that commits for them.
// Actors are started, reached and stopped only here, under one lock, because Proto.Actor
// silently loses the messages of an actor that stops.
type tenure struct {
	member *Member
	shard  int
	setup  *setup
	claim  storage.Claim
	epoch  time.Time
	token  uint64
	loaded []storage.Live
	// purses has one for each chain with a payer.
	purses map[uint64]*purse
	ctx    context.Context
	end    context.CancelCauseFunc

	mu     sync.Mutex
	actors map[storage.Key]*senderActor
	// queue holds at most one change for each actor.
	queue           []pendingCommit
	wake            chan struct{}
	committingSince atomic.Pointer[time.Time]
	// proofs wait for the next commit. provedAt is when the last one began that succeeded.
	proofs   []chan struct{}
	provedAt atomic.Pointer[time.Time]
}

type pendingCommit struct {
	change storage.Change
	actor  *senderActor
}

func newTenure(ctx context.Context, end context.CancelCauseFunc, s *shard, claim storage.Claim, epoch time.Time, loaded []storage.Live) *tenure {
	t := &tenure{
		member: s.member, shard: s.number, setup: s.member.setup.Load(), claim: claim, epoch: epoch, loaded: loaded, ctx: ctx, end: end,
		actors: map[storage.Key]*senderActor{}, wake: make(chan struct{}, 1),
	}
	t.provedAt.Store(new(time.Now()))
	return t
}

func (t *tenure) isOver() bool { return t == nil || t.ctx.Err() != nil }

// start spawns the loaded senders. One whose chain this member lacks is only shown.
func (t *tenure) start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, live := range t.loaded {
		if t.setup.chains[live.Key.Chain] != nil {
			t.spawn(live)
		} else if len(live.Entries) > 0 {
			_, status := sender.New(sender.Config{Key: live.Key, HoldsKey: live.Sender.NextNonce > 0}, live)
			status.Blocked, status.BlockedDetail = sender.BlockedByProvider, "its owner's configuration lacks the chain"
			t.member.view.setStatus(status)
		}
	}
	t.loaded = nil
}

// run commits and ticks until the tenure ends, and returns why it did.
func (t *tenure) run() error {
	defer t.stopActors()
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for ticks := 0; t.ctx.Err() == nil; {
		select {
		case <-t.ctx.Done():
		case <-t.wake:
			if err := t.commitQueued(); err != nil {
				t.end(fmt.Errorf("a commit failed: %w", err))
			}
		case <-ticker.C:
			ticks++
			interval := time.Duration(math.MaxInt64)
			t.tick(func(a *senderActor) bool {
				if interval = min(interval, idleProofInterval); a.isBusy() {
					interval = busyProofInterval
				}
				// The address spreads the actors over the ticks.
				return (ticks+int(a.key.Address[0]))%int(a.tickEvery.Load()) == 0
			})
			t.proveIfOlder(interval)
		}
	}
	return context.Cause(t.ctx)
}

// spawn needs t.mu.
func (t *tenure) spawn(live storage.Live) *senderActor {
	a := newSenderActor(t, live)
	if a.wallet {
		t.member.wallets.Add(1)
	}
	t.actors[live.Key] = a
	a.pid = t.member.system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithDispatcher(onWorkers{})))
	return a
}

// ask delivers a request, starting the sender's actor if need be. The reply will arrive on the channel.
func (t *tenure) ask(key storage.Key, id sender.RequestID, event sender.Event) (<-chan sender.Reply, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return nil, ErrNoOwner
	}
	a := t.actors[key]
	if a == nil {
		if limit := t.member.config.MaxWallets; t.member.wallets.Load() >= int64(limit) {
			return nil, &sender.Refusal{Code: sender.BacklogFull, Message: fmt.Sprintf("txpool is full: the pool is at its limit of %d wallets (pool.max_wallets)", limit)}
		}
		if isPurse(key) {
			return nil, &sender.Refusal{Code: sender.InvalidRequest, Message: "the address is reserved"}
		}
		a = t.spawn(storage.Live{Key: key})
	}
	replies := make(chan sender.Reply, 1)
	a.asked++
	a.send(ask{id, event, replies})
	return replies, nil
}

func (t *tenure) tell(key storage.Key, event sender.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.actors[key]; a != nil {
		a.send(event)
	}
}

func (t *tenure) tick(selected func(*senderActor) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.actors {
		// An actor that is behind needs no second tick in its mailbox.
		if selected(a) && !a.tickQueued.Swap(true) {
			a.send(sender.Tick{})
		}
	}
}

// dismiss stops an idle actor, unless a request that it has not received is on its way.
func (t *tenure) dismiss(a *senderActor, received uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.actors[a.key] != a || a.asked != received {
		return false
	}
	t.member.view.forget(a.key)
	t.stop(a)
	return true
}

// publish shows a status, unless a later tenure may already have shown a newer one.
func (t *tenure) publish(status sender.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil {
		t.member.view.setStatus(status)
	}
}

func (t *tenure) stopActors() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.actors {
		t.stop(a)
	}
}

// stop needs t.mu.
func (t *tenure) stop(a *senderActor) {
	delete(t.actors, a.key)
	if a.wallet {
		t.member.wallets.Add(-1)
	}
	t.member.system.Root.Stop(a.pid)
}
