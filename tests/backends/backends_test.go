// Package backends checks the durable backends against their real servers.
package backends

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"
	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/redis"
	"github.com/dispatcher/dispatcher/storage/storagetest"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestJetStreamConforms(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, func(t *testing.T, options storagetest.Options) storagetest.Subject {
		link := h.NewLink(t, h.NATS(t, "sync_interval: always", "").Address)
		openIn := func(dir string) storage.Storage {
			conn := h.Must(nats.Connect(link.Address, nats.ReconnectWait(time.Millisecond)))(t)
			t.Cleanup(conn.Close)
			return h.Must(jetstream.Open(t.Context(), conn, jetstream.Options{Shards: options.Shards, Retention: options.Retention, Dir: dir}))(t)
		}
		dir := t.TempDir()
		return storagetest.Subject{
			Open: func() storage.Storage { return openIn(dir) }, Elsewhere: func() storage.Storage { return openIn(t.TempDir()) }, LoseReply: link.LoseReply,
		}
	})
}

func TestRedisConforms(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, func(t *testing.T, options storagetest.Options) storagetest.Subject {
		server := h.Redis(t)
		link := h.NewLink(t, server.Address)
		open := func() storage.Storage {
			return h.Must(redis.Open(t.Context(), redis.Options{URL: server.URL(link.Address), Shards: options.Shards, Retention: options.Retention}))(t)
		}
		return storagetest.Subject{Open: open, Elsewhere: open, LoseReply: link.LoseReply}
	})
}

func TestPostgresConforms(t *testing.T) {
	t.Parallel()
	server := h.Postgres(t)
	var schemas atomic.Int64
	storagetest.Run(t, func(t *testing.T, options storagetest.Options) storagetest.Subject {
		schema, link := fmt.Sprint("store_", schemas.Add(1)), h.NewLink(t, server.Address)
		h.Must(server.SQL().Exec(t.Context(), "CREATE SCHEMA "+schema))(t)
		open := func() storage.Storage {
			url := server.URL(link.Address) + "&search_path=" + schema
			return h.Must(postgres.Open(t.Context(), postgres.Options{URL: url, Shards: options.Shards, Retention: options.Retention}))(t)
		}
		return storagetest.Subject{Open: open, Elsewhere: open, LoseReply: link.LoseReply}
	})
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, wanted := range words {
		if !strings.Contains(text, wanted) {
			t.Fatalf("%q is missing from: %s", wanted, text)
		}
	}
}

