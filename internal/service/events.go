package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/events"
)

const (
	// maxEventPageBytes keeps a page under the 1 MiB that a NATS server takes by default. A larger event gets a page of its own.
	maxEventPageBytes = 512 << 10
	// maxScan is how long one request looks through other callers' events for its own, unless it asked to wait longer.
	maxScan = 2 * time.Second
	// recheckInterval is how soon a wait for events notices that its token was revoked.
	recheckInterval = time.Second
)

// EventLog is where events are kept. See events.Log.
type EventLog interface {
	Oldest(ctx context.Context) (events.Bookmark, error)
	Newest(ctx context.Context) (events.Bookmark, error)
	ReadAfter(ctx context.Context, from events.Bookmark) ([]events.Marked, error)
	AwaitAfter(ctx context.Context, from events.Bookmark)
}

// EventPage is client.EventPage with each event as it was published, and with a cursor of its own.
type EventPage struct {
	Events []Event `json:"events"`
	Cursor string  `json:"cursor"`
	More   bool    `json:"more"`
}

// Event is written as the client.Operation in its Body.
type Event struct {
	Body  json.RawMessage
	after events.Bookmark
}

// MarshalJSON implements json.Marshaler.
func (e Event) MarshalJSON() ([]byte, error) { return e.Body, nil }

// Cursor leads to the events after this one.
func (e Event) Cursor() string { return e.after.String() }

// Events returns the caller's events after a cursor, oldest first. It reads no Target.
// An event is the caller's if the caller saw its sender when it was published, and still does.
func (s *Service) Events(ctx context.Context, request Request[client.EventsRequest]) (_ EventPage, err error) {
	defer classifyResult(&err)
	_, err = s.checkRole(request.Caller, toLook)
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return EventPage{}, err
	}
	body := request.Body
	limit, err := parseLimit(body.Limit)
	if err := cmp.Or(err, checkWaitTimeout(time.Duration(body.WaitTimeout))); err != nil {
		return EventPage{}, err
	}
	scan := eventScan{service: s, caller: request.Caller, limit: limit, page: EventPage{Events: []Event{}}}
	if scan.at, err = s.bookmarkOf(ctx, body.Cursor); err != nil {
		return EventPage{}, err
	}
	err = scan.run(ctx, time.Duration(body.WaitTimeout))
	_, dropped := errors.AsType[*events.DroppedError](err)
	switch {
	case dropped && body.Cursor == "":
		return EventPage{}, Refusef(client.Unavailable, "the oldest events expired while they were being read; send the same request again")
	case dropped:
		return EventPage{}, Refusef(client.Conflict, "cursor: events after it are no longer kept; check your open operations, and read again with no cursor")
	case errors.Is(err, events.ErrUnknownPosition):
		return EventPage{}, Refusef(client.Conflict, "cursor: it is of another event log, or of a part that was lost; read again with no cursor")
	}
	scan.page.Cursor = scan.at.String()
	return scan.page, err
}

func (s *Service) bookmarkOf(ctx context.Context, cursor string) (events.Bookmark, error) {
	switch cursor {
	case "":
		return s.config.Events.Oldest(ctx)
	case client.CursorNow:
		return s.config.Events.Newest(ctx)
	}
	bookmark, ok := events.ParseBookmark(cursor)
	if !ok {
		return bookmark, Refusef(client.InvalidRequest, "cursor: not one that a page of events gave")
	}
	return bookmark, nil
}

// eventScan fills one page. Every event of the caller's up to at is in the page, and none after it.
type eventScan struct {
	service *Service
	caller  Caller
	limit   int

	at    events.Bookmark
	page  EventPage
	bytes int
}

// run reads until the page is full or the log ends, and there waits for a first event.
func (e *eventScan) run(ctx context.Context, wait time.Duration) error {
	began := time.Now()
	for {
		read, err := e.service.config.Events.ReadAfter(ctx, e.at)
		if err != nil && len(e.page.Events) > 0 {
			e.page.More = true
			return nil // the next request meets it again
		}
		if err := cmp.Or(err, e.take(read)); err != nil {
			return err
		}
		hasEvents := len(e.page.Events) > 0
		switch spent := time.Since(began); {
		case e.page.More:
			return nil
		case len(read) > 0:
			if e.page.More = spent > maxScan && (hasEvents || spent > wait); e.page.More {
				return nil
			}
		case hasEvents:
			return nil
		default:
			if woken, err := e.await(ctx, began.Add(wait)); !woken {
				return err
			}
		}
	}
}

// take adds the events that are the caller's by its rights of this moment, while the page has room.
func (e *eventScan) take(read []events.Marked) error {
	rights, err := e.service.checkRole(e.service.renew(e.caller), toLook)
	if err != nil {
		return err
	}
	for _, event := range read {
		if slices.Contains(event.Audience, rights.Name) && rights.SeesKey(event.Key) {
			count := len(e.page.Events)
			if e.page.More = count == e.limit || (count > 0 && e.bytes+len(event.Body) > maxEventPageBytes); e.page.More {
				break
			}
			e.page.Events = append(e.page.Events, Event{Body: event.Body, after: event.After})
			e.bytes += len(event.Body)
		}
		e.at = event.After
	}
	return nil
}

// await reports whether the log may have more before that time. A wait that is cut short is no failure: the cursor holds.
func (e *eventScan) await(ctx context.Context, until time.Time) (woken bool, err error) {
	for !woken && err == nil && ctx.Err() == nil && time.Now().Before(until) {
		interval, cancel := context.WithTimeout(ctx, min(recheckInterval, time.Until(until)))
		e.service.config.Events.AwaitAfter(interval, e.at)
		woken = interval.Err() == nil
		cancel()
		_, err = e.service.checkRole(e.service.renew(e.caller), toLook)
	}
	return woken && err == nil, err
}
