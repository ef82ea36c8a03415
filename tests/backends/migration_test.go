package backends

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"math/big"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/daemon/backup"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
	"github.com/dispatcher/dispatcher/storage/memory"
	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/redis"
	"github.com/dispatcher/dispatcher/tests/internal/format1"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var seed = flag.Uint64("seed", 1, "chooses the points at which migrations are stopped")

const (
	migratedShards = 16
	hedera         = 295
)

var (
	payee = storage.Key{Chain: hedera, Address: h.Sender}
	// oldPayer is where format 1 kept the share of shard 7 of 16.
	oldPayer = storage.Key{Chain: hedera, Address: common.HexToAddress("0x646973706174636865722f706179657207000000")}
	// strayPayer is a share that a restore brought from a store with more shards.
	strayPayer = storage.Key{Chain: hedera, Address: common.HexToAddress("0x646973706174636865722f7061796572ff030000")}
	oldSpent   = storage.Spending{Per: time.Hour, Slices: []storage.Slice{{From: 1, Until: 2, Amount: big.NewInt(77)}}}
)

// opener starts a server, and returns what opens its store.
func opener(t *testing.T, backend string) (*h.Server, func() storage.Storage) {
	server, dir := h.Store(t, backend), t.TempDir()
	if server == nil {
		server = h.NATS(t, "", "")
	}
	return server, func() storage.Storage {
		switch url := server.URL(server.Address); backend {
		case "redis":
			return h.Must(redis.Open(t.Context(), redis.Options{URL: url, Shards: migratedShards, Retention: time.Hour}))(t)
		case "postgres":
			return h.Must(postgres.Open(t.Context(), postgres.Options{URL: url, Shards: migratedShards, Retention: time.Hour}))(t)
		default:
			conn := h.Must(nats.Connect(url))(t)
			t.Cleanup(conn.Close)
			return h.Must(jetstream.Open(t.Context(), conn, jetstream.Options{Shards: migratedShards, Retention: time.Hour, Dir: dir}))(t)
		}
	}
}

// fuse is a context that ends when it has been consulted so many times. A backend consults it around each request.
type fuse struct {
	context.Context
	left atomic.Int64
	blow context.CancelFunc
}

func newFuse(t *testing.T, reach int64) *fuse {
	f := &fuse{}
	f.Context, f.blow = context.WithCancel(t.Context())
	f.left.Store(reach)
	return f
}

func (f *fuse) Done() <-chan struct{} {
	if f.left.Add(-1) < 0 {
		f.blow()
	}
	return f.Context.Done()
}

func expectJSON[T any](t *testing.T, got, want T) {
	t.Helper()
	if got, want := h.Must(json.Marshal(got))(t), h.Must(json.Marshal(want))(t); !bytes.Equal(got, want) {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

// contents is what is live under each key, by the key's name.
func contents(t *testing.T, store storage.Storage) map[string]storage.Live {
	all := map[string]storage.Live{}
	for shard := range store.Shards() {
		for _, live := range h.Must(store.Load(t.Context(), shard))(t) {
			expectJSON(t, live.Key.Shard(store.Shards()), shard)
			all[live.Key.String()] = live
		}
	}
	return all
}

func backUp(t *testing.T, store storage.Storage) []byte {
	var file bytes.Buffer
	if err := backup.Write(t.Context(), store, &file); err != nil {
		// The last write of a migration that was stopped may land late, once.
		expectWords(t, err.Error(), "migrated meanwhile")
		file.Reset()
		h.Check(t, backup.Write(t.Context(), store, &file))
	}
	return file.Bytes()
}

func restored(t *testing.T, file []byte, shards int) storage.Storage {
	store := memory.New(memory.Options{Shards: shards, Retention: time.Hour})
	h.Check(t, backup.Restore(t.Context(), store, bytes.NewReader(file)))
	return store
}

// expectOnlyFormat1 reads a backup as the dispatcher of format 1 does, which knows no kind of key.
func expectOnlyFormat1(t *testing.T, file []byte) {
	var item struct {
		KeyOrSignature cbor.RawMessage `cbor:"1,keyasint"`
	}
	items := cbor.NewDecoder(h.Must(gzip.NewReader(bytes.NewReader(file)))(t))
	h.Check(t, items.Decode(&item))
	for err := items.Decode(&item); err != io.EOF; err = items.Decode(&item) { //nolint:errorlint // a decoder returns it bare
		var key storage.Key
		h.Check(t, err)
		h.Check(t, cbor.Unmarshal(item.KeyOrSignature, &key))
		expectJSON(t, key.Kind, storage.KindSender)
	}
}

func TestAMigrationThatIsStoppedAnywhereGoesOn(t *testing.T) {
	t.Parallel()
	var entries []*storage.Entry
	for number := range 4 {
		entries = append(entries, paid(number))
		entries[number].Nonce = uint64(number + 1) // format 1 has deleted nonce 0
		entries[number].CreatedAt = entries[number].CreatedAt.UTC()
		entries[number].FinalAt = entries[number].FinalAt.UTC()
	}
	record, share := storage.Sender{NextNonce: 5}, storage.PayerKey(hedera, 7)
	expectWhole := func(t *testing.T, store storage.Storage) {
		t.Helper()
		expectJSON(t, contents(t, store), map[string]storage.Live{
			payee.String(): {Key: payee, Sender: record, Entries: entries[3:]},
			share.String(): {Key: share, Payer: storage.PayerShare{Spent: oldSpent}},
		})
		expectJSON(t, h.Must(store.List(t.Context(), payee, storage.Query{Limit: 9}))(t), []*storage.Entry{entries[2], entries[1], entries[0]})
		m := h.Must(store.Manifest(t.Context(), nil))(t)
		expectJSON(t, m.Current(), true)
		expectJSON(t, m.WholeFrom, entries[0].FinalAt.Truncate(time.Second).Add(time.Second))
	}
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			server, open := opener(t, backend)
			format1.Fill(t, server, open, slices.Values([]storage.Change{
				{Key: payee, Sender: record, Put: entries[3:], Finish: entries[:3]},
				{Key: oldPayer, Sender: storage.Sender{Spending: []storage.Spending{oldSpent}}},
				{Key: strayPayer, Sender: storage.Sender{Spending: []storage.Spending{{Slices: []storage.Slice{{Amount: big.NewInt(1)}}}}}},
			}))
			random, stops := rand.New(rand.NewPCG(*seed, 0)), 0
			// Each start gets a little further than the last.
			for reach := int64(0); ; reach += 1 + random.Int64N(3+reach/8) {
				store, ctx := open(), newFuse(t, reach)
				err := store.Migrate(ctx)
				if err != nil && ctx.Err() == nil {
					t.Fatal(err)
				}
				m := h.Must(store.Manifest(t.Context(), nil))(t)
				if m.Current() {
					expectWhole(t, store)
				}
				if m.Migrating {
					stops++
				}
				file := backUp(t, store)
				if after := h.Must(store.Manifest(t.Context(), nil))(t); !after.Current() {
					expectOnlyFormat1(t, file)
				}
				h.Check(t, store.Close())
				expectWhole(t, restored(t, file, migratedShards))
				if err == nil {
					break
				}
			}
			if t.Logf("%d stops were in mid-migration", stops); stops < 3 {
				t.Fatal("that is too few to show anything")
			}
		})
	}
}