func put(id string, nonce uint64) []storage.Change {
	return []storage.Change{{Key: storage.Key{Chain: 1, Address: common.Address{0xab}}, Put: []*storage.Entry{{
		Operation: storage.Operation{ID: id, Intent: storage.Intent{To: &common.Address{1}, Value: big.NewInt(1500)}},
		Slot:      storage.Slot{Nonce: nonce, State: storage.Sent, CreatedAt: time.Now(), Attempts: []storage.Attempt{{Hash: common.Hash{byte(nonce)}, Kind: storage.Original, CreatedAt: time.Now(), Fees: storage.Fees{Cap: big.NewInt(7)}}}},
	}}}}
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := h.Postgres(t, "-c", "synchronous_commit=off")
	options, sql := postgres.Options{URL: server.URL(server.Address), Shards: 1, Retention: time.Hour}, server.SQL()
	stores := make([]storage.Storage, 5)
	var starting errgroup.Group
	for i := range stores {
		starting.Go(func() (err error) {
			if stores[i], err = postgres.Open(t.Context(), options); err == nil {
				t.Cleanup(func() { h.Check(t, stores[i].Close()) })
			}
			return err
		})
	}
	h.Check(t, starting.Wait())
	claim := func(t *testing.T) storage.Claim {
		claim, _, err := stores[0].Claim(t.Context(), 0)
		h.Check(t, err)
		return claim
	}
	h.Check(t, claim(t).Commit(t.Context(), put("it's'; --", 7)))

	t.Run("rows can be read", func(t *testing.T) {
		var row string
		h.Check(t, sql.QueryRow(t.Context(), `SELECT concat_ws(' ', id, nonce, state, value, kind, max_fee_per_gas)
			FROM dispatcher_operations JOIN dispatcher_attempts USING (chain_id, sender, nonce) WHERE sender LIKE '0xab%'`).Scan(&row))
		expectWords(t, row, "it's'; -- 7 sent 1500 original 7")
	})
	t.Run("a nonce and an id are each used once", func(t *testing.T) {
		expectWords(t, fmt.Sprint(claim(t).Commit(t.Context(), put("another", 7))), "unique constraint")
		expectWords(t, fmt.Sprint(claim(t).Commit(t.Context(), put("it's'; --", 8))), "not-null constraint")
	})
	t.Run("an owner that hangs in mid-commit is deposed", func(t *testing.T) {
		hanging := h.Must(server.SQL().Begin(t.Context()))(t)
		h.Must(hanging.Exec(t.Context(), "UPDATE dispatcher_shards SET commits = commits + 1"))(t)
		if commits := claim(t).Commits(); commits != 1 || hanging.Commit(t.Context()) == nil {
			t.Fatalf("the successor counts %d commits, and the hanging one may have landed", commits)
		}
	})
	t.Run("rows stay true through a replacement and a group", func(t *testing.T) {
		older, change := put("it's'; --", 7)[0].Put[0], put("newer", 7)[0]
		older.Slotless = &storage.Slotless{State: storage.Sent, CreatedAt: older.CreatedAt, Run: &older.Slot}
		change.Sender.HadSlotless, change.PutSlotless = true, []*storage.Operation{&older.Operation}
		elsewhere := change
		elsewhere.Put = put("newer", 8)[0].Put
		expectWords(t, fmt.Sprint(claim(t).Commit(t.Context(), []storage.Change{elsewhere})), "not-null constraint")

		newer, rival := change.Put[0], older.Attempts[0]
		rival.For, newer.Attempts[0].Hash, newer.Intent.Value = older.ID, common.Hash{0xee}, big.NewInt(20)
		newer.Attempts = append(newer.Attempts, rival)
		group := storage.Change{Key: storage.GroupKey(1, "hot"), Sender: change.Sender, PutSlotless: change.PutSlotless}
		h.Check(t, claim(t).Commit(t.Context(), []storage.Change{change, group}))
		var rows string
		h.Check(t, sql.QueryRow(t.Context(), `SELECT concat_ws(' | ',
			(SELECT string_agg(concat_ws(' ', id, nonce, left(hash, 4)), ',') FROM dispatcher_operations JOIN dispatcher_attempts USING (chain_id, sender, nonce)),
			(SELECT string_agg(concat_ws(' ', id, nonce, left(hash, 4)), ',') FROM dispatcher_slotless_attempts),
			(SELECT sum(value) FROM dispatcher_operations))`).Scan(&rows))
		if want := "newer 7 0xee | it's'; -- 7 0x07 | 1520"; rows != want {
			t.Fatalf("the rows show %q, want %q", rows, want)
		}
	})
	t.Run("a server that does not sync is named", func(t *testing.T) {
		expectWords(t, fmt.Sprint(h.Must(postgres.Inspect(t.Context(), options))(t).Warnings), "synchronous_commit")
	})
	t.Run("a newer format is refused", func(t *testing.T) {
		h.Must(sql.Exec(t.Context(), "INSERT INTO dispatcher_migrations (version) VALUES (99)"))(t)
		_, opening := postgres.Open(t.Context(), options)
		_, inspecting := postgres.Inspect(t.Context(), options)
		expectWords(t, fmt.Sprint(opening), "data format 99", "run the newer dispatcher")
		expectWords(t, fmt.Sprint(inspecting), "data format 99")
	})
}

func TestARedisThatIsFullRefusesTheWholeCommit(t *testing.T) {
	t.Parallel()
	server := h.Redis(t, "--maxmemory", "3mb")
	store := h.Must(redis.Open(t.Context(), redis.Options{URL: server.URL(server.Address), Shards: 1, Retention: time.Hour}))(t)
	defer func() { h.Check(t, store.Close()) }()
	claim, _, err := store.Claim(t.Context(), 0)
	for nonce := uint64(0); err == nil; nonce++ {
		changes := put(fmt.Sprint(nonce), nonce)
		changes[0].Put[0].Intent.Data, changes[0].Sender.NextNonce = make([]byte, 50<<10), nonce+1
		err = claim.Commit(t.Context(), changes)
	}
	// While it is full, it refuses a transaction that only reads too.
	admin := goredis.NewClient(&goredis.Options{Addr: server.Address})
	h.Check(t, errors.Join(admin.ConfigSet(t.Context(), "maxmemory", "0").Err(), admin.Close()))
	live := h.Must(store.Load(t.Context(), 0))(t)[0]
	if errors.Is(err, storage.ErrFenced) || live.Sender.NextNonce != claim.Commits() || uint64(len(live.Entries)) != claim.Commits() {
		t.Fatalf("after %d commits and %v, the next nonce is %d with %d entries", claim.Commits(), err, live.Sender.NextNonce, len(live.Entries))
	}
}
