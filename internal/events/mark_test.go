package events

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

// runOn is one process on a data folder.
func runOn(t *testing.T, folder string, store storage.Storage, work func(*world, *Log)) *world {
	server, err := natsd.Start(natsd.Config{StoreDir: folder, Directory: access.NewDirectory(nil, nil, nil), Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	defer server.Close()
	w := &world{T: t, server: server}
	l := w.open()
	defer l.Close()
	check(t, l.Start(t.Context(), store))
	work(w, l)
	return w
}

func copyOf(t *testing.T, folder string) string {
	copied := filepath.Join(t.TempDir(), "copy")
	check(t, os.CopyFS(copied, os.DirFS(folder)))
	return copied
}

func TestAnOlderCopyOfTheLogIsRebuilt(t *testing.T) {
	awaitWords := func(words string) func(*world, *Log) {
		return func(w *world, _ *Log) { eventually(w.T, words, func() bool { return w.logged(words) }) }
	}
	for name, before := range map[string]func(t *testing.T, old string, store storage.Storage){
		"at once": func(*testing.T, string, storage.Storage) {},
		"after the same copy's rebuild was interrupted": func(t *testing.T, old string, store storage.Storage) {
			runOn(t, copyOf(t, old), &failing{Storage: store}, awaitWords("the store is down"))
		},
		"after a new log was in use": func(t *testing.T, _ string, store storage.Storage) {
			runOn(t, t.TempDir(), store, awaitWords("have been rebuilt"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := memory.New(memory.Options{Shards: 1, Retention: time.Hour})
			t.Cleanup(func() { check(t, store.Close()) })
			claim, _, err := store.Claim(t.Context(), 0)
			check(t, err)
			finish := func(from, below int) func(*world, *Log) {
				return func(w *world, l *Log) {
					check(t, claim.Commit(t.Context(), []storage.Change{{Key: alice, Sender: storage.Sender{NextNonce: uint64(below)}, Finish: entries(from, below)}}))
					w.publish(l, alice, from, below)
					eventually(t, "the store has the log's end", func() bool {
						manifest, err := store.Manifest(t.Context(), nil)
						return err == nil && manifest.Events.Page == l.tail.look().last
					})
				}
			}
			folder := t.TempDir()
			runOn(t, folder, store, finish(0, 5))
			old := copyOf(t, folder)
			if runOn(t, folder, store, finish(5, 10)).logged("published again") {
				t.Error("a whole log was rebuilt")
			}
			before(t, old, store)
			runOn(t, old, store, awaitWords("have been rebuilt"))
		})
	}
}
