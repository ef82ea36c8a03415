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
	"github.com/dispatcher/dispatcher/storage/internal/manifest"
)

// Options configures a store.
type Options struct {
	Shards int
	// Retention is how long an operation stays whole after it became final.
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
	owner   *claim
	commits uint64
	table   live.Table
}

type store struct {
	retention time.Duration

	mu       sync.Mutex
	shards   []shard
	manifest []byte
	queue    []finished // in the order they were finished, which is the order they expire
	byID     map[storage.Key]map[string]*storage.Entry
	byHash   map[chainHash]finished
	retries  map[senderID]*storage.Entry

	shorts       map[storage.IDDigest]storage.Short
	shortRetries map[storage.RetryDigest]storage.Short
}

// New returns an empty store.
func New(options Options) storage.Storage {
	s := &store{
		retention: options.Retention,
		shards:    make([]shard, options.Shards),
		byID:      map[storage.Key]map[string]*storage.Entry{},
		byHash:    map[chainHash]finished{},
		retries:   map[senderID]*storage.Entry{},

		shorts:       map[storage.IDDigest]storage.Short{},
		shortRetries: map[storage.RetryDigest]storage.Short{},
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
		s.keep(storage.Shrink(old.key, old.entry))
		// The manifest is our own, and is swapped under the lock, so this cannot fail.
		_, _ = s.updateManifest(context.Background(), func(m *storage.Manifest) error {
			m.NoteExpired(old.entry)
			return nil
		})
		delete(s.byID[old.key], old.entry.ID)
		if original := (senderID{old.key, old.entry.RetryOf}); s.retries[original] == old.entry {
			delete(s.retries, original)
		}
		for _, attempt := range old.key.Indexed(old.entry) {
			delete(s.byHash, chainHash{old.key.Chain, attempt.Hash})
		}
	}
}

func (s *store) keep(short storage.Short) {
	s.shorts[short.ID] = short
	if short.RetryOf != (storage.RetryDigest{}) {
		s.shortRetries[short.RetryOf] = short
	}
}

func (s *store) Shorts(_ context.Context, visit func([]storage.Short) error) error {
	s.lock()
	shorts := slices.Collect(maps.Values(s.shorts))
	s.mu.Unlock()
	return visit(shorts)
}

func (s *store) AddShorts(_ context.Context, shorts []storage.Short) error {
	s.lock()
	defer s.mu.Unlock()
	for _, short := range shorts {
		s.keep(short)
	}
	return nil
}

func (s *store) Migrate(context.Context) error { return nil }

func (s *store) Shards() int { return len(s.shards) }

type claim struct {
	store   *store
	shard   *shard
	commits uint64
}

func (s *store) Claim(_ context.Context, number int) (storage.Claim, []storage.Live, error) {
	s.lock()
	defer s.mu.Unlock()
	shard := &s.shards[number]
	shard.owner = &claim{s, shard, shard.commits}
	return shard.owner, shard.table.Senders(), nil
}

func (s *store) Load(_ context.Context, number int) ([]storage.Live, error) {
	s.lock()
	defer s.mu.Unlock()
	return s.shards[number].table.Senders(), nil
}

func (c *claim) Commits() uint64 { return c.commits }

func (c *claim) Commit(_ context.Context, changes []storage.Change) error {
	if err := storage.CheckChanges(changes...); err != nil {
		return err
	}
	c.store.lock()
	defer c.store.mu.Unlock()
	if c.shard.owner != c {
		return storage.ErrFenced
	}
	c.commits += uint64(min(len(changes), 1))
	c.shard.commits = c.commits
	for _, change := range changes {
		c.shard.table.Apply(change)
		for _, entry := range change.Finished() {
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
	for _, attempt := range f.key.Indexed(f.entry) {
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
	if short, ok := s.shorts[key.DigestID(id)]; ok {
		return storage.ExpiredEntry(id, short.Outcome)
	}
	return nil, storage.ErrNotFound
}

func (s *store) FindRetry(_ context.Context, key storage.Key, id string) (*storage.Entry, error) {
	s.lock()
	defer s.mu.Unlock()
	if entry := s.retries[senderID{key, id}]; entry != nil {
		return entry, nil
	}
	if short, ok := s.shortRetries[key.DigestRetry(id)]; ok {
		return storage.ExpiredEntry("", short.Outcome)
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
		if e.HasSlot() {
			return !query.Matches(e.Nonce, e.State, e.CreatedAt)
		}
		return !query.MatchesSlotless(&e.Operation)
	})
	slices.SortFunc(entries, func(a, b *storage.Entry) int {
		if query.Slotless {
			return storage.CompareAge(&b.Operation, &a.Operation)
		}
		return cmp.Compare(b.Nonce, a.Nonce)
	})
	return entries[:min(len(entries), query.Limit)], nil
}

func (s *store) Retained() int {
	s.lock()
	defer s.mu.Unlock()
	return len(s.queue)
}

func (s *store) Manifest(ctx context.Context, change func(*storage.Manifest) error) (storage.Manifest, error) {
	s.lock()
	defer s.mu.Unlock()
	return s.updateManifest(ctx, change)
}

func (s *store) updateManifest(ctx context.Context, change func(*storage.Manifest) error) (storage.Manifest, error) {
	swap := func(data []byte) (bool, error) { //nolint:unparam // the type is manifest.Swap
		s.manifest = data
		return true, nil
	}
	return manifest.Update(ctx, func(context.Context) ([]byte, manifest.Swap, error) { return s.manifest, swap, nil }, len(s.shards), change)
}

func (s *store) Close() error { return nil }
