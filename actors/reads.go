package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// An operation leaves the view only after the store can find it. So every read here
// looks in the view first, and then cannot miss an operation that finishes meanwhile.

const (
	// maxAnswerBytes bounds a page of operations and the pool's contents.
	maxAnswerBytes = 2 << 20
)

// get returns an operation once it has arrived, or as it stands when the wait is over.
func (s *shardSenders) get(ctx context.Context, key storage.Key, id string, arrived func(*storage.Entry) bool, patience time.Duration) (*storage.Entry, error) {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for {
		entry, changed := s.member.view.Operation(key, id, arrived)
		if entry == nil {
			return s.member.finished(ctx, key, id)
		}
		if changed != nil {
			select {
			case <-changed:
				continue
			case <-s.ownership.Context().Done():
				return nil, ErrNoOwner
			case <-timeout.C:
			case <-ctx.Done():
			}
		}
		return withoutSignedBytes(entry, nil), nil
	}
}

func (m *Member) finished(ctx context.Context, key storage.Key, id string) (*storage.Entry, error) {
	entry, err := m.config.Storage.FindByID(ctx, key, id)
	if !errors.Is(err, storage.ErrNotFound) {
		return entry, err
	}
	owner := "sender"
	if key.Kind == storage.KindGroup {
		owner = "group"
	}
	return nil, book.Refusef(book.NotFound, "id: no operation %q is known for this %s", id, owner)
}

func (m *Member) locate(ctx context.Context, chain uint64, hash common.Hash) (Location, error) {
	found, ok := m.view.Locate(chain, hash)
	if ok {
		if found.Entry != nil {
			found.Entry = withoutSignedBytes(found.Entry, &hash)
		}
		return found, nil
	}
	key, entry, err := m.config.Storage.FindByHash(ctx, chain, hash)
	if errors.Is(err, storage.ErrNotFound) {
		return Location{}, nil
	}
	return Location{Key: key, Entry: entry}, err
}

func withoutSignedBytes(entry *storage.Entry, except *common.Hash) *storage.Entry {
	bare := entry.Own().Clone()
	bare.Outbox = nil
	for i, attempt := range bare.Attempts {
		if except == nil || attempt.Hash != *except {
			bare.Attempts[i].Raw = nil
		}
	}
	return bare
}

func (m *Member) pool(query PoolQuery, shards []int) (Pool, error) {
	var pool Pool
	size := 0
	for _, found := range m.view.Entries(func(key storage.Key) bool {
		return key.Chain == query.Chain && (query.From == nil || key.Address == *query.From) && slices.Contains(shards, m.host.ShardOf(key))
	}) {
		entry := found.Entry
		if entry.State != storage.Sent || entry.Executed || (entry.IsOperation() && !slices.Contains(query.Senders, found.Key.Address)) {
			continue
		}
		status, _ := m.view.Status(found.Key)
		queued := !entry.IsOperation() && entry.Nonce > status.NextNonce
		if queued {
			pool.Queued++
		} else {
			pool.Pending++
		}
		if query.CountOnly {
			continue
		}
		raw := entry.Attempts[len(entry.Attempts)-1].Raw
		if size += len(raw); size > maxAnswerBytes {
			return Pool{}, fmt.Errorf("the pool holds more than the %d MiB that one answer may carry: ask for one address, or for the counts", maxAnswerBytes>>20)
		}
		pool.Transactions = append(pool.Transactions, Pooled{From: found.Key.Address, Raw: raw, Queued: queued})
	}
	return pool, nil
}
