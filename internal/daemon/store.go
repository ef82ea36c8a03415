package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
	"github.com/dispatcher/dispatcher/storage/memory"
	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/redis"
)

// inspectTimeout outlasts an election of JetStream.
const inspectTimeout = 20 * time.Second

// openStore migrates a store of an earlier format.
func (n *node) openStore(ctx context.Context) (storage.Storage, error) {
	store, err := n.openStoreAsFound(ctx)
	if err != nil {
		return nil, err
	}
	return store, store.Migrate(ctx)
}

func (n *node) openStoreAsFound(ctx context.Context) (store storage.Storage, err error) {
	switch s := n.settings.Storage; s.Backend {
	case config.Memory:
		store = memory.New(memory.Options{Shards: s.Shards, Retention: s.Retention})
	case config.Redis:
		store, err = redis.Open(ctx, redis.Options{URL: s.URL, Shards: s.Shards, Retention: s.Retention})
	case config.Postgres:
		store, err = postgres.Open(ctx, postgres.Options{URL: s.URL, Shards: s.Shards, Retention: s.Retention})
	default:
		store, err = jetstream.Open(ctx, n.conn, jetstream.Options{Shards: s.Shards, Retention: s.Retention, Replicas: n.replicas(), Dir: n.folder.path})
	}
	if err == nil {
		n.closers = append(n.closers, store.Close)
	}
	return store, err
}

// inspectStore creates, migrates and expires nothing. It also reads what is stored of those senders.
func (n *node) inspectStore(ctx context.Context, senders ...storage.Key) (storage.Inspection, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	switch s := n.settings.Storage; s.Backend {
	case config.Memory:
		return storage.Inspection{}, nil
	case config.Redis:
		return redis.Inspect(ctx, redis.Options{URL: s.URL, Shards: s.Shards}, senders...)
	case config.Postgres:
		return postgres.Inspect(ctx, postgres.Options{URL: s.URL, Shards: s.Shards}, senders...)
	default:
		return jetstream.Inspect(ctx, n.conn, jetstream.Options{Shards: s.Shards, Replicas: n.replicas()}, senders...)
	}
}

// checkManifest refuses a store that is not this configuration's to use.
func checkManifest(settings config.Config, manifest storage.Manifest, cluster string) error {
	return cmp.Or(actors.CheckManifest(manifest, cluster), checkStoredChains(settings, manifest.Chains), settings.Storage.Keys.Check(manifest),
		checkNames(settings, manifest.Names))
}

// checkStoredChains lets chains come and go, but refuses a store that has none in common with the configuration.
func checkStoredChains(settings config.Config, stored []storage.Chain) error {
	var ids []uint64
	for _, chain := range stored {
		if slices.ContainsFunc(settings.Chains, func(c config.Chain) bool { return c.ID == chain.ID }) {
			return nil
		}
		ids = append(ids, chain.ID)
	}
	if len(ids) == 0 {
		return nil
	}
	return fmt.Errorf("the store was written for another chain (ids %d): set another data_dir or storage.url, or keep one of those chains in the configuration", ids)
}

// binder asks the store only about a chain that is not known, so that reads go on while the store is down.
func binder(known []storage.Chain, bind chain.Binder) chain.Binder {
	var bound sync.Map
	for _, c := range known {
		bound.Store(c.ID, c)
	}
	return func(ctx context.Context, seen storage.Chain) (storage.Chain, error) {
		cached, ok := bound.Load(seen.ID)
		if ok && (seen.UsualPrice == nil || cached.(storage.Chain).UsualPrice != nil) {
			return cached.(storage.Chain), nil
		}
		if ok {
			seen.Genesis = cached.(storage.Chain).Genesis
		}
		recorded, err := bind(ctx, seen)
		if err == nil {
			bound.Store(seen.ID, recorded)
		}
		return recorded, err
	}
}

func logWarnings(warnings []string) {
	for _, warning := range warnings {
		slog.Warn(warning)
	}
}
