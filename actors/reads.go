package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors/internal/wire"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// An operation leaves the view only after the store can find it. So every read here
// looks in the view first, and then cannot miss an operation that finishes meanwhile.

const (
	// maxAnswerBytes bounds a page of operations and the pool's contents.
	maxAnswerBytes = 2 << 20
)

// get returns an operation once it has reached the stage, or as it stands when the wait is over.
func (s *shardSenders) get(ctx context.Context, key storage.Key, id string, wait Wait) (*storage.Entry, error) {
	timeout := time.NewTimer(wait.Timeout)
	defer timeout.Stop()
	for {
		entry, changed := s.member.view.Operation(key, id, wait.Stage.reachedBy)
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
	return nil, &book.Refusal{Code: book.NotFound, Message: fmt.Sprintf("id: no operation %q is known for this sender", id)}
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
	bare := entry.Clone()
	bare.Outbox = nil
	for i, attempt := range bare.Attempts {
		if except == nil || attempt.Hash != *except {
			bare.Attempts[i].Raw = nil
		}
	}
	return bare
}

func (m *Member) list(ctx context.Context, key storage.Key, query storage.Query) (Page, error) {
	var entries []*storage.Entry
	for _, found := range m.view.Entries(func(k storage.Key) bool { return k == key }) {
		if entry := found.Entry; entry.IsOperation() && query.Matches(entry.Nonce, entry.State, entry.CreatedAt) {
			entries = append(entries, entry)
		}
	}
	limit := query.Limit
	if query.State == "" || query.State.Final() {
		query.Limit++ // one more tells whether another page follows
		finished, err := m.config.Storage.List(ctx, key, query)
		if err != nil {
			return Page{}, err
		}
		// The manifest is read last, since it changes before anything expires.
		if err := m.checkWhole(ctx, query); err != nil {
			return Page{}, err
		}
		entries = append(entries, finished...)
	}
	slices.SortFunc(entries, func(a, b *storage.Entry) int { return cmp.Compare(b.Nonce, a.Nonce) })
	entries = slices.CompactFunc(entries, func(a, b *storage.Entry) bool { return a.Nonce == b.Nonce })

	var page Page
	size := 0
	for _, entry := range entries {
		if page.More = len(page.Entries) == limit || size > maxAnswerBytes; page.More {
			break
		}
		bare := withoutSignedBytes(entry, nil)
		encoded, err := wire.Encode(bare)
		if err != nil {
			return Page{}, err
		}
		// As JSON a page can be four times as large, and an operator's own server may take only 1 MiB.
		if size += len(encoded); len(page.Entries) > 0 && int64(4*size) > m.config.Conn.MaxPayload() {
			page.More = true
			break
		}
		page.Entries = append(page.Entries, bare)
	}
	return page, nil
}

// checkWhole refuses a period from which operations are missing. With no start, a listing claims only the newest before its end.
func (m *Member) checkWhole(ctx context.Context, query storage.Query) error {
	field, earliest := "since", query.Since
	if earliest.IsZero() {
		field = "until"
		earliest = query.Until
	}
	if earliest.IsZero() {
		return nil
	}
	manifest, err := m.config.Storage.Manifest(ctx, nil)
	if err != nil || !earliest.Before(manifest.WholeFrom) {
		return err
	}
	return &book.Refusal{Code: book.InvalidRequest, Message: fmt.Sprintf(
		"%s: history is whole only from %s, because earlier operations have expired: ask for a period that begins then or later", field, manifest.WholeFrom.Format(time.RFC3339))}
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
