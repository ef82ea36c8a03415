// Package expiry runs a backend's shrinking of the operations whose retention has passed.
package expiry

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// Store is the part of a store that expiry needs.
type Store interface {
	Shards() int
	Load(ctx context.Context, shard int) ([]storage.Live, error)
	Manifest(ctx context.Context, change func(*storage.Manifest) error) (storage.Manifest, error)
}

// roundTimeout keeps a call that a server never answers from ending expiry for good.
const roundTimeout = time.Minute

// Announce must come before those operations shrink, so that no listing passes for whole without them.
func Announce(ctx context.Context, store Store, entries []*storage.Entry) error {
	_, err := store.Manifest(ctx, func(m *storage.Manifest) error { return Note(m, entries) })
	return err
}

// Note is Announce within another change of the manifest. It stops a round that began before a restore did.
func Note(m *storage.Manifest, entries []*storage.Entry) error {
	if len(entries) > 0 && (!m.Restoring.IsZero() || m.AwaitsGroups()) {
		return errors.New("the store was restored or has lost commits meanwhile")
	}
	m.NoteExpired(entries...)
	return nil
}

// Start calls expire now and then, until stop. It leaves alone a store that has not been migrated,
// is being restored, or has a group that has yet to learn its ids.
func Start(store Store, retention time.Duration, log *slog.Logger, expire func(ctx context.Context, finalBefore time.Time) error) (stop func()) {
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
			if err := runRound(ctx, store, retention, expire); err != nil && ctx.Err() == nil {
				log.Warn("old operations were not all expired", "error", err)
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func runRound(ctx context.Context, store Store, retention time.Duration, expire func(ctx context.Context, finalBefore time.Time) error) error {
	round, end := context.WithTimeout(ctx, roundTimeout)
	defer end()
	switch m, err := store.Manifest(round, nil); {
	case err != nil || !m.Current() || !m.Restoring.IsZero():
		return err
	case m.AwaitsGroups():
		return storage.Patiently(ctx, roundTimeout, func(ctx context.Context) error { return noteLearned(ctx, store, m.Epoch) })
	}
	return expire(round, time.Now().Add(-retention))
}
