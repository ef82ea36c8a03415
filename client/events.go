package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// EventStream is the JetStream stream that keeps events.
const EventStream = "DISPATCHER_EVENTS"

// EventPage returns one page of the caller's events, which may be empty.
func (c *Client) EventPage(ctx context.Context, events EventsRequest) (EventPage, error) {
	return request[EventPage](ctx, c, "dispatcher.v1.events", events, time.Duration(events.WaitTimeout))
}

// EventPages yields each page that moves the cursor, and ends only with an error, such as that of ctx.
// Store a page's cursor in one transaction with what its events change.
func (c *Client) EventPages(ctx context.Context, events EventsRequest) iter.Seq2[EventPage, error] {
	return func(yield func(EventPage, error) bool) {
		// The first request does not wait, because a repeat of CursorNow would skip what happened during the wait.
		for next := (EventsRequest{Cursor: events.Cursor, Limit: events.Limit}); ; next.WaitTimeout = Duration(DefaultWaitTimeout) {
			page, err := c.EventPage(ctx, next)
			if err == nil && page.Cursor == next.Cursor {
				time.Sleep(pollPause)
			} else if !yield(page, err) || err != nil {
				return
			}
			next.Cursor = page.Cursor
		}
	}
}

// Events calls handle with each event of the caller's senders and groups: an operation that was
// included, was reorged out, or became final. It returns when ctx ends or handle fails.
//
// The server remembers how far the named consumer has come, and delivers an event again
// unless handle returned nil for it. Drop an event whose Revision is not above the last
// that you saw for that operation, which is known by ChainID, ID, and its Group or with none its From.
func (c *Client) Events(ctx context.Context, consumer string, handle func(Operation) error) error {
	js, err := jetstream.New(c.conn)
	if err != nil {
		return err
	}
	durable, err := openConsumer(ctx, js, consumer)
	if err != nil {
		return fmt.Errorf("opening consumer %q: %w", consumer, err)
	}
	// The library asks again by itself after a missed heartbeat.
	messages, err := durable.Messages(jetstream.WithMessagesErrOnMissingHeartbeat(false))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		var operation Operation
		if err := json.Unmarshal(msg.Data(), &operation); err != nil {
			return fmt.Errorf("reading an event on %s: %w", msg.Subject(), err)
		}
		if err := handle(operation); err != nil {
			messages.Stop()
			return errors.Join(err, msg.Nak())
		}
		if err := msg.Ack(); err != nil {
			return err
		}
	}
}

// openConsumer asks again, since NATS loses or turns away a request that meets an election. One that lacks permission is lost too, so it gives up.
func openConsumer(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Consumer, error) {
	const (
		patience, longestElection                     = 3 * time.Second, time.Minute
		noLeader, streamOffline   jetstream.ErrorCode = 10008, 10118
	)
	for until := time.Now().Add(longestElection); ; {
		try, cancel := context.WithTimeout(ctx, patience)
		consumer, err := js.CreateOrUpdateConsumer(try, EventStream, jetstream.ConsumerConfig{Durable: name, AckPolicy: jetstream.AckExplicitPolicy})
		cancel()
		api, answered := errors.AsType[*jetstream.APIError](err)
		electing := answered && (api.ErrorCode == noLeader || api.ErrorCode == streamOffline)
		if ctx.Err() != nil || time.Now().After(until) || (!electing && !errors.Is(err, context.DeadlineExceeded)) {
			return consumer, err
		}
		time.Sleep(pollPause)
	}
}
