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
	"github.com/dispatcher/dispatcher/internal/devnet"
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
				r := measure(b, senders)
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

// measure times from the first submit, just after a block, to the last final event.
func measure(b *testing.B, senders int) result {
	ctx, cancel := context.WithTimeout(b.Context(), runTimeout)
	defer cancel()
	chain, to := h.Anvil(b, "--gas-limit", "1000000000"), h.NewAddress()
	d := h.Configure(b, h.On(chain, fmt.Sprint("max_in_flight = ", *transfers)))
	d.Keys = nil
	for i := range senders {
		d.Keys = append(d.Keys, devnet.Key(i))
	}
	c := d.Start().Connect()
	var handles []client.Sender
	for _, key := range d.Keys {
		handles = append(handles, c.Sender(chain.ID, client.Address(h.Address(key))))
	}
	process := h.Must(procfs.NewProc(d.PID()))(b)
	block := h.Must(chain.BlockNumber(ctx))(b)
	h.Eventually(b, "a block is mined", func() bool { return h.Must(chain.BlockNumber(ctx))(b) > block })

	start, cpuBefore := time.Now(), h.Must(process.Stat())(b).CPUTime()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return awaitOutcomes(running, c, *transfers) })
	group.Go(func() error { return submitTransfers(running, handles, to, *transfers) })
	h.Check(b, group.Wait())
	elapsed, cpu := time.Since(start), h.Must(process.Stat())(b).CPUTime()-cpuBefore

	checkLanded(b, chain, d, to, *transfers)
	count := float64(*transfers)
	return result{count / elapsed.Seconds(), 1000 * cpu / count, float64(h.Must(process.NewStatus())(b).VmHWM) / 1e6}
}

func awaitOutcomes(ctx context.Context, c *client.Client, count int) error {
	done, succeeded := errors.New("done"), map[string]bool{}
	err := c.Events(ctx, "bench", func(event client.Operation) error {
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

// submitTransfers spreads transfers of one wei over the senders.
func submitTransfers(ctx context.Context, senders []client.Sender, to common.Address, count int) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range submitters {
		group.Go(func() error {
			for i := int(next.Add(1)); i <= count; i = int(next.Add(1)) {
				request := client.SubmitRequest{ID: strconv.Itoa(i), To: new(client.Address(to)), Value: client.NewWei(big.NewInt(1)), Gas: params.TxGas}
				if _, err := senders[i%len(senders)].Submit(ctx, request); err != nil {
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
