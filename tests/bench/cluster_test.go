package bench

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const clusterSenders = 20

func testKeys(count int) (keys []*ecdsa.PrivateKey) {
	for i := range count {
		keys = append(keys, devnet.Key(i))
	}
	return keys
}

func startCluster(b *testing.B, chain *h.Chain, store *h.Server) *h.Cluster {
	c := h.ConfigureCluster(b, store, false, h.On(chain, fmt.Sprint("max_in_flight = ", *transfers)))
	for _, d := range c.Members {
		d.Keys = testKeys(clusterSenders)
	}
	return c.Start()
}

// BenchmarkClusterRate gives one node and three members the same load, on each backend.
func BenchmarkClusterRate(b *testing.B) {
	for _, backend := range h.Backends {
		for _, members := range []int{1, 3} {
			var results []result
			for range *runs {
				b.Run(fmt.Sprintf("%s/members=%d", backend, members), func(b *testing.B) {
					chain, store := h.Anvil(b, "--gas-limit", "1000000000"), h.Store(b, backend)
					if members == 1 {
						results = append(results, measure(b, chain, startSingle(b, chain, store, clusterSenders)))
					} else {
						results = append(results, measure(b, chain, startCluster(b, chain, store).Members...))
					}
					b.ReportMetric(0, "ns/op")
				})
			}
			if len(results) > 0 {
				fmt.Printf("%s, %d members: %s confirmed/s, %s CPU ms each, at most %s MB in a member\n", backend, members,
					summary(results, 0, func(r result) float64 { return r.perSecond }),
					summary(results, 2, func(r result) float64 { return r.cpuMillis }),
					summary(results, 0, func(r result) float64 { return r.peakMB }))
			}
		}
	}
}

// BenchmarkClusterPause reports the longest that a submit takes while a member of a jetstream cluster goes.
func BenchmarkClusterPause(b *testing.B) {
	c := startCluster(b, h.Anvil(b), nil)
	load := startSteadyLoad(b, c)
	for _, event := range []struct {
		name   string
		signal os.Signal
		leader bool
	}{{"stop", syscall.SIGTERM, false}, {"stop-of-leader", syscall.SIGTERM, true}, {"kill", os.Kill, false}, {"kill-of-leader", os.Kill, true}} {
		var worst time.Duration
		for range *runs {
			load.longest(b)
			time.Sleep(2 * time.Second) // of steady work, in which the streams' leaders also come together
			load.longest(b)
			c.Members[slices.IndexFunc(c.Members, func(d *h.Dispatcher) bool { return (d.Metric("dispatcher_journal_leader") == 1) == event.leader })].Stop(event.signal)
			worst = max(worst, load.longest(b))
			c.Start()
		}
		b.ReportMetric(worst.Seconds(), "s/"+event.name)
	}
	b.ReportMetric(0, "ns/op")
}

// steadyLoad has every sender submit five times a second, through all the members.
type steadyLoad struct {
	mu       sync.Mutex
	slowest  time.Duration
	answered [clusterSenders]atomic.Int64
}

func startSteadyLoad(b *testing.B, c *h.Cluster) *steadyLoad {
	l, to := &steadyLoad{}, client.Address(h.NewAddress())
	ctx, stop := context.WithCancel(b.Context())
	var group errgroup.Group
	for i := range clusterSenders {
		sender := c.Connect().Sender(c.Members[0].Chains[0].ID, client.Address(devnet.Address(i)))
		group.Go(func() error {
			for ; ; time.Sleep(200 * time.Millisecond) {
				start := time.Now()
				request := client.SubmitRequest{ID: strconv.FormatInt(l.answered[i].Load(), 10), To: &to, Value: client.NewWei(big.NewInt(1)), Gas: params.TxGas}
				if _, err := sender.Submit(ctx, request); err != nil {
					return context.Cause(ctx)
				}
				l.mu.Lock()
				l.slowest = max(l.slowest, time.Since(start))
				l.mu.Unlock()
				l.answered[i].Add(1)
			}
		})
	}
	b.Cleanup(func() {
		stop()
		_ = group.Wait() // a sender that fails shows as one that makes no progress
	})
	return l
}

// longest waits for three more answers to every sender, and returns the slowest since it was last called.
func (l *steadyLoad) longest(b *testing.B) (slowest time.Duration) {
	var wanted [clusterSenders]int64
	for i := range wanted {
		wanted[i] = l.answered[i].Load() + 3
	}
	for i := range wanted {
		h.Eventually(b, "every sender is answered", func() bool { return l.answered[i].Load() >= wanted[i] })
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	slowest, l.slowest = l.slowest, 0
	return slowest
}
