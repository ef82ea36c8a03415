// Package expiry runs a backend's shrinking of the operations whose retention has passed.
package expiry

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// Manifests is the part of a store that expiry needs.
type Manifests interface {
	Manifest(ctx context.Context, change func(*storage.Manifest) error) (storage.Manifest, error)
}

// Announce must come before those operations shrink, so that no listing passes for whole without them.
func Announce(ctx context.Context, store Manifests, entries []*storage.Entry) error {
	_, err := store.Manifest(ctx, func(m *storage.Manifest) error {
		m.NoteExpired(entries...)
		return nil
	})
	return err
}

// Start calls expire now and then, until stop. It leaves alone a store that has not been migrated, or is being restored.
func Start(store Manifests, retention time.Duration, log *slog.Logger, expire func(ctx context.Context, finalBefore time.Time) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(min(max(retention/10, 10*time.Millisecond), time.Minute))
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			// A call that a server never answers must not end expiry for good.
			round, end := context.WithTimeout(ctx, time.Minute)
			m, err := store.Manifest(round, nil)
			if err == nil && m.Current() && m.Restoring.IsZero() {
				err = expire(round, time.Now().Add(-retention))
			}
			if err != nil && ctx.Err() == nil {
				log.Warn("old operations were not all expired", "error", err)
			}
			end()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
