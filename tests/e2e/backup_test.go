package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func configureOn(t *testing.T, store *h.Server, chain *h.Chain) *h.Dispatcher {
	d := h.Configure(t, h.On(chain, "max_in_flight = 1", `rebroadcast_after = "500ms"`)).With(poolOn)
	if store != nil {
		d.With(store.Table(store.Address))
	}
	return d
}

// expectPausedForRollback also checks that wallets go on.
func expectPausedForRollback(t *testing.T, d *h.Dispatcher, chain *h.Chain, unknown client.NonceRange, forgotten client.SubmitRequest) {
	t.Helper()
	sender := d.Sender()
	h.Eventually(t, "the unknown nonces are shown", func() bool {
		s := status(t, sender)
		return s.Paused && s.UnknownNonces != nil && *s.UnknownNonces == unknown
	})
	_, err := sender.Submit(patient(t), forgotten)
	expectCode(t, err, client.Paused, "paused")
	gate := h.Dial(t, d.URL())
	nonce := awaitPendingNonce(t, gate, wallet)
	gate.Send(walletKey, nonce, h.NewAddress(), 1)
	expectEqual(t, "the wallet's pending nonce", awaitPendingNonce(t, gate, wallet), nonce+1)
	expectEqual(t, "nonces of the paused sender", h.Must(chain.PendingNonceAt(t.Context(), h.Sender))(t), unknown.Last+1)
}

func TestARestoredStorePaysNothingTwice(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, to, file := h.Geth(t, h.Manual), h.NewAddress(), filepath.Join(t.TempDir(), "backup")
			d := configureOn(t, h.Store(t, backend), chain).Start()
			sender := d.Sender()
			submit(t, sender, payment("finished", to, 1))
			finished := mineUntil(t, chain, sender, "finished", client.StateSucceeded)
			pooled(t, chain, sender, payment("sent", to, 10))
			submit(t, sender, payment("unsigned", to, 100))
			expectExit(t, d.Spawn("backup", file), 0, "unfinished entries")
			expectExit(t, d.Spawn("backup", filepath.Join(d.Folder, "dispatcher.toml")), 1, "is no backup")
			submit(t, sender, payment("forgotten", to, 1000))
			mineUntil(t, chain, sender, "forgotten", client.StateSucceeded)
			d.Kill()
			expectExit(t, d.Spawn("restore", file), 1, "not empty")

			d = configureOn(t, h.Store(t, backend), chain)
			whole := h.Must(os.ReadFile(file))(t)
			h.Check(t, os.WriteFile(file+".short", whole[:len(whole)-5], 0o600))
			expectExit(t, d.Spawn("restore", file+".short"), 1, "damaged or cut short")
			expectExit(t, d.Spawn("restore", filepath.Join(d.Folder, "dispatcher.toml")), 1, "not a file that `dispatcher backup` wrote")
			expectExit(t, d.Spawn("restore", file), 0, "starts paused")
			sender = d.Start().Sender()
			expectPausedForRollback(t, d, chain, client.NonceRange{First: 3, Last: 3}, payment("forgotten", to, 1000))
			expectExit(t, command(t, d, "status"), 0, "does not know nonces 3 to 3")
			expectKept(t, finished, submit(t, sender, payment("finished", to, 1)))
			await(t, sender, "sent", client.StateSucceeded)
			await(t, sender, "unsigned", client.StateSucceeded) // and not displaced by its own forgotten attempt

			h.Must(sender.Resume(patient(t)))(t)
			d.Crash()
			submit(t, sender, payment("new", to, 10_000))
			mineUntil(t, chain, sender, "new", client.StateSucceeded)
			chain.Expect(h.Sender, 5, to, 11_111)
			expectEqual(t, "unknown nonces in a later pause", h.Must(sender.Pause(patient(t)))(t).UnknownNonces, nil)
		})
	}
}

