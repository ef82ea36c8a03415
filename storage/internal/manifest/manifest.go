// Package manifest implements Storage.Manifest on a value that can be compared and swapped.
package manifest

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

// Swap writes the value, and reports false if it has changed since it was read.
type Swap func(data []byte) (bool, error)

// Read returns the stored value, or nil if there is none.
type Read func(context.Context) ([]byte, Swap, error)

// Parse refuses a manifest of an unknown format or shard count. It returns the zero manifest for nil.
func Parse(data []byte, shards int) (storage.Manifest, error) {
	if data == nil {
		return storage.Manifest{}, nil
	}
	m, err := codec.Decode[storage.Manifest](data, "the manifest")
	switch {
	case err != nil:
	case m.Format < 1 || m.Format > storage.Format:
		err = fmt.Errorf("the store has data format %d and this dispatcher reads format %d: run the newer dispatcher that wrote it", m.Format, storage.Format)
	case m.Shards != shards:
		err = fmt.Errorf("the store was created with %d shards, not %d: set storage.shards = %d", m.Shards, shards, m.Shards)
	}
	return m, err
}

// Update is Storage.Manifest.
func Update(ctx context.Context, read Read, shards int, change func(*storage.Manifest) error) (storage.Manifest, error) {
	for {
		before, swap, err := read(ctx)
		if err != nil {
			return storage.Manifest{}, fmt.Errorf("reading the store's manifest: %w", err)
		}
		m, err := Parse(before, shards)
		if before == nil {
			m = storage.Manifest{Format: storage.Format, Shards: shards, Epoch: time.Now().UTC().Truncate(time.Microsecond)}
		}
		if err == nil && change != nil {
			err = change(&m)
		}
		after := codec.Encode(m)
		if err != nil || bytes.Equal(before, after) {
			return m, err
		}
		if swapped, err := swap(after); swapped || err != nil {
			return m, err
		}
	}
}
