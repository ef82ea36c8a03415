package jetstream

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

func finishAll(t *testing.T, c storage.Claim, entries ...*storage.Entry) {
	t.Helper()
	check(t, c.Commit(t.Context(), []storage.Change{{Key: key, Sender: storage.Sender{NextNonce: 9}, Finish: entries}}))
}

func expectFirstID(t *testing.T, s storage.Storage, nonce uint64, expired bool) {
	t.Helper()
	found, err := s.FindByID(t.Context(), key, "pay-0")
	if check(t, err); found.Nonce != nonce || (found.Expired != nil) != expired {
		t.Fatalf("found %+v", found)
	}
}

func TestShrinkingCanStopAtAnyStep(t *testing.T) {
	for name, steps := range map[string]func(*store, []placed){
		"the short record is stored": func(s *store, due []placed) {
			_, err := s.stream.publish(t.Context(), shortsSubject, appendShort(nil, storage.Shrink(key, due[0].Entry)))
			check(t, err)
		},
		"the whole one has left the index": func(s *store, due []placed) { check(t, s.shrink(t.Context(), due)) },
		"it has left the archive":          func(s *store, _ []placed) { check(t, s.expire(t.Context(), time.Now())) },
	} {
		f, s, c := claimed(t)
		finishAll(t, c, entry(0, 0))
		due, _, err := s.index.oldest(time.Now(), 0)
		check(t, err)
		steps(s, due)
		s = rebuilt(f, s).(*store)
		if _, err := s.FindByID(t.Context(), key, "pay-0"); err != nil {
			t.Fatalf("once %s, a new index gives %v", name, err)
		}
		check(t, s.expire(t.Context(), time.Now()))
		expectFirstID(t, s, 0, true)
		if s.index.progress.Shorts != 1 || s.Retained() != 0 {
			t.Errorf("once %s, it ends with %d messages of short records, and %d retained", name, s.index.progress.Shorts, s.Retained())
		}
		check(t, s.Close())
	}
}

func TestAMemberThatWasAwayFindsWhatShrankMeanwhile(t *testing.T) {
	f, s, c := claimed(t)
	options := f.options
	options.Dir = t.TempDir()
	away, err := Open(t.Context(), f.conn, options)
	check(t, err)
	check(t, away.Close())
	finishAll(t, c, entry(0, 0))
	check(t, s.expire(t.Context(), time.Now()))
	away, err = Open(t.Context(), f.conn, options)
	check(t, err)
	expectFirstID(t, away, 0, true)
	check(t, away.Close())
	check(t, s.Close())
}

func TestAnIDThatFormat1LetBeUsedTwiceKeepsItsLaterOutcome(t *testing.T) {
	_, s, c := claimed(t)
	later := entry(1, 0)
	later.ID = "pay-0"
	finishAll(t, c, entry(0, 0))
	finishAll(t, c, later)
	check(t, s.expire(t.Context(), later.FinalAt.Add(-time.Nanosecond)))
	check(t, s.expire(t.Context(), time.Now()))
	expectFirstID(t, s, 1, true)
	check(t, s.Close())
}

func TestMissingShortRecordsAreNeverANewID(t *testing.T) {
	f, s, c := claimed(t)
	finishAll(t, c, entry(0, 0))
	check(t, s.expire(t.Context(), time.Now()))
	check(t, s.shorts.Load().handle.Purge(t.Context(), natsjs.WithPurgeKeep(0)))
	expectFirstID(t, s, 0, true)
	check(t, s.Close())
	check(t, os.RemoveAll(filepath.Join(f.dir, "index")))
	_, err := f.tryOpen()
	expectDamage(t, err, "lacks message 1")
}

// Format 1 decodes a log's last message as a bare part before it claims, and keeps removing from its own index when it is fenced.
func TestAMigrationFencesFormat1AndTrustsNoIndexOfIts(t *testing.T) {
	f := newFolder(t, 2, time.Hour)
	s := f.open().(*store)
	c, _, err := s.Claim(t.Context(), 0)
	check(t, err)
	finishAll(t, c, entry(0, 0))
	m, err := s.Manifest(t.Context(), func(m *storage.Manifest) error {
		m.Format = 1
		return nil
	})
	check(t, err)
	check(t, s.js.DeleteStream(t.Context(), shortsStream))
	check(t, s.writing.Take(t.Context(), func() error {
		check(t, s.index.reset(m))
		return s.index.apply(1, nil)
	}))
	check(t, s.Close())

	s = f.open().(*store)
	check(t, s.fenceFormat1(t.Context())) // as if an earlier migration had stopped here
	check(t, s.Migrate(t.Context()))
	expectFirstID(t, s, 0, false)
	for shard := range s.Shards() {
		last, err := s.journal.last(t.Context(), shardSubject(shard))
		check(t, err)
		_, err = codec.Decode[part](last.Data, "the last message")
		expectDamage(t, err, "cannot be read")
	}
	check(t, s.expire(t.Context(), time.Now()))
	expectFirstID(t, s, 0, true)
	check(t, s.Close())
}

func TestTheIndexIsPrivate(t *testing.T) {
	f := newFolder(t, 1, time.Hour)
	dir := filepath.Join(f.dir, "index")
	for range 2 {
		s := f.open()
		check(t, s.Close())
		check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if check(t, err); info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has the mode %s", path, info.Mode())
			}
			return os.Chmod(path, info.Mode()|0o044) // as format 1 left them
		}))
	}
}
