package natsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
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
	e.opened[caller] = callerStream{js: js, config: config}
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
	var acks []jetstream.PubAckFuture
	for _, event := range events {
		body, err := json.Marshal(operation(key, event))
		if err != nil {
			return err
		}
		for _, stream := range *e.streams.Load() {
			if !stream.caller.Sees(key.Address) {
				continue
			}
			ack, err := stream.js.PublishAsync(subject, body, jetstream.WithStallWait(ackTimeout))
			if err != nil {
				return err
			}
			acks = append(acks, ack)
		}
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			if errors.Is(err, jetstream.ErrNoStreamResponse) {
				e.recreateMissing(ctx)
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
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
