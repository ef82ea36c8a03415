package events

import (
	"context"
	"errors"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// A log that is put back to an older copy looks whole. So the store keeps a mark of the log's end, and a log that lacks that page is rebuilt.

// markTimeout is short, since the last mark holds up a stop.
const markTimeout = time.Second

// checkMark begins the rebuild anew if the log has gone back. The progress is stored before the mark moves, so a crash between the two forgets nothing.
func (r *rebuild) checkMark(ctx context.Context) error {
	var manifest storage.Manifest
	err := storage.Patiently(ctx, storePatience, func(ctx context.Context) (err error) {
		manifest, err = r.store.Manifest(ctx, nil)
		return err
	})
	mark, era := manifest.Events, r.log.tail.look().era
	if err != nil || mark.LogID != r.progress.LogID {
		return err
	}
	if err := r.log.verify(ctx, Position{Page: mark.Page, Stamp: mark.Stamp}); !errors.Is(err, ErrUnknownPosition) {
		return err
	}
	r.log.config.Logger.Warn("the event log has lost its end, as when an older copy of the data folder is put back")
	r.progress = progress{LogID: mark.LogID}
	if err := r.storeProgress(ctx); err != nil {
		return err
	}
	_, err = r.storeMark(ctx, era)
	return err
}

// keepMarking lasts as long as the era. It leaves a failure to the next turn, since a store that is away is reported by commits.
func (r *rebuild) keepMarking(ctx context.Context, era int) {
	var marked uint64
	for goesOn := true; goesOn && r.log.tail.look().era == era; {
		if goesOn = sleep(ctx, watchInterval); r.log.tail.look().last != marked {
			if page, err := r.storeMark(context.WithoutCancel(ctx), era); err == nil {
				marked = page
			}
		}
	}
}

// storeMark returns the page that it has marked. In a later era the old mark has yet to be checked, and stays.
func (r *rebuild) storeMark(ctx context.Context, era int) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	end, err := r.log.End(ctx)
	if err != nil {
		return 0, err
	}
	if r.log.tail.look().era != era {
		return 0, ErrEraEnded
	}
	_, err = r.store.Manifest(ctx, func(m *storage.Manifest) error {
		m.Events = storage.LogMark{LogID: r.progress.LogID, Page: end.Page, Stamp: end.Stamp}
		return nil
	})
	return end.Page, err
}
