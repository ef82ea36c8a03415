package backup

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// Restore fills an empty store from a backup that Verify has passed. No member will use the
// store until it has ended, and after an interruption it can be run again with the same backup.
func Restore(ctx context.Context, store storage.Storage, r io.Reader) error {
	var (
		claims = make([]storage.Claim, store.Shards())
		head   header
		census storage.Census
		end    record
	)
	err := read(r, func(h header) (err error) {
		head = h
		err = begin(ctx, store, h)
		for shard := 0; err == nil && shard < len(claims); shard++ {
			claims[shard], _, err = store.Claim(ctx, shard)
		}
		return err
	}, func(r record) error {
		change := r.change()
		switch {
		case r.End:
			end = r
			return nil
		case len(r.Shorts) > 0:
			return store.AddShorts(ctx, r.Shorts)
		case r.Key.Share >= uint32(len(claims)):
			return nil // this store has fewer shards, and none to hold that share of a payer's budget
		case head.Format == 1 && r.Key.IsFormat1Payer():
			var inUse bool
			if change, inUse = storage.PayerFromFormat1(r.Key, r.Sender, len(claims)); !inUse {
				return nil
			}
		case head.Format == 1:
			census.Add(r.Key, r.Sender, r.Live, r.Finished)
		}
		return claims[change.Key.Shard(len(claims))].Commit(ctx, []storage.Change{change})
	})
	if err == nil {
		_, err = store.Manifest(ctx, func(m *storage.Manifest) error {
			if end.WholeFrom.After(m.WholeFrom) {
				m.WholeFrom = end.WholeFrom
			}
			m.Level = max(m.Level, end.Level)
			m.Names = end.Names // an empty store has no id under any name of its own
			m.Events = end.Events
			census.Note(m, head.TakenAt)
			m.Restoring = time.Time{}
			return nil
		})
	}
	return err
}

func begin(ctx context.Context, store storage.Storage, h header) error {
	manifest, err := store.Manifest(ctx, nil)
	if err != nil {
		return err
	}
	if manifest.Restoring.Equal(h.TakenAt) {
		return store.Migrate(ctx)
	}
	for shard := range store.Shards() {
		senders, err := store.Load(ctx, shard)
		if err != nil {
			return err
		}
		if len(senders) > 0 {
			return errors.New("the store is not empty, and nothing was changed: restore into a new data_dir or an empty database")
		}
	}
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	_, err = store.Manifest(ctx, func(m *storage.Manifest) error {
		m.Restoring = h.TakenAt
		m.Chains = h.Chains
		m.SealedWith = h.SealedWith
		m.MarkRolledBack(time.Time{})
		return nil
	})
	return err
}

// MarkRestored is for a store that was put back by other means.
func MarkRestored(ctx context.Context, store storage.Storage) error {
	_, err := store.Manifest(ctx, func(m *storage.Manifest) error {
		m.MarkRolledBack(time.Time{})
		return nil
	})
	return err
}
