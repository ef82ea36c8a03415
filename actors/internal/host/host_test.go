package host_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/actors/internal/cluster"
	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

// add is a counter's only event, and also the body of a request.
type add struct {
	// Panic and Stray make the machine misbehave after it has counted.
	Panic, Stray bool
	reply        chan<- uint64
}

type answer struct {
	to    chan<- uint64
	count uint64
}

// counter is a machine that is no sender. It hands out numbers under a group's key.
type counter struct {
	key        storage.Key
	count      uint64
	open, held []answer
}

func (c *counter) Step(_ time.Time, event add) {
	c.count++
	c.open = append(c.open, answer{event.reply, c.count})
	if event.Stray {
		c.key.Name += "-other"
	}
	if event.Panic {
		panic("damaged")
	}
}

func (c *counter) Ready(time.Time) (storage.Change, bool) {
	c.held = c.open
	c.open = nil
	return storage.Change{Key: c.key, Sender: storage.Sender{NextNonce: c.count}}, len(c.held) > 0
}

func (c *counter) Committed() []answer { return c.held }
func (*counter) Tick(time.Time)        {}
func (*counter) TickEvery() int32      { return 4 }
func (*counter) ReadAhead()            {}

func (*counter) Disposable() bool { return false }

func (*counter) Perform(answers []answer) {
	for _, a := range answers {
		a.to <- a.count
	}
}

// counters is the Loader, the Contents and the Factory.
type counters struct {
	actors *host.Actors[add, []answer]
	stored []storage.Live
}

func (*counters) Load(_ context.Context, o *host.Ownership, claimed cluster.Claimed) (host.Contents, []storage.Change, error) {
	c := &counters{stored: claimed.Stored}
	c.actors = host.NewActors[add, []answer](o, c)
	return c, nil, nil
}

func (c *counters) Start() {
	for _, live := range c.stored {
		c.actors.Spawn(live)
	}
}

func (*counters) Open(_ *host.Actor[add, []answer], stored storage.Live) host.Driver[add, []answer] {
	return &counter{key: stored.Key, count: stored.Sender.NextNonce}
}

func (*counters) Forget(int)                     {}
func (*counters) Outdated() bool                 { return false }
func (*counters) ExtraChanges() []storage.Change { return nil }
func (*counters) Committed([]storage.Change)     {}
func (*counters) Admit(storage.Key) error        { return nil }
func (*counters) Closed(storage.Key, bool)       {}

// alone is the transport of a member with no peers.
type alone struct{ cluster.Transport }

func (alone) Subscribe(string, nats.MsgHandler) (*nats.Subscription, error) {
	return &nats.Subscription{}, nil
}
func (alone) IsConnected() bool                { return false }
func (alone) FlushTimeout(time.Duration) error { return nil }

const commitTime = 100 * time.Millisecond

type slowStore struct {
	storage.Storage
	commits atomic.Int64
}

type slowClaim struct {
	storage.Claim
	store *slowStore
}

func (s *slowStore) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	claim, stored, err := s.Storage.Claim(ctx, shard)
	return slowClaim{claim, s}, stored, err
}

func (c slowClaim) Commit(ctx context.Context, changes []storage.Change) error {
	time.Sleep(commitTime)
	c.store.commits.Add(1)
	return c.Claim.Commit(ctx, changes)
}

// start returns the way to add to a counter. It repeats no request, since adding twice is not harmless.
func start(t *testing.T) (*slowStore, func(name string, event add) (uint64, error)) {
	store := &slowStore{Storage: memory.New(memory.Options{Shards: 1})}
	h, err := host.New(t.Context(), host.Config{
		Config: cluster.Config{Name: "a", Conn: alone{}, Storage: store, Logger: slog.New(slog.DiscardHandler)},
		Loader: &counters{}, Go: func(task func()) { go task() },
	})
	if err == nil {
		err = h.Start(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		h.Close()
		time.Sleep(time.Minute) // for Proto.Actor's timers
	})
	return store, func(name string, event add) (uint64, error) {
		o := h.Serving(0)
		reply := make(chan uint64, 1)
		event.reply = reply
		if err := o.Contents().(*counters).actors.Ask(storage.GroupKey(1, name), event); err != nil {
			return 0, err
		}
		select {
		case count := <-reply:
			return count, nil
		case <-o.Context().Done():
			return 0, host.ErrUnknownOutcome
		}
	}
}

func TestMachinesShareCommitsAndAnswerOnlyAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, addTo := start(t)
		var callers sync.WaitGroup
		for name := range 50 {
			callers.Go(func() {
				began := time.Now()
				if count, err := addTo(string(rune('A'+name)), add{}); count != 1 || err != nil || time.Since(began) < commitTime {
					t.Errorf("got %d and %v after %s", count, err, time.Since(began))
				}
			})
		}
		callers.Wait()
		if commits := store.commits.Load(); commits > 2 {
			t.Errorf("50 changes took %d commits", commits)
		}
	})
}

func TestAMachineThatBreaksALawIsLoadedAnewFromTheStore(t *testing.T) {
	for name, event := range map[string]add{"it panics": {Panic: true}, "it changes another key": {Stray: true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, addTo := start(t)
				first, _ := addTo("a", add{})
				if _, err := addTo("a", event); !errors.Is(err, host.ErrUnknownOutcome) {
					t.Fatalf("got %v", err)
				}
				time.Sleep(time.Second)
				if second, err := addTo("a", add{}); first != 1 || second != 2 {
					t.Fatalf("it counted %d, and then %d (%v)", first, second, err)
				}
			})
		})
	}
}
