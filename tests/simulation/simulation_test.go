// Package simulation drives the real core against model chains, with a model store, signer and
// clock. One seed fixes a whole run. Faults come first, under a safety checker; then they stop,
// and the sender must drain or name a reason that the model confirms.
package simulation

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", leastSeedsToCover, "how many seeds to run")
	shown     = flag.Int("history", 60, "how many lines of a failure's history to print")
)

const (
	leastOperations = 20
	leastFaults     = 5
	// leastSeedsToCover is how many it takes to be sure of reaching the rarest state.
	leastSeedsToCover = 1500
	progressEvery     = 5000
	// mostFailures ends a run. Only the first comes with its history.
	mostFailures = 20
)

func TestSimulation(t *testing.T) {
	// Runs make much garbage and keep almost nothing.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var (
		next, failed atomic.Uint64
		workers      sync.WaitGroup
		mu           sync.Mutex
		total        = tally{}
		started      = time.Now()
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1); n <= *seedCount && failed.Load() < mostFailures; n = next.Add(1) {
				seed := *firstSeed + n - 1
				w := run(seed, false)
				switch {
				case w.violation == "":
				case failed.Add(1) == 1:
					t.Error(explain(seed))
				default:
					t.Errorf("seed %d: %s", seed, w.violation)
				}
				mu.Lock()
				total.add(w.tally)
				mu.Unlock()
				if n%progressEvery == 0 {
					fmt.Printf("%d of %d seeds, %s\n", n, *seedCount, time.Since(started).Round(time.Second))
				}
			}
		})
	}
	workers.Wait()
	if t.Failed() {
		return
	}
	t.Logf("%d seeds from %d passed in %s\n%s", *seedCount, *firstSeed, time.Since(started).Round(time.Second), total)
	for _, wanted := range everything() {
		if total[wanted] == 0 && *seedCount >= leastSeedsToCover {
			t.Errorf("never reached: %s", wanted)
		}
	}
}

// These reach what the first 1,500 do not.
func TestRareSeeds(t *testing.T) {
	for what, seeds := range map[string][]uint64{
		"a retry in the commit that makes its original final, or a doubted taker of an unsigned operation": {62440, 143912, 155831},
		"a nonce that is given and given back in one commit":                                               {29050, 433272},
		"a reorg that returns a nonce which a stranger had taken":                                          {409127},
		"a cancel while the signer is away, of a nonce that is lost or was only called used":               {349769, 466863, 160353},
		"a cancel that stays in the pool at an unknown nonce":                                              {280797, 466627},
		"new work in the commit that adopts a forgotten attempt":                                           {808567},
		"a bump that comes to the fees of an earlier attempt":                                              {646947},
	} {
		for _, seed := range seeds {
			if run(seed, false).violation != "" {
				t.Errorf("%s: %s", what, explain(seed))
			}
		}
	}
}

// explain replays a seed, this time with its history.
func explain(seed uint64) string {
	w := run(seed, true)
	return fmt.Sprintf("seed %d: %s\n%s\n%s\nTo replay it: go test ./tests/simulation -run TestSimulation -seed=%d -seeds=1 -history=1000",
		seed, w.violation, w.history[0], strings.Join(w.history[max(1, len(w.history)-*shown):], "\n"), seed)
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(30) {
		first, second, quiet := run(seed, true), run(seed, true), run(seed, false)
		if len(first.history) < leastOperations || !slices.Equal(first.history, second.history) || !maps.Equal(first.tally, quiet.tally) {
			t.Fatalf("seed %d took different courses", seed)
		}
	}
}
