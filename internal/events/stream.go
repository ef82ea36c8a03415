package events

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/natsd"
)

// AllCallers stands for a caller's name where all of them share one account, and so one stream.
const AllCallers = "*"

const (
	eventPrefix = "dispatcher.events.v1."
	// streamDescription tells a stream that is fed from the log from one that senders wrote themselves, before there was a log.
	streamDescription = "Events of the dispatcher, copied from its log"
	// maxStreamMemory bounds a stream that is kept in memory.
	maxStreamMemory = 256 << 20
	// One server syncs for each message, or a few times for an atomic batch, which can have 1,000.
	leastAtomic, mostAtomic = 48, 1000
)

// Stream is the Reader that copies a caller's events into the stream in that caller's account.
// The copies are ordinary publications, so they also reach the caller's live subscriptions.
type Stream struct {
	log    *Log
	caller string
	js     jetstream.JetStream
	config jetstream.StreamConfig
}

// OpenStream creates the caller's stream in the connection's account, unless it exists. It comes before that caller is in any audience.
func (l *Log) OpenStream(ctx context.Context, caller string, conn *nats.Conn) (*Stream, error) {
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	s := &Stream{log: l, caller: caller, js: js, config: jetstream.StreamConfig{
		Name: client.EventStream, Description: streamDescription, Subjects: []string{eventPrefix + ">"},
		MaxAge: l.config.Retention, MaxMsgs: l.config.MaxEvents, DenyDelete: true, DenyPurge: true, Replicas: l.config.Replicas,
		AllowAtomicPublish: l.config.Replicas == 1 && !l.config.InMemory,
	}}
	if l.config.InMemory {
		s.config.Storage = jetstream.MemoryStorage
		s.config.MaxBytes = maxStreamMemory
	}
	if err := natsd.AwaitQuorum(ctx, l.config.Logger, s.createOrUpdate); err != nil {
		return nil, fmt.Errorf("creating the event stream of caller %q: %w", caller, err)
	}
	return s, nil
}

// Name is the stream's among the log's readers.
func (s *Stream) Name() string {
	if s.caller == AllCallers {
		return "shared-stream"
	}
	return "stream." + s.caller
}

func (s *Stream) createOrUpdate(ctx context.Context) error {
	found, err := s.js.Stream(ctx, client.EventStream)
	switch missing := errors.Is(err, jetstream.ErrStreamNotFound); {
	case missing && s.caller == AllCallers: // the whole log is for this one
		return s.create(ctx)
	case missing:
		if err := s.log.AddReader(ctx, s.Name()); err != nil {
			return err
		}
		return s.create(ctx)
	case err != nil:
		return err
	}
	if found.CachedInfo().Config.Description != streamDescription {
		// The stream has its events from before the log. This is noted first, since the update erases the sign of it.
		if err := s.log.waiveRebuild(ctx); err != nil {
			return err
		}
	}
	_, err = s.js.UpdateStream(ctx, s.config)
	return err
}

// create rewinds first, so that a stream which was lost is filled again even if the process dies between the two.
func (s *Stream) create(ctx context.Context) error {
	if err := s.log.Rewind(ctx, s.Name()); err != nil {
		return err
	}
	_, err := s.js.CreateOrUpdateStream(ctx, s.config)
	return err
}

// Prepare implements Reader. It is for a server that has come back without the stream.
func (s *Stream) Prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := s.js.Stream(ctx, client.EventStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return s.create(ctx)
	}
	return err
}

// Wants implements Reader.
func (s *Stream) Wants(event Event) bool {
	return s.caller == AllCallers || slices.Contains(event.Audience, s.caller)
}

// Accept implements Reader.
func (s *Stream) Accept(ctx context.Context, events []Event) error {
	for batch := range slices.Chunk(events, mostAtomic) {
		// A server can refuse an atomic batch for limits of its own, and still take the messages one by one.
		if s.config.AllowAtomicPublish && len(batch) >= leastAtomic && s.publishAtomic(ctx, batch) == nil {
			continue
		}
		if err := s.publishEach(ctx, batch); err != nil {
			return fmt.Errorf("writing to the stream %s: %w", client.EventStream, err)
		}
	}
	return nil
}

func subjectOf(event Event) string {
	return fmt.Sprintf("%s%d.0x%x", eventPrefix, event.Chain, event.Sender[:])
}

// publishAtomic is answered only for its last message, once all are stored.
func (s *Stream) publishAtomic(ctx context.Context, events []Event) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	id := rand.Text()
	for i, event := range events {
		msg := &nats.Msg{Subject: subjectOf(event), Data: event.Body, Header: nats.Header{"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}}
		var err error
		if i < len(events)-1 {
			err = s.js.Conn().PublishMsg(msg)
		} else {
			msg.Header.Set("Nats-Batch-Commit", "1")
			_, err = s.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// publishEach sends many messages before it waits. A server can lose one of them and store the next,
// so an event is not sent while an earlier one of its operation is unanswered.
func (s *Stream) publishEach(ctx context.Context, events []Event) error {
	type operation struct {
		chain  uint64
		sender common.Address
		id     string
	}
	unanswered := map[operation]jetstream.PubAckFuture{}
	for _, event := range events {
		of := operation{event.Chain, event.Sender, event.ID}
		if earlier := unanswered[of]; earlier != nil {
			if err := awaitAck(ctx, earlier); err != nil {
				return err
			}
		}
		ack, err := s.js.PublishAsync(subjectOf(event), event.Body, jetstream.WithStallWait(requestTimeout))
		if err != nil {
			return err
		}
		unanswered[of] = ack
	}
	for _, ack := range unanswered {
		if err := awaitAck(ctx, ack); err != nil {
			return err
		}
	}
	return nil
}

func awaitAck(ctx context.Context, ack jetstream.PubAckFuture) error {
	select {
	case <-ack.Ok():
		return nil
	case err := <-ack.Err():
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
