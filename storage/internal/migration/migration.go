// Package migration brings a store of format 1, on any backend, to the current format.
package migration

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const pageSize = 1000

// Steps are a backend's own part.
type Steps struct {
	// Fence takes every shard in a way that format 1 cannot undo. Its members claim again when they are deposed. It is safe to repeat.
	Fence func(context.Context) error
	// DeletedNothing, if it is set, tells whether the manifest proves that.
	DeletedNothing func(storage.Manifest) bool
}

// Run is Storage.Migrate. Members that start together may all run it.
func Run(ctx context.Context, store storage.Storage, log *slog.Logger, steps Steps) error {
	m, err := store.Manifest(ctx, nil)
	if err != nil || m.Current() {
		return err
	}
	log.Info("migrating the store. No earlier dispatcher can use it from now on", "format", storage.Format)
	if err := run(ctx, store, steps); err != nil {
		return fmt.Errorf("migrating the store to format %d, which the next start goes on with: %w", storage.Format, err)
	}
	log.Info("the store is migrated")
	return nil
}

func run(ctx context.Context, store storage.Storage, steps Steps) error {
	if err := steps.Fence(ctx); err != nil {
		return err
	}
	m, err := store.Manifest(ctx, func(m *storage.Manifest) error {
		if m.Format < storage.Format {
			m.Format, m.Migrating = storage.Format, true
		}
		return nil
	})
	if err != nil {
		return err
	}
	var census storage.Census
	if steps.DeletedNothing == nil || !steps.DeletedNothing(m) {
		if err := count(ctx, store, &census); err != nil {
			return err
		}
	}
	_, err = store.Manifest(ctx, func(m *storage.Manifest) error {
		// Once another member has ended it, the store has moved on under our count.
		if m.Migrating {
			census.Note(m, time.Now())
		}
		m.Migrating = false
		return nil
	})
	return err
}

func count(ctx context.Context, store storage.Storage, census *storage.Census) error {
	for shard := range store.Shards() {
		senders, err := store.Load(ctx, shard)
		if err != nil {
			return err
		}
		for _, live := range senders {
			if err := countSender(ctx, store, live, census); err != nil {
				return err
			}
		}
	}
	return nil
}

func countSender(ctx context.Context, store storage.Storage, live storage.Live, census *storage.Census) error {
	census.Add(live.Key, live.Sender, live.Entries, nil)
	isLive := map[uint64]bool{}
	for _, entry := range live.Entries {
		isLive[entry.Nonce] = entry.IsOperation()
	}
	for below := uint64(math.MaxUint64); live.Sender.NextNonce > 0; {
		page, err := store.List(ctx, live.Key, storage.Query{Below: &below, Limit: pageSize})
		if err != nil || len(page) == 0 {
			return err
		}
		below = page[len(page)-1].Nonce
		census.Add(live.Key, live.Sender, nil, slices.DeleteFunc(page, func(entry *storage.Entry) bool { return isLive[entry.Nonce] }))
	}
	return nil
}
