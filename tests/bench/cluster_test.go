package bench

import (
	"crypto/ecdsa"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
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
	c := h.ConfigureCluster(b, store, false, h.OnDefaults(chain.ID, chain.URL))
	for _, d := range c.Members {
		d.Keys = testKeys(clusterSenders)
	}
	return c.Start()
}

// BenchmarkClusterRate gives one node and three members the same load, on each backend.
func BenchmarkClusterRate(b *testing.B) {
	for _, backend := range h.Backends {
		for _, members := range []int{1, 3} {
			repeat(b, fmt.Sprintf("%s/members=%d", backend, members), func(b *testing.B) result {
				chain, store := finalizingGeth(b), h.Store(b, backend)
				if members == 1 {
					return measure(b, chain, startSingle(b, chain, store, clusterSenders))
				}
				return measure(b, chain, startCluster(b, chain, store).Members...)
			})
		}
	}
}

// BenchmarkClusterPause reports the longest that a submit takes while a member of a jetstream cluster goes.
func BenchmarkClusterPause(b *testing.B) {
	chain, to := h.Anvil(b), h.NewAddress()
	c := startCluster(b, chain, nil)
	load := startSteadyLoad(b, c, to)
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
	count := load.stop(b)
	h.Eventually(b, "all are mined", func() bool { return chain.Balance(to).Int64() >= int64(count) })
	checkLanded(b, chain, testKeys(clusterSenders), to, count)
	b.ReportMetric(0, "ns/op")
}

// steadyLoad has every sender submit five times a second, through all the members.
type steadyLoad struct {
	mu       sync.Mutex
	slowest  time.Duration
	answered [clusterSenders]atomic.Int64
	stopping atomic.Bool
	senders  errgroup.Group
}

func startSteadyLoad(b *testing.B, c *h.Cluster, to common.Address) *steadyLoad {
	l := &steadyLoad{}
	for i := range clusterSenders {
		sender := c.Connect().Sender(c.Members[0].Chains[0].ID, client.Address(devnet.Address(i)))
		l.senders.Go(func() error {
			for ; !l.stopping.Load(); time.Sleep(200 * time.Millisecond) {
				start := time.Now()
				if _, err := sender.Submit(b.Context(), transfer(int(l.answered[i].Load()), to)); err != nil {
					return err
				}
				l.mu.Lock()
				l.slowest = max(l.slowest, time.Since(start))
				l.mu.Unlock()
				l.answered[i].Add(1)
			}
			return nil
		})
	}
	return l
}

// stop lets the submits under way end, and returns how many were accepted in all.
func (l *steadyLoad) stop(b *testing.B) (count int) {
	l.stopping.Store(true)
	h.Check(b, l.senders.Wait())
	for i := range l.answered {
		count += int(l.answered[i].Load())
	}
	return count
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
