package e2e

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// The fixtures in testdata/format1 were written by TestWriteFixturesOfFormat1.

const fixtureRecord, fixtureBackup, fixtureDump = "record.json", "store.backup", "dump.sql"

var (
	killSeed = flag.Uint64("kill-seed", 1, "chooses how long into a migration each kill comes")

	fixtureRecipient = common.Address{19: 0xf1, 0: 0xf1}
	pausedKey        = devnet.Key(11)
)

// fixtureState is what the dispatcher of format 1 had done and said.
type fixtureState struct {
	Mined    []*types.Transaction
	Finished []client.Operation
	Open     client.Operation
}

// fixtureChain always has the same first block.
func fixtureChain(t *testing.T) *h.Chain {
	chain := h.Anvil(t, "--no-mining", "--timestamp", "1700000000")
	chain.Control("evm_setTime", time.Now().Unix())
	chain.Mine(1)
	return chain
}

// asFixture configures the dispatcher as the fixtures' was. Nothing in them expires.
func asFixture(d *h.Dispatcher, store *h.Server) *h.Dispatcher {
	settings := "shards = 4\nretention = \"876000h\"\nencryption_key = \"env:KEY\"\n"
	if store != nil {
		settings += "cluster_id = \"fixture\"\n"
	}
	d.Keys, d.Env = append(d.Keys, pausedKey), append(d.Env, "KEY="+strings.Repeat("a1", 32))
	return withStorage(d, store, settings+poolOn+"\nmax_age = \"876000h\"")
}

func fixturePath(name string) string { return filepath.Join("testdata", "format1", name+".tar.gz") }

func runToSuccess(t *testing.T, program string, args ...string) {
	t.Helper()
	expectExit(t, h.Spawn(t, exec.CommandContext(t.Context(), program, args...)), 0)
}

// unpack also returns a chain with the fixture's past.
func unpack(t *testing.T, name string) (folder string, state fixtureState, chain *h.Chain) {
	folder, chain = t.TempDir(), fixtureChain(t)
	runToSuccess(t, "tar", "-xzf", fixturePath(name), "-C", folder)
	h.Check(t, json.Unmarshal(h.Must(os.ReadFile(filepath.Join(folder, fixtureRecord)))(t), &state))
	for _, tx := range state.Mined {
		h.Check(t, chain.SendTransaction(t.Context(), tx))
		chain.Mine(2)
	}
	return folder, state, chain
}

func loadFixture(t *testing.T, folder string, d *h.Dispatcher, store *h.Server) {
	switch {
	case store == nil:
		copyFolder(t, filepath.Join(folder, "data-0"), filepath.Join(d.Folder, "data"))
	case store.Backend == "redis":
		store.Crash()
		copyFolder(t, filepath.Join(folder, "redis"), store.Dir)
		store.Start()
	default:
		h.Must(store.SQL().Exec(t.Context(), string(h.Must(os.ReadFile(filepath.Join(folder, fixtureDump)))(t))))(t)
	}
}

func pausedSender(d *h.Dispatcher) client.Sender {
	return d.Connect().Sender(d.Chains[0].ID, client.Address(h.Address(pausedKey)))
}

// expectWhole ends with the open operation mined from its stored bytes, which no node has, and with a new payment.
func expectWhole(t *testing.T, d *h.Dispatcher, chain *h.Chain, state fixtureState) {
	t.Helper()
	sender := d.Sender()
	for _, before := range state.Finished {
		now := get(t, sender, before.ID)
		if before.Verdict = now.Verdict; !reflect.DeepEqual(h.Must(json.Marshal(now))(t), h.Must(json.Marshal(before))(t)) {
			t.Fatalf("%+v has become %+v", before, now)
		}
	}
	expectEqual(t, "the repeat's nonce", *submit(t, sender, payment("paid", fixtureRecipient, 1)).Nonce, 0)
	second := payment("a second retry", fixtureRecipient, 10)
	second.RetryOf = "cancelled"
	expectKept(t, state.Open, mineUntil(t, chain, sender, "open", client.StateSucceeded))
	_, err := sender.Submit(patient(t), second)
	expectCode(t, err, client.Conflict, "already has")
	submit(t, sender, payment("new", fixtureRecipient, 10_000))
	mineUntil(t, chain, sender, "new", client.StateSucceeded)
	chain.Expect(h.Sender, 6, fixtureRecipient, 11_111)
	s := status(t, sender)
	expectEqual(t, "paused for a nonce that it had seen", s.Paused, false)
	expectEqual(t, "outside nonces", s.OutsideNonces, 1)
	expectEqual(t, "the other sender is paused", status(t, pausedSender(d)).Paused, true)
	gate := h.Dial(t, d.URL())
	gate.Send(walletKey, 0, h.NewAddress(), 1)
	expectEqual(t, "the wallet's pending nonce", awaitPendingNonce(t, gate, wallet), 2)
	expectExit(t, command(t, d, "list", "--csv"), 0, "paid,succeeded", "cancelled,cancelled")
}

