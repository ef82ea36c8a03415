// Package events takes what senders announce to those who wait for it.
//
// A sender publishes once, to the log: a JetStream stream in the account of storage, which callers cannot
// reach. Once the log has an event, the sender is done with it. Each reader, such as a caller's own stream,
// follows the log with a cursor of its own. So a reader that is stalled or dead holds up no other, and keeps
// no operation in live storage. A worker, such as a webhook's, is a reader that keeps its own place.
//
// NATS syncs its disk for every message, so the log's message is a page: all the events that were handed in
// while the last page was being written, compressed. Cursors count pages, and are stored about once a second.
//
// The laws:
//
//  1. Publish returns nil only once the log has stored every event.
//  2. An event's audience, the callers that may see it, is fixed when it is published. A reader that comes
//     late or reads again therefore gets the same events, whatever has been reloaded since.
//  3. A reader gets the pages in order, and its cursor passes a page only once the reader has accepted it.
//     After a failure it gets some again.
//  4. A cursor passes pages that its reader never got only if the log has dropped them, and that is logged as an error.
//  5. One member at a time runs a reader. That only saves work: two at once repeat events, and lose none.
package events

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/gather"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	logStream   = "DISPATCHER_EVENT_LOG"
	pageSubject = "dispatcher.eventlog.pages"
	// storedSubject tells the other members the number of a new page. It is a hint: they also look for themselves.
	storedSubject = "dispatcher.eventlog.stored"

	// pageSpacing lets a busy log gather events. Each page costs a sync of the log, and one of every stream that it feeds.
	pageSpacing = 20 * time.Millisecond

	writeTimeout = 5 * time.Second
	// readTimeout is short, since a request that meets an election is never answered, and a read is harmless to repeat.
	readTimeout = 2 * time.Second
	// maxLogMemory bounds a log that is kept in memory.
	maxLogMemory = 64 << 20
	// closeTimeout is how long a stop waits for the readers to reach the end of the log.
	closeTimeout = 2 * time.Second
)

// Config describes the log, and the callers' streams that are fed from it.
type Config struct {
	// Conn leads to the account of storage.
	Conn *nats.Conn
	// Render turns an entry into what callers see.
	Render func(storage.Key, *storage.Entry) client.Operation
	// Retention and MaxEvents bound each caller's stream, and the oldest events go first. The log has the
	// same limits, but counts pages, so it holds at least as much as a stream.
	Retention time.Duration
	MaxEvents int64
	InMemory  bool
	Replicas  int
	// Clustered is set where other members may use the same log.
	Clustered bool
	Logger    *slog.Logger
}

// Log is one member's use of the log: it writes pages, and runs the readers whose turn it has.
// Open it, say who the callers are, and then Start it.
type Log struct {
	config  Config
	js      jetstream.JetStream
	pages   jetstream.Stream
	cursors jetstream.Stream
	writes  *gather.Queue[*write]
	// pagedAt is when the last page was begun. Only writePage uses it, and one of those runs at a time.
	pagedAt time.Time
	callers atomic.Pointer[[]*access.Caller]
	// streams are those among the readers.
	streams atomic.Pointer[[]*Stream]
	tail    *tail
	roster  *roster

	// Close ends stopping first, so that no new work begins, and then life, which interrupts what is left.
	life, stopping context.Context
	end, stop      context.CancelFunc
	running        sync.WaitGroup

	// refreshing lets one refresh run at a time, so that an old answer cannot follow a newer one.
	refreshing chan struct{}

	mu sync.Mutex
	// readers and workers hold what stops each, by its job.
	readers, workers map[string]context.CancelFunc
}

// write is a part of a page, and what became of it.
type write struct {
	part part
	err  error
}

// Open creates the log, unless it exists.
func Open(ctx context.Context, config Config) (*Log, error) {
	js, err := jetstream.New(config.Conn)
	if err != nil {
		return nil, err
	}
	l := &Log{config: config, js: js, tail: newTail(), refreshing: make(chan struct{}, 1)}
	l.readers = map[string]context.CancelFunc{}
	l.workers = map[string]context.CancelFunc{}
	l.writes = &gather.Queue[*write]{Flush: l.writePage, MaxSize: maxPageWeight, MaxRunning: 1}
	err = l.awaitQuorum(ctx,
		func(ctx context.Context) (err error) { l.cursors, err = l.createCursors(ctx); return err },
		func(ctx context.Context) (err error) { l.pages, err = l.createPages(ctx); return err },
		l.refresh)
	if err != nil {
		return nil, fmt.Errorf("opening the streams %s and %s: %w", logStream, cursorStream, err)
	}
	l.life, l.end = context.WithCancel(context.WithoutCancel(ctx))
	l.stopping, l.stop = context.WithCancel(l.life)
	l.roster = newRoster(config)
	return l, nil
}

// awaitQuorum takes the steps in order, and repeats each for as long as too few servers are up.
func (l *Log) awaitQuorum(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := natsd.AwaitQuorum(ctx, l.config.Logger, step); err != nil {
			return err
		}
	}
	return nil
}

