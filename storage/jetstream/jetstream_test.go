package jetstream

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
	"github.com/dispatcher/dispatcher/storage/storagetest"
)

var key = storage.Key{Chain: 1, Address: common.Address{1}}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// folder is a data folder, and the embedded server that runs on it.
type folder struct {
	testing.TB
	options Options
	dir     string
	server  *natsd.Server
	conn    *nats.Conn
}

func newFolder(tb testing.TB, shards int, retention time.Duration) *folder {
	f := &folder{TB: tb, dir: tb.TempDir()}
	f.options = Options{Shards: shards, Retention: retention, Dir: f.dir}
	tb.Cleanup(func() { f.server.Close() })
	return f
}

// tryOpen restarts the server, so the store is read from disk.
func (f *folder) tryOpen() (storage.Storage, error) {
	if f.server != nil {
		f.server.Close()
	}
	var err error
	f.server, err = natsd.Start(natsd.Config{StoreDir: f.dir, Directory: access.NewDirectory(nil, nil, nil), Logger: slog.Default()})
	check(f, err)
	f.conn, err = f.server.ConnectInternal()
	check(f, err)
	return Open(f.Context(), f.conn, f.options)
}

func (f *folder) open() storage.Storage {
	s, err := f.tryOpen()
	check(f, err)
	return s
}

// claimed opens a store of one shard and claims it. The test closes the store.
func claimed(t *testing.T) (*folder, *store, *claim) {
	f := newFolder(t, 1, time.Hour)
	s := f.open()
	c, _, err := s.Claim(t.Context(), 0)
	check(t, err)
	return f, s.(*store), c.(*claim)
}

func entry(nonce uint64, dataBytes int) *storage.Entry {
	return &storage.Entry{
		Operation: storage.Operation{
			ID: fmt.Sprint("pay-", nonce), FinalAt: time.Now(), Intent: storage.Intent{Value: big.NewInt(1), Data: bytes.Repeat([]byte{1}, dataBytes)},
		},
		Slot: storage.Slot{
			Nonce: nonce, State: storage.Succeeded, CreatedAt: time.Now(),
		},
	}
}

func put(t *testing.T, c storage.Claim, entries ...*storage.Entry) {
	t.Helper()
	check(t, c.Commit(t.Context(), []storage.Change{{Key: key, Put: entries}}))
}

func expectLive(t *testing.T, s storage.Storage, count int) {
	t.Helper()
	_, live, err := s.Claim(t.Context(), 0)
	check(t, err)
	if len(live) != 1 || len(live[0].Entries) != count {
		t.Fatalf("loaded %d senders, want one with %d entries", len(live), count)
	}
}

func expectDamage(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.Is(err, storage.ErrDamaged) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want ErrDamaged and %q", err, words)
	}
}

func TestConformance(t *testing.T) {
	storagetest.Run(t, func(t *testing.T, options storagetest.Options) storagetest.Subject {
		return storagetest.Subject{Open: newFolder(t, options.Shards, options.Retention).open}
	})
}

func TestSnapshotsBoundTheJournal(t *testing.T) {
	f, s, c := claimed(t)
	const entries, size = 10, 100 << 10
	for i := range uint64(20 * entries) {
		put(t, c, entry(i%entries, size))
	}
	info, err := s.journal.handle.Info(t.Context())
	check(t, err)
	if most := uint64(minReplayCost + 2*entries*size); info.State.Bytes > most {
		t.Fatalf("the journal holds %d bytes, want at most %d", info.State.Bytes, most)
	}
	check(t, s.Close())
	reopened := f.open()
	expectLive(t, reopened, entries)
	check(t, reopened.Close())
}

func TestALargeBacklogDoesNotLengthenATakeoverWithoutBound(t *testing.T) {
	_, s, c := claimed(t)
	put(t, c, entry(0, maxReplayMessages*leanMessageCost))
	for range maxReplayMessages + 10 {
		put(t, c, entry(1, 0))
	}
	next, _, err := s.Claim(t.Context(), 0)
	check(t, err)
	if replayed := next.(*claim).logMessages; replayed > maxReplayMessages {
		t.Errorf("the takeover replayed %d commits", replayed)
	}
	check(t, s.Close())
}

func TestARecordThatWasCutShortDoesNotCount(t *testing.T) {
	for _, kind := range []recordKind{commitRecord, snapshotRecord} {
		_, s, c := claimed(t)
		put(t, c, entry(0, 0))
		body := codec.Encode(record{Changes: []change{{Key: key, Remove: []uint64{0}}}})
		_, err := c.journal.append(t.Context(), codec.Encode(part{Kind: kind, Previous: c.journal.last, More: true, Body: body}))
		check(t, err)
		next, _, err := s.Claim(t.Context(), 0)
		check(t, err)
		put(t, next, entry(1, 0))
		expectLive(t, s, 2)
		check(t, s.Close())
	}
}

func TestAnAppendWhoseAckWasLostIsRecognised(t *testing.T) {
	_, s, c := claimed(t)
	data := codec.Encode(part{Kind: claimRecord, Writer: c.journal.writer, Previous: c.journal.last})
	first, err := c.journal.append(t.Context(), data)
	check(t, err)
	again, err := c.journal.append(t.Context(), data)
	if err != nil || again != first {
		t.Fatalf("the repeat gave %d and %v, want %d", again, err, first)
	}
	check(t, s.Close())
}

