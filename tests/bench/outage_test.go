package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	backlog = 10_000
	// outageLength lets every pause between retries grow to its longest.
	outageLength = 20 * time.Second
)

// BenchmarkOutage compares the drain of a backlog that built up in an outage with the same load on a provider that is well.
func BenchmarkOutage(b *testing.B) {
	for _, mempool := range []bool{true, false} {
		b.Run(fmt.Sprint("mempool=", mempool), func(b *testing.B) {
			var usual, after []result
			for range *runs {
				usual, after = append(usual, drain(b, mempool, false)), append(after, drain(b, mempool, true))
			}

			fmt.Printf("\nmempool = %t: %s confirmed/s as usual, %s after an outage, in %s MB\n",
				mempool, summary(usual, 0, rate), summary(after, 0, rate), summary(after, 0, func(r result) float64 { return r.peakMB }))
			b.ReportMetric(0, "ns/op")
		})
	}
}

// drain times from the first submit, or from the end of the outage, to the last final event.
func drain(b *testing.B, mempool, outage bool) result {
	ctx, cancel := context.WithTimeout(b.Context(), runTimeout)
	defer cancel()
	chain, to := h.Anvil(b, "--gas-limit", "1000000000"), h.NewAddress()
	proxy := h.NewProxy(b, chain)
	d := h.Start(b, h.On(chain, "max_in_flight = 1000", fmt.Sprint("mempool = ", mempool)).Through(proxy))
	c, sender := d.Connect(), d.Sender()
	h.Eventually(b, "the sender has read its account", func() bool { return h.Must(sender.Status(ctx))(b).Balance != nil })

	start := time.Now()
	proxy.SetDown(outage)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return awaitOutcomes(running, c, backlog) })
	h.Check(b, submitTransfers(running, []client.Sender{sender}, to, backlog))
	if outage {
		time.Sleep(outageLength - time.Since(start))
		start = time.Now()
		proxy.SetDown(false)
	}
	h.Check(b, group.Wait())
	elapsed := time.Since(start)

	checkLanded(b, chain, d.Keys, to, backlog)
	_, peakMB := usage(b, d)
	d.Kill()
	return result{perSecond: backlog / elapsed.Seconds(), peakMB: peakMB}
}
