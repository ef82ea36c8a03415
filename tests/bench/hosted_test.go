package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	burstSize    = 400
	freePlanRate = 25
)

var (
	trials        = flag.Int("trials", 24, "lone payments for each contender")
	steadyMinutes = flag.Int("minutes", 3, "minutes in which a provider's calls are counted")
)

// findings are the rows of the table: what was measured, the figure, and what it is made of.
type findings [][3]string

func (f *findings) add(b *testing.B, what, figure, detail string) {
	*f = append(*f, [3]string{what, figure, detail})
	b.ReportMetric(0, "ns/op")
}

// BenchmarkHosted measures default settings behind providers that are 80 to 200 ms away.
func BenchmarkHosted(b *testing.B) {
	var table findings
	for _, blockTime := range []time.Duration{time.Second, 2 * time.Second, 12 * time.Second} {
		b.Run(fmt.Sprint("burst/blocks=", blockTime), func(b *testing.B) { compareBursts(b, &table, blockTime) })
	}
	b.Run("calls", func(b *testing.B) { countCalls(b, &table) })
	b.Run("lone", func(b *testing.B) { compareLonePayments(b, &table) })
	b.Run("drain/outage", func(b *testing.B) { drainAtTheLimit(b, &table, "after an outage", 0, 5*time.Second) })
	b.Run("drain/batch=10", func(b *testing.B) { drainAtTheLimit(b, &table, "in batches of 10", 10, 0) })
	table.print(b)
}

func (f *findings) print(b *testing.B) {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	h.Must(fmt.Fprintln(out, "\nOn defaults, with 80 to 200 ms to the provider"))(b)
	for _, row := range *f {
		h.Must(fmt.Fprintf(out, "%s\t%s\t%s\n", row[0], row[1], row[2]))(b)
	}
	h.Check(b, out.Flush())
}

// sideBySide gives the dispatcher and viem one anvil, and each a provider with the same latencies.
func sideBySide(b *testing.B, blockTime time.Duration) (chain *h.Chain, ours, viem payer) {
	chain = h.Anvil(b, "--block-time", fmt.Sprint(blockTime.Seconds()))
	return chain, startDispatcherPayer(b, chain, h.Host(b, chain, h.Distant())), startViemPayer(b, chain, h.Host(b, chain, h.Distant()))
}

// compareBursts has the contenders take turns, since each needs the cores. Slow blocks get one run: the wait for the block is nearly all of it.
func compareBursts(b *testing.B, table *findings, blockTime time.Duration) {
	count := *runs
	if blockTime > 2*time.Second {
		count = 1
	}
	chain, ours, viem := sideBySide(b, blockTime)
	var rates [2][]result
	for range count {
		for i, p := range []payer{ours, viem} {
			awaitBlock(b, chain)
			rates[i] = append(rates[i], result{perSecond: burstSize / p.begin(burstSize)().Seconds()})
			p.check()
		}
	}
	table.add(b, fmt.Sprintf("A burst of %d at %s blocks, our rate over viem's", burstSize, blockTime), fmt.Sprintf("%.2f", median(rates[0], rate)/median(rates[1], rate)),
		fmt.Sprintf("%s against %s a second", summary(rates[0], 1, rate), summary(rates[1], 1, rate)))
}

// compareLonePayments starts both contenders at the same moment. Each trial has a random phase
// within its own slice of the block, which gives the mean over all phases in few trials.
func compareLonePayments(b *testing.B, table *findings) {
	const blockTime = 2 * time.Second
	chain, ours, viem := sideBySide(b, blockTime)
	var ourTotal, viemTotal time.Duration
	for _, slice := range rand.Perm(*trials) {
		awaitBlock(b, chain)
		time.Sleep((time.Duration(slice)*blockTime + rand.N(blockTime)) / time.Duration(*trials))
		ourWait, viemWait := ours.begin(1), viem.begin(1)
		ourTotal, viemTotal = ourTotal+ourWait(), viemTotal+viemWait()
	}
	ours.check()
	viem.check()
	table.add(b, fmt.Sprintf("A lone payment at %s blocks, our time over viem's", blockTime), fmt.Sprintf("%.2f", ourTotal.Seconds()/viemTotal.Seconds()),
		fmt.Sprintf("%.2f against %.2f s, mean of %d", ourTotal.Seconds()/float64(*trials), viemTotal.Seconds()/float64(*trials), *trials))
}

