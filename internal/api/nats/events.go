package nats

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/gather"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	eventPrefix = "dispatcher.events.v1."
	// maxUnacknowledged stays well below the 10,000 messages that a stream queues before it drops them.
	maxUnacknowledged = 2000
	ackTimeout        = 5 * time.Second
	// maxEventMemory bounds a stream that is kept in memory.
	maxEventMemory = 256 << 20
	// One server syncs for each message, or a few times for an atomic batch, which can have 1,000.
	leastAtomic, mostAtomic = 48, 1000
	maxAtomicBytes          = 8 << 20
)

// Events publishes each event to the stream of every caller that sees its sender.
type Events struct {
	// Retention and MaxEvents bound each stream. The oldest events go first.
	Retention time.Duration
	MaxEvents int64
	InMemory  bool
	Replicas  int

	// opened is keyed by the caller's name, and is not read by Publish.
	opened  map[string]callerStream
	streams atomic.Pointer[[]callerStream]
}

type callerStream struct {
	caller *access.Caller
	js     jetstream.JetStream
	config jetstream.StreamConfig
	queue  *gather.Queue[*publication]
}

// publication is one sender's events for one stream.
type publication struct {
	subject string
	bodies  [][]byte
	err     error
}

// Open creates a caller's stream in the connection's account.
func (e *Events) Open(ctx context.Context, caller string, conn *nats.Conn) error {
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(maxUnacknowledged), jetstream.WithPublishAsyncTimeout(ackTimeout))
	if err != nil {
		return err
	}
	config := jetstream.StreamConfig{
		Name: client.EventStream, Subjects: []string{eventPrefix + ">"}, Storage: jetstream.FileStorage,
		MaxAge: e.Retention, MaxMsgs: e.MaxEvents, DenyDelete: true, DenyPurge: true, Replicas: e.Replicas,
		AllowAtomicPublish: e.Replicas == 1 && !e.InMemory,
	}
	if e.InMemory {
		config.Storage, config.MaxBytes = jetstream.MemoryStorage, maxEventMemory
	}
	err = natsd.AwaitQuorum(ctx, slog.Default(), func(ctx context.Context) error {
		_, err := js.CreateOrUpdateStream(ctx, config)
		return err
	})
	if err != nil {
		return fmt.Errorf("creating the event stream of caller %q: %w", caller, err)
	}
	if e.opened == nil {
		e.opened = map[string]callerStream{}
	}
	stream := callerStream{js: js, config: config}
	stream.queue = &gather.Queue[*publication]{Flush: stream.flush, MaxSize: mostAtomic, MaxRunning: 1}
	e.opened[caller] = stream
	return nil
}

// PublishTo chooses who gets events from now on. Their streams must be open, and a first call must precede Publish.
func (e *Events) PublishTo(callers []*access.Caller) {
	streams := make([]callerStream, len(callers))
	for i, caller := range callers {
		streams[i] = e.opened[caller.Name]
		streams[i].caller = caller
	}
	e.streams.Store(&streams)
}

// Publish implements actors.Publisher.
func (e *Events) Publish(ctx context.Context, key storage.Key, events []*storage.Entry) error {
	subject := fmt.Sprintf("%s%d.0x%x", eventPrefix, key.Chain, key.Address[:])
	bodies := make([][]byte, len(events))
	for i, event := range events {
		var err error
		if bodies[i], err = json.Marshal(operation(key, event)); err != nil {
			return err
		}
	}
	// Streams are written side by side, so that one which stalls keeps nothing from the others.
	var group errgroup.Group
	for _, stream := range *e.streams.Load() {
		if stream.caller.Sees(key.Address) {
			group.Go(func() error { return stream.publish(ctx, &publication{subject: subject, bodies: bodies}) })
		}
	}
	err := group.Wait()
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		e.recreateMissing(ctx)
	}
	return err
}

func (s callerStream) publish(ctx context.Context, p *publication) error {
	if err := s.queue.Do(ctx, p, len(p.bodies)); err != nil {
		return err
	}
	return p.err
}

func (s callerStream) flush(batch []*publication) {
	var messages []*nats.Msg
	size := 0
	for _, p := range batch {
		for _, body := range p.bodies {
			messages, size = append(messages, &nats.Msg{Subject: p.subject, Data: body}), size+len(body)
		}
	}
	// The server holds a batch in memory, and one that fails is sent again a message at a time.
	if s.config.AllowAtomicPublish && len(messages) >= leastAtomic && len(messages) <= mostAtomic && size <= maxAtomicBytes && s.publishAtomic(messages) == nil {
		return
	}
	acks := make([][]jetstream.PubAckFuture, len(batch))
	for i, p := range batch {
		for _, body := range p.bodies {
			var ack jetstream.PubAckFuture
			if ack, p.err = s.js.PublishAsync(p.subject, body, jetstream.WithStallWait(ackTimeout)); p.err != nil {
				break
			}
			acks[i] = append(acks[i], ack)
		}
	}
	for i, p := range batch {
		for _, ack := range acks[i] {
			select {
			case <-ack.Ok():
			case p.err = <-ack.Err():
			}
		}
	}
}

// publishAtomic is answered only for its last message, once all are stored.
func (s callerStream) publishAtomic(messages []*nats.Msg) error {
	id, last := rand.Text(), messages[len(messages)-1]
	for i, msg := range messages {
		if msg.Header = (nats.Header{"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}); msg == last {
			break
		}
		if err := s.js.Conn().PublishMsg(msg); err != nil {
			return err
		}
	}
	last.Header.Set("Nats-Batch-Commit", "1")
	ctx, cancel := context.WithTimeout(context.Background(), ackTimeout)
	defer cancel()
	_, err := s.js.PublishMsg(ctx, last, jetstream.WithRetryAttempts(0))
	return err
}

// recreateMissing is for a server that has come back empty. A failure shows at the next Publish.
func (e *Events) recreateMissing(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, stream := range *e.streams.Load() {
		if _, err := stream.js.Stream(ctx, client.EventStream); errors.Is(err, jetstream.ErrStreamNotFound) {
			_, _ = stream.js.CreateStream(ctx, stream.config)
		}
	}
}
