package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const wordBytes = 8

// seen is how far the store is known to have come.
type seen struct {
	Epoch      time.Time
	RolledBack bool
	// Commits is indexed by shard, and counts within that epoch.
	Commits []uint64
}

// contradicts reports whether the manifest is of an earlier epoch, or of a new store that knows of no loss.
func (s seen) contradicts(m storage.Manifest) bool {
	return !s.Epoch.IsZero() && (m.Epoch.Before(s.Epoch) || (m.Epoch.After(s.Epoch) && !m.RolledBack))
}

// highWater remembers how many commits this member and its peers have seen acknowledged. It is kept outside
// the store, because a store that has gone back looks whole. The epoch only rises, and within it so does each count.
//
// Its file holds the epoch in microseconds, and then each shard's count. The file is synced only for a new
// epoch: a count that lags can miss a small loss, but cannot raise a false alarm.
type highWater struct {
	mu    sync.Mutex
	state seen
	file  *os.File
}

// openHighWater keeps nothing across a restart when path is empty.
func openHighWater(path string, shards int) (w *highWater, err error) {
	w = &highWater{state: seen{Commits: make([]uint64, shards)}}
	if path == "" {
		return w, nil
	}
	if w.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(w.file)
	if err != nil {
		return nil, errors.Join(err, w.file.Close())
	}
	for i := range min(len(data)/wordBytes, 1+shards) {
		if word := binary.BigEndian.Uint64(data[i*wordBytes:]); i > 0 {
			w.state.Commits[i-1] = word
		} else if word > 0 {
			w.state.Epoch = time.UnixMicro(int64(word)).UTC()
		}
	}
	return w, nil
}

func (w *highWater) close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}

func (w *highWater) seen() seen {
	w.mu.Lock()
	defer w.mu.Unlock()
	state := w.state
	state.Commits = slices.Clone(state.Commits)
	return state
}

// adopt moves on to a later epoch.
func (w *highWater) adopt(epoch time.Time, rolledBack bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if epoch.Equal(w.state.Epoch) {
		w.state.RolledBack = rolledBack
	}
	if !epoch.After(w.state.Epoch) {
		return nil
	}
	w.state = seen{epoch, rolledBack, make([]uint64, len(w.state.Commits))}
	if w.file == nil {
		return nil
	}
	data := make([]byte, wordBytes*(1+len(w.state.Commits)))
	binary.BigEndian.PutUint64(data, uint64(epoch.UnixMicro()))
	_, err := w.file.WriteAt(data, 0)
	return errors.Join(err, w.file.Sync())
}

// note ignores a count of another epoch.
func (w *highWater) note(epoch time.Time, shard int, commits uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !epoch.Equal(w.state.Epoch) || shard >= len(w.state.Commits) || commits <= w.state.Commits[shard] {
		return nil
	}
	w.state.Commits[shard] = commits
	if w.file == nil {
		return nil
	}
	if _, err := w.file.WriteAt(binary.BigEndian.AppendUint64(nil, commits), int64(wordBytes*(1+shard))); err != nil {
		return fmt.Errorf("noting a commit: %w", err)
	}
	return nil
}

// hear takes in what a peer has seen. A file that fails here fails the next commit too, which reports it.
func (w *highWater) hear(peer seen) {
	// A peer that began with an empty store must not talk us out of what we saw before.
	if peer.RolledBack {
		_ = w.adopt(peer.Epoch, true)
	}
	for shard, commits := range peer.Commits {
		_ = w.note(peer.Epoch, shard, commits)
	}
}
