// Package bench measures the built binary, on Linux. `make bench` runs it.
package bench

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"flag"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	submitters = 100
	runTimeout = 15 * time.Minute
)

var (
	transfers = flag.Int("transfers", 20_000, "transfers in a run")
	runs      = flag.Int("runs", 3, "runs of each case")
)

type result struct{ perSecond, cpuMillis, peakMB float64 }

func rate(r result) float64 { return r.perSecond }
func cpu(r result) float64  { return r.cpuMillis }
func peak(r result) float64 { return r.peakMB }

func (r result) report(b *testing.B) result {
	b.ReportMetric(r.perSecond, "confirmed/s")
	b.ReportMetric(r.cpuMillis, "cpu-ms/op")
	b.ReportMetric(r.peakMB, "peak-MB")
	b.ReportMetric(0, "ns/op")
	return r
}

func sorted(results []result, figure func(result) float64) (values []float64) {
	for _, r := range results {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return values
}

func median(results []result, figure func(result) float64) float64 {
	return sorted(results, figure)[len(results)/2]
}

// summary is the median and the range, or a dash for a figure that was not taken.
func summary(results []result, decimals int, figure func(result) float64) string {
	values := sorted(results, figure)
	if values[len(values)-1] == 0 {
		return "-"
	}
	return fmt.Sprintf("%.[1]*[2]f (%.[1]*[3]f-%.[1]*[4]f)", decimals, median(results, figure), values[0], values[len(values)-1])
}

// repeat makes the runs of one case, and prints their medians.
func repeat(b *testing.B, name string, run func(b *testing.B) result) {
	var results []result
	for i := range *runs {
		b.Run(fmt.Sprintf("%s/run=%d", name, i+1), func(b *testing.B) { results = append(results, run(b).report(b)) })
	}
	if len(results) > 0 {
		printMedians(b.Name()+"/"+name, results)
	}
}

func printMedians(name string, results []result) {
	fmt.Printf("%s: %s confirmed/s, %s CPU ms each, peak %s MB\n", name, summary(results, 0, rate), summary(results, 2, cpu), summary(results, 0, peak))
}

// configure turns the profiler on, which costs nothing until it is asked.
func configure(b *testing.B, chain h.ChainSetup, keys []*ecdsa.PrivateKey) *h.Dispatcher {
	d := h.Configure(b, chain)
	d.Keys, d.AdminSettings = keys, "pprof = true"
	return d
}

func startSingle(b *testing.B, chain *h.Chain, store *h.Server, senders int) *h.Dispatcher {
	d := configure(b, h.OnDefaults(chain.ID, chain.URL), testKeys(senders))
	if store != nil {
		d.With(store.Table(store.Address))
	}
	return d.Start()
}

// usage is the members' CPU seconds together, and the peak memory of the largest.
func usage(b *testing.B, members ...*h.Dispatcher) (cpu, peakMB float64) {
	for _, d := range members {
		process := h.Must(procfs.NewProc(d.PID()))(b)
		cpu, peakMB = cpu+h.Must(process.Stat())(b).CPUTime(), max(peakMB, float64(h.Must(process.NewStatus())(b).VmHWM)/1e6)
	}
	return cpu, peakMB
}

// timed measures the members while the work does that many operations.
func timed(b *testing.B, count int, members []*h.Dispatcher, work func()) result {
	start := time.Now()
	cpuBefore, _ := usage(b, members...)
	work()
	elapsed := time.Since(start)
	cpu, peakMB := usage(b, members...)
	return result{float64(count) / elapsed.Seconds(), 1000 * (cpu - cpuBefore) / float64(count), peakMB}
}

func awaitBlock(b *testing.B, chain *h.Chain) (number uint64) {
	before := h.Must(chain.BlockNumber(b.Context()))(b)
	h.Eventually(b, "a block is mined", func() bool {
		number = h.Must(chain.BlockNumber(b.Context()))(b)
		return number > before
	})
	return number
}

// measure times from the first submit, just after a block, to the last final event. Senders take turns among the members.
func measure(b *testing.B, chain *h.Chain, members ...*h.Dispatcher) result {
	ctx, cancel := context.WithTimeout(b.Context(), runTimeout)
	defer cancel()
	var clients []*client.Client
	for _, d := range members {
		clients = append(clients, d.Connect())
	}
	var handles []client.Sender
	for i, key := range members[0].Keys {
		handles = append(handles, clients[i%len(clients)].Sender(chain.ID, client.Address(h.Address(key))))
	}
	to := h.NewAddress()
	awaitBlock(b, chain)
	r := timed(b, *transfers, members, func() {
		group, running := errgroup.WithContext(ctx)
		group.Go(func() error { return awaitOutcomes(running, clients[0], *transfers) })
		group.Go(func() error { return submitTransfers(running, handles, to, *transfers) })
		h.Check(b, group.Wait())
	})
	checkLanded(b, chain, members[0].Keys, to, *transfers)
	return r
}

func awaitOutcomes(ctx context.Context, c *client.Client, count int) error {
	done, succeeded := errors.New("done"), map[string]bool{}
	err := c.Events(ctx, "bench", func(event client.Operation) error {
		if !event.Final {
			return nil
		}
		if event.State != client.StateSucceeded {
			return fmt.Errorf("%s is %s", event.ID, event.State)
		}
		if succeeded[event.ID] = true; len(succeeded) == count {
			return done
		}
		return nil
	})
	if errors.Is(err, done) {
		return nil
	}
	return err
}

func transfer(id int, to common.Address) client.SubmitRequest {
	return client.SubmitRequest{ID: strconv.Itoa(id), To: new(client.Address(to)), Value: client.NewWei(big.NewInt(1)), Gas: params.TxGas}
}

// concurrently has that many callers work through the numbers below count.
func concurrently(ctx context.Context, callers, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range callers {
		group.Go(func() (err error) {
			for i := int(next.Add(1)); i <= count && err == nil; i = int(next.Add(1)) {
				err = do(ctx, i-1)
			}
			return err
		})
	}
	return group.Wait()
}

// submitTransfers spreads transfers of one wei over the senders.
func submitTransfers(ctx context.Context, senders []client.Sender, to common.Address, count int) error {
	return concurrently(ctx, submitters, count, func(ctx context.Context, i int) error {
		_, err := senders[i%len(senders)].Submit(ctx, transfer(i, to))
		return err
	})
}

func checkLanded(b *testing.B, chain *h.Chain, keys []*ecdsa.PrivateKey, to common.Address, count int) {
	var nonces uint64
	for _, key := range keys {
		nonces += chain.Nonce(h.Address(key))
	}
	if received := chain.Balance(to).Int64(); nonces != uint64(count) || received != int64(count) {
		b.Fatalf("the chain shows %d nonces used and %d wei received, want %d of each", nonces, received, count)
	}
}
