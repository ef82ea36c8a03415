// Package chaos runs three members under load from three worker processes, on an EVM chain and on
// Hedera, while it kills, freezes and partitions them and restarts their store.
package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var (
	faultCount = flag.Int("faults", 0, "faults on each backend; the default is one of each kind")
	seed       = flag.Uint64("seed", 1, "chooses the faults, their members and their lengths")
	unfenced   = flag.Bool("unfenced", false, "build the binary without its fences, which must make the run fail")
)

func TestMain(m *testing.M) {
	if text := os.Getenv(workerVariable); text == "" {
		m.Run()
	} else if err := runWorker(text); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestChaos(t *testing.T) {
	if *unfenced {
		removeFences(t)
	}
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			if *faultCount > 0 {
				t.Parallel()
			}
			r, random := start(t, backend), rand.New(rand.NewPCG(*seed, 0))
			kinds, struck := faultsOf(r.cluster), map[string]int{}
			for i, f := range plan(random, kinds, max(*faultCount, len(kinds))) {
				member, length := random.IntN(len(h.Names)), time.Duration(random.Int64N(int64(longestFault)))
				t.Logf("%s fault %d: %s, member %s, %s", time.Now().Format(time.TimeOnly), i+1, f.name, h.Names[member], length.Round(time.Millisecond))
				r.suffer(f, member, length)
				struck[f.name]++
			}
			t.Logf("%v: %s", struck, r.finish())
		})
	}
}

func TestARollingRestartFailsNoRequest(t *testing.T) {
	r := start(t, "jetstream")
	for member := range h.Names {
		r.suffer(cleanStop, member, 0)
	}
	t.Log(r.finish())
}

type run struct {
	*testing.T
	evm     *h.Chain
	hedera  h.Network
	cluster *h.Cluster
	client  *client.Client
	workers []*h.Process
	// receiver fails a third of its posts.
	receiver *h.Receiver
	// before is what the recipient had on the EVM chain.
	before *big.Int

	mu sync.Mutex
	// finals holds each operation's final event.
	finals map[account]map[string]client.Operation
}

func start(t *testing.T, backend string) *run {
	r := &run{T: t, evm: h.Geth(t, 500*time.Millisecond), finals: map[account]map[string]client.Operation{}}
	r.hedera = h.Hedera(t, hedera.Config{Finality: 300 * time.Millisecond, MirrorLag: time.Second, BlockTime: 500 * time.Millisecond})
	r.hedera.SetBalance(recipient, 0)
	r.before = r.evm.Balance(recipient)
	r.cluster = h.ConfigureCluster(t, h.Store(t, backend), true, h.On(r.evm), r.hedera.Setup()).
		With("[pool]\nenabled = true\nfallback_after = \"1m\"\nreply_hold = \"0s\"")
	var posts atomic.Int64
	r.receiver = h.NewReceiver(t, func(h.Post) int {
		return []int{http.StatusInternalServerError, 200, 204, http.StatusServiceUnavailable, 200, 202}[posts.Add(1)%6]
	})
	var j job
	for _, d := range r.cluster.Members {
		d.With(r.receiver.Table(d, "chaos"))
		d.With(h.GroupTable(groupName, keysOf(groupSenders)...))
		d.Keys = keysOf(slices.Concat(senders, groupSenders))
		j.NATS, j.RPC = append(j.NATS, d.NATS), append(j.RPC, d.RPC)
	}
	r.client = r.cluster.Start().Connect()
	var consuming sync.WaitGroup
	consuming.Go(r.consume)
	t.Cleanup(consuming.Wait)
	for j.Number = range h.Names {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), workerVariable+"="+string(h.Must(json.Marshal(j))(t)))
		r.workers = append(r.workers, h.Spawn(t, cmd))
	}
	r.awaitProgress()
	r.expectGroupSpread()
	return r
}

func (r *run) consume() {
	for r.Context().Err() == nil {
		// It fails only while the stream has no leader.
		_ = r.client.Events(r.Context(), "chaos", func(event client.Operation) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			from := accountOf(event)
			if r.finals[from] == nil {
				r.finals[from] = map[string]client.Operation{}
			}
			if event.Final {
				r.finals[from][event.ID] = event
			}
			return nil
		})
	}
}

func (r *run) suffer(f fault, member int, length time.Duration) {
	end := f.strike(r.T, r.cluster, member)
	time.Sleep(length)
	end()
	for _, d := range r.cluster.Members {
		if d.Exited() {
			d.Process = d.Spawn("serve")
		}
	}
	for _, d := range r.cluster.Members {
		d.AwaitReady()
	}
	r.awaitProgress()
}

