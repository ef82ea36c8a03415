package redis

import (
	"context"
	"strconv"

	goredis "github.com/redis/go-redis/v9"

	"github.com/dispatcher/dispatcher/storage/internal/migration"
)

// fenceScript takes pairs of an old key and a new one, and leaves a string in each old key's place. Format 1 begins every
// claim, commit and expiry with one of those keys, and so fails on its type. The first write is one that a full server refuses.
var fenceScript = goredis.NewScript(`
redis.call('SET', KEYS[1], redis.call('GET', KEYS[1]))
for i = 2, #KEYS, 2 do
	local kind = redis.call('TYPE', KEYS[i]).ok
	if kind ~= 'string' and kind ~= 'none' then redis.call('RENAME', KEYS[i], KEYS[i + 1]) end
	redis.call('SET', KEYS[i], 'moved to ' .. KEYS[i + 1])
end
return 1`)

func (s *store) Migrate(ctx context.Context) error {
	if err := migration.Run(ctx, s, s.log, migration.Steps{Fence: s.fenceFormat1}); err != nil {
		return err
	}
	return s.countRetained(ctx)
}

func (s *store) fenceFormat1(ctx context.Context) error {
	keys := []string{manifestKey, "dispatcher:expiry", expiryKey}
	for shard := range s.shards {
		keys = append(keys, "dispatcher:shard:"+strconv.Itoa(shard), shardKey(shard))
	}
	return fenceScript.Run(ctx, s.client, keys).Err()
}