// drainAtTheLimit gives the gas, so that a payment needs one call and the limit allows as many payments as calls.
func drainAtTheLimit(b *testing.B, table *findings, name string, batch int, outage time.Duration) {
	plan, chain := h.Distant(), h.Anvil(b)
	plan.Rate, plan.Batch = freePlanRate, batch
	provider := h.Host(b, chain, plan)
	ours := startDispatcherPayer(b, chain, provider)
	ours.gas = params.TxGas
	if outage > 0 {
		provider.SetClosed(&h.BadGateway)
	}
	wait := ours.begin(burstSize)
	time.Sleep(outage)
	provider.SetClosed(nil)
	start := time.Now()
	wait()
	took, bill := time.Since(start).Seconds(), provider.Bill().Between(start, time.Now())
	ours.check()
	table.add(b, fmt.Sprintf("Drain at %d calls a second, %s, as a share of the limit", freePlanRate, name), fmt.Sprintf("%.2f", burstSize/took/freePlanRate),
		fmt.Sprintf("%d in %.1f s, with %d calls, %d of them refused", burstSize, took, len(bill), len(bill.Refused())))
}

// metered is a dispatcher on a model chain whose providers' bills are read.
type metered struct {
	*dispatcherPayer
	blockTime time.Duration
	providers []*h.Hosted
}

// startMetered uses an id with no profile, so the pace is what the dispatcher measures. Finality comes before the next payment.
func startMetered(b *testing.B, blockTime time.Duration, urls int) metered {
	const unlistedChain, finality = 770_077, 36 * time.Second
	model := h.NewModel(h.ModelConfig{ID: unlistedChain, BlockTime: blockTime, Age: 2000, Rules: h.Rules{
		BaseFee: params.GWei, SuggestedTip: params.GWei / 10, FinalityLag: uint64(finality / blockTime), Sequencer: blockTime < time.Second,
	}})
	m := metered{blockTime: blockTime}
	for i := range urls {
		m.providers = append(m.providers, h.NewHosted(model, uint64(i), h.Distant()).Listen(b))
	}
	m.dispatcherPayer = startDispatcherPayer(b, model.Dial(b), m.providers...)
	return m
}

// countCalls runs its cases side by side. The first minute is not counted: it holds the start, and leaves
// as much of its payment's calls to the counted part as the last payment leaves after it.
func countCalls(b *testing.B, table *findings) {
	idle := []metered{startMetered(b, 2*time.Second, 1), startMetered(b, 2*time.Second, 2)}
	var paying []metered
	for _, blockTime := range []time.Duration{12 * time.Second, 2 * time.Second, 250 * time.Millisecond} {
		paying = append(paying, startMetered(b, blockTime, 1))
	}
	from := time.Now().Add(time.Minute)
	to := from.Add(time.Duration(*steadyMinutes) * time.Minute)
	for next := from; !next.After(to); next = next.Add(time.Minute) {
		var waits []func() time.Duration
		for _, m := range paying {
			waits = append(waits, m.begin(1))
		}
		for _, wait := range waits {
			wait()
		}
		time.Sleep(time.Until(next))
	}

	for _, m := range idle {
		var perHour []int
		for _, provider := range m.providers {
			perHour = append(perHour, len(provider.Bill().Between(from, to))*60 / *steadyMinutes)
		}
		m.check()
		table.add(b, fmt.Sprintf("Calls an hour when idle, to the busiest URL of %d", len(perHour)), fmt.Sprint(slices.Max(perHour)), fmt.Sprint("for each URL: ", perHour))
	}
	for _, m := range paying {
		for id := range m.sent {
			h.Eventually(b, "every payment is final", func() bool {
				return h.Must(m.sender.Get(b.Context(), client.GetRequest{ID: strconv.Itoa(id)}))(b).State == client.StateSucceeded
			})
		}
		m.check()
		bill := m.providers[0].Bill().Between(from, to)
		table.add(b, fmt.Sprintf("Calls for each payment, at one a minute, on %s blocks", m.blockTime), fmt.Sprintf("%.1f", float64(len(bill))/float64(*steadyMinutes)),
			fmt.Sprintf("for %d payments: %v", *steadyMinutes, bill.ByMethod()))
	}
}
