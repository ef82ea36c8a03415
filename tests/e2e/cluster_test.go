package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// ownerOf returns the member that runs the sender, and another.
func ownerOf(t *testing.T, c *h.Cluster, sender client.Sender) (owner, other *h.Dispatcher) {
	t.Helper()
	i := slices.Index(h.Names, status(t, sender).Owner)
	return c.Members[i], c.Members[(i+1)%len(c.Members)]
}

func command(t *testing.T, d *h.Dispatcher, args ...string) *h.Process {
	t.Helper()
	return h.Spawn(t, h.Command(t, append(args, "--nats", d.NATS, "--caller", h.Caller, "--token", h.Token)...))
}

func TestAFrozenOwnerWakesAndAnswersNothingOfItsOwn(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	c := h.ConfigureCluster(t, h.Redis(t), false, h.On(chain)).With(poolOn + "\nfallback_after = \"1m\"").Start()
	owner, other := ownerOf(t, c, c.Members[0].Sender())
	sender := other.Sender()
	submit(t, sender, payment("before", to, 1))
	h.Dial(t, owner.URL()).Send(walletKey, 0, to, 1000)

	h.Check(t, owner.Signal(syscall.SIGSTOP))
	expectEqual(t, "the nonce at the successor", *submit(t, sender, payment("during", to, 10)).Nonce, 1)
	onCall{t, other}.awaitStatus("silent")
	counted := make(chan uint64, 1)
	go func() {
		defer close(counted) // a failure shows as 0
		counted <- awaitPendingNonce(t, h.Dial(t, owner.URL()), h.Sender)
	}()
	h.Check(t, owner.Signal(syscall.SIGCONT))
	expectEqual(t, "pending through the old owner", <-counted, 2)
	expectEqual(t, "a repeat through the old owner", *submit(t, owner.Sender(), payment("during", to, 10)).Nonce, 1)

	c.AwaitSettled()
	for _, d := range c.Members {
		expectEqual(t, "what a member sees of the pool", poolCounts(t, h.Dial(t, d.URL())), poolCounts(t, h.Dial(t, other.URL())))
		expectEqual(t, "the wallet's pending nonce", awaitPendingNonce(t, h.Dial(t, d.URL()), wallet), 1)
	}
	h.Eventually(t, "the sender is in one member's metrics", func() bool {
		reports := 0
		for _, d := range c.Members {
			_, body := d.Get("/metrics")
			reports += strings.Count(body, senderSeries("backlog"))
		}
		return reports == 1
	})
	chain.AwaitPending(h.Sender, 2)
	mineUntil(t, chain, sender, "during", client.StateSucceeded)
	chain.Expect(h.Sender, 2, to, 1011)
}

func TestARollOutShowsWhatDiffers(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	c := h.ConfigureCluster(t, nil, false, h.On(chain)).Start()
	owner, other := ownerOf(t, c, c.Members[0].Sender())

	other.Stop(syscall.SIGTERM)
	other.WithCaller("late", `senders = ["*"]`).Start()
	expectEqual(t, "the sender", len(h.Must(h.Must(client.Connect(other.NATS, "late", h.TokenOf("late")))(t).Senders(patient(t)))(t)), 1)
	owner.Stop(syscall.SIGTERM)
	owner.Keys[0] = devnet.Key(11)
	c.Start()
	onCall{t, other}.awaitStatus("differs in: callers")
	onCall{t, other}.awaitStatus("differs in: senders on chain 1337")
	conn := h.Must(nats.Connect(other.NATS, nats.UserInfo(h.Caller, h.Token)))(t)
	defer conn.Close()
	reply := h.Must(conn.RequestMsgWithContext(patient(t), &nats.Msg{
		Subject: fmt.Sprintf("dispatcher.v1.1337.%s.submit", h.Sender), Header: nats.Header{"Authorization": {"Bearer " + h.Token}},
		Data: fmt.Appendf(nil, `{"id": "pay", "to": "%s"}`, to),
	}))(t)
	expectWords(t, string(reply.Data), `"unavailable"`, "does not have its key")

	// Only an owner that knows a caller publishes to it.
	third := c.Members[slices.IndexFunc(c.Members, func(d *h.Dispatcher) bool { return d != owner && d != other })]
	third.Stop(syscall.SIGTERM)
	third.WithCaller("late", `senders = ["*"]`).Start()
	owner.Stop(syscall.SIGTERM)
	submit(t, other.Sender(), payment("pay", to, 1))
	await(t, other.Sender(), "pay", client.StateSucceeded)
	ctx, stop := context.WithCancel(patient(t))
	late := h.Must(client.Connect(other.NATS, "late", h.TokenOf("late")))(t)
	defer late.Close()
	expectError(t, late.Events(ctx, "ledger", func(client.Operation) error { stop(); return nil }), "canceled")
}

func TestAMemberThatDoesNotBelongIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	chain, store := h.Geth(t, h.Manual), h.Redis(t)
	c := h.ConfigureCluster(t, store, false, h.On(chain)).Start()
	d := c.Members[2]
	d.Kill()
	refused := func(change func(*h.Dispatcher), words ...string) *h.Dispatcher {
		t.Helper()
		changed := *d
		changed.Folder = t.TempDir()
		change(&changed)
		expectExit(t, changed.Spawn("check"), 1, words...)
		expectExit(t, changed.Spawn("serve"), 1, words...)
		return &changed
	}
	wrongSecret := func(d *h.Dispatcher) { d.Env = []string{"CLUSTER_SECRET=another-cluster-secret"} }
	stranger := refused(wrongSecret, "refuses this member's secret", "the same cluster.secret")
	if _, err := os.Stat(filepath.Join(stranger.Folder, "data", "jetstream")); err == nil {
		t.Fatal("a member that was refused has written streams")
	}
	rename := func(d *h.Dispatcher) { d.Cluster = strings.Replace(d.Cluster, `"c"`, `"b"`, 1) }
	refused(rename, `already named "b"`, "its own cluster.node")
	refused(func(x *h.Dispatcher) { x.Tables = "[storage]\nbackend = \"memory\"" }, "cannot be shared by a cluster")
	refused(func(x *h.Dispatcher) { x.With("[pool]\non_restart = \"clear\"") }, "would drop what other members have pending")
	refused(func(x *h.Dispatcher) { x.Cluster = "" }, "belongs to another cluster", "storage.cluster_id")
	refused(func(x *h.Dispatcher) { x.Folder = d.Folder; x.With("shards = 4") }, "set storage.shards = 16")
	refused(func(x *h.Dispatcher) { x.Folder = d.Folder; wrongSecret(x) }, "a cluster with another secret")
	refused(func(x *h.Dispatcher) { x.Folder = d.Folder; rename(x) }, `set cluster.node = "c"`)
	refused(func(x *h.Dispatcher) { x.Folder, x.Cluster = d.Folder, "" }, "put [cluster] back")
	stray, elsewhere := *d, h.Redis(t)
	stray.Tables = elsewhere.Table(elsewhere.Address)
	expectExit(t, stray.Spawn("serve"), 1, "uses another store")
	expectEqual(t, "paused by the stray member", status(t, c.Members[0].Sender()).Paused, false)
	expectExit(t, d.Spawn("check"), 0, `these peers answer: ["a" "b"]`)
	c.Start()
}
