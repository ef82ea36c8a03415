package bench

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// paced starts each call on time, whether or not the one before has ended, and returns how long each took.
func paced(b *testing.B, perSecond, count int, call func(i int) error) []time.Duration {
	times := make([]time.Duration, count)
	var group errgroup.Group
	for i, start := 0, time.Now(); i < count; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		began := time.Now()
		group.Go(func() error {
			defer func() { times[i] = time.Since(began) }()
			return call(i)
		})
	}
	h.Check(b, group.Wait())
	return times
}

// BenchmarkSubmitLatency is from a submit to its durable reply, at 500 a second on anvil.
func BenchmarkSubmitLatency(b *testing.B) {
	const count = 5000
	for run := range *runs {
		b.Run(fmt.Sprint("run=", run+1), func(b *testing.B) {
			chain, to := freshAnvil(b), h.NewAddress()
			d := startSingle(b, chain, nil, 1)
			sender := d.Connect().Sender(chain.ID, client.Address(devnet.Address(0)))
			reportTimes(b, paced(b, 500, count, func(i int) error {
				_, err := sender.Submit(b.Context(), transfer(i, to))
				return err
			}))
			h.Check(b, awaitOutcomes(b.Context(), d.Connect(), count))
			checkLanded(b, chain, d.Keys, to, count)
		})
	}
}

// BenchmarkWalletLatency has one wallet send through the dispatcher and another straight to anvil, in turns, 100 a second each.
func BenchmarkWalletLatency(b *testing.B) {
	const count = 1000
	for _, pool := range []bool{false, true} {
		b.Run(fmt.Sprint("pool=", pool), func(b *testing.B) {
			chain, to, keys := freshAnvil(b), h.NewAddress(), testKeys(2)
			ways := []*h.Chain{chain, h.Dial(b, h.Configure(b, h.On(chain)).With(fmt.Sprint("[pool]\nenabled = ", pool)).Start().URL())}
			var signed []*types.Transaction
			for i := range 2 * count {
				signed = append(signed, chain.Transfer(keys[i%2], uint64(i/2), to, big.NewInt(1), 10))
			}
			var times [2][]time.Duration
			for i, took := range paced(b, 200, len(signed), func(i int) error { return ways[i%2].SendTransaction(b.Context(), signed[i]) }) {
				times[i%2] = append(times[i%2], took)
			}
			b.ReportMetric(percentile(times[0], 50), "node-p50-ms")
			b.ReportMetric(percentile(times[1], 50)-percentile(times[0], 50), "added-p50-ms")
			b.ReportMetric(0, "ns/op")
			h.Eventually(b, "all are mined", func() bool { return chain.Balance(to).Int64() >= 2*count })
			checkLanded(b, chain, keys, to, 2*count)
		})
	}
}
