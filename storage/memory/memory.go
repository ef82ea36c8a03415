// Package memory is a backend that keeps nothing across a restart. It is for tests and throwaway use.
package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/live"
)

// Options configures a store.
type Options struct {
	Shards int
	// Retention is how long an operation is kept after it became final.
	Retention time.Duration
}

type finished struct {
	key   storage.Key
	entry *storage.Entry
}

type chainHash struct {
	chain uint64
	hash  common.Hash
}

type senderID struct {
	key storage.Key
	id  string
}

type shard struct {
	owner *claim
	table live.Table
}

type store struct {
	retention time.Duration

	mu      sync.Mutex
	shards  []shard
	chains  []storage.Chain
	queue   []finished // in the order they were finished, which is the order they expire
	byID    map[storage.Key]map[string]*storage.Entry
	byHash  map[chainHash]finished
	retries map[senderID]*storage.Entry
}

// New returns an empty store.
func New(options Options) storage.Storage {
	s := &store{
		retention: options.Retention,
		shards:    make([]shard, options.Shards),
		byID:      map[storage.Key]map[string]*storage.Entry{},
		byHash:    map[chainHash]finished{},
		retries:   map[senderID]*storage.Entry{},
	}
	for i := range s.shards {
		s.shards[i].table = live.Table{}
	}
	return s
}

// lock also expires old operations, which spares the store a goroutine.
func (s *store) lock() {
	s.mu.Lock()
	for len(s.queue) > 0 && time.Since(s.queue[0].entry.FinalAt) > s.retention {
		old := s.queue[0]
		s.queue[0] = finished{}
		s.queue = s.queue[1:]
		delete(s.byID[old.key], old.entry.ID)
		if original := (senderID{old.key, old.entry.RetryOf}); s.retries[original] == old.entry {
			delete(s.retries, original)
		}
		for _, attempt := range old.entry.Attempts {
			delete(s.byHash, chainHash{old.key.Chain, attempt.Hash})
		}
	}
}

func (s *store) Shards() int { return len(s.shards) }

type claim struct {
	store *store
	shard *shard
}

func (s *store) Claim(_ context.Context, number int) (storage.Claim, []storage.Live, error) {
	s.lock()
	defer s.mu.Unlock()
	shard := &s.shards[number]
	shard.owner = &claim{s, shard}
	return shard.owner, shard.table.Senders(), nil
}

func (c *claim) Commit(_ context.Context, changes []storage.Change) error {
	c.store.lock()
	defer c.store.mu.Unlock()
	if c.shard.owner != c {
		return storage.ErrFenced
	}
	for _, change := range changes {
		c.shard.table.Apply(change)
		for _, entry := range change.Finish {
			c.store.retain(finished{change.Key, entry})
		}
	}
	return nil
}

func (s *store) retain(f finished) {
	if s.byID[f.key] == nil {
		s.byID[f.key] = map[string]*storage.Entry{}
	}
	if s.byID[f.key][f.entry.ID] != nil {
		return
	}
	s.byID[f.key][f.entry.ID] = f.entry
	for _, attempt := range f.entry.Attempts {
		s.byHash[chainHash{f.key.Chain, attempt.Hash}] = f
	}
	if f.entry.RetryOf != "" {
		s.retries[senderID{f.key, f.entry.RetryOf}] = f.entry
	}
	s.queue = append(s.queue, f)
}

func (s *store) FindByID(_ context.Context, key storage.Key, id string) (*storage.Entry, error) {
	s.lock()
	defer s.mu.Unlock()
	if entry := s.byID[key][id]; entry != nil {
		return entry, nil
	}
	return nil, storage.ErrNotFound
}

func (s *store) FindRetry(_ context.Context, key storage.Key, id string) (*storage.Entry, error) {
	s.lock()
	defer s.mu.Unlock()
	if entry := s.retries[senderID{key, id}]; entry != nil {
		return entry, nil
	}
	return nil, storage.ErrNotFound
}

func (s *store) FindByHash(_ context.Context, chain uint64, hash common.Hash) (storage.Key, *storage.Entry, error) {
	s.lock()
	defer s.mu.Unlock()
	if f, ok := s.byHash[chainHash{chain, hash}]; ok {
		return f.key, f.entry, nil
	}
	return storage.Key{}, nil, storage.ErrNotFound
}

func (s *store) List(_ context.Context, key storage.Key, query storage.Query) ([]*storage.Entry, error) {
	s.lock()
	entries := slices.Collect(maps.Values(s.byID[key]))
	s.mu.Unlock()
	entries = slices.DeleteFunc(entries, func(e *storage.Entry) bool {
		return !query.Matches(e.Nonce, e.State, e.CreatedAt)
	})
	slices.SortFunc(entries, func(a, b *storage.Entry) int { return cmp.Compare(b.Nonce, a.Nonce) })
	return entries[:min(len(entries), query.Limit)], nil
}

func (s *store) Retained() int {
	s.lock()
	defer s.mu.Unlock()
	return len(s.queue)
}

func (s *store) Chains(context.Context) ([]storage.Chain, error) {
	s.lock()
	defer s.mu.Unlock()
	return slices.Clone(s.chains), nil
}

func (s *store) BindChain(_ context.Context, chain storage.Chain) (storage.Chain, error) {
	s.lock()
	defer s.mu.Unlock()
	for _, known := range s.chains {
		if known.ID == chain.ID {
			return known, nil
		}
	}
	s.chains = append(s.chains, chain)
	return chain, nil
}

func (s *store) Close() error { return nil }