func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			folder, state, chain := unpack(t, backend)
			store := h.Store(t, backend)
			d := asFixture(h.Configure(t, h.On(chain)), store)
			loadFixture(t, folder, d, store)
			expectExit(t, d.Spawn("check"), 0, "in format 1", "no way back")
			expectExit(t, d.Spawn("backup", filepath.Join(folder, "again")), 0, "3 finished operations and 2 unfinished")
			expectExit(t, d.Spawn("restore", filepath.Join(folder, "again")), 1, "nothing was changed")
			awaitLog(t, d.Start(), "migrating the store") // so none of those did
			expectWhole(t, d, chain, state)
		})
	}
}

// killWhileMigrating starts the dispatcher until it has ended the migration, and kills each start a little later into it than the last.
// It returns how many of those kills came in time.
func killWhileMigrating(t *testing.T, d *h.Dispatcher, random *rand.Rand) (kills int) {
	for delay := time.Duration(0); ; delay += time.Duration(random.Int64N(int64(delay + 2*time.Millisecond))) {
		process := d.Spawn("serve")
		logged := func(words string) bool { return strings.Contains(process.Output(), words) }
		// The whole migration takes milliseconds, which is less than the harness waits between two looks.
		for polls := 0; !logged("migrating the store") && !logged("updating the tables"); polls++ {
			if process.Exited() {
				t.Fatal("the dispatcher did not start after a kill")
			}
			if polls%500 == 499 {
				if status, _ := d.Get("/readyz"); status == http.StatusOK {
					process.Kill() // the last kill came between the migration's end and its log line
					return kills
				}
			}
			time.Sleep(100 * time.Microsecond)
		}
		time.Sleep(delay)
		if process.Kill(); logged("the store is migrated") {
			return kills
		}
		kills++
	}
}

func TestAStoreOfFormat1OpensWholeAfterItsMigrationWasKilled(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*killSeed, 0))
			for range 10 { // on a busy machine, even the first kill can come too late
				folder, state, chain := unpack(t, backend)
				store := h.Store(t, backend)
				d := asFixture(h.Configure(t, h.On(chain)), store)
				loadFixture(t, folder, d, store)
				if kills := killWhileMigrating(t, d, random); kills > 0 {
					t.Logf("the migration was killed %d times", kills)
					expectWhole(t, d.Start(), chain, state)
					return
				}
			}
			t.Fatal("no kill came before the migration's end")
		})
	}
}

// Each backend restores the backup of another.
func TestABackupOfFormat1IsRestoredWhole(t *testing.T) {
	t.Parallel()
	for i, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			folder, state, chain := unpack(t, h.Backends[(i+1)%len(h.Backends)])
			d := asFixture(h.Configure(t, h.On(chain)), h.Store(t, backend))
			expectExit(t, d.Spawn("restore", filepath.Join(folder, fixtureBackup)), 0)
			h.Must(d.Start().Sender().Resume(patient(t)))(t)
			expectWhole(t, d, chain, state)
		})
	}
}

// startTogether does not wait for every member to own a shard, since these stores have too few.
func startTogether(members []*h.Dispatcher) {
	for _, d := range members {
		d.Process = d.Spawn("serve")
	}
	for _, d := range members {
		d.AwaitReady()
	}
}

// The fixture is a cluster whose members were stopped. This takes the changelog's remaining steps.
func TestAClusterOfFormat1IsUpgraded(t *testing.T) {
	t.Parallel()
	folder, state, chain := unpack(t, "cluster")
	c := h.ConfigureCluster(t, nil, false, h.On(chain))
	for i, d := range c.Members {
		copyFolder(t, filepath.Join(folder, dataOf(i)), filepath.Join(d.Folder, "data"))
		expectExit(t, asFixture(d, nil).Spawn("check"), 0)
	}
	startTogether(c.Members)
	expectWhole(t, c.Members[1], chain, state)
}
