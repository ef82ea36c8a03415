package jetstream

import (
	"context"
	"errors"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
)

// leastToCompact is how many removed operations are worth a compaction of the index.
const leastToCompact = 100

// expire works in short steps, so that commits go on beside it. An operation's short record is
// stored first. Then it leaves the index, and last the archive, so a crash at any point only repeats work.
func (a *archive) expire(ctx context.Context, finalBefore time.Time) error {
	m, err := a.manifest(ctx, nil)
	if err == nil {
		err = a.createShorts(ctx, m)
	}
	var keepFrom uint64
	for more := true; more && err == nil; {
		err = a.writing.Take(ctx, func() error {
			if more = false; a.rebuilds.Load()%2 == 1 || !a.index.progress.isOf(m) {
				return nil
			}
			due, next, err := a.index.oldest(finalBefore, m.ExpiredBelow)
			if err != nil || len(due) == 0 {
				return err
			}
			if err := a.shrink(ctx, due); err != nil {
				return err
			}
			more = true
			keepFrom = next
			a.removed += len(due)
			a.writing.Step(ctx)
			return nil
		})
	}
	if keepFrom == 0 || ctx.Err() != nil {
		return err
	}
	return errors.Join(err, a.purge(ctx, m.Epoch, keepFrom), a.compact(ctx))
}

func (a *archive) shrink(ctx context.Context, due []placed) error {
	var shorts []storage.Short
	var entries []*storage.Entry
	for _, record := range due {
		latest, err := a.index.isLatest(record)
		if err != nil {
			return err
		}
		if entries = append(entries, record.Entry); latest {
			shorts = append(shorts, storage.Shrink(record.Key, record.Entry))
		}
	}
	if err := a.addShorts(ctx, shorts, entries); err != nil {
		return err
	}
	return a.index.removeAll(due)
}

// compact gives back the disk of what was removed, once that is more than what is left. Pebble would wait for further writes.
func (a *archive) compact(ctx context.Context) error {
	if a.removed < max(leastToCompact, a.Retained()) {
		return nil
	}
	a.removed = 0
	if err := a.index.flush(); err != nil {
		return err
	}
	return a.index.db.Compact(ctx, []byte{0}, []byte{shortTag}, false)
}

// purge records what it will remove, and leaves the stream alone if the sequence is one of an earlier epoch.
func (a *archive) purge(ctx context.Context, epoch time.Time, keepFrom uint64) error {
	m, err := a.manifest(ctx, func(m *storage.Manifest) error {
		if m.Epoch.Equal(epoch) {
			m.ExpiredBelow = max(m.ExpiredBelow, keepFrom)
		}
		return nil
	})
	if err != nil || !m.Epoch.Equal(epoch) {
		return err
	}
	return errors.Join(a.stream.handle.Purge(ctx, natsjs.WithPurgeSequence(keepFrom)),
		a.journal.handle.Purge(ctx, natsjs.WithPurgeSubject(manifestSubject), natsjs.WithPurgeKeep(1)))
}