// awaitProgress waits until every worker has had another nonce, and every sender's owner can commit.
func (r *run) awaitProgress() {
	for _, worker := range r.workers {
		seen := len(worker.Output())
		h.Eventually(r, "a worker makes progress", func() bool {
			if worker.Exited() {
				readHistories(r.T, r.workers)
				r.Fatal("a worker exited")
			}
			return strings.Contains(worker.Output()[seen:], `"`+take+`"`)
		})
	}
	ctx, cancel := context.WithTimeout(r.Context(), h.Patience)
	defer cancel()
	for _, chain := range chains {
		for _, index := range senders {
			if _, err := r.client.Sender(chain, client.Address(devnet.Address(index))).Get(ctx, client.GetRequest{ID: "none"}); !errors.Is(err, client.NotFound) {
				r.Fatalf("VIOLATION: a sender stays out of service: %v", err)
			}
		}
		if _, err := r.client.SenderNamed(chain, groupName).Get(ctx, client.GetRequest{ID: "none"}); !errors.Is(err, client.NotFound) {
			r.Fatalf("VIOLATION: the group stays out of service: %v", err)
		}
	}
}

// finish stops the load, and judges the run by what callers were told and by the chains.
func (r *run) finish() string {
	for _, worker := range r.workers {
		h.Check(r, worker.Signal(syscall.SIGTERM))
	}
	for _, worker := range r.workers {
		worker.Wait()
	}
	histories, calls, payments, owed := readHistories(r.T, r.workers), 0, 0, map[uint64]int64{}
	if want := len(chains) * (len(senders) + len(r.workers) + 1); len(histories) != want {
		r.Fatalf("%d accounts were used, want %d", len(histories), want)
	}
	grouped := 0
	for of, its := range histories {
		calls, payments = calls+len(its.calls), payments+len(its.nonces)
		for id := range its.nonces {
			owed[of.Chain] += tinybar(id)
		}
		if of.isGroup() {
			grouped += len(its.nonces)
			r.checkGroup(of, its)
		} else {
			r.checkAccount(of, its)
		}
	}
	received := new(big.Int).Sub(r.evm.Balance(recipient), r.before)
	if received.Cmp(h.Tinybar(owed[devnet.EVMChainID])) != 0 || r.hedera.Balance(recipient) != owed[hedera.ChainID] {
		r.Fatalf("VIOLATION: the recipient has %s wei and %d tinybar, and is owed %v", received, r.hedera.Balance(recipient), owed)
	}
	r.checkWebhooks(histories)
	return fmt.Sprintf("%d calls, %d payments, %d of them by the group, %d webhook posts", calls, payments, grouped, len(r.receiver.Posts()))
}

// checkWebhooks waits until the receiver has taken each operation's final event, under one webhook-id of its own.
func (r *run) checkWebhooks(histories map[account]*history) {
	type operation struct {
		of account
		id string
	}
	missing := map[operation]bool{}
	for of, its := range histories {
		if _, isWallet := its.nonces["wallet-0"]; !isWallet {
			for id := range its.nonces {
				missing[operation{of, id}] = true
			}
		}
	}
	ids, owners, read := map[operation]string{}, map[string]operation{}, 0
	hurried := time.Now()
	h.Eventually(r, "every final event reaches the webhook", func() bool {
		for _, post := range r.receiver.Posts()[read:] {
			read++
			o := operation{accountOf(post.Data), post.Data.ID}
			if cmp.Or(ids[o], post.ID) != post.ID || cmp.Or(owners[post.ID], o) != o {
				r.Fatalf("VIOLATION: %v has the webhook-id %s, and had %q", o, post.ID, ids[o])
			}
			ids[o], owners[post.ID] = post.ID, o
			if post.Taken && post.Data.State == client.StateSucceeded {
				delete(missing, o)
			}
		}
		// An event that fails many times by chance has a long pause, which a replay of nothing ends.
		if len(missing) > 0 && time.Since(hurried) > 3*time.Second {
			hurried = time.Now()
			h.Must(r.client.Replay(r.Context(), client.ReplayRequest{Since: time.Now()}))(r)
		}
		return len(missing) == 0
	})
}

func (r *run) checkAccount(of account, its *history) {
	if result := its.check(); result != porcupine.Ok {
		r.Fatalf("VIOLATION: the history of %v is not linearizable: %s", of, result)
	}
	r.expectNonces(of, uint64(len(its.nonces)))
	if _, isWallet := its.nonces["wallet-0"]; !isWallet {
		r.awaitFinals(of, its)
	}
}

// expectNonces waits until the chain shows that many payments, and checks that no member has given out another nonce.
func (r *run) expectNonces(of account, want uint64) {
	used := r.evm.Nonce
	if of.Chain == hedera.ChainID {
		used = r.hedera.Nonce
	}
	h.Eventually(r, fmt.Sprintf("the chain shows the %d payments of %v", want, of), func() bool { return used(of.Address) == want })
	for _, d := range r.cluster.Members {
		gate := h.Dial(r, fmt.Sprintf("http://%s/%d", d.RPC, of.Chain))
		if next := h.Must(gate.PendingNonceAt(r.Context(), of.Address))(r); next != want {
			r.Fatalf("VIOLATION: a member counts %d for %v, want %d", next, of, want)
		}
	}
}

func (r *run) awaitFinals(of account, its *history) {
	h.Eventually(r, fmt.Sprintf("every final event of %v arrives", of), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return !slices.ContainsFunc(slices.Collect(maps.Keys(its.nonces)), func(id string) bool { return r.finals[of][id].State != client.StateSucceeded })
	})
}
