package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrUnknownPosition means that the log no longer has the history which a position refers to: it was lost and
// made anew, or has lost its end. Read again from the zero Position.
var ErrUnknownPosition = errors.New("the event log is not the one that this position belongs to")

// Position is a place in the log: just after one page. The zero Position is before the first.
type Position struct {
	Page uint64 `cbor:"1,keyasint,omitempty"`
	// Stamp is that page's, or 0 where the log had dropped the page.
	Stamp int64 `cbor:"2,keyasint,omitempty"`
}

// DroppedError means that the pages after a position have passed the log's limits.
type DroppedError struct {
	// Resume is before the oldest page that is left.
	Resume Position
}

func (e *DroppedError) Error() string {
	return fmt.Sprintf("the event log has dropped its pages up to %d", e.Resume.Page)
}

// Await returns once the log may have more after that position, or ctx has ended.
func (l *Log) Await(ctx context.Context, after Position) {
	if view := l.tail.look(); view.last <= after.Page {
		select {
		case <-view.changed:
		case <-ctx.Done():
		}
	}
}

// read returns about a page of events after a position that has been verified in this era, and the position after those.
func (l *Log) read(ctx context.Context, after Position) (events []Event, next Position, err error) {
	next = after
	for weight := 0; weight < maxPageWeight && next.Page < l.tail.look().last; {
		p, err := l.page(ctx, next.Page+1)
		if err != nil && next != after {
			break // the next read meets it again
		}
		if err != nil {
			return nil, after, err
		}
		var added int
		events, added = p.appendEvents(events)
		weight += added
		next = Position{Page: next.Page + 1, Stamp: p.Stamp}
	}
	return events, next, nil
}

// verify returns ErrUnknownPosition unless the log has the position's page, or has dropped it in due course.
func (l *Log) verify(ctx context.Context, at Position) error {
	if at.Page == 0 {
		return nil
	}
	p, err := l.page(ctx, at.Page)
	if _, dropped := errors.AsType[*DroppedError](err); dropped {
		return nil
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) || (err == nil && p.Stamp != at.Stamp) {
		return ErrUnknownPosition
	}
	return err
}

// page returns a *DroppedError for a page before the log's first, and jetstream.ErrMsgNotFound for one after its last.
func (l *Log) page(ctx context.Context, number uint64) (*page, error) {
	era := l.tail.look().era
	if p, ok := l.tail.cached(number); ok {
		return p, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	// With a subject, the server answers with the first page that it has from that number on.
	msg, err := l.pages.GetMsg(ctx, number, jetstream.WithGetMsgSubject(pageSubject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		if err := l.refresh(ctx); err != nil {
			return nil, err
		}
		if first := l.tail.look().first; number < first {
			return nil, &DroppedError{Resume: Position{Page: first - 1}}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading page %d of the stream %s: %w", number, logStream, err)
	}
	if msg.Sequence > number {
		return nil, &DroppedError{Resume: Position{Page: msg.Sequence - 1}}
	}
	p, err := decodePage(msg.Data)
	if err != nil {
		return nil, fmt.Errorf("page %d of the stream %s is damaged: %w", number, logStream, err)
	}
	l.tail.add(era, number, p)
	return p, nil
}

// End returns the position after the log's last page.
func (l *Log) End(ctx context.Context) (Position, error) {
	if err := l.refresh(ctx); err != nil {
		return Position{}, err
	}
	end := Position{Page: l.tail.look().last}
	if end.Page == 0 {
		return end, nil
	}
	p, err := l.page(ctx, end.Page)
	if _, dropped := errors.AsType[*DroppedError](err); dropped {
		return end, nil
	}
	if err != nil {
		return Position{}, err
	}
	end.Stamp = p.Stamp
	return end, nil
}