// createPages gives a new log a random id, as its description. One that exists keeps its id, and gets the present limits.
func (l *Log) createPages(ctx context.Context) (jetstream.Stream, error) {
	config := jetstream.StreamConfig{
		Name: logStream, Description: rand.Text(), Subjects: []string{pageSubject},
		MaxAge: l.config.Retention, MaxMsgs: l.config.MaxEvents, Replicas: l.config.Replicas,
	}
	if l.config.InMemory {
		config.Storage = jetstream.MemoryStorage
		config.MaxBytes = maxLogMemory
	}
	pages, err := l.js.Stream(ctx, logStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if pages, err = l.js.CreateStream(ctx, config); !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return pages, err
		}
		pages, err = l.js.Stream(ctx, logStream) // another member was first
	}
	if err != nil {
		return nil, err
	}
	config.Description = pages.CachedInfo().Config.Description
	return l.js.UpdateStream(ctx, config)
}

// Start begins to watch the log, and to take turns with the other members. A log that is new gets
// the events that store still shows, unless store is nil: see rebuild. It comes before any sender publishes.
func (l *Log) Start(ctx context.Context, store storage.Storage) error {
	if l.config.Clustered {
		if _, err := l.config.Conn.Subscribe(storedSubject, l.hearOfPage); err != nil {
			return err
		}
		if err := l.roster.listen(); err != nil {
			return err
		}
		l.running.Go(func() { l.roster.announce(l.life) })
	}
	l.running.Go(l.watch)
	if store == nil {
		return nil
	}
	r := &rebuild{log: l, store: store}
	if err := l.awaitQuorum(ctx, r.loadProgress); err != nil {
		return fmt.Errorf("reading the stream %s: %w", cursorStream, err)
	}
	if err := r.publishLive(ctx); err != nil && !errors.Is(err, ErrOvertaken) {
		// Payments need not wait for this: the job begins with it again.
		l.config.Logger.Warn("events are held up, and will be tried again", "job", rebuildJob, "error", err)
	}
	l.running.Go(func() { l.perform(l.stopping, rebuildJob, r.run) })
	return nil
}

// Close lets the readers reach the end of the log, for at most closeTimeout, and stores their cursors.
func (l *Log) Close() {
	l.stop()
	l.roster.awaitIdle(closeTimeout)
	l.end()
	l.running.Wait()
}

func (l *Log) isClosing() bool { return l.stopping.Err() != nil }

// SetCallers chooses who can be in the audience of events from now on.
func (l *Log) SetCallers(callers []*access.Caller) { l.callers.Store(&callers) }

// Publish implements actors.Publisher.
func (l *Log) Publish(ctx context.Context, key storage.Key, entries []*storage.Entry) error {
	callers := l.callers.Load()
	if callers == nil {
		panic("events: Publish came before SetCallers, so the events would have no audience")
	}
	next := part{Chain: key.Chain, Sender: key.Address, Group: key.Name}
	for _, caller := range *callers {
		if caller.SeesKey(key) {
			next.Audience = append(next.Audience, caller.Name)
		}
	}
	weight := 0
	for _, entry := range entries {
		body, err := l.config.Render(key, entry).MarshalJSON() // json.Marshal would scan the result again
		if err != nil {
			return err
		}
		if weight+weigh(body) > maxPageWeight {
			if err := l.store(ctx, next, weight); err != nil {
				return err
			}
			next.Records = nil
			weight = 0
		}
		next.Records = append(next.Records, record{ID: entry.ID, Body: body})
		weight += weigh(body)
	}
	return l.store(ctx, next, weight)
}

// store returns once the log has a page with that part.
func (l *Log) store(ctx context.Context, p part, weight int) error {
	if len(p.Records) == 0 {
		return nil
	}
	w := &write{part: p}
	if err := l.writes.Do(ctx, w, weight); err != nil {
		return err
	}
	return w.err
}

func (l *Log) writePage(writes []*write) {
	time.Sleep(time.Until(l.pagedAt.Add(pageSpacing)))
	l.pagedAt = time.Now()
	p := &page{Stamp: l.pagedAt.UnixNano()}
	for _, w := range writes {
		p.Parts = append(p.Parts, w.part)
	}
	err := l.appendPage(p)
	for _, w := range writes {
		w.err = err
	}
}

func (l *Log) appendPage(p *page) error {
	data, err := p.encode()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.life, writeTimeout)
	defer cancel()
	era := l.tail.look().era
	ack, err := l.js.Publish(ctx, pageSubject, data)
	if err != nil {
		return fmt.Errorf("writing to the stream %s: %w", logStream, err)
	}
	l.tail.add(era, ack.Sequence, p)
	if l.config.Clustered {
		_ = l.config.Conn.Publish(storedSubject, strconv.AppendUint(nil, ack.Sequence, 10)) // it is only a hint
	}
	return nil
}

func (l *Log) hearOfPage(msg *nats.Msg) {
	if number, err := strconv.ParseUint(string(msg.Data), 10, 64); err == nil {
		l.tail.add(l.tail.look().era, number, nil)
	}
}