func TestARestoreOfFormat1ThatIsStoppedAnywhereCanBeRepeated(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			file := h.Must(exec.CommandContext(t.Context(), "tar", "-xzOf", filepath.Join(h.Root(), "tests", "e2e", "testdata", "format1", backend+".tar.gz"), "./store.backup").Output())(t)
			_, open := opener(t, backend)
			store, random, stops := open(), rand.New(rand.NewPCG(*seed, 0)), 0
			defer func() { h.Check(t, store.Close()) }()
			for reach := int64(0); ; reach += 1 + random.Int64N(3+reach/16) {
				ctx := newFuse(t, reach)
				err := backup.Restore(ctx, store, bytes.NewReader(file))
				m := h.Must(store.Manifest(t.Context(), nil))(t)
				if m.Restoring.IsZero() && m.RolledBack {
					break
				}
				if ctx.Err() == nil && !errors.Is(err, storage.ErrFenced) { // a claim that was given up may land late
					t.Fatalf("the restore ended with %v, and the manifest is %+v", err, m)
				}
				if !m.Restoring.IsZero() {
					stops++
				}
			}
			expectJSON(t, stops >= 3, true)
			expectJSON(t, contents(t, store), contents(t, restored(t, file, migratedShards)))
			expectWords(t, h.Must(backup.Verify(bytes.NewReader(backUp(t, store))))(t).String(), "3 finished operations and 2 unfinished")
		})
	}
}

func TestABackupHoldsEveryKindOfRecord(t *testing.T) {
	t.Parallel()
	slotless := func(number int, state storage.State) *storage.Operation {
		operation := &paid(number).Operation
		operation.FinalAt = operation.FinalAt.UTC()
		operation.Slotless = &storage.Slotless{State: state, CreatedAt: time.Unix(1e9+int64(number), 0).UTC()}
		return operation
	}
	var finished []*storage.Operation
	for number := range 250 { // more than a page
		finished = append(finished, slotless(number, storage.Cancelled))
	}
	record, group, share := storage.Sender{HadSlotless: true}, storage.GroupKey(hedera, "pay"), storage.PayerKey(hedera, 7)
	source := memory.New(memory.Options{Shards: migratedShards, Retention: time.Hour})
	h.Must(source.Manifest(t.Context(), func(m *storage.Manifest) error {
		m.Level = 1
		return nil
	}))(t)
	for _, change := range []storage.Change{
		{Key: payee, Sender: record, PutSlotless: []*storage.Operation{slotless(300, "waiting")}},
		{Key: group, Sender: record, FinishSlotless: finished},
		{Key: share, Payer: storage.PayerShare{Spent: oldSpent}},
	} {
		claim, _, err := source.Claim(t.Context(), change.Key.Shard(migratedShards))
		h.Check(t, err)
		h.Check(t, claim.Commit(t.Context(), []storage.Change{change}))
	}
	file, all := backUp(t, source), storage.Query{Slotless: true, Limit: 999}
	summary := h.Must(backup.Verify(bytes.NewReader(file)))(t)
	expectWords(t, summary.String(), "250 finished operations and 1 unfinished")
	expectJSON(t, summary.Level, 1)
	if _, kept := contents(t, restored(t, file, 4))[share.String()]; kept {
		t.Fatal("a store of 4 shards has the share of shard 7")
	}
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			_, open := opener(t, backend)
			store := open()
			defer func() { h.Check(t, store.Close()) }()
			h.Check(t, backup.Restore(t.Context(), store, bytes.NewReader(file)))
			again := restored(t, backUp(t, store), migratedShards)
			expectJSON(t, contents(t, again), contents(t, source))
			expectJSON(t, h.Must(again.List(t.Context(), group, all))(t), h.Must(source.List(t.Context(), group, all))(t))
			expectJSON(t, h.Must(again.Manifest(t.Context(), nil))(t).Level, 1)
		})
	}
}
