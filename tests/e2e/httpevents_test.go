package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// eventStream reads server-sent events.
type eventStream struct {
	t     *testing.T
	lines *bufio.Scanner
}

type sentEvent struct{ id, name, data string }

func openStream(t *testing.T, api h.API, query string, headers ...string) eventStream {
	t.Helper()
	response, err := api.Open(patient(t), http.MethodGet, "/events"+query, "", append(headers, "Accept", "text/event-stream")...)
	h.Check(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	expectEqual(t, "the stream's type", response.Header.Get("Content-Type"), "text/event-stream")
	return eventStream{t, bufio.NewScanner(response.Body)}
}

// next skips keep-alives, and returns the zero event at a clean end.
func (s eventStream) next() (event sentEvent) {
	s.t.Helper()
	for s.lines.Scan() {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); {
		case field == "id":
			event.id = value
		case field == "event":
			event.name = value
		case field == "data":
			event.data = value
		case s.lines.Text() == "" && event.data != "":
			return event
		}
	}
	h.Check(s.t, s.lines.Err())
	return sentEvent{}
}

func (s eventStream) awaitEnd() {
	s.t.Helper()
	for s.next() != (sentEvent{}) {
		continue
	}
}

func (s eventStream) expect(id string) sentEvent {
	s.t.Helper()
	event := s.next()
	expectEqual(s.t, "the event's type", event.name, "operation.succeeded")
	expectWords(s.t, event.data, `"id":"`+id+`"`)
	return event
}

func eventPage(t *testing.T, api h.API, query string) (ids []string, page client.EventPage) {
	t.Helper()
	page = h.Must(h.Ask[client.EventPage](patient(t), api, http.MethodGet, "/events?"+query, ""))(t)
	for _, event := range page.Events {
		ids = append(ids, event.ID)
	}
	return ids, page
}

func TestACursorIsExactAcrossACrashAndOnBothEntrances(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.On(chain))
	api, sender := d.API(), d.Sender()
	_, empty := eventPage(t, api, "cursor=now")
	// One block makes one page of the log, so the cursors below lie within it.
	for i := range 5 {
		pooled(t, chain, sender, payment(fmt.Sprint(i), to, 1))
	}
	live := openStream(t, api, "?cursor="+empty.Cursor)
	mineUntil(t, chain, sender, "4", client.StateSucceeded)
	var order, cursors []string
	for range 5 {
		var operation client.Operation
		event := live.next()
		h.Check(t, json.Unmarshal([]byte(event.data), &operation))
		order, cursors = append(order, operation.ID), append(cursors, event.id)
	}
	expectEqual(t, "the events", fmt.Sprint(slices.Sorted(slices.Values(order))), "[0 1 2 3 4]")
	ids, first := eventPage(t, api, "limit=2")
	expectEqual(t, "the first page", fmt.Sprint(ids, first.Cursor, first.More), fmt.Sprint(order[:2], cursors[1], true))

	d.Crash()
	ids, _ = eventPage(t, api, "limit=3&cursor="+first.Cursor)
	expectEqual(t, "the page after the crash", fmt.Sprint(ids), fmt.Sprint(order[2:]))
	_, overNATS := ask(t, connect(t, d, h.Caller, h.Token), "dispatcher.v1.events", h.Token, fmt.Sprintf(`{"cursor": %q, "limit": 1}`, cursors[2]))
	expectWords(t, overNATS, `"id":"`+order[3]+`"`, `"cursor":"`+cursors[3]+`"`)
	resumed := openStream(t, api, "?cursor=now", "Last-Event-ID", cursors[3])
	expectEqual(t, "the resumed event's cursor", resumed.expect(order[4]).id, cursors[4])

	other := h.Start(t, h.On(h.Geth(t, h.Manual))).API()
	for _, cursor := range []string{empty.Cursor, first.Cursor} {
		expectRefusal(t, do(t, other, http.MethodGet, "/events?cursor="+cursor, ""), http.StatusConflict, client.Conflict, "another event log")
		expectRefusal(t, do(t, other, http.MethodGet, "/events", "", "Accept", "text/event-stream", "Last-Event-ID", cursor), http.StatusConflict, client.Conflict, "cursor")
	}
}

func TestACursorOutlivesItsMember(t *testing.T) {
	t.Parallel()
	c, to := h.ConfigureCluster(t, nil, false, h.On(h.Geth(t, fastBlocks))).Start(), h.NewAddress()
	sender := c.Connect().Sender(1337, client.Address(h.Sender))
	// Only one of the two is the owner, and a forwarded answer says as much as its own.
	for i, d := range c.Members[:2] {
		body := fmt.Sprintf(`{"id": "%d", "to": "%s", "wait": "final"}`, i, to)
		expectEqual(t, "the status", do(t, d.API(), http.MethodPost, senderPath+"/operations", body).Status, http.StatusCreated)
	}
	owner := slices.Index(h.Names, status(t, sender).Owner)
	cursor := openStream(t, c.Members[owner].API(), "").expect("0").id
	c.Members[owner].Kill()
	submit(t, sender, payment("2", to, 1))
	var seen []string
	h.Eventually(t, "a survivor has the later events", func() bool {
		page, err := h.Ask[client.EventPage](patient(t), c.Members[(owner+1)%3].API(), http.MethodGet, "/events?wait_timeout=30s&cursor="+cursor, "")
		if err != nil {
			expectCode(t, err, client.Unavailable, "")
			return false
		}
		for _, event := range page.Events {
			seen = append(seen, event.ID)
		}
		cursor = page.Cursor
		return slices.Contains(seen, "2")
	})
	// The new owner may publish an event again, so only their beginning is certain.
	expectEqual(t, "the next event", seen[0], "1")
}

func TestEventsFollowACallersRights(t *testing.T) {
	t.Parallel()
	d, to := h.Configure(t, h.On(h.Geth(t, fastBlocks))), h.NewAddress()
	d.Keys = append(d.Keys, outsideKey)
	reader := func(token, senders string) string {
		return fmt.Sprintf("[[callers]]\nname = \"reader\"\nrole = \"read\"\ntoken = %q\nsenders = [\"%s\"]", d.Secret("reader", h.TokenOf(token)), senders)
	}
	d.Tables = reader("old", h.Sender.Hex())
	d.Start()
	inside, outside := d.Sender(), d.Connect().Sender(1337, client.Address(h.Address(outsideKey)))
	pay := func(sender client.Sender, id string) {
		_, before := eventPage(t, d.API(), "cursor=now")
		submit(t, sender, payment(id, to, 1))
		ids, _ := eventPage(t, d.API(), "wait_timeout=10m&cursor="+before.Cursor)
		expectEqual(t, "the awaited events", fmt.Sprint(ids), "["+id+"]")
	}
	stream := openStream(t, d.API().As(h.TokenOf("old")), "")
	pay(outside, "before its access")
	pay(inside, "while it had access")
	stream.expect("while it had access")

	d.Tables = reader("new", h.Address(outsideKey).Hex())
	expectWords(t, d.Reload(), reloaded)
	pay(outside, "its own")
	last := stream.next()
	expectEqual(t, "the revoked stream's last event", last.name, "error")
	expectWords(t, last.data, `"unauthorized"`)
	expectEqual(t, "what follows", stream.next(), sentEvent{})
	ids, _ := eventPage(t, d.API().As(h.TokenOf("new")), "")
	expectEqual(t, "the events of the new token", fmt.Sprint(ids), "[its own]")
}
