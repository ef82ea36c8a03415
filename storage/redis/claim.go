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
// FORGET is a command of our own: it removes a sender's record if both of its hashes of live records are empty.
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
	elseif redis.call('EXISTS', ARGV[at + 2], ARGV[at + 3]) == 0 then
		redis.call('HDEL', ARGV[at + 4], ARGV[at + 5])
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

// senderReplies are the parts of one sender or group, which are read in one transaction.
type senderReplies struct {
	key               storage.Key
	record            *goredis.StringCmd
	entries, slotless *goredis.StringSliceCmd
}

func (s *store) loadSenders(ctx context.Context, shard int, names []string) (senders []storage.Live, err error) {
	replies := make([]senderReplies, len(names))
	var hashes []string
	for i, name := range names {
		if replies[i].key, _, err = parseName(name); err != nil {
			return nil, err
		}
		hashes = append(hashes, pendingKey(replies[i].key), slotlessKey(replies[i].key))
	}
	size, err := sizeScript.Run(ctx, s.client, hashes).Int()
	if err != nil {
		return nil, err
	}
	tx := s.clientFor(ctx, size).TxPipeline()
	for i, name := range names {
		replies[i].record = tx.HGet(ctx, sendersKey(shard), name)
		replies[i].entries = tx.HVals(ctx, pendingKey(replies[i].key))
		replies[i].slotless = tx.HVals(ctx, slotlessKey(replies[i].key))
	}
	_, _ = tx.Exec(ctx) // each command has its own error, and a sender that has gone since is none
	for _, reply := range replies {
		if errors.Is(reply.record.Err(), goredis.Nil) {
			continue
		}
		live, err := reply.decode()
		if err != nil {
			return nil, err
		}
		senders = append(senders, live)
	}
	return senders, nil
}

func (r senderReplies) decode() (live storage.Live, err error) {
	live.Key = r.key
	name := senderName(r.key)
	if err := r.record.Err(); err != nil {
		return live, err
	}
	if live.Sender, err = codec.Decode[storage.Sender]([]byte(r.record.Val()), "the record of "+name); err != nil {
		return live, err
	}
	if live.Entries, err = decodeAll[storage.Entry](r.entries, "an entry of "+name); err != nil {
		return live, err
	}
	if live.Slotless, err = decodeAll[storage.Operation](r.slotless, "an operation of "+name); err != nil {
		return live, err
	}
	slices.SortFunc(live.Entries, func(a, b *storage.Entry) int { return cmp.Compare(a.Nonce, b.Nonce) })
	slices.SortFunc(live.Slotless, storage.CompareAge)
	return live, nil
}

func decodeAll[T storage.Entry | storage.Operation](reply *goredis.StringSliceCmd, what string) (records []*T, err error) {
	for _, data := range reply.Val() {
		record, err := codec.Decode[*T]([]byte(data), what)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, reply.Err()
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
	for entries := range slices.Chunk(change.Put, step) {
		// Any of them may have been slotless until now.
		removal := commands{"HDEL", slotlessKey(key)}
		for _, entry := range entries {
			removal = append(removal, entry.ID)
		}
		args.add(removal...)
	}
	for _, operation := range change.PutSlotless {
		args.add("HSET", slotlessKey(key), operation.ID, codec.Encode(operation))
	}
	for _, entry := range change.Finished() {
		if entry.HasSlot() {
			args.add("HDEL", pendingKey(key), entry.Nonce)
		} else {
			args.add("HDEL", slotlessKey(key), entry.ID)
		}
		args.add("HSET", finishedKey(key), entry.ID, codec.Encode(entry))
		args.add("ZADD", listingKey(key, entry.HasSlot()), 0, summary(entry))
		args.add("ZADD", expiryKey, entry.FinalAt.UnixMicro(), operationName(key, entry.ID))
		for _, attempt := range key.Indexed(entry) {
			args.add("HSET", hashesKey, hashName(key.Chain, attempt.Hash), operationName(key, entry.ID))
		}
		if entry.RetryOf != "" {
			args.add("HSET", retriesKey(key), entry.RetryOf, entry.ID)
		}
	}
	if change.Sender.IsZero() {
		args.add("FORGET", pendingKey(key), slotlessKey(key), sendersKey(c.shard), senderName(key))
	}
}