func TestAStoreThatComesBackOlderOrEmptyPausesItsSenders(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, to, store := h.Geth(t, fastBlocks), h.NewAddress(), h.Store(t, backend)
			d := configureOn(t, store, chain).Start()
			sender := d.Sender()
			// The servers go back under a running dispatcher, and the embedded one under a stopped one.
			folder, whileStopped := filepath.Join(d.Folder, "data", "jetstream"), func(change func()) { d.Kill(); change(); d.Start() }
			if store != nil {
				folder, whileStopped = store.Dir, func(change func()) { store.Crash(); change(); store.Start() }
			}
			pay := func(id string) {
				submit(t, sender, payment(id, to, 1))
				await(t, sender, id, client.StateSucceeded)
			}
			pay("kept")
			old := filepath.Join(t.TempDir(), "old")
			whileStopped(func() { copyFolder(t, folder, old) })
			pay("forgotten")
			whileStopped(func() { copyFolder(t, old, folder) })
			expectPausedForRollback(t, d, chain, client.NonceRange{First: 1, Last: 1}, payment("forgotten", to, 1))
			awaitLog(t, d, "acknowledged records are missing")
			await(t, sender, "kept", client.StateSucceeded)
			h.Must(sender.Resume(patient(t)))(t)
			pay("later")

			if store != nil {
				store.Erase()
			} else {
				whileStopped(func() { h.Check(t, os.RemoveAll(folder)) })
			}
			expectPausedForRollback(t, d, chain, client.NonceRange{First: 0, Last: 2}, payment("kept", to, 1))
			chain.Expect(h.Sender, 3, to, 3)
		})
	}
}

// copyFolder keeps owners and modes, as PostgreSQL demands.
func copyFolder(t *testing.T, from, to string) {
	h.Check(t, os.RemoveAll(to))
	expectExit(t, h.Spawn(t, exec.CommandContext(t.Context(), "cp", "-Rp", from, to)), 0)
}

func TestACopiedFolderIsMarkedInPlace(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := configureOn(t, nil, chain)
	expectExit(t, d.Spawn("restore", "--in-place"), 1, "there is no store to mark")
	d.Start()
	folder, old := filepath.Join(d.Folder, "data"), filepath.Join(t.TempDir(), "old")
	d.Stop(syscall.SIGTERM)
	copyFolder(t, folder, old)
	submit(t, d.Start().Sender(), payment("forgotten", to, 1))
	await(t, d.Sender(), "forgotten", client.StateSucceeded)
	d.Kill()
	copyFolder(t, old, folder)
	expectExit(t, d.Spawn("restore", "--in-place"), 0, "starts paused")
	expectPausedForRollback(t, d.Start(), chain, client.NonceRange{}, payment("forgotten", to, 1))
}

func TestOneNodeGrowsIntoThree(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"jetstream", "postgres"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, to, store := h.Geth(t, h.Manual), h.NewAddress(), h.Store(t, backend)
			single := configureOn(t, store, chain).Start()
			submit(t, single.Sender(), payment("finished", to, 1))
			finished := mineUntil(t, chain, single.Sender(), "finished", client.StateSucceeded)
			open := submit(t, single.Sender(), payment("open", to, 10))
			h.Dial(t, single.URL()).Send(walletKey, 1, to, 100) // beyond a gap, so it stays
			single.Stop(syscall.SIGTERM)

			c := h.ConfigureCluster(t, store, false, h.On(chain))
			careless := *c.Members[0]
			careless.Folder = single.Folder
			expectExit(t, careless.Spawn("serve"), 1, "a cluster would erase it")
			if store == nil {
				file := filepath.Join(t.TempDir(), "backup")
				expectExit(t, single.Spawn("backup", file), 0)
				restore := c.Members[0].Spawn("restore", file)
				h.Eventually(t, "the restore asks for the others", func() bool { return strings.Contains(restore.Output(), "Start the other members") })
				for _, d := range c.With(poolOn).Members[1:] {
					d.Process = d.Spawn("serve")
				}
				expectExit(t, restore, 0, "Restored")
			} else {
				refusal := expectExit(t, h.Configure(t, h.On(chain)).With(store.Table(store.Address)).Spawn("check"), 1)
				c.With(regexp.MustCompile(`cluster_id = "\w+"`).FindString(refusal)).With(poolOn)
			}
			sender := c.Start().Members[1].Sender()

			expectEqual(t, "paused", status(t, sender).Paused, store == nil)
			expectEqual(t, "the unknown nonces", status(t, sender).UnknownNonces, nil)
			h.Must(sender.Resume(patient(t)))(t)
			expectKept(t, finished, submit(t, sender, payment("finished", to, 1)))
			expectKept(t, open, mineUntil(t, chain, sender, "open", client.StateSucceeded))
			gate := h.Dial(t, c.Members[2].URL())
			gate.Send(walletKey, 0, to, 1000)
			expectEqual(t, "the wallet's pending nonce", awaitPendingNonce(t, gate, wallet), 2)
		})
	}
}