func TestAMissingRecordIsReported(t *testing.T) {
	_, s, c := claimed(t)
	put(t, c, entry(0, 0))
	put(t, c, entry(1, 0))
	check(t, s.journal.handle.Purge(t.Context(), natsjs.WithPurgeSubject(c.journal.subject), natsjs.WithPurgeKeep(1)))
	_, _, err := s.Claim(t.Context(), 0)
	expectDamage(t, err, "lacks a message")
	check(t, s.Close())
}

func TestADamagedEndShowsInTheCountOfCommits(t *testing.T) {
	for name, damage := range map[string]func(block []byte, at int) []byte{
		"a flipped bit": func(block []byte, at int) []byte {
			block[at] ^= 1
			return block
		},
		"a short file": func(block []byte, at int) []byte { return block[:at] },
	} {
		t.Run(name, func(t *testing.T) {
			f, s, c := claimed(t)
			put(t, c, entry(0, 0))
			put(t, c, entry(1, 0))
			check(t, s.Close())
			f.server.Close()
			// Without its summary, as after kill -9, the server reads the block again.
			messages := filepath.Join(f.dir, "jetstream", "dispatcher", "streams", JournalStream, "msgs")
			check(t, os.Remove(filepath.Join(messages, "index.db")))
			block, err := os.ReadFile(filepath.Join(messages, "1.blk"))
			check(t, err)
			check(t, os.WriteFile(filepath.Join(messages, "1.blk"), damage(block, bytes.Index(block, []byte("pay-1"))), 0o600))

			accepted := f.open()
			next, _, err := accepted.Claim(t.Context(), 0)
			if check(t, err); next.Commits() != c.Commits()-1 {
				t.Fatalf("%d of %d commits are counted", next.Commits(), c.Commits())
			}
			check(t, accepted.Close())
		})
	}
}

func TestTheIndexIsRebuiltFromTheArchive(t *testing.T) {
	f, s, c := claimed(t)
	check(t, c.Commit(t.Context(), []storage.Change{{Key: key, Finish: []*storage.Entry{entry(0, 0), entry(1, 0)}}}))
	check(t, s.Close())
	check(t, os.RemoveAll(filepath.Join(f.dir, "index")))
	reopened := f.open()
	_, err := reopened.FindByID(t.Context(), key, "pay-1")
	check(t, err)
	check(t, reopened.Close())
}

func TestAMissingStreamIsNotRecreated(t *testing.T) {
	for _, stream := range []string{JournalStream, archiveStream, shortsStream} {
		f, s, c := claimed(t)
		check(t, c.Commit(t.Context(), []storage.Change{{Key: key, Finish: []*storage.Entry{entry(0, 0)}}}))
		check(t, s.expire(t.Context(), time.Now()))
		check(t, s.js.DeleteStream(t.Context(), stream))
		check(t, s.Close())
		_, err := f.tryOpen()
		expectDamage(t, err, stream+" is missing")
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	f, s, _ := claimed(t)
	_, err := s.Manifest(t.Context(), func(m *storage.Manifest) error {
		m.Format++
		return nil
	})
	check(t, err)
	check(t, s.Close())
	if _, err := f.tryOpen(); err == nil || !strings.Contains(err.Error(), "data format 3") {
		t.Fatalf("got %v", err)
	}
}

func TestAnArchiveThatLosesRecordsBeginsANewEpoch(t *testing.T) {
	finish := func(c storage.Claim, e *storage.Entry) error {
		return c.Commit(t.Context(), []storage.Change{{Key: key, Finish: []*storage.Entry{e}}})
	}
	// Each case returns the store as it is then open.
	for name, test := range map[string]struct {
		harm func(*folder, *store, *claim) storage.Storage
		lost bool
	}{
		"its front expires": {func(f *folder, s *store, _ *claim) storage.Storage {
			check(t, s.expire(t.Context(), time.Now()))
			return rebuilt(f, s)
		}, false},
		"its front is purged": {func(f *folder, s *store, _ *claim) storage.Storage {
			check(t, s.stream.handle.Purge(t.Context()))
			return rebuilt(f, s)
		}, true},
		"its short records are lost": {func(f *folder, s *store, _ *claim) storage.Storage {
			check(t, s.expire(t.Context(), time.Now()))
			check(t, s.js.DeleteStream(t.Context(), shortsStream))
			check(t, s.createStreams(t.Context()))
			check(t, s.Close())
			return f.open()
		}, true},
		"it goes back": {func(_ *folder, s *store, c *claim) storage.Storage {
			check(t, s.js.DeleteStream(t.Context(), archiveStream))
			check(t, s.createStreams(t.Context()))
			if finish(c, entry(1, 0)) == nil {
				t.Error("a commit went through")
			}
			return s
		}, true},
	} {
		f, s, c := claimed(t)
		check(t, finish(c, entry(0, 0)))
		after := test.harm(f, s, c)
		m, err := after.Manifest(t.Context(), nil)
		if check(t, errors.Join(err, after.Close())); m.RolledBack != test.lost {
			t.Errorf("when %s, RolledBack is %t", name, m.RolledBack)
		}
	}
}

func rebuilt(f *folder, s *store) storage.Storage {
	check(f, errors.Join(s.Close(), os.RemoveAll(filepath.Join(f.dir, "index"))))
	return f.open()
}
