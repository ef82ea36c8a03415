package events

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

var (
	alice, bob = storage.Key{Chain: 1, Address: common.Address{1}}, storage.Key{Chain: 1, Address: common.Address{2}}
	everyone   = []*access.Caller{{Name: "a", AllSenders: true}, {Name: "b", AllSenders: true}}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// world is a real server, and the output of the logs on it.
type world struct {
	*testing.T
	server *natsd.Server
	mu     sync.Mutex
	output bytes.Buffer
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	server, err := natsd.Start(natsd.Config{StoreDir: t.TempDir(), Directory: access.NewDirectory(nil, nil, nil), Logger: slog.Default()})
	check(t, err)
	t.Cleanup(server.Close)
	return &world{T: t, server: server}
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.output.Write(line)
}

func (w *world) logged(words string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Contains(w.output.String(), words)
}

func (w *world) open(changes ...func(*Config)) *Log {
	conn, err := w.server.ConnectInternal()
	check(w.T, err)
	config := Config{
		Conn: conn, Retention: time.Hour, MaxEvents: 100_000, Replicas: 1, Logger: slog.New(slog.NewTextHandler(w, nil)),
		Render: func(_ storage.Key, e *storage.Entry) client.Operation {
			return client.Operation{ID: e.ID, Revision: e.Revision, Receipt: &client.Receipt{Logs: []client.Log{{Data: e.Intent.Data}}}}
		},
	}
	for _, change := range changes {
		change(&config)
	}
	l, err := Open(w.Context(), config)
	check(w.T, err)
	w.Cleanup(l.Close)
	l.SetCallers(everyone)
	return l
}

func (w *world) start(changes ...func(*Config)) *Log {
	l := w.open(changes...)
	check(w.T, l.Start(w.Context(), nil))
	return l
}

func (w *world) stream(l *Log, caller string) *Stream {
	conn, err := w.server.ConnectFor(caller)
	check(w.T, err)
	s, err := l.OpenStream(w.Context(), caller, conn)
	check(w.T, err)
	return s
}

func follow(l *Log, streams ...*Stream) {
	readers := map[string]Reader{}
	for _, s := range streams {
		readers[s.Name()] = s
	}
	l.SetReaders(readers)
}

func ids(from, below int) (names []string) {
	for i := from; i < below; i++ {
		names = append(names, fmt.Sprint(i))
	}
	return names
}

func entry(nonce int, state storage.State) *storage.Entry {
	return &storage.Entry{Operation: storage.Operation{ID: fmt.Sprint(nonce), FinalAt: time.Now()}, Slot: storage.Slot{Nonce: uint64(nonce), State: state}}
}

func entries(from, below int) (final []*storage.Entry) {
	for i := from; i < below; i++ {
		final = append(final, entry(i, storage.Succeeded))
	}
	return final
}

func (w *world) publish(l *Log, key storage.Key, from, below int) {
	w.Helper()
	check(w.T, l.Publish(w.Context(), key, entries(from, below)))
}

// expect waits for the stream to have those events, and fails if it has others.
func (w *world) expect(s *Stream, want []string) {
	w.Helper()
	var stream jetstream.Stream
	eventually(w.T, "the stream has its events", func() bool {
		stream, _ = s.js.Stream(w.Context(), client.EventStream)
		return stream != nil && stream.CachedInfo().State.LastSeq >= uint64(len(want))
	})
	var got []string
	for i := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(w.Context(), i+1)
		check(w.T, err)
		var event struct{ ID string }
		check(w.T, json.Unmarshal(msg.Data, &event))
		got = append(got, event.ID)
	}
	if !slices.Equal(got, want) {
		w.Fatalf("%s has %v, want %v", s.Name(), got, want)
	}
}

// recorder is a Reader that takes everything, unless it is down.
type recorder struct {
	down atomic.Bool
	mu   sync.Mutex
	ids  []string
}

func (*recorder) Prepare(context.Context) error { return nil }
func (*recorder) Wants(Event) bool              { return true }

func (r *recorder) Accept(_ context.Context, events []Event) error {
	if r.down.Load() {
		return errors.New("it is down")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, event := range events {
		r.ids = append(r.ids, event.ID)
	}
	return nil
}

func (r *recorder) got() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ids)
}

