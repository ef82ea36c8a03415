package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

const (
	// loadStep is how many senders are read in one transaction.
	loadStep = 500
	// argumentBytes is about the size of a key's name.
	argumentBytes = 64
)

// commitScript takes the owner, the count of commits, and then commands, each led by its length.
// Redis checks its memory only at a script's first write, so the count goes first: that write can be refused.
var commitScript = goredis.NewScript(`
local shard = redis.call('HMGET', KEYS[1], 'owner', 'commits')
if shard[1] ~= ARGV[1] or shard[2] ~= ARGV[2] then return redis.error_reply('FENCED by a later claim') end
if #ARGV > 2 then redis.call('HINCRBY', KEYS[1], 'commits', 1) end
local at = 3
while at <= #ARGV do
	local last = at + tonumber(ARGV[at])
	if ARGV[at + 1] ~= 'FORGET' then
		redis.call(unpack(ARGV, at + 1, last))
	elseif redis.call('EXISTS', ARGV[at + 2]) == 0 then
		redis.call('HDEL', ARGV[at + 3], ARGV[at + 4])
	end
	at = last + 1
end
return redis.call('ZCARD', KEYS[2])`)

// sizeScript adds up the bytes in the values of those hashes.
var sizeScript = goredis.NewScript(`
local size = 0
for _, key in ipairs(KEYS) do
	for _, field in ipairs(redis.call('HKEYS', key)) do size = size + redis.call('HSTRLEN', key, field) end
end
return size`)

// commands is a script's arguments, in the form that the client takes.
type commands []any

func (c *commands) add(command ...any) { *c = append(append(*c, len(command)), command...) }

// size counts the records' bytes, and argumentBytes for each other argument.
func (c *commands) size() (size int) {
	for _, argument := range *c {
		record, _ := argument.([]byte)
		size += max(len(record), argumentBytes)
	}
	return size
}

type claim struct {
	store   *store
	shard   int
	owner   string
	commits uint64
}

func (s *store) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	c := &claim{store: s, shard: shard, owner: rand.Text()}
	tx := s.client.TxPipeline()
	tx.HSet(ctx, shardKey(shard), "owner", c.owner)
	commits := tx.HIncrBy(ctx, shardKey(shard), "commits", 0)
	if _, err := tx.Exec(ctx); err != nil {
		return nil, nil, err
	}
	c.commits = uint64(commits.Val())
	live, err := s.Load(ctx, shard)
	if err != nil {
		return nil, nil, err
	}
	// What was read is whole only if nobody else has committed meanwhile.
	return c, live, c.Commit(ctx, nil)
}

func (s *store) Load(ctx context.Context, shard int) ([]storage.Live, error) {
	names, err := s.client.HKeys(ctx, sendersKey(shard)).Result()
	if err != nil {
		return nil, err
	}
	senders, err := s.loadPayers(ctx, shard)
	if err != nil {
		return nil, err
	}
	for step := range slices.Chunk(names, loadStep) {
		loaded, err := s.loadSenders(ctx, shard, step)
		if err != nil {
			return nil, err
		}
		senders = append(senders, loaded...)
		storage.Progress(ctx)
	}
	return senders, nil
}

func (s *store) loadPayers(ctx context.Context, shard int) (payers []storage.Live, err error) {
	records, err := s.client.HGetAll(ctx, payersKey(shard)).Result()
	if err != nil {
		return nil, err
	}
	for name, data := range records {
		var live storage.Live
		if live.Key, _, err = parseName(name); err != nil {
			return nil, err
		}
		if live.Payer, err = codec.Decode[storage.PayerShare]([]byte(data), "the record of "+name); err != nil {
			return nil, err
		}
		payers = append(payers, live)
	}
	return payers, nil
}

