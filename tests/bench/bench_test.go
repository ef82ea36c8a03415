// Package bench measures the built binary. `make bench` runs it.
package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strconv"
	"strings"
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
	runTimeout = 5 * time.Minute
)

var (
	transfers = flag.Int("transfers", 20_000, "transfers in a run")
	runs      = flag.Int("runs", 3, "runs of each case")
)

type result struct{ perSecond, cpuMillis, peakMB float64 }

// BenchmarkAnvil gives each run a fresh anvil and a fresh data folder, and prints medians with their range.
func BenchmarkAnvil(b *testing.B) {
	if _, err := os.Stat("/proc/self"); err != nil {
		b.Skip("CPU time and peak memory are read from Linux's /proc")
	}
	var table strings.Builder
	fmt.Fprintf(&table, "\n%d transfers a run, median of %d runs (range)\n%-8s %-24s %-24s %s\n",
		*transfers, *runs, "senders", "confirmed/s", "CPU ms/operation", "peak memory MB")
	for _, senders := range []int{1, 20} {
		var results []result
		for range *runs {
			b.Run(fmt.Sprint("senders=", senders), func(b *testing.B) {
				chain := h.Anvil(b, "--gas-limit", "1000000000")
				r := measure(b, chain, startSingle(b, chain, nil, senders))
				b.ReportMetric(r.perSecond, "confirmed/s")
				b.ReportMetric(r.cpuMillis, "cpu-ms/op")
				b.ReportMetric(r.peakMB, "peak-MB")
				b.ReportMetric(0, "ns/op")
				results = append(results, r)
			})
		}
		if len(results) > 0 {
			fmt.Fprintf(&table, "%-8d %-24s %-24s %s\n", senders,
				summary(results, 0, func(r result) float64 { return r.perSecond }),
				summary(results, 2, func(r result) float64 { return r.cpuMillis }),
				summary(results, 0, func(r result) float64 { return r.peakMB }))
		}
	}
	fmt.Println(table.String())
}

func summary(results []result, decimals int, figure func(result) float64) string {
	var values []float64
	for _, r := range results {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return fmt.Sprintf("%.[1]*[2]f (%.[1]*[3]f-%.[1]*[4]f)", decimals, values[len(values)/2], values[0], values[len(values)-1])
}

func startSingle(b *testing.B, chain *h.Chain, store *h.Server, senders int) *h.Dispatcher {
	d := h.Configure(b, h.On(chain, fmt.Sprint("max_in_flight = ", *transfers)))
	if d.Keys = testKeys(senders); store != nil {
		d.With(store.Table(store.Address))
	}
	return d.Start()
}

// usage is the members' CPU seconds together, and the peak memory of the largest.
func usage(b *testing.B, members []*h.Dispatcher) (cpu, peakMB float64) {
	for _, d := range members {
		process := h.Must(procfs.NewProc(d.PID()))(b)
		cpu, peakMB = cpu+h.Must(process.Stat())(b).CPUTime(), max(peakMB, float64(h.Must(process.NewStatus())(b).VmHWM)/1e6)
	}
	return cpu, peakMB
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
	to, block := h.NewAddress(), h.Must(chain.BlockNumber(ctx))(b)
	h.Eventually(b, "a block is mined", func() bool { return h.Must(chain.BlockNumber(ctx))(b) > block })

	start := time.Now()
	cpuBefore, _ := usage(b, members)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return awaitOutcomes(running, clients[0], *transfers) })
	group.Go(func() error { return submitTransfers(running, handles, to, *transfers) })
	h.Check(b, group.Wait())
	elapsed := time.Since(start)
	cpu, peakMB := usage(b, members)

	checkLanded(b, chain, members[0], to, *transfers)
	count := float64(*transfers)
	return result{count / elapsed.Seconds(), 1000 * (cpu - cpuBefore) / count, peakMB}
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

// submitTransfers spreads transfers of one wei over the senders.
func submitTransfers(ctx context.Context, senders []client.Sender, to common.Address, count int) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range submitters {
		group.Go(func() error {
			for i := int(next.Add(1)); i <= count; i = int(next.Add(1)) {
				if _, err := senders[i%len(senders)].Submit(ctx, transfer(i, to)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func checkLanded(b *testing.B, chain *h.Chain, d *h.Dispatcher, to common.Address, count int) {
	var nonces uint64
	for _, key := range d.Keys {
		nonces += chain.Nonce(h.Address(key))
	}
	if received := chain.Balance(to).Int64(); nonces != uint64(count) || received != int64(count) {
		b.Fatalf("the chain shows %d nonces used and %d wei received, want %d of each", nonces, received, count)
	}
}
