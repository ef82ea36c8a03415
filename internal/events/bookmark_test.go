package events

import (
	"errors"
	"slices"
	"testing"
)

// readOn returns the ids from a bookmark to the end of the log, and the bookmark after each.
func (w *world) readOn(l *Log, from Bookmark) (got []string, after []Bookmark) {
	w.Helper()
	for {
		l.tail.forget()
		marked, err := l.ReadAfter(w.Context(), from)
		check(w.T, err)
		if len(marked) == 0 {
			return got, after
		}
		for _, event := range marked {
			got, after, from = append(got, event.ID), append(after, event.After), event.After
		}
	}
}

func TestABookmarkLeadsToEveryLaterEventOrFails(t *testing.T) {
	w := newWorld(t)
	fivePages := func(c *Config) { c.MaxEvents = 5 }
	l, lagging := w.start(fivePages), w.open(fivePages)
	start, err := l.Newest(t.Context())
	check(t, err)
	w.publish(l, alice, 0, 3)
	// No two of these fit in a page.
	large := entries(3, 6)
	for _, e := range large {
		e.Intent.Data = make([]byte, 140_000)
	}
	check(t, l.Publish(t.Context(), bob, large))
	w.publish(l, alice, 6, 8)
	_, after := w.readOn(l, start)
	for i, from := range append([]Bookmark{start}, after...) {
		if got, _ := w.readOn(l, from); !slices.Equal(got, ids(i, 8)) {
			t.Errorf("after %d events came %v", i, got)
		}
	}
	if got, _ := w.readOn(lagging, after[0]); !slices.Equal(got, ids(1, 8)) {
		t.Errorf("a member that had not heard of the pages gave %v", got)
	}

	within := after[1]
	for _, foreign := range []Bookmark{
		{at: within.at}, {}, {log: start.log, at: Position{Page: 1, Stamp: 1}}, {log: start.log, at: Position{Page: 9}},
		{log: start.log, at: within.at, unread: 3}, {log: start.log, unread: 1},
	} {
		if _, err := l.ReadAfter(t.Context(), foreign); !errors.Is(err, ErrUnknownPosition) {
			t.Errorf("%#v gave %v", foreign, err)
		}
	}

	w.publish(l, alice, 8, 9) // the first page goes
	l.tail.forget()
	for _, passed := range []Bookmark{start, within} {
		_, err := l.ReadAfter(t.Context(), passed)
		if _, dropped := errors.AsType[*DroppedError](err); !dropped {
			t.Errorf("%#v gave %v", passed, err)
		}
	}
	oldest, err := l.Oldest(t.Context())
	check(t, err)
	for _, whole := range []Bookmark{oldest, after[2]} {
		if got, _ := w.readOn(l, whole); !slices.Equal(got, ids(3, 9)) {
			t.Errorf("after %#v came %v", whole, got)
		}
	}
}
