package events

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/storage"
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
	// maxUnanswered is few enough for a slow disk to store them one by one within writeTimeout.
	maxUnanswered = 256
	// headerRoom is more than the headers of an atomic batch take.
	headerRoom = 256
)

// Stream is the Reader that copies a caller's events into the stream in that caller's account.
// The copies are ordinary publications, so they also reach the caller's live subscriptions.
type Stream struct {
	log    *Log
	caller string
	js     jetstream.JetStream
	config jetstream.StreamConfig
	// passed is nil unless this member is feeding the stream. The stored cursor can be a minute behind it.
	passed atomic.Pointer[Position]
}

// OpenStream creates the caller's stream in the connection's account, unless it exists. It comes before that caller is in any audience.
func (l *Log) OpenStream(ctx context.Context, caller string, conn *nats.Conn) (*Stream, error) {
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncTimeout(writeTimeout))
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
	if err := s.open(ctx); err != nil {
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

func (s *Stream) open(ctx context.Context) error {
	var found jetstream.Stream
	err := s.log.awaitQuorum(ctx, func(ctx context.Context) (err error) {
		if found, err = s.js.Stream(ctx, client.EventStream); errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case found == nil && s.caller == AllCallers: // the whole log is for this one, so it needs no cursor to begin with
		return s.log.awaitQuorum(ctx, s.rewind, s.configure)
	case found == nil:
		return s.log.awaitQuorum(ctx, s.addReader, s.rewind, s.configure)
	case found.CachedInfo().Config.Description != streamDescription:
		// The stream has its events from before the log. That is noted first, since configure erases the sign of it.
		return s.log.awaitQuorum(ctx, s.log.waiveRebuild, s.configure)
	}
	return s.log.awaitQuorum(ctx, s.configure)
}

func (s *Stream) addReader(ctx context.Context) error { return s.log.AddReader(ctx, s.Name()) }

// rewind comes before a stream is created, so that one which was lost is filled again even if the process dies between the two.
func (s *Stream) rewind(ctx context.Context) error { return s.log.Rewind(ctx, s.Name()) }

// configure creates the stream, or gives it the present limits.
func (s *Stream) configure(ctx context.Context) error {
	_, err := s.js.CreateOrUpdateStream(ctx, s.config)
	return err
}

// Prepare implements Reader. It is for a server that has come back without the stream.
func (s *Stream) Prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if _, err := s.js.Stream(ctx, client.EventStream); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	if err := s.rewind(ctx); err != nil {
		return err
	}
	return s.configure(ctx)
}

// Wants implements Reader.
func (s *Stream) Wants(event Event) bool {
	return s.caller == AllCallers || slices.Contains(event.Audience, s.caller)
}

// Accept implements Reader.
func (s *Stream) Accept(ctx context.Context, events []Event) error {
	for i := range events {
		if err := s.fit(&events[i]); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(events, mostAtomic) {
		// A server can refuse an atomic batch for limits of its own, and still take the messages one by one.
		if s.config.AllowAtomicPublish && len(batch) >= leastAtomic && s.publishAtomic(ctx, batch) == nil {
			continue
		}
		for some := range slices.Chunk(batch, maxUnanswered) {
			if err := s.publishEach(ctx, some); err != nil {
				return fmt.Errorf("writing to the stream %s: %w", client.EventStream, err)
			}
		}
	}
	return nil
}

// fit leaves the receipt's logs out of an event that is too large for an operator's server. It would otherwise stop the events of every sender.
func (s *Stream) fit(event *Event) (err error) {
	limit := s.js.Conn().MaxPayload()
	if int64(len(event.Body)+headerRoom) <= limit {
		return nil
	}
	var operation client.Operation
	if err := json.Unmarshal(event.Body, &operation); err != nil || operation.Receipt == nil {
		return err
	}
	s.log.config.Logger.Warn("an event is larger than the NATS server's max_payload, and goes without its logs: set max_payload: 8MB",
		"chain", event.Chain, "sender", event.Label(), "id", event.ID, "max_payload", limit)
	operation.Receipt.Logs = []client.Log{}
	operation.Receipt.Transfers = nil
	operation.Receipt.LogsTruncated = true
	event.Body, err = json.Marshal(operation)
	return err
}

func subjectOf(event Event) string {
	return fmt.Sprintf("%s%d.%s", eventPrefix, event.Chain, strings.ToLower(event.Label()))
}

// publishAtomic is answered only for its last message, once all are stored.
func (s *Stream) publishAtomic(ctx context.Context, events []Event) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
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
		key storage.Key
		id  string
	}
	unanswered := map[operation]jetstream.PubAckFuture{}
	for _, event := range events {
		of := operation{event.Key, event.ID}
		if earlier := unanswered[of]; earlier != nil {
			if err := awaitAck(ctx, earlier); err != nil {
				return err
			}
		}
		ack, err := s.js.PublishAsync(subjectOf(event), event.Body, jetstream.WithStallWait(writeTimeout))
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
