package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var format1 = flag.String("format1", "", "a dispatcher built from commit b4f9f07, for the tests that run one")

func needFormat1(t *testing.T) {
	if *format1 == "" {
		t.Skip("-format1 names no dispatcher")
	}
}

func dataOf(member int) string { return fmt.Sprint("data-", member) }

func TestWriteFixturesOfFormat1(t *testing.T) {
	needFormat1(t)
	for _, name := range append([]string{"cluster"}, h.Backends...) {
		t.Run(name, func(t *testing.T) {
			chain, store, folder := fixtureChain(t), h.Store(t, name), t.TempDir()
			members := []*h.Dispatcher{h.Configure(t, h.On(chain))}
			if name == "cluster" {
				members = h.ConfigureCluster(t, nil, false, h.On(chain)).Members
			}
			for _, d := range members {
				asFixture(d, store).Program = *format1
			}
			startTogether(members)
			state := doFixtureWork(t, members[0], chain)
			h.Check(t, os.WriteFile(filepath.Join(folder, fixtureRecord), h.Must(json.Marshal(state))(t), 0o600))
			h.Eventually(t, "the final ones have finished", func() bool {
				return strings.Contains(expectExit(t, members[0].Spawn("backup", filepath.Join(folder, fixtureBackup)), 0), "3 finished operations")
			})
			for i, d := range members {
				if d.Stop(syscall.SIGTERM); store == nil {
					copyFolder(t, filepath.Join(d.Folder, "data"), filepath.Join(folder, dataOf(i)))
				}
			}
			if store != nil {
				saveServer(t, store, folder)
			}
			h.Check(t, os.MkdirAll(filepath.Dir(fixturePath(name)), 0o755))
			runToSuccess(t, "tar", "-czf", fixturePath(name), "--owner=0", "--group=0", "--numeric-owner", "-C", folder, ".")
		})
	}
}

func doFixtureWork(t *testing.T, d *h.Dispatcher, chain *h.Chain) (state fixtureState) {
	sender := d.Sender()
	finish := func(id string, outcome client.State) {
		final := mineUntil(t, chain, sender, id, outcome)
		state.Finished, state.Mined = append(state.Finished, final), append(state.Mined, awaitPooled(t, chain, final.Receipt.Hash))
	}
	submit(t, sender, payment("paid", fixtureRecipient, 1))
	finish("paid", client.StateSucceeded)

	pooled(t, chain, sender, payment("cancelled", fixtureRecipient, 10))
	h.Must(sender.Cancel(patient(t), client.CancelRequest{ID: "cancelled"}))(t)
	h.Eventually(t, "the no-op is signed", func() bool { return len(get(t, sender, "cancelled").Attempts) > 1 })
	awaitPooled(t, chain, get(t, sender, "cancelled").Attempts[1].Hash)
	finish("cancelled", client.StateCancelled)
	retry := payment("retry", fixtureRecipient, 10)
	retry.RetryOf, retry.Metadata = "cancelled", []byte(`{"invoice":7}`)
	submit(t, sender, retry)
	finish("retry", client.StateSucceeded)

	state.Mined = append(state.Mined, chain.Send(devnet.Key(h.SenderIndex), 3, fixtureRecipient, 100))
	chain.Mine(3)
	pooled(t, chain, sender, payment("open", fixtureRecipient, 1000))
	h.Eventually(t, "the outside nonce is seen", func() bool { return status(t, sender).OutsideNonces == 1 })
	state.Open = get(t, sender, "open")

	h.Must(pausedSender(d).Pause(patient(t)))(t)
	h.Dial(t, d.URL()).Send(walletKey, 1, h.NewAddress(), 1) // beyond a gap, so it stays
	return state
}

func saveServer(t *testing.T, store *h.Server, folder string) {
	if store.Backend == "redis" {
		store.Crash()
		copyFolder(t, store.Dir, filepath.Join(folder, "redis"))
		return
	}
	dump := filepath.Join(folder, fixtureDump)
	runToSuccess(t, h.PostgresProgram(t, "pg_dump"), "--inserts", "--no-owner", "--file", dump, store.URL(store.Address))
	// Comments name the server's build, and only psql reads a line that begins with a backslash.
	h.Check(t, os.WriteFile(dump, regexp.MustCompile(`(?m)^(--|\\).*\n`).ReplaceAll(h.Must(os.ReadFile(dump))(t), nil), 0o600))
}

// The member that is left behind was frozen, and has a retention that would delete all that the others finish.
func TestAMemberOfFormat1ThatWakesAfterTheUpgradeChangesNothing(t *testing.T) {
	needFormat1(t)
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			chain, store, to := h.Geth(t, fastBlocks), h.Store(t, backend), h.NewAddress()
			c := h.ConfigureCluster(t, store, false, h.On(chain))
			for _, d := range c.Members {
				d.Program = *format1
			}
			upgraded, old := c.Members[:2], withStorage(c.Members[2], store, `retention = "3s"`)
			c.Start()
			h.Check(t, old.Signal(syscall.SIGSTOP))
			for _, d := range upgraded {
				d.Kill()
				d.Program = ""
			}
			startTogether(upgraded)
			sender := upgraded[1].Sender()
			submit(t, sender, payment("first", to, 1))
			await(t, sender, "first", client.StateSucceeded)

			h.Check(t, old.Signal(syscall.SIGCONT))
			awaitLog(t, old, "old operations were not all expired")
			awaitLog(t, old, "gives up its shards")
			submit(t, sender, payment("second", to, 10))
			await(t, sender, "second", client.StateSucceeded)

			old.Kill()
			expectExit(t, old.Spawn("serve"), 1, "data format 2")
			old.Program = ""
			withStorage(old, store, "").Start()
			for _, d := range upgraded {
				d.Stop(syscall.SIGTERM)
				expectEqual(t, "expired", submit(t, old.Sender(), payment("first", to, 1)).Expired, false)
				d.Start()
			}
			chain.Expect(h.Sender, 2, to, 11)
		})
	}
}
