package members

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

var errStoreAway = errors.New("the store is away")

// server is the store that all processes share. It shows the checker each commit that lands, in their order.
type server struct {
	storage.Storage
	w *world

	mu sync.Mutex
	// latest is each shard's newest claim, and claimant the node that made it.
	latest   map[int]storage.Claim
	claimant map[int]*node
}

// remoteStore is one process's connection to the server.
type remoteStore struct {
	*server
	process *process
}

// travel is the way to the server or back.
func (s remoteStore) travel(ctx context.Context) error {
	node := s.process.node
	delay := s.w.dice.upTo(4*time.Millisecond) + s.process.frozenFor()
	if node.suffers(badStore) && s.w.dice.oneIn(4) {
		delay += s.w.dice.upTo(4 * time.Second)
	}
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.process.dead.Load() || node.suffers(noStore) || (node.suffers(badStore) && s.w.dice.oneIn(6)) {
		return errStoreAway
	}
	return nil
}

func roundTrip[T any](ctx context.Context, s remoteStore, work func() (T, error)) (result T, err error) {
	if err := s.travel(ctx); err != nil {
		return result, err
	}
	done, err := work()
	if err := s.travel(ctx); err != nil {
		return result, err
	}
	return done, err
}

func (s remoteStore) Manifest(ctx context.Context, change func(*storage.Manifest) error) (storage.Manifest, error) {
	return roundTrip(ctx, s, func() (storage.Manifest, error) { return s.Storage.Manifest(ctx, change) })
}

func (s remoteStore) FindByID(ctx context.Context, key storage.Key, id string) (*storage.Entry, error) {
	return roundTrip(ctx, s, func() (*storage.Entry, error) { return s.Storage.FindByID(ctx, key, id) })
}

func (s remoteStore) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	var stored []storage.Live
	claim, err := roundTrip(ctx, s, func() (claim storage.Claim, err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if before := s.process.node.beforeClaim; before != nil {
			before()
		}
		if last := s.claimant[shard]; last != nil && last != s.process.node {
			s.w.count("a shard changes hands")
		}
		claim, stored, err = s.Storage.Claim(ctx, shard)
		s.latest[shard] = claim
		s.claimant[shard] = s.process.node
		s.process.node.claims.Add(1)
		return &remoteClaim{store: s, shard: shard, claim: claim, commits: claim.Commits()}, err
	})
	return claim, stored, err
}

type remoteClaim struct {
	store   remoteStore
	shard   int
	claim   storage.Claim
	commits uint64
}

func (c *remoteClaim) Commits() uint64 { return c.commits }

func (c *remoteClaim) Commit(ctx context.Context, changes []storage.Change) error {
	w := c.store.w
	if err := c.store.travel(ctx); err != nil {
		// A commit that its sender has given up on may still be on its way.
		if len(changes) > 0 && w.dice.oneIn(2) {
			w.count("a commit arrives after it has failed")
			time.AfterFunc(w.dice.upTo(3*time.Second), func() { _, _ = c.land(changes) })
		}
		return err
	}
	commits, err := c.land(changes)
	if p := c.store.process; err == nil && len(changes) > 0 {
		switch {
		case p.node.suffers(crash):
			w.count("a member dies between a commit and its reply")
			p.dead.Store(true)
		case p.node.suffers(badStore) && w.dice.oneIn(3):
			w.count("a commit's reply is lost")
			return errStoreAway
		}
	}
	if err := c.store.travel(ctx); err != nil {
		return err
	}
	c.commits = commits
	return err
}

func (c *remoteClaim) land(changes []storage.Change) (commits uint64, err error) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	claim := c.claim
	if s.w.unfenced {
		claim = s.latest[c.shard]
	}
	if err = claim.Commit(context.Background(), changes); err == nil {
		s.w.checker.committed(changes)
	} else if errors.Is(err, storage.ErrFenced) && len(changes) > 0 {
		s.w.count("a deposed owner's change is fenced")
	}
	return claim.Commits(), err
}