func TestAStalledStreamHoldsUpNoOtherAndCatchesUp(t *testing.T) {
	w := newWorld(t)
	l := w.start()
	sound, stalled := w.stream(l, "a"), w.stream(l, "b")
	refusing := stalled.config
	refusing.MaxMsgSize = 1
	_, err := stalled.js.UpdateStream(t.Context(), refusing)
	check(t, err)
	follow(l, sound, stalled)
	w.publish(l, alice, 0, 600)
	w.publish(l, alice, 600, 700)
	w.expect(sound, ids(0, 700))
	eventually(t, "the stall is logged", func() bool { return w.logged("job=reader.stream.b") })
	awaitLagging := func(want string) {
		eventually(t, "the streams that lag are "+want, func() bool {
			lags, lagging := l.StreamLags(t.Context()), ""
			for _, lag := range lags {
				if !lag.WaitingSince.IsZero() {
					lagging += lag.Caller
				}
			}
			return len(lags) == 2 && lagging == want
		})
	}
	awaitLagging("b")
	_, err = stalled.js.UpdateStream(t.Context(), stalled.config)
	check(t, err)
	w.expect(stalled, ids(0, 700))
	awaitLagging("")
}

func TestAnEventsAudienceIsFixedWhenItIsPublished(t *testing.T) {
	w := newWorld(t)
	l := w.start()
	sees := func(key storage.Key) {
		l.SetCallers([]*access.Caller{{Name: "a", Senders: []common.Address{key.Address}}})
	}
	s := w.stream(l, "a")
	sees(alice)
	w.publish(l, alice, 0, 1)
	w.publish(l, bob, 10, 11)
	sees(bob)
	w.publish(l, alice, 1, 2)
	w.publish(l, bob, 11, 12)
	follow(l, s)
	w.expect(s, []string{"0", "11"})
}

func TestAStopRepeatsNothingAndALostStreamIsFilledAgain(t *testing.T) {
	w := newWorld(t)
	l := w.start()
	follow(l, w.stream(l, "a"))
	w.publish(l, alice, 0, 3)
	l.Close()

	l = w.start()
	s := w.stream(l, "a")
	follow(l, s)
	w.publish(l, alice, 3, 5)
	w.expect(s, ids(0, 5))
	check(t, s.js.DeleteStream(t.Context(), client.EventStream))
	w.publish(l, alice, 5, 6)
	w.expect(s, ids(0, 6))
}

func TestAReaderThatFallsOffTheLogIsReported(t *testing.T) {
	w := newWorld(t)
	l := w.start(func(c *Config) { c.MaxEvents = 2 })
	for i := range 5 {
		w.publish(l, alice, i, i+1)
	}
	l.tail.forget()
	_, _, err := l.read(t.Context(), Position{})
	if dropped, ok := errors.AsType[*DroppedError](err); !ok || dropped.Resume.Page != 3 {
		t.Fatalf("got %v", err)
	}
	late := &recorder{}
	l.SetReaders(map[string]Reader{"late": late})
	eventually(t, "it has what is left", func() bool { return slices.Equal(late.got(), ids(3, 5)) })
	if !w.logged("level=ERROR") || !w.logged("job=reader.late pages=3") {
		t.Fatal("the loss was not logged")
	}
}

func TestAnEventThatIsTooLargeForTheServerHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	l := w.start()
	s := w.stream(l, "a")
	follow(l, s)
	events := entries(0, 2)
	events[0].Intent.Data = make([]byte, s.js.Conn().MaxPayload()/2)
	check(t, l.Publish(t.Context(), alice, events))
	w.expect(s, ids(0, 2))
	if !w.logged("goes without its logs") {
		t.Fatal("that was not logged")
	}
}

func TestANewLogThatReusesNumbersIsReadFromItsStart(t *testing.T) {
	w := newWorld(t)
	l, r := w.start(), &recorder{}
	l.SetReaders(map[string]Reader{"r": r})
	w.publish(l, alice, 0, 1)
	w.publish(l, alice, 1, 2)
	eventually(t, "the cursor is stored", func() bool {
		c, _, err := loadRecord[cursor](t.Context(), l, readerJob("r"))
		return err == nil && c.Accepted.Page == 2
	})
	check(t, l.js.DeleteStream(t.Context(), logStream))
	other := w.start()
	for i := 2; i < 6; i++ {
		w.publish(other, alice, i, i+1)
	}
	eventually(t, "it has every event", func() bool { return slices.Equal(slices.Compact(slices.Sorted(slices.Values(r.got()))), ids(0, 6)) })
}

func TestOneMemberRunsAReaderUntilItFails(t *testing.T) {
	w := newWorld(t)
	var logs [3]*Log
	var readers [3]recorder
	for i := range logs {
		logs[i] = w.start(func(c *Config) { c.Clustered = true })
		logs[i].SetReaders(map[string]Reader{"r": &readers[i]})
	}
	having := func(id string) (members []int) {
		for i := range readers {
			if slices.Contains(readers[i].got(), id) {
				members = append(members, i)
			}
		}
		return members
	}
	next := 0
	deliver := func() []int {
		w.publish(logs[next%3], alice, next, next+1)
		id := fmt.Sprint(next)
		next++
		eventually(t, "the event is delivered", func() bool { return len(having(id)) > 0 })
		return having(id)
	}
	// A busy machine can have two members take the reader at once, until they hear each other.
	var runner int
	eventually(t, "ten events in a row go through one member", func() bool {
		from := next
		for range 10 {
			runner = deliver()[0]
		}
		return !slices.ContainsFunc(ids(from, next), func(id string) bool { return !slices.Equal(having(id), []int{runner}) })
	})
	readers[runner].down.Store(true)
	deliver()
}

