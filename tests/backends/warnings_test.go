package backends

import (
	"fmt"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/redis"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestEachSettingUnderWhichRedisForgetsIsNamed(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ args, words []string }{
		{},
		{[]string{"--appendonly", "no", "--appendfsync", "everysec"}, []string{"set appendonly yes", "set appendfsync always"}},
		{[]string{"--no-appendfsync-on-rewrite", "yes", "--maxmemory-policy", "volatile-ttl"}, []string{"set no-appendfsync-on-rewrite no", "set maxmemory-policy noeviction"}},
		{[]string{"--rename-command", "CONFIG", ""}, []string{"does not show its settings"}},
	} {
		server := h.Redis(t, test.args...)
		warnings := h.Must(redis.Inspect(t.Context(), redis.Options{URL: server.URL(server.Address), Shards: 1}))(t).Warnings
		if expectWords(t, fmt.Sprint(warnings), test.words...); len(warnings) != len(test.words) {
			t.Errorf("%q gives %q", test.args, warnings)
		}
	}
}

func TestEachSettingUnderWhichPostgresForgetsIsNamed(t *testing.T) {
	t.Parallel()
	server := h.Postgres(t, "-c", "fsync=off")
	options, sql := postgres.Options{URL: server.URL(server.Address), Shards: 1, Retention: time.Hour}, server.SQL()
	h.Check(t, h.Must(postgres.Open(t.Context(), options))(t).Close())
	h.Must(sql.Exec(t.Context(), "ALTER ROLE dispatcher SET synchronous_commit = off; ALTER TABLE dispatcher_short_records SET UNLOGGED"))(t)
	expectWords(t, fmt.Sprint(h.Must(postgres.Inspect(t.Context(), options))(t).Warnings),
		"set fsync to on", "set synchronous_commit to on", "ALTER TABLE dispatcher_short_records SET LOGGED")
}
