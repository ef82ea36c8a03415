package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
	"github.com/dispatcher/dispatcher/storage/memory"
)

var errFolderInUse = errors.New("is in use by another dispatcher")

// dataFolder is a folder that this process alone uses until release.
type dataFolder struct {
	path    string
	release func() error
}

func openDataFolder(settings config.Config) (dataFolder, error) {
	if settings.Storage.Backend == config.Memory {
		// The NATS server wants a folder even when every stream is in memory.
		path, err := os.MkdirTemp("", "dispatcher-")
		return dataFolder{path, func() error { return os.RemoveAll(path) }}, err
	}
	path := settings.DataDir
	if err := os.MkdirAll(path, 0o700); err != nil {
		return dataFolder{}, fmt.Errorf("data_dir: %w", err)
	}
	// The system drops the lock with the process, however that ends.
	lock := flock.New(filepath.Join(path, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return dataFolder{}, fmt.Errorf("data_dir: %w", err)
	}
	if !locked {
		return dataFolder{}, fmt.Errorf("the data folder %s %w: stop that one, or set another data_dir", path, errFolderInUse)
	}
	return dataFolder{path, lock.Unlock}, nil
}

func openStore(ctx context.Context, settings config.Config, conn *nats.Conn) (storage.Storage, error) {
	s := settings.Storage
	if s.Backend == config.Memory {
		return memory.New(memory.Options{Shards: s.Shards, Retention: s.Retention}), nil
	}
	return jetstream.Open(ctx, conn, jetstreamOptions(settings))
}

func jetstreamOptions(settings config.Config) jetstream.Options {
	return jetstream.Options{Shards: settings.Storage.Shards, Retention: settings.Storage.Retention, Dir: settings.DataDir}
}

// checkStoredChains lets chains come and go, but refuses a folder that has none in common with the configuration.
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
	return fmt.Errorf("the data folder %s was written for another chain (ids %d): set another data_dir, or keep one of those chains in the configuration",
		settings.DataDir, ids)
}
