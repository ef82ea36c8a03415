package bench

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"os/exec"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// The rate is taken between two nonces that lie well after the node's burst of 180.
const sends, firstTimed = 600, 300

var recipient = devnet.Address(19)

func startHedera(b *testing.B) (h.Network, *h.Dispatcher) {
	network := h.Hedera(b, hedera.Config{Finality: 3 * time.Second, MirrorLag: 5 * time.Second, Throttle: 12})
	network.SetBalance(recipient, 0)
	return network, h.Configure(b, network.Setup()).With("[pool]\nenabled = true").Start()
}

// BenchmarkHedera measures one sender against the simulator, on default settings with the pool on.
func BenchmarkHedera(b *testing.B) {
	b.Run("wallet", func(b *testing.B) {
		network, d := startHedera(b)
		gate, scheme := h.Dial(b, d.URL()), types.LatestSignerForChainID(big.NewInt(hedera.ChainID))
		sustain(b, network, d, 0, func(nonce uint64) error {
			return gate.SendTransaction(b.Context(), types.MustSignNewTx(devnet.Key(0), scheme,
				&types.LegacyTx{Nonce: nonce, To: &recipient, Value: h.Tinybar(1), Gas: params.TxGas, GasPrice: h.Tinybar(71)}))
		}, func() bool { return gate.Nonce(devnet.Address(0)) == sends })
	})
	b.Run("operations", func(b *testing.B) {
		network, d := startHedera(b)
		sender := d.Sender()
		sustain(b, network, d, h.SenderIndex, func(nonce uint64) error {
			_, err := sender.Submit(b.Context(), client.SubmitRequest{
				ID: fmt.Sprint(nonce), To: new(client.Address(recipient)), Value: client.NewWei(h.Tinybar(1)), Gas: params.TxGas,
			})
			return err
		}, func() bool {
			return h.Must(sender.Get(b.Context(), client.GetRequest{ID: fmt.Sprint(sends - 1), Wait: client.WaitFinal}))(b).Final
		})
	})
	b.Run("ethers", func(b *testing.B) {
		const count = 50
		network, d := startHedera(b)
		cmd := exec.CommandContext(b.Context(), "node", "sequential.mjs", d.URL(), h.KeyText(devnet.Key(0)), recipient.Hex(), fmt.Sprint(count))
		cmd.Dir = h.Clients(b)
		start := time.Now()
		ethers := h.Spawn(b, cmd)
		network.Await(devnet.Address(0), count, recipient, count)
		b.ReportMetric(time.Since(start).Seconds(), "s-to-consensus")
		if ethers.Wait() != 0 {
			b.Fatal("ethers failed")
		}
		b.ReportMetric(time.Since(start).Seconds(), "s-to-receipt")
		b.ReportMetric(float64(network.WrongNonces()), "WRONG_NONCE")
		b.ReportMetric(0, "ns/op")
	})
}

// sustain makes the sends one after another, and measures until shown says that the sender can see the last.
func sustain(b *testing.B, network h.Network, d *h.Dispatcher, key int, send func(nonce uint64) error, shown func() bool) {
	from, process := devnet.Address(key), h.Must(procfs.NewProc(d.PID()))(b)
	requestsBefore, cpuBefore := network.Stats().MirrorRequests, h.Must(process.Stat())(b).CPUTime()
	sent := make(chan error, 1)
	go func() {
		var err error
		for nonce := uint64(0); nonce < sends && err == nil; nonce++ {
			err = send(nonce)
		}
		sent <- err
	}()
	h.Eventually(b, "the burst is spent", func() bool { return network.Nonce(from) >= firstTimed })
	start := time.Now()
	network.Await(from, sends, recipient, sends)
	b.ReportMetric((sends-firstTimed)/time.Since(start).Seconds(), "sustained/s")
	h.Check(b, <-sent)
	for !shown() {
		time.Sleep(time.Second) // each look may be a mirror request, and is counted
	}
	b.ReportMetric(float64(network.Stats().MirrorRequests-requestsBefore)/sends, "mirror-requests/send")
	b.ReportMetric(1000*(h.Must(process.Stat())(b).CPUTime()-cpuBefore)/sends, "cpu-ms/send")
	b.ReportMetric(float64(h.Must(process.NewStatus())(b).VmHWM)/1e6, "peak-MB")
	b.ReportMetric(float64(network.WrongNonces()), "WRONG_NONCE")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkNewAddresses pays addresses that have no account, from one sender on default settings.
// The rate is taken over the second half, when the nodes' bursts are spent.
func BenchmarkNewAddresses(b *testing.B) {
	for _, nodes := range []int{4, 30} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			count := uint64(10 * nodes)
			network := h.Hedera(b, hedera.Config{Nodes: nodes, Finality: 3 * time.Second, MirrorLag: 5 * time.Second, Throttle: 12})
			sender := h.Start(b, network.Setup()).Sender()
			h.Check(b, concurrently(b.Context(), 8, int(count), func(ctx context.Context, i int) error {
				_, err := sender.Submit(ctx, client.SubmitRequest{ID: fmt.Sprint(i), To: new(client.Address(h.NewAddress())), Value: client.NewWei(h.Tinybar(1))})
				return err
			}))
			var start time.Time
			for next := uint64(1); next <= count; next++ {
				h.Eventually(b, "the next has run", func() bool { return network.Nonce(h.Sender) >= next })
				if next == count/2 {
					start = time.Now()
				}
			}
			b.ReportMetric(float64(count/2)/time.Since(start).Seconds(), "sustained/s")
			b.ReportMetric(float64(nodes)*12*3/350, "allowed/s")
			b.ReportMetric(float64(network.WrongNonces()), "WRONG_NONCE")
			b.ReportMetric(0, "ns/op")
			if ran := network.Stats().Outcomes["SUCCESS"]; ran != int(count) {
				b.Fatalf("%d of %d payments succeeded", ran, count)
			}
		})
	}
}

