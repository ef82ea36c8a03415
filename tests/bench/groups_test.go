package bench

import (
	"bytes"
	"context"
	"flag"
	"math/big"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const groupSize = 20

var (
	groupTransfers = flag.Int("group-transfers", 10_000, "transfers in each turn of a group, and of its senders")
	waiters        = flag.Int("waiting", 10_000, "operations that wait")
	waitingTime    = flag.Duration("waiting-time", 10*time.Second, "how long their cost is measured")
)

// grouped is a dispatcher on default settings, whose senders form one group.
type grouped struct {
	d       *h.Dispatcher
	group   client.Sender
	senders []client.Sender
	to      common.Address
}

func startGrouped(b *testing.B, chain h.ChainSetup) grouped {
	keys := testKeys(groupSize)
	g := grouped{d: configure(b, h.OnDefaults(chain.ID, chain.URLs...), keys).With(h.GroupTable("hot", keys...)).Start(), to: h.NewAddress()}
	connected := g.d.Connect()
	g.group = connected.SenderNamed(chain.ID, "hot")
	for _, key := range keys {
		g.senders = append(g.senders, connected.Sender(chain.ID, client.Address(h.Address(key))))
	}
	awaitStatus(b, g.group, "every member can take work", func(s client.Status) bool { return s.Group.Usable == groupSize })
	return g
}

func awaitStatus(b *testing.B, sender client.Sender, what string, holds func(client.Status) bool) {
	h.Eventually(b, what, func() bool { return holds(h.Must(sender.Status(b.Context()))(b)) })
}

// finalizingGeth makes each block final at once, or the wait for every 32nd would hide what the dispatcher does.
func finalizingGeth(b *testing.B) *h.Chain {
	return h.GethWith(b, devnet.EVMConfig{BlockTime: time.Second, FinalAtOnce: true})
}

// countSuccesses counts the ids that have had their event of a success.
func (g grouped) countSuccesses(b *testing.B) *atomic.Int64 {
	conn := h.Must(nats.Connect(g.d.NATS, nats.UserInfo(h.Caller, h.Token)))(b)
	b.Cleanup(conn.Close)
	seen, count := map[string]bool{}, new(atomic.Int64)
	h.Must(conn.Subscribe("dispatcher.events.v1.>", func(event *nats.Msg) {
		if id, succeeded := successOf(event.Data); succeeded && !seen[id] {
			seen[id] = true
			count.Add(1)
		}
	}))(b)
	h.Check(b, conn.Flush())
	return count
}

// successOf reads an event without decoding it, since the load shares its cores with the dispatcher.
func successOf(event []byte) (id string, succeeded bool) {
	_, rest, _ := bytes.Cut(event, []byte(`"id":"`))
	quoted, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(quoted), bytes.Contains(event, []byte(`"state":"succeeded"`))
}

// compare has the senders and their group take turns, so that whatever else the machine does falls on both. It returns the transfers made.
func (g grouped) compare(b *testing.B, awaitBlock func()) (made int) {
	succeeded := g.countSuccesses(b)
	turn := func(count int, through ...client.Sender) result {
		awaitBlock()
		return timed(b, count, []*h.Dispatcher{g.d}, func() {
			h.Check(b, concurrently(b.Context(), submitters, count, func(ctx context.Context, i int) error {
				_, err := through[i%len(through)].Submit(ctx, transfer(made+i, g.to))
				return err
			}))
			made += count
			h.Eventually(b, "every operation has succeeded", func() bool { return succeeded.Load() == int64(made) })
		})
	}
	// The first turn would otherwise pay for learning the chain's pace.
	turn(submitters, g.senders...)
	var direct, together []result
	for range *runs {
		direct, together = append(direct, turn(*groupTransfers, g.senders...)), append(together, turn(*groupTransfers, g.group))
	}
	printMedians(b.Name()+"/direct", direct)
	printMedians(b.Name()+"/group", together)
	kept := median(together, rate) / median(direct, rate)
	b.ReportMetric(kept, "rate-ratio")
	b.ReportMetric(median(direct, cpu), "direct-cpu-ms/op")
	b.ReportMetric(median(together, cpu), "group-cpu-ms/op")
	b.ReportMetric(0, "ns/op")
	if kept < 0.8 {
		b.Errorf("the group keeps %.0f%% of its senders' rate", 100*kept)
	}
	return made
}

// BenchmarkGroup fails if a group of 20 keeps less than 80% of the rate of the same senders called directly.
func BenchmarkGroup(b *testing.B) {
	b.Run("geth", func(b *testing.B) {
		chain := finalizingGeth(b)
		g := startGrouped(b, h.On(chain))
		checkLanded(b, chain, g.d.Keys, g.to, g.compare(b, func() { awaitBlock(b, chain) }))
	})
	b.Run("stub", func(b *testing.B) {
		stub := h.NewStub(b, 250*time.Millisecond).RecoverSenders()
		if made := startGrouped(b, stub.Setup()).compare(b, func() {}); stub.Mined() != made {
			b.Fatalf("%d were submitted and %d mined", made, stub.Mined())
		}
	})
}

// jam submits a payment that no block takes.
func (g grouped) jam(b *testing.B, sender client.Sender) {
	request := transfer(0, g.to)
	request.ID, request.MaxFeePerGas, request.Deadline = "jam", client.NewWei(big.NewInt(5)), time.Now().Add(time.Hour)
	h.Must(sender.Submit(b.Context(), request))(b)
}

// park submits the operations that are to wait.
func (g grouped) park(b *testing.B, sender client.Sender, wei *big.Int, after ...string) {
	h.Check(b, concurrently(b.Context(), submitters, *waiters, func(ctx context.Context, i int) error {
		request := transfer(i, g.to)
		request.Value, request.After = client.NewWei(wei), after
		_, err := sender.Submit(ctx, request)
		return err
	}))
}

// parkUnfunded has them released by their predecessor, and then refused for being more than the sender has.
func (g grouped) parkUnfunded(b *testing.B, sender client.Sender) client.Sender {
	g.jam(b, sender)
	g.park(b, sender, new(big.Int).Mul(big.NewInt(1e9), big.NewInt(params.Ether)), "jam")
	h.Must(sender.Bump(b.Context(), client.BumpRequest{ID: "jam", MaxFeePerGas: client.NewWei(big.NewInt(20 * params.GWei))}))(b)
	awaitStatus(b, sender, "all are held", func(s client.Status) bool { return s.Held != nil && s.Held.Count == *waiters })
	return sender
}

// BenchmarkWaiting fails if the whole dispatcher, with its 20 senders, takes 5% of a core while 10,000 operations wait.
func BenchmarkWaiting(b *testing.B) {
	for _, test := range []struct {
		name string
		park func(b *testing.B, g grouped) client.Sender
	}{
		{"predecessor", func(b *testing.B, g grouped) client.Sender {
			g.jam(b, g.senders[0])
			g.park(b, g.senders[0], big.NewInt(1), "jam")
			return g.senders[0]
		}},
		{"members", func(b *testing.B, g grouped) client.Sender {
			for _, sender := range g.senders {
				g.jam(b, sender)
			}
			awaitStatus(b, g.group, "every member is blocked", func(s client.Status) bool { return s.Group.Usable == 0 })
			g.park(b, g.group, big.NewInt(1))
			return g.group
		}},
		{"funds", func(b *testing.B, g grouped) client.Sender { return g.parkUnfunded(b, g.senders[0]) }},
		{"funds-in-group", func(b *testing.B, g grouped) client.Sender { return g.parkUnfunded(b, g.group) }},
	} {
		b.Run(test.name, func(b *testing.B) {
			g := startGrouped(b, h.On(finalizingGeth(b)))
			sender := test.park(b, g)
			r := timed(b, 1, []*h.Dispatcher{g.d}, func() { time.Sleep(*waitingTime) })
			if waiting := h.Must(sender.Status(b.Context()))(b).Waiting; waiting != *waiters {
				b.Fatalf("%d operations wait, want %d", waiting, *waiters)
			}
			percent := 100 * r.cpuMillis / float64(waitingTime.Milliseconds())
			b.ReportMetric(percent, "%-of-a-core")
			b.ReportMetric(residentMB(b, g.d), "resident-MB")
			b.ReportMetric(0, "ns/op")
			if percent >= 5 {
				b.Errorf("%d waiting operations take %.1f%% of a core", *waiters, percent)
			}
		})
	}
}
