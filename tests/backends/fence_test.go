package backends

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/redis"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// These tests make the requests with which a member of format 1 begins a claim, a commit and an expiry.

func manifestOfFormat1(t *testing.T) []byte {
	return h.Must(cbor.Marshal(storage.Manifest{Format: 1, Shards: 2, Epoch: time.Now()}))(t)
}

// migrateTogether is what members do that start at once. It returns the commits of shard 0.
func migrateTogether(t *testing.T, open func() (storage.Storage, error)) uint64 {
	var starting errgroup.Group
	stores := make([]storage.Storage, 3)
	for i := range stores {
		stores[i] = h.Must(open())(t)
		t.Cleanup(func() { h.Check(t, stores[i].Close()) })
		if m := h.Must(stores[i].Manifest(t.Context(), nil))(t); m.Format != 1 {
			t.Fatalf("opening the store has made it format %d", m.Format)
		}
	}
	for _, store := range stores {
		starting.Go(func() error { return store.Migrate(t.Context()) })
	}
	h.Check(t, starting.Wait())
	// As if the migration had stopped before its end.
	h.Must(stores[0].Manifest(t.Context(), func(m *storage.Manifest) error {
		m.Migrating = true
		return nil
	}))(t)
	h.Check(t, stores[0].Migrate(t.Context()))
	if m := h.Must(stores[1].Manifest(t.Context(), nil))(t); !m.Current() || stores[0].Retained() != 1 {
		t.Fatalf("the manifest is %+v, and %d are retained", m, stores[0].Retained())
	}
	claim, _, err := stores[0].Claim(t.Context(), 0)
	h.Check(t, err)
	return claim.Commits()
}

func TestAMigrationOfRedisFencesFormat1(t *testing.T) {
	t.Parallel()
	server, ctx := h.Redis(t), t.Context()
	old := goredis.NewClient(&goredis.Options{Addr: server.Address})
	defer func() { h.Check(t, old.Close()) }()
	h.Check(t, old.Set(ctx, "dispatcher:manifest", manifestOfFormat1(t), 0).Err())
	h.Check(t, old.HSet(ctx, "dispatcher:shard:0", "owner", "old", "commits", 5).Err())
	h.Check(t, old.ZAdd(ctx, "dispatcher:expiry", goredis.Z{Score: float64(time.Now().UnixMicro()), Member: "an operation"}).Err())
	if commits := migrateTogether(t, func() (storage.Storage, error) {
		return redis.Open(ctx, redis.Options{URL: server.URL(server.Address), Shards: 2, Retention: time.Hour})
	}); commits != 5 {
		t.Fatalf("%d commits are counted", commits)
	}
	for _, request := range []goredis.Cmder{
		old.HSet(ctx, "dispatcher:shard:0", "owner", "old"), old.HSet(ctx, "dispatcher:shard:1", "owner", "old"),
		old.HMGet(ctx, "dispatcher:shard:0", "owner", "commits"), old.ZScore(ctx, "dispatcher:expiry", "an operation"),
	} {
		expectWords(t, fmt.Sprint(request.Err()), "WRONGTYPE")
	}
}

func TestAMigrationOfPostgresFencesFormat1(t *testing.T) {
	t.Parallel()
	server, ctx := h.Postgres(t), t.Context()
	old, tables := server.SQL(), h.Must(os.ReadFile(filepath.Join(h.Root(), "storage", "postgres", "migrations", "1.sql")))(t)
	h.Must(old.Exec(ctx, string(tables)+`
		CREATE TABLE dispatcher_migrations (version integer PRIMARY KEY); INSERT INTO dispatcher_migrations VALUES (1);
		INSERT INTO dispatcher_shards VALUES (0, 'old', 5);
		INSERT INTO dispatcher_operations (chain_id, sender, nonce, id, state, caller, created_at, final_at, finished, record)
			VALUES (1, '', 0, 'pay', 'succeeded', '', now(), now(), true, '')`))(t)
	h.Must(old.Exec(ctx, "INSERT INTO dispatcher_manifest (record) VALUES ($1)", manifestOfFormat1(t)))(t)
	frozen := h.Must(server.SQL().Begin(ctx))(t)
	h.Must(frozen.Exec(ctx, "SELECT dispatcher_fence(0, 'old', 5)"))(t)
	if commits := migrateTogether(t, func() (storage.Storage, error) {
		return postgres.Open(ctx, postgres.Options{URL: server.URL(server.Address), Shards: 2, Retention: time.Hour})
	}); commits != 5 || frozen.Commit(ctx) == nil {
		t.Fatalf("%d commits are counted, and the frozen one may have landed", commits)
	}
	for request, refusal := range map[string]string{
		`INSERT INTO dispatcher_shards (shard, owner) VALUES (0, 'old') ON CONFLICT (shard) DO UPDATE SET owner = 'old'`: "not-null",
		`INSERT INTO dispatcher_shards (shard, owner) VALUES (1, 'old') ON CONFLICT (shard) DO UPDATE SET owner = 'old'`: "not-null",
		`SELECT dispatcher_fence(0, 'old', 5)`:             "another owner",
		`DELETE FROM dispatcher_operations WHERE finished`: "shrinks it",
	} {
		_, err := old.Exec(ctx, request)
		expectWords(t, fmt.Sprint(err), refusal)
	}
}
