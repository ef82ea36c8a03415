package events

import (
	"context"
	"errors"
	"slices"
	"time"
)

// maxLagPages bounds the search for the oldest event that a reader lacks.
const maxLagPages = 64

// WaitingSince returns when the first wanted event after a position was published, or the zero time if there is none.
// Where many pages have none, it takes the next page for one that has: a reader so far behind is late in any case.
func (l *Log) WaitingSince(ctx context.Context, after Position, wants func(Event) bool) (time.Time, error) {
	for number, read := after.Page+1, 0; number <= l.tail.look().last; number, read = number+1, read+1 {
		p, err := l.page(ctx, number)
		if dropped, ok := errors.AsType[*DroppedError](err); ok {
			number = dropped.Resume.Page
			continue
		}
		if err != nil {
			return time.Time{}, err
		}
		if events, _ := p.appendEvents(nil); read >= maxLagPages || slices.ContainsFunc(events, wants) {
			return time.Unix(0, p.Stamp), nil
		}
	}
	return time.Time{}, nil
}

// StreamLag is how a caller's stream keeps up.
type StreamLag struct {
	Caller string
	// WaitingSince is when the oldest event that the stream lacks was published, or the zero time.
	WaitingSince time.Time
}

// StreamLags leaves out the streams that another member is feeding, and those whose cursor cannot be read.
// One that keeps failing is nobody's for most of the time, and so every member reports it.
func (l *Log) StreamLags(ctx context.Context) (lags []StreamLag) {
	streams := l.streams.Load()
	if streams == nil {
		return nil
	}
	for _, s := range *streams {
		at := s.passed.Load()
		if at == nil {
			if l.roster.isAnothers(readerJob(s.Name())) {
				continue
			}
			stored, _, err := loadRecord[cursor](ctx, l, readerJob(s.Name()))
			if err != nil {
				continue
			}
			at = &stored.Accepted
		}
		if since, err := l.WaitingSince(ctx, *at, s.Wants); err == nil {
			lags = append(lags, StreamLag{Caller: s.caller, WaitingSince: since})
		}
	}
	return lags
}

// KeptSince returns the time from which the log has dropped nothing.
func (l *Log) KeptSince(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stream, err := l.js.Stream(ctx, logStream)
	if err != nil {
		return time.Time{}, err
	}
	state := stream.CachedInfo().State
	// A log in memory makes room for whole pages, so it is full somewhat below its limit.
	full := int64(state.Msgs) >= l.config.MaxEvents || (l.config.InMemory && state.Bytes > maxLogMemory*3/4)
	if full && state.FirstSeq > 1 {
		return state.FirstTime, nil
	}
	return time.Now().Add(-l.config.Retention), nil
}

// Before returns the position before the first page that is kept and was made at that time or later.
// Members stamp pages by their own clocks, so it is as exact as those agree.
func (l *Log) Before(ctx context.Context, at time.Time) (Position, error) {
	if err := l.refresh(ctx); err != nil {
		return Position{}, err
	}
	view := l.tail.look()
	before := Position{Page: max(view.first, 1) - 1}
	for last := view.last; before.Page < last; {
		middle := before.Page + (last-before.Page+1)/2
		p, err := l.page(ctx, middle)
		switch dropped, isDropped := errors.AsType[*DroppedError](err); {
		case isDropped:
			before = dropped.Resume
		case err != nil:
			return Position{}, err
		case time.Unix(0, p.Stamp).Before(at):
			before = Position{Page: middle, Stamp: p.Stamp}
		default:
			last = middle - 1
		}
	}
	return before, nil
}
