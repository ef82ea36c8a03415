package events

import (
	"context"
	"errors"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// A log that is put back to an older copy looks whole. So the store keeps a mark of the log's end, and a log that lacks that page is rebuilt.

// The last mark has less time than other calls, since it holds up a stop.
const markTimeout, lastMarkTimeout = 5 * time.Second, time.Second

// checkMark begins the rebuild anew if the mark is of another log, or of a page that this one lacks.
func (r *rebuild) checkMark(ctx context.Context) error {
	reading, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	manifest, err := r.store.Manifest(reading, nil)
	mark := manifest.Events
	if err != nil || mark.LogID == "" || mark == r.progress.Missed {
		return err
	}
	if mark.LogID == r.progress.LogID {
		if err := r.log.verify(ctx, Position{Page: mark.Page, Stamp: mark.Stamp}); !errors.Is(err, ErrUnknownPosition) {
			return err
		}
	}
	r.progress = progress{LogID: r.progress.LogID, Missed: mark, BeganAfter: r.log.tail.look().last}
	return nil
}

// keepMarking lasts as long as the era. It marks no page up to after: those may be of a copy, which can be put back again.
// It leaves a failure to the next turn, since a store that is away is reported by commits.
func (l *Log) keepMarking(ctx context.Context, store storage.Storage, era int, after uint64) {
	for goesOn := true; goesOn && l.tail.look().era == era; {
		timeout := markTimeout
		if goesOn = sleep(ctx, watchInterval); !goesOn {
			timeout = lastMarkTimeout
		}
		if last := l.tail.look().last; last > after {
			marking, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
			if l.storeMark(marking, store, era) == nil {
				after = last
			}
			cancel()
		}
	}
}

// storeMark leaves the mark to be checked first if another era has begun.
func (l *Log) storeMark(ctx context.Context, store storage.Storage, era int) error {
	end, err := l.End(ctx)
	if err != nil {
		return err
	}
	view := l.tail.look()
	if view.era != era {
		return ErrEraEnded
	}
	_, err = store.Manifest(ctx, func(m *storage.Manifest) error {
		m.Events = storage.LogMark{LogID: view.logID, Page: end.Page, Stamp: end.Stamp}
		return nil
	})
	return err
}
