package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/expiry"
)

// retryField is empty for an operation that is no retry.
func retryField(short storage.Short) []byte {
	if short.RetryOf == (storage.RetryDigest{}) {
		return []byte{}
	}
	return short.RetryOf[:]
}

// shortValue is the length of the retry's digest, that digest, and the outcome.
func shortValue(short storage.Short) []byte {
	retry := retryField(short)
	return slices.Concat([]byte{byte(len(retry))}, retry, short.Outcome)
}

func parseShort(field, value string) (short storage.Short, err error) {
	if len(field) != len(short.ID) || value == "" || len(value) <= int(value[0]) {
		return short, fmt.Errorf("%w: %s holds something other than a short record", storage.ErrDamaged, shortsKey)
	}
	end := 1 + int(value[0])
	copy(short.ID[:], field)
	copy(short.RetryOf[:], value[1:end])
	short.Outcome = []byte(value[end:])
	return short, nil
}

func foundExpired(id, field string, reply *goredis.StringCmd) (*storage.Entry, error) {
	value, err := found(reply)
	if err != nil {
		return nil, err
	}
	short, err := parseShort(field, value)
	if err != nil {
		return nil, err
	}
	return storage.ExpiredEntry(id, short.Outcome)
}

func (s *store) findExpiredRetry(ctx context.Context, original storage.RetryDigest) (*storage.Entry, error) {
	field, err := found(s.client.HGet(ctx, shortRetriesKey, string(original[:])))
	if err != nil {
		return nil, err
	}
	return foundExpired("", field, s.client.HGet(ctx, shortsKey, field))
}

func (s *store) Shorts(ctx context.Context, visit func([]storage.Short) error) error {
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		pairs, next, err := s.client.HScan(ctx, shortsKey, cursor, "", step).Result()
		shorts := make([]storage.Short, len(pairs)/2)
		for i := 0; err == nil && i < len(shorts); i++ {
			shorts[i], err = parseShort(pairs[2*i], pairs[2*i+1])
		}
		if err == nil {
			err = visit(shorts)
		}
		if cursor = next; err != nil {
			return err
		}
	}
	return nil
}

func (s *store) AddShorts(ctx context.Context, shorts []storage.Short) error {
	tx := s.client.TxPipeline()
	for _, short := range shorts {
		tx.HSet(ctx, shortsKey, short.ID[:], shortValue(short))
		if retry := retryField(short); len(retry) > 0 {
			tx.HSet(ctx, shortRetriesKey, retry, short.ID[:])
		}
	}
	_, err := tx.Exec(ctx)
	return err
}

// shrinkScript is atomic. A removal comes first, since a full server refuses a script that begins by adding, and shrinking is what frees it.
var shrinkScript = goredis.NewScript(`
local expiry, finished, listing, retries, hashes, shorts, shortRetries = unpack(KEYS)
local name, id, summary, retryOf, digest, short, retryDigest = unpack(ARGV, 1, 7)
if redis.call('ZREM', expiry, name) == 0 then return 0 end
redis.call('HSET', shorts, digest, short)
if retryDigest ~= '' then redis.call('HSET', shortRetries, retryDigest, digest) end
redis.call('HDEL', finished, id)
redis.call('ZREM', listing, summary)
if redis.call('HGET', retries, retryOf) == id then redis.call('HDEL', retries, retryOf) end
for i = 8, #ARGV do redis.call('HDEL', hashes, ARGV[i]) end
return 1`)

func (s *store) expire(ctx context.Context, finalBefore time.Time) error {
	for {
		names, err := s.client.ZRangeArgs(ctx, goredis.ZRangeArgs{
			Key: expiryKey, Start: "-inf", Stop: "(" + strconv.FormatInt(finalBefore.UnixMicro(), 10), ByScore: true, Count: step,
		}).Result()
		if err != nil {
			return err
		}
		if len(names) == 0 {
			return s.countRetained(ctx)
		}
		if err := s.shrink(ctx, names); err != nil {
			return errors.Join(err, s.countRetained(ctx))
		}
	}
}

func (s *store) shrink(ctx context.Context, names []string) error {
	entries, err := s.findAll(ctx, names)
	if err != nil {
		return err
	}
	pipe := s.client.Pipeline()
	for i, entry := range entries {
		if entry == nil { // another member was first
			pipe.ZRem(ctx, expiryKey, names[i])
			continue
		}
		key, id, _ := parseName(names[i]) // findAll has parsed it
		short := storage.Shrink(key, entry)
		args := commands{names[i], id, summary(entry), entry.RetryOf, short.ID[:], shortValue(short), retryField(short)}
		for _, attempt := range key.Indexed(entry) {
			args = append(args, hashName(key.Chain, attempt.Hash))
		}
		shrinkScript.Eval(ctx, pipe, []string{expiryKey, finishedKey(key), listingKey(key, entry.HasSlot()), retriesKey(key), hashesKey, shortsKey, shortRetriesKey}, args...)
	}
	if err := expiry.Announce(ctx, s, slices.DeleteFunc(entries, func(entry *storage.Entry) bool { return entry == nil })); err != nil {
		return err
	}
	_, err = pipe.Exec(ctx)
	return err
}