// failing is a store whose listings end after some.
type failing struct {
	storage.Storage
	left atomic.Int64
}

func (f *failing) List(ctx context.Context, key storage.Key, query storage.Query) ([]*storage.Entry, error) {
	if f.left.Add(-1) < 0 {
		return nil, errors.New("the store is down")
	}
	return f.Storage.List(ctx, key, query)
}

// usedStore has 600 finished operations, and after them one that is included, one that is sent, and one with an outbox.
func usedStore(t *testing.T) storage.Storage {
	store := memory.New(memory.Options{Shards: 2, Retention: time.Hour})
	t.Cleanup(func() { check(t, store.Close()) })
	claim, _, err := store.Claim(t.Context(), alice.Shard(2))
	check(t, err)
	live := []*storage.Entry{entry(600, storage.Included), entry(601, storage.Sent), entry(602, storage.Succeeded)}
	live[2].Outbox = []storage.Notice{{Revision: 1, State: storage.Succeeded}}
	check(t, claim.Commit(t.Context(), []storage.Change{{Key: alice, Sender: storage.Sender{NextNonce: 603}, Put: live, Finish: entries(0, 600)}}))
	return store
}

func TestARebuildGoesOnFromWhereItWasInterrupted(t *testing.T) {
	w := newWorld(t)
	store := &failing{Storage: usedStore(t)}
	store.left.Store(4) // three to find the steps, and the first step
	l := w.open()
	w.stream(l, "a")
	check(t, l.Start(t.Context(), store))
	eventually(t, "the rebuild is interrupted", func() bool { return w.logged("the store is down") })
	l.Close()
	if pages := l.tail.look().last; pages != 2 {
		t.Fatalf("the log has %d pages, want the live operations and one step", pages)
	}

	l = w.open()
	s := w.stream(l, "a")
	follow(l, s)
	check(t, l.Start(t.Context(), store.Storage))
	eventually(t, "the rebuild has ended", func() bool { return w.logged("have been rebuilt") })
	w.expect(s, append([]string{"600", "602"}, ids(0, 600)...))
}

func TestAStreamFromBeforeTheLogIsNotRebuilt(t *testing.T) {
	w := newWorld(t)
	conn, err := w.server.ConnectFor("a")
	check(t, err)
	js, err := jetstream.New(conn)
	check(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: client.EventStream, Subjects: []string{eventPrefix + ">"}, DenyDelete: true, DenyPurge: true})
	check(t, err)
	_, err = js.Publish(t.Context(), eventPrefix+"1.x", []byte(`{"id": "old"}`))
	check(t, err)
	first := w.open()
	w.stream(first, "a")
	first.Close() // before its Start

	l := w.open()
	s := w.stream(l, "a")
	follow(l, s)
	check(t, l.Start(t.Context(), usedStore(t)))
	w.publish(l, alice, 602, 603)
	w.expect(s, []string{"old", "602"})
}

// A sender stores a shorter outbox only with its next change. So while it runs, it does not repeat all that the store shows there.
func TestALogThatIsLostUnderRunningSendersGetsTheirStoredOutboxes(t *testing.T) {
	w := newWorld(t)
	store := memory.New(memory.Options{Shards: 1, Retention: time.Hour})
	t.Cleanup(func() { check(t, store.Close()) })
	l := w.open(func(c *Config) {
		c.Render = func(_ storage.Key, e *storage.Entry) client.Operation {
			return client.Operation{ID: fmt.Sprint(e.ID, " ", e.State)}
		}
	})
	s := w.stream(l, "a")
	follow(l, s)
	check(t, l.Start(t.Context(), store))

	included, final := entry(0, storage.Included), entry(1, storage.Succeeded)
	included.Revision, included.Outbox = 1, []storage.Notice{{Revision: 1, State: storage.Included}}
	final.Revision, final.Outbox = 2, []storage.Notice{{Revision: 1, State: storage.Included}, {Revision: 2, State: storage.Succeeded}}
	claim, _, err := store.Claim(t.Context(), 0)
	check(t, err)
	check(t, claim.Commit(t.Context(), []storage.Change{{Key: alice, Sender: storage.Sender{NextNonce: 2}, Put: []*storage.Entry{included, final}}}))
	check(t, l.js.DeleteStream(t.Context(), logStream))
	eventually(t, "the rebuild has ended", func() bool { return w.logged("have been rebuilt") })
	w.expect(s, []string{"0 included", "1 included", "1 succeeded"})
}
