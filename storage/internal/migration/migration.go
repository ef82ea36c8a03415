// Package migration brings a store of format 1, on any backend, to the current format.
//
// Format 2 reads format 1's operations and slots as they are, so none of them is rewritten. The steps are:
//
//  1. Fence the members of format 1, for good.
//  2. Mark the manifest as Migrating.
//  3. Move each share of a payer's budget to a record of its own, in one commit for each shard.
//  4. Find from when history is whole, and record that as the mark is cleared.
//
// Each step is atomic or safe to repeat, so a migration that was killed simply runs again, and several
// members may run it at once. Nobody serves from the store, and nothing expires, until the mark is cleared.
package migration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const pageSize = 1000

// Steps are a backend's own part.
type Steps struct {
	// Fence takes every shard in a way that format 1 cannot undo. Its members claim again when they are deposed. It is safe to repeat.
	Fence func(context.Context) error
	// DeletedNothing, if it is set, tells whether the manifest proves that format 1 never deleted an operation.
	DeletedNothing func(storage.Manifest) bool
}

// Run is Storage.Migrate.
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
			m.Format = storage.Format
			m.Migrating = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	var census *storage.Census
	if steps.DeletedNothing == nil || !steps.DeletedNothing(m) {
		census = new(storage.Census)
	}
	for shard := range store.Shards() {
		if err := migrateShard(ctx, store, shard, census); err != nil {
			return err
		}
	}
	_, err = store.Manifest(ctx, func(m *storage.Manifest) error {
		// Once another member has ended the migration, the store has moved on under our count.
		if m.Migrating && census != nil {
			census.Note(m, time.Now())
		}
		m.Migrating = false
		return nil
	})
	return err
}

// migrateShard takes a nil census where none is needed.
func migrateShard(ctx context.Context, store storage.Storage, shard int, census *storage.Census) error {
	senders, err := store.Load(ctx, shard)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(senders, func(live storage.Live) bool { return live.Key.IsFormat1Payer() }) {
		err := movePayers(ctx, store, shard)
		if errors.Is(err, storage.ErrFenced) { // another member is at the same step, and may yet be killed
			return migrateShard(ctx, store, shard, census)
		}
		if err != nil {
			return err
		}
	}
	for _, live := range senders {
		if census == nil || live.Sender.NextNonce == 0 {
			continue
		}
		if err := countSender(ctx, store, live, census); err != nil {
			return err
		}
	}
	return nil
}

// movePayers goes by what its own claim has read, so it never puts an old share over one that a serving member has since written.
func movePayers(ctx context.Context, store storage.Storage, shard int) error {
	claim, senders, err := store.Claim(ctx, shard)
	if err != nil {
		return err
	}
	var changes []storage.Change
	for _, live := range senders {
		if !live.Key.IsFormat1Payer() {
			continue
		}
		changes = append(changes, storage.Change{Key: live.Key})
		if moved, inUse := storage.PayerFromFormat1(live.Key, live.Sender, store.Shards()); inUse {
			changes = append(changes, moved)
		}
	}
	return claim.Commit(ctx, changes)
}

func countSender(ctx context.Context, store storage.Storage, live storage.Live, census *storage.Census) error {
	census.Add(live.Key, live.Sender, live.Entries, nil)
	isLive := map[uint64]bool{}
	for _, entry := range live.Entries {
		isLive[entry.Nonce] = entry.IsOperation()
	}
	query := storage.Query{Limit: pageSize}
	for {
		page, err := store.List(ctx, live.Key, query)
		if err != nil || len(page) == 0 {
			return err
		}
		query = query.After(page[len(page)-1])
		census.Add(live.Key, live.Sender, nil, slices.DeleteFunc(page, func(entry *storage.Entry) bool { return isLive[entry.Nonce] }))
	}
}
