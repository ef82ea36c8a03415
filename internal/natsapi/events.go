package natsapi

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	eventPrefix = "dispatcher.events.v1."
	// maxUnacknowledged stays well below the 10,000 messages that a stream queues before it drops them.
	maxUnacknowledged = 2000
	ackTimeout        = 15 * time.Second
	// maxEventMemory bounds a stream that is kept in memory.
	maxEventMemory = 256 << 20
)

// Events publishes each event to the stream of every caller that sees its sender.
type Events struct {
	// Retention and MaxEvents bound each stream. The oldest events go first.
	Retention time.Duration
	MaxEvents int64
	InMemory  bool

	streams []callerStream
}

type callerStream struct {
	caller *access.Caller
	js     jetstream.JetStream
}

// Add creates the caller's stream in the connection's account. All calls must precede Publish.
func (e *Events) Add(ctx context.Context, caller *access.Caller, conn *nats.Conn) error {
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(maxUnacknowledged), jetstream.WithPublishAsyncTimeout(ackTimeout))
	if err != nil {
		return err
	}
	config := jetstream.StreamConfig{
		Name: client.EventStream, Subjects: []string{eventPrefix + ">"}, Storage: jetstream.FileStorage,
		MaxAge: e.Retention, MaxMsgs: e.MaxEvents, DenyDelete: true, DenyPurge: true,
	}
	if e.InMemory {
		config.Storage, config.MaxBytes = jetstream.MemoryStorage, maxEventMemory
	}
	if _, err := js.CreateOrUpdateStream(ctx, config); err != nil {
		return fmt.Errorf("creating the event stream of caller %q: %w", caller.Name, err)
	}
	e.streams = append(e.streams, callerStream{caller, js})
	return nil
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
		for _, stream := range e.streams {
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
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
