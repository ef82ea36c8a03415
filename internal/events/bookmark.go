package events

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
)

// Bookmark is a place between two events, for a client to keep. Unlike a Position it can lie within a page, and it names
// its log. Only the log's stored contents give it meaning, so it holds on any member and after any restart.
//
// The laws:
//  1. Reading on from a bookmark gives each later event of its log once, in order, or fails.
//  2. A bookmark's text is a wire format. Clients keep it for as long as events are kept.
type Bookmark struct {
	log logMark
	// at is after the page that holds the last event before the bookmark.
	at Position
	// unread counts the events at the end of that page which come after the bookmark.
	unread uint16
}

// logMark is the start of the hash of a log's id.
type logMark [6]byte

func (v tailView) mark() logMark {
	hash := sha256.Sum256([]byte(v.logID))
	return logMark(hash[:])
}

// Marked is an event, and the bookmark just after it.
type Marked struct {
	Event
	After Bookmark
}

// bookmarkBytes are the bytes of a bookmark's text.
type bookmarkBytes struct {
	Log    logMark
	At     Position
	Unread uint16
}

func (b Bookmark) String() string {
	data, _ := binary.Append(nil, binary.BigEndian, bookmarkBytes{b.log, b.at, b.unread}) // its size is fixed
	return base64.RawURLEncoding.EncodeToString(data)
}

// ParseBookmark accepts only what String can have written.
func ParseBookmark(text string) (_ Bookmark, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	var fields bookmarkBytes
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &fields)
	}
	b := Bookmark{log: fields.Log, at: fields.At, unread: fields.Unread}
	return b, err == nil && b.String() == text
}

// errUnsettled is for answers of the server that disagree, as they can around an election.
var errUnsettled = errors.New("the event log changed while it was being read")

// Oldest returns the bookmark before every event that is kept.
func (l *Log) Oldest(ctx context.Context) (Bookmark, error) {
	err := l.refresh(ctx)
	view := l.tail.look()
	return Bookmark{log: view.mark(), at: Position{Page: max(view.first, 1) - 1}}, err
}

// Newest returns the bookmark after every event so far.
func (l *Log) Newest(ctx context.Context) (Bookmark, error) {
	mark := l.tail.look().mark()
	end, err := l.End(ctx)
	if err == nil && l.tail.look().mark() != mark {
		err = errUnsettled
	}
	return Bookmark{log: mark, at: end}, err
}

// ReadAfter returns the events after a bookmark, about a page of them, and none at the end of the log. It is for a reader
// whose client keeps the bookmark, and which must show each client only the events that have it in their Audience.
// Besides failures of NATS, it can return ErrUnknownPosition or a *DroppedError.
func (l *Log) ReadAfter(ctx context.Context, from Bookmark) (marked []Marked, err error) {
	// This member may be the one that has not yet heard of a new log, or of a page.
	if view := l.tail.look(); view.mark() != from.log || view.last < from.at.Page {
		if err := l.refresh(ctx); err != nil {
			return nil, err
		}
	}
	view := l.tail.look()
	if view.mark() != from.log || view.last < from.at.Page {
		return nil, ErrUnknownPosition
	}
	if marked, err = l.restOfPage(ctx, from); err != nil {
		return nil, err
	}
	for number, weight := from.at.Page+1, 0; number <= view.last && weight < maxPageWeight; number++ {
		p, err := l.page(ctx, number)
		if err != nil && len(marked) > 0 {
			break // the next read meets it again
		}
		if err != nil {
			return nil, err
		}
		events, added := p.marked(from.log, number)
		marked = append(marked, events...)
		weight += added
	}
	if l.tail.look().era != view.era {
		return nil, errUnsettled
	}
	return marked, nil
}

// restOfPage checks that the bookmark's page is the one that it was made from, and returns the unread events of it.
func (l *Log) restOfPage(ctx context.Context, from Bookmark) ([]Marked, error) {
	if from.at.Stamp == 0 && from.unread == 0 {
		return nil, nil // the log had no such page when the bookmark was made
	}
	if from.at.Page == 0 {
		return nil, ErrUnknownPosition
	}
	p, err := l.page(ctx, from.at.Page)
	if _, dropped := errors.AsType[*DroppedError](err); dropped && from.unread == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	marked, _ := p.marked(from.log, from.at.Page)
	if p.Stamp != from.at.Stamp || int(from.unread) >= len(marked) {
		return nil, ErrUnknownPosition
	}
	return marked[len(marked)-int(from.unread):], nil
}

// AwaitAfter returns once the log may have events after the bookmark, or ctx has ended.
func (l *Log) AwaitAfter(ctx context.Context, from Bookmark) {
	if from.unread == 0 && l.tail.look().mark() == from.log {
		l.Await(ctx, from.at)
	}
}

// marked also returns the weight of the page.
func (p *page) marked(log logMark, number uint64) (_ []Marked, weight int) {
	events, weight := p.appendEvents(nil)
	marked := make([]Marked, len(events))
	for i, event := range events {
		marked[i] = Marked{event, Bookmark{log: log, at: Position{Page: number, Stamp: p.Stamp}, unread: uint16(len(events) - 1 - i)}}
	}
	return marked, weight
}
