package redis

import (
	"context"
	"errors"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	goredis "github.com/redis/go-redis/v9"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

// step is how many operations a listing or an expiry reads at once.
const step = 500

func (s *store) Retained() int { return int(s.retained.Load()) }

func (s *store) countRetained(ctx context.Context) error {
	count, err := s.client.ZCard(ctx, expiryKey).Result()
	if err == nil {
		s.retained.Store(count)
	}
	return err
}

func found(reply *goredis.StringCmd) (string, error) {
	if errors.Is(reply.Err(), goredis.Nil) {
		return "", storage.ErrNotFound
	}
	return reply.Result()
}

func foundEntry(reply *goredis.StringCmd) (*storage.Entry, error) {
	data, err := found(reply)
	if err != nil {
		return nil, err
	}
	return codec.Decode[*storage.Entry]([]byte(data), "a finished operation")
}

func (s *store) FindByID(ctx context.Context, key storage.Key, id string) (*storage.Entry, error) {
	// In this order, an operation that shrinks between the two is still found.
	pipe, digest := s.client.Pipeline(), key.DigestID(id)
	whole, short := pipe.HGet(ctx, finishedKey(key), id), pipe.HGet(ctx, shortsKey, string(digest[:]))
	_, _ = pipe.Exec(ctx) // each command has its own error
	if entry, err := foundEntry(whole); !errors.Is(err, storage.ErrNotFound) {
		return entry, err
	}
	return foundExpired(id, string(digest[:]), short)
}

func (s *store) FindRetry(ctx context.Context, key storage.Key, id string) (*storage.Entry, error) {
	retry, err := found(s.client.HGet(ctx, retriesKey(key), id))
	if errors.Is(err, storage.ErrNotFound) {
		return s.findExpiredRetry(ctx, key.DigestRetry(id))
	}
	if err != nil {
		return nil, err
	}
	return s.FindByID(ctx, key, retry)
}

func (s *store) FindByHash(ctx context.Context, chain uint64, hash common.Hash) (storage.Key, *storage.Entry, error) {
	name, err := found(s.client.HGet(ctx, hashesKey, hashName(chain, hash)))
	if err != nil {
		return storage.Key{}, nil, err
	}
	key, id, err := parseName(name)
	if err != nil {
		return key, nil, err
	}
	entry, err := foundEntry(s.client.HGet(ctx, finishedKey(key), id))
	return key, entry, err
}

// findAll leaves nil for an operation that has expired meanwhile.
func (s *store) findAll(ctx context.Context, names []string) ([]*storage.Entry, error) {
	pipe, replies := s.client.Pipeline(), make([]*goredis.StringCmd, len(names))
	for i, name := range names {
		key, id, err := parseName(name)
		if err != nil {
			return nil, err
		}
		replies[i] = pipe.HGet(ctx, finishedKey(key), id)
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	entries := make([]*storage.Entry, len(names))
	for i, reply := range replies {
		var err error
		if entries[i], err = foundEntry(reply); err != nil && !errors.Is(err, storage.ErrNotFound) {
			return nil, err
		}
	}
	return entries, nil
}

func (s *store) List(ctx context.Context, key storage.Key, query storage.Query) ([]*storage.Entry, error) {
	below := pageStart(query)
	var names []string
	for more := true; more && len(names) < query.Limit; {
		summaries, err := s.client.ZRangeArgs(ctx, goredis.ZRangeArgs{Key: listingKey(key, !query.Slotless), Start: below, Stop: "-", ByLex: true, Rev: true, Count: step}).Result()
		if err != nil {
			return nil, err
		}
		for _, text := range summaries {
			id, matches, err := matchSummary(text, query)
			if err != nil {
				return nil, err
			}
			if below = "(" + text; matches && len(names) < query.Limit {
				names = append(names, operationName(key, id))
			}
		}
		more = len(summaries) == step
	}
	entries, err := s.findAll(ctx, names)
	return slices.DeleteFunc(entries, func(entry *storage.Entry) bool { return entry == nil }), err
}
