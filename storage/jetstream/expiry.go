package jetstream

import (
	"context"
	"errors"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
)

// expire works in short steps, so that commits go on beside it.
func (a *archive) expire(ctx context.Context, finalBefore time.Time) error {
	var keepFrom uint64
	var epoch time.Time
	for more := true; more; {
		err := a.writing.Take(ctx, func() error {
			removed, next, err := a.index.removeOldest(finalBefore)
			if more = removed == expiryStep; removed > 0 {
				keepFrom, epoch = next, a.index.progress.Epoch
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if keepFrom == 0 {
		return nil
	}
	return a.purge(ctx, epoch, keepFrom)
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