// BenchmarkHederaNodes has 50 senders share four nodes. With no throttle, what the process costs when idle counts for little.
// The sustained rate is the one at consensus. The confirmed one is over the whole run, until the mirror has shown the last.
func BenchmarkHederaNodes(b *testing.B) {
	const senders = 50
	for _, load := range []struct {
		throttle          float64
		count, mirrorRate int
	}{{12, 3000, 50}, {12, 3000, 5000}, {0, 30_000, 5000}} {
		for _, kind := range []string{"wallets", "operations"} {
			b.Run(fmt.Sprintf("throttle=%g/mirror=%d/%s", load.throttle, load.mirrorRate, kind), func(b *testing.B) {
				network := h.Hedera(b, hedera.Config{Nodes: 4, Finality: 3 * time.Second, MirrorLag: 2 * time.Second, Throttle: load.throttle, Burst: 12})
				keys := newKeys(b, senders)
				for _, key := range keys {
					network.SetBalance(h.Address(key), 1e12)
				}
				network.SetBalance(recipient, 0)
				d := configure(b, network.Setup(fmt.Sprint("mirror_requests_per_second = ", load.mirrorRate), `payer_budget = "2500hbar"`), keys).With("[pool]\nenabled = true")
				drive := submitOnHedera
				if kind == "wallets" {
					d.Keys, drive = nil, relayOnHedera
				}
				send, finish := drive(b, d.Start(), keys, load.count)
				h.Eventually(b, "the mirror shows the funds", func() bool { return h.Dial(b, d.URL()).Balance(h.Address(keys[senders-1])).Sign() > 0 })
				timed(b, load.count, []*h.Dispatcher{d}, func() {
					sent := make(chan error, 1)
					go func() { sent <- send() }()
					// The first tenth has the nodes' bursts, and in the last some senders have finished.
					h.Eventually(b, "a tenth has run", func() bool { return network.Balance(recipient) >= int64(load.count/10) })
					start, first := time.Now(), network.Balance(recipient)
					h.Eventually(b, "most have run", func() bool { return network.Balance(recipient) >= int64(load.count*9/10) })
					b.ReportMetric(float64(network.Balance(recipient)-first)/time.Since(start).Seconds(), "sustained/s")
					h.Check(b, <-sent)
					finish()
				}).report(b)
				for _, key := range keys {
					network.Await(h.Address(key), uint64(load.count/senders), recipient, int64(load.count))
				}
				b.ReportMetric(float64(network.WrongNonces()), "WRONG_NONCE")
				b.ReportMetric(float64(network.Stats().Calls)/float64(load.count), "offers/send")
				b.ReportMetric(float64(network.Stats().MirrorRequests)/float64(load.count), "mirror-requests/send")
			})
		}
	}
}

func submitOnHedera(b *testing.B, d *h.Dispatcher, keys []*ecdsa.PrivateKey, count int) (send func() error, finish func()) {
	connected := d.Connect()
	var senders []client.Sender
	for _, key := range keys {
		senders = append(senders, connected.Sender(hedera.ChainID, client.Address(h.Address(key))))
	}
	return func() error {
		return concurrently(b.Context(), submitters, count, func(ctx context.Context, i int) error {
			request := transfer(i, recipient)
			request.Value = client.NewWei(h.Tinybar(1))
			_, err := senders[i%len(senders)].Submit(ctx, request)
			return err
		})
	}, func() { h.Check(b, awaitOutcomes(b.Context(), connected, count)) }
}

// relayOnHedera has one call in flight for each wallet.
func relayOnHedera(b *testing.B, d *h.Dispatcher, keys []*ecdsa.PrivateKey, count int) (send func() error, finish func()) {
	gate, scheme := h.Dial(b, d.URL()), types.LatestSignerForChainID(big.NewInt(hedera.ChainID))
	send = func() error {
		var group errgroup.Group
		for _, key := range keys {
			group.Go(func() (err error) {
				for nonce := 0; nonce < count/len(keys) && err == nil; nonce++ {
					err = gate.SendTransaction(b.Context(), types.MustSignNewTx(key, scheme,
						&types.LegacyTx{Nonce: uint64(nonce), To: &recipient, Value: h.Tinybar(1), Gas: params.TxGas, GasPrice: h.Tinybar(71)}))
				}
				return err
			})
		}
		return group.Wait()
	}
	return send, func() {
		for d.Metric(`dispatcher_backlog{chain="298",sender="wallets"}`) > 0 {
			time.Sleep(2 * time.Second) // each look is a scrape, and is counted
		}
	}
}
