package backends

import (
	"crypto/rand"
	"flag"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"
	goredis "github.com/redis/go-redis/v9"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/redis"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var (
	shrunk  = flag.Int("shrunk", 3000, "operations whose short records are measured")
	retries = flag.Bool("retries", false, "make each of them a retry, which costs the most")
)

// measured is a store, with the bytes that it takes on disk, and a way to inspect it.
type measured struct {
	storage.Storage
	bytes   func() int64
	inspect func(...storage.Key) (storage.Inspection, error)
}

func folderBytes(folders ...string) (size int64) {
	for _, folder := range folders {
		_ = filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() { // a file may go meanwhile
				size += info.Size()
			}
			return nil
		})
	}
	return size
}

func openMeasured(t *testing.T, backend string) (m measured) {
	const retention = time.Second
	defer func() { t.Cleanup(func() { h.Check(t, m.Close()) }) }() // before its server goes
	switch backend {
	case "redis":
		server := h.Redis(t)
		options, client := redis.Options{URL: server.URL(server.Address), Shards: 1, Retention: retention}, goredis.NewClient(&goredis.Options{Addr: server.Address})
		t.Cleanup(func() { h.Check(t, client.Close()) })
		// The server rewrites its log by itself, to a file of this form.
		return measured{h.Must(redis.Open(t.Context(), options))(t), func() int64 {
			h.Check(t, client.Save(t.Context()).Err())
			return h.Must(os.Stat(filepath.Join(server.Dir, "dump.rdb")))(t).Size()
		}, func(keys ...storage.Key) (storage.Inspection, error) {
			return redis.Inspect(t.Context(), options, keys...)
		}}
	case "postgres":
		server := h.Postgres(t)
		options, sql := postgres.Options{URL: server.URL(server.Address), Shards: 1, Retention: retention}, server.SQL()
		// The pages of the whole rows are used again. Those of the short records are measured as they grew.
		return measured{h.Must(postgres.Open(t.Context(), options))(t), func() (size int64) {
			h.Must(sql.Exec(t.Context(), "VACUUM FULL dispatcher_operations, dispatcher_attempts"))(t)
			h.Check(t, sql.QueryRow(t.Context(), `SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relname LIKE 'dispatcher%' AND relkind = 'r'`).Scan(&size))
			return size
		}, func(keys ...storage.Key) (storage.Inspection, error) {
			return postgres.Inspect(t.Context(), options, keys...)
		}}
	}
	server := h.NATS(t, "", "")
	options, conn := jetstream.Options{Shards: 1, Retention: retention, Dir: t.TempDir()}, h.Must(nats.Connect(server.Address))(t)
	t.Cleanup(conn.Close)
	// The journal and the archive each keep a last block of up to 8 MiB, however many have expired.
	return measured{h.Must(jetstream.Open(t.Context(), conn, options))(t), func() int64 {
		return folderBytes(options.Dir, filepath.Join(server.Dir, "jetstream", "$G", "streams", "DISPATCHER_IDS"))
	}, func(keys ...storage.Key) (storage.Inspection, error) {
		return jetstream.Inspect(t.Context(), conn, options, keys...)
	}}
}

func longID(number int) string { return fmt.Sprintf("%s%09d", strings.Repeat("ü", 119), number) }

func paid(number int) *storage.Entry {
	var hash common.Hash
	rand.Read(hash[:])
	now := time.Now()
	entry := &storage.Entry{
		Operation: storage.Operation{
			ID: longID(number), FinalAt: now, Intent: storage.Intent{To: new(h.NewAddress()), Value: big.NewInt(int64(number)), Data: hash[:]},
		},
		Slot: storage.Slot{
			Nonce: 1_000_000 + uint64(number), State: storage.Succeeded, CreatedAt: now,
			Attempts: []storage.Attempt{{Hash: hash, Kind: storage.Original}}, Receipt: &storage.Receipt{Hash: hash, Status: 1},
		},
	}
	if *retries {
		entry.RetryOf = longID(-number - 1)
	}
	return entry
}

func TestAShortRecordTakesAtMost200Bytes(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			store, key := openMeasured(t, backend), storage.Key{Chain: 1, Address: h.Sender}
			claim, _, err := store.Claim(t.Context(), 0)
			h.Check(t, err)
			empty, change := store.bytes(), storage.Change{Key: key, Sender: storage.Sender{NextNonce: 7}}
			for number := range *shrunk {
				if change.Finish = append(change.Finish, paid(number)); len(change.Finish) == 500 || number == *shrunk-1 {
					h.Check(t, claim.Commit(t.Context(), []storage.Change{change}))
					change.Finish = nil
				}
			}
			var each int64
			h.Eventually(t, "each takes at most 200 bytes", func() bool {
				if store.Retained() > 0 {
					return false
				}
				each = (store.bytes() - empty) / int64(*shrunk)
				return each <= 200
			})
			t.Logf("%d bytes each", each)
			if found := h.Must(store.FindByID(t.Context(), key, longID(0)))(t); found.Expired == nil {
				t.Fatalf("the first is %+v", found)
			}

			senders := h.Must(store.inspect(key, storage.Key{Chain: 2}))(t).Senders
			if len(senders) != 1 || senders[key].Sender.NextNonce != 7 {
				t.Fatalf("an inspection finds %+v", senders)
			}
			h.Check(t, claim.Commit(t.Context(), nil)) // and has fenced nobody
		})
	}
}

func TestARedisThatIsFullStillShrinks(t *testing.T) {
	t.Parallel()
	server := h.Redis(t)
	store := h.Must(redis.Open(t.Context(), redis.Options{URL: server.URL(server.Address), Shards: 1, Retention: 2 * time.Second}))(t)
	client := goredis.NewClient(&goredis.Options{Addr: server.Address})
	defer func() { h.Check(t, client.Close()); h.Check(t, store.Close()) }()
	claim, _, err := store.Claim(t.Context(), 0)
	h.Check(t, err)
	h.Check(t, claim.Commit(t.Context(), []storage.Change{{Finish: []*storage.Entry{paid(0)}}}))
	h.Check(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	h.Eventually(t, "it has shrunk", func() bool { return h.Must(store.FindByID(t.Context(), storage.Key{}, longID(0)))(t).Expired != nil })
}