func (s *store) loadSenders(ctx context.Context, shard int, names []string) (senders []storage.Live, err error) {
	keys, records, entries := make([]storage.Key, len(names)), make([]*goredis.StringCmd, len(names)), make([]*goredis.StringSliceCmd, len(names))
	hashes := make([]string, len(names))
	for i, name := range names {
		if keys[i], _, err = parseName(name); err != nil {
			return nil, err
		}
		hashes[i] = pendingKey(keys[i])
	}
	size, err := sizeScript.Run(ctx, s.client, hashes).Int()
	if err != nil {
		return nil, err
	}
	tx := s.clientFor(ctx, size).TxPipeline()
	for i, name := range names {
		records[i], entries[i] = tx.HGet(ctx, sendersKey(shard), name), tx.HVals(ctx, hashes[i])
	}
	_, _ = tx.Exec(ctx) // each command has its own error, and a sender that has gone since is none
	for i, key := range keys {
		if errors.Is(records[i].Err(), goredis.Nil) {
			continue
		}
		if err := cmp.Or(records[i].Err(), entries[i].Err()); err != nil {
			return nil, err
		}
		live := storage.Live{Key: key}
		if live.Sender, err = codec.Decode[storage.Sender]([]byte(records[i].Val()), "the record of "+names[i]); err != nil {
			return nil, err
		}
		for _, data := range entries[i].Val() {
			entry, err := codec.Decode[*storage.Entry]([]byte(data), "an entry of "+names[i])
			if err != nil {
				return nil, err
			}
			live.Entries = append(live.Entries, entry)
		}
		slices.SortFunc(live.Entries, func(a, b *storage.Entry) int { return cmp.Compare(a.Nonce, b.Nonce) })
		senders = append(senders, live)
	}
	return senders, nil
}

func (c *claim) Commits() uint64 { return c.commits }

func (c *claim) Commit(ctx context.Context, changes []storage.Change) error {
	if err := storage.CheckChanges(changes...); err != nil {
		return err
	}
	args := commands{c.owner, c.commits}
	for _, change := range changes {
		if change.Key.Kind == storage.KindPayer {
			c.writePayer(&args, change)
		} else {
			c.writeSender(&args, change)
		}
	}
	retained, err := commitScript.Run(ctx, c.store.clientFor(ctx, args.size()), []string{shardKey(c.shard), expiryKey}, args...).Int64()
	if err != nil {
		c.owner = "" // spent
		if strings.Contains(err.Error(), "FENCED") {
			return storage.ErrFenced
		}
		return err
	}
	c.commits += uint64(min(len(changes), 1))
	c.store.retained.Store(retained)
	storage.Progress(ctx)
	return nil
}

func (c *claim) writePayer(args *commands, change storage.Change) {
	if change.Payer.IsZero() {
		args.add("HDEL", payersKey(c.shard), senderName(change.Key))
	} else {
		args.add("HSET", payersKey(c.shard), senderName(change.Key), codec.Encode(change.Payer))
	}
}

func (c *claim) writeSender(args *commands, change storage.Change) {
	key := change.Key
	args.add("HSET", sendersKey(c.shard), senderName(key), codec.Encode(change.Sender))
	for _, entry := range change.Put {
		args.add("HSET", pendingKey(key), entry.Nonce, codec.Encode(entry))
	}
	for _, nonce := range change.Delete {
		args.add("HDEL", pendingKey(key), nonce)
	}
	for _, entry := range change.Finish {
		args.add("HDEL", pendingKey(key), entry.Nonce)
		args.add("HSET", finishedKey(key), entry.ID, codec.Encode(entry))
		args.add("ZADD", noncesKey(key), 0, summary(entry))
		args.add("ZADD", expiryKey, entry.FinalAt.UnixMicro(), operationName(key, entry.ID))
		for _, attempt := range entry.Attempts {
			args.add("HSET", hashesKey, hashName(key.Chain, attempt.Hash), operationName(key, entry.ID))
		}
		if entry.RetryOf != "" {
			args.add("HSET", retriesKey(key), entry.RetryOf, entry.ID)
		}
	}
	if change.Sender.IsZero() {
		args.add("FORGET", pendingKey(key), sendersKey(c.shard), senderName(key))
	}
}
