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
	claims := make([]storage.Claim, store.Shards())
	err := read(r, func(h header) (err error) {
		if err = begin(ctx, store, h); err != nil {
			return err
		}
		for shard := range claims {
			if claims[shard], _, err = store.Claim(ctx, shard); err != nil {
				return err
			}
		}
		return nil
	}, func(r record) error {
		return claims[r.Key.Shard(len(claims))].Commit(ctx, []storage.Change{{Key: r.Key, Sender: r.Sender, Put: r.Live, Finish: r.Finished}})
	})
	if err == nil {
		_, err = store.Manifest(ctx, func(m *storage.Manifest) error {
			m.Restoring = time.Time{}
			return nil
		})
	}
	return err
}

func begin(ctx context.Context, store storage.Storage, h header) error {
	manifest, err := store.Manifest(ctx, nil)
	if err != nil || manifest.Restoring.Equal(h.TakenAt) {
		return err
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
	_, err = store.Manifest(ctx, func(m *storage.Manifest) error {
		m.Restoring, m.Chains, m.SealedWith = h.TakenAt, h.Chains, h.SealedWith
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
