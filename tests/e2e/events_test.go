package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// payAll pays the ids from one number up to another, and waits until they are final.
func payAll(t *testing.T, sender client.Sender, from, below int) {
	t.Helper()
	var group errgroup.Group
	for i := from; i < below; i++ {
		group.Go(func() error {
			request := payment(fmt.Sprint(i), h.Sender, 1)
			request.Wait = client.WaitFinal
			_, err := sender.Submit(patient(t), request)
			return err
		})
	}
	h.Check(t, group.Wait())
	for i := from; i < below; i++ {
		await(t, sender, fmt.Sprint(i), client.StateSucceeded)
	}
}

// expectFinalEvents reads until it has those of the ids that payAll gave, and fails on an event of any other.
func expectFinalEvents(t *testing.T, c *client.Client, consumer string, from, below int) {
	t.Helper()
	final := map[string]bool{}
	for i := from; i < below; i++ {
		final[fmt.Sprint(i)] = false
	}
	missing := len(final)
	readEvents(t, c, consumer, func(event client.Operation) bool {
		seen, expected := final[event.ID]
		if !expected {
			t.Errorf("%s got an event of %s", consumer, event.ID)
		} else if event.Final && !seen {
			final[event.ID] = true
			missing--
		}
		return missing == 0
	})
}

func awaitFinishedRows(t *testing.T, store *h.Server, want int) {
	t.Helper()
	sql := store.SQL()
	h.Eventually(t, "the operations have left live storage", func() bool {
		var finished int
		h.Check(t, sql.QueryRow(t.Context(), "SELECT count(*) FROM dispatcher_operations WHERE finished").Scan(&finished))
		return finished == want
	})
}

func TestAStalledStreamPinsNothingAndALostServerLosesNoEvent(t *testing.T) {
	t.Parallel()
	const count = 300
	chain, store, server := h.Geth(t, fastBlocks), h.Postgres(t), h.NATS(t, "", "")
	d := h.Configure(t, h.On(chain, "max_in_flight = 300")).With(store.Table(store.Address)).With("[unsafe]\nshared_nats_account = true")
	d.NATS, d.External = server.Address, fmt.Sprintf("url = %q", server.URL(server.Address))
	d.Start()
	js := h.Must(jetstream.New(connect(t, d, h.Caller, h.Token)))(t)
	sound := h.Must(js.Stream(patient(t), client.EventStream))(t).CachedInfo().Config
	stalled := sound
	stalled.MaxMsgSize = 1
	h.Must(js.UpdateStream(patient(t), stalled))(t)

	payAll(t, d.Sender(), 0, count)
	awaitFinishedRows(t, store, count)
	awaitLog(t, d, "events are held up")
	h.Must(js.UpdateStream(patient(t), sound))(t)
	expectFinalEvents(t, d.Connect(), "ledger", 0, count)

	server.Crash()
	h.Check(t, os.RemoveAll(filepath.Join(server.Dir, "jetstream")))
	server.Start()
	js = h.Must(jetstream.New(connect(t, d, h.Caller, h.Token)))(t)
	h.Eventually(t, "the stream is back", func() bool { _, err := js.Stream(t.Context(), client.EventStream); return err == nil })
	expectFinalEvents(t, d.Connect(), "ledger", 0, count)
}

func TestALostFolderLosesNoEventOfAnotherStore(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"postgres", "redis"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, store := h.Geth(t, fastBlocks), h.Store(t, backend)
			d := h.Configure(t, h.On(chain)).With(store.Table(store.Address)).With(`cluster_id = "kept"`).Start()
			payAll(t, d.Sender(), 0, 20)
			expectFinalEvents(t, d.Connect(), "ledger", 0, 20)
			if strings.Contains(d.Output(), "published again") {
				t.Fatal("a new store was rebuilt")
			}
			d.Kill()
			h.Check(t, os.RemoveAll(filepath.Join(d.Folder, "data")))

			d.Process = d.Spawn("serve")
			awaitLog(t, d, "the event log lacks")
			d.Crash()
			payAll(t, d.Sender(), 20, 21)
			expectFinalEvents(t, d.Connect(), "ledger", 0, 21)
		})
	}
}

func TestAnOlderFolderLosesNoEventOfAnotherStore(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"postgres", "redis"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, store := h.Geth(t, fastBlocks), h.Store(t, backend)
			d := h.Configure(t, h.On(chain)).With(store.Table(store.Address)).Start()
			folder, old := filepath.Join(d.Folder, "data"), filepath.Join(t.TempDir(), "old")
			payAll(t, d.Sender(), 0, 5)
			d.Stop(syscall.SIGTERM)
			copyFolder(t, folder, old)
			payAll(t, d.Start().Sender(), 5, 10)
			expectFinalEvents(t, d.Connect(), "before", 0, 10)
			d.Stop(syscall.SIGTERM)
			if strings.Contains(d.Output(), "published again") {
				t.Fatal("a whole log was rebuilt")
			}
			h.Check(t, os.RemoveAll(folder))
			copyFolder(t, old, folder)
			payAll(t, d.Start().Sender(), 10, 11)
			expectFinalEvents(t, d.Connect(), "after", 0, 11)
		})
	}
}

func TestEventsOutliveTheirMemberAndANewCallerGetsOnlyLaterOnes(t *testing.T) {
	t.Parallel()
	const step = 5
	c := h.ConfigureCluster(t, nil, false, h.On(h.Geth(t, fastBlocks))).Start()
	payAll(t, c.Members[0].Sender(), 0, step)
	expectFinalEvents(t, c.Members[0].Connect(), "early", 0, step)
	for _, d := range c.Members {
		expectWords(t, d.With(callerTable("late", d.Secret("late", h.TokenOf("late")))).Reload(), reloaded)
	}
	h.Eventually(t, "a member has logged that it copies", func() bool {
		return slices.ContainsFunc(c.Members, func(d *h.Dispatcher) bool { return strings.Contains(d.Output(), "job=reader.stream."+h.Caller) })
	})
	copier, latest := -1, ""
	for i, d := range c.Members {
		for line := range strings.Lines(d.Output()) {
			// A line begins with its time.
			if strings.Contains(line, `takes a job of the event log" job=reader.stream.`+h.Caller) && line > latest {
				copier, latest = i, line
			}
		}
	}
	c.Members[copier].Kill()
	other := c.Members[(copier+1)%len(c.Members)]
	payAll(t, other.Sender(), step, 2*step)
	expectFinalEvents(t, other.Connect(), "ledger", 0, 2*step)
	expectFinalEvents(t, client.New(connect(t, other, "late", h.TokenOf("late")), h.TokenOf("late")), "ledger", step, 2*step)
}

func TestAnUpgradeKeepsTheEventsOfFormat1(t *testing.T) {
	t.Parallel()
	folder, state, chain := unpack(t, "jetstream")
	d := asFixture(h.Configure(t, h.On(chain)), nil)
	loadFixture(t, folder, d, nil)
	mineUntil(t, chain, d.Start().Sender(), state.Open.ID, client.StateSucceeded)
	final := map[string]bool{}
	readEvents(t, d.Connect(), "ledger", func(event client.Operation) bool {
		final[event.ID] = event.Final
		return final[state.Open.ID]
	})
	for _, finished := range state.Finished {
		expectEqual(t, "the final event of "+finished.ID, final[finished.ID], true)
	}
}
