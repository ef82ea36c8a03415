package actors

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	claimTimeout = time.Minute
	reclaimPause = 500 * time.Millisecond
	// stalledAfter is how long a commit may take before the shard turns requests away.
	stalledAfter = 2 * time.Second
)

// shard holds one tenure after another. When a commit fails its outcome is unknown, so
// everything in memory is dropped, and a new claim learns the truth from the store.
type shard struct {
	member *Member
	number int
	tenure atomic.Pointer[tenure]
}

// serving returns the current tenure, or nil while storage is failing.
func (s *shard) serving() *tenure {
	t := s.tenure.Load()
	if t == nil {
		return nil
	}
	if started := t.committingSince.Load(); started != nil && time.Since(*started) > stalledAfter {
		return nil
	}
	return t
}

func (s *shard) run(running context.Context, t *tenure) {
	log := s.member.config.Logger.With("shard", s.number)
	for {
		err := t.run()
		s.tenure.Store(nil)
		for err != nil {
			if running.Err() != nil {
				return
			}
			log.Error("the shard is out of service until it can be claimed again", "error", err)
			select {
			case <-running.Done():
				return
			case <-time.After(reclaimPause):
			}
			t, err = s.claim(running, running, false)
		}
		s.install(t)
		log.Info("the shard is back in service")
	}
}

// claim loads the shard for a tenure that lasts no longer than running.
func (s *shard) claim(ctx, running context.Context, clearPool bool) (*tenure, error) {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	claim, senders, err := s.member.config.Storage.Claim(ctx, s.number)
	if err != nil {
		return nil, err
	}
	if clearPool {
		if err := dropWalletEntries(ctx, claim, senders); err != nil {
			return nil, err
		}
	}
	var served []storage.Live
	for _, live := range senders {
		if s.member.chains[live.Key.Chain] != nil {
			served = append(served, live)
		} else if slices.ContainsFunc(live.Entries, (*storage.Entry).IsOperation) {
			return nil, fmt.Errorf("%s has unfinished operations on chain %d, which is not configured: put that chain back until they are final",
				live.Key.Address, live.Key.Chain)
		}
	}
	return newTenure(running, s, claim, served), nil
}

func dropWalletEntries(ctx context.Context, claim storage.Claim, senders []storage.Live) error {
	var changes []storage.Change
	for i, live := range senders {
		change := storage.Change{Key: live.Key, Sender: live.Sender}
		senders[i].Entries = slices.DeleteFunc(live.Entries, func(entry *storage.Entry) bool {
			if !entry.IsOperation() {
				change.Delete = append(change.Delete, entry.Nonce)
			}
			return !entry.IsOperation()
		})
		if len(change.Delete) > 0 {
			changes = append(changes, change)
		}
	}
	return claim.Commit(ctx, changes)
}

// install starts an actor for every stored sender and every configured one, and opens the shard to requests.
func (s *shard) install(t *tenure) {
	s.member.view.replace(func(key storage.Key) bool { return s.member.shardOf(key) == s }, t.loaded)
	t.mu.Lock()
	for _, live := range t.loaded {
		t.spawn(live)
	}
	t.loaded = nil
	for _, chain := range s.member.chains {
		for address := range chain.signers {
			key := storage.Key{Chain: chain.ID, Address: address}
			if s.member.shardOf(key) == s && t.actors[key] == nil {
				t.spawn(storage.Live{Key: key})
			}
		}
	}
	t.mu.Unlock()
	s.tenure.Store(t)
	t.tick(func(*senderActor) bool { return true })
}
