// Package groups drives a real group, its members and their funder against one model chain. Each machine has commits and
// crashes of its own, and one seed fixes a whole run. The chain is plain, since package simulation covers one sender's troubles with it.
package groups

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	shown     = flag.Int("history", 80, "how many lines of a failure's history to print")
)

const (
	// defaultSeeds are enough to reach the rarest happening.
	defaultSeeds = 800
	mostFailures = 20
)

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // runs keep almost nothing
	var (
		workers sync.WaitGroup
		mu      sync.Mutex
		failed  []uint64
		total   = tally{}
		stride  = uint64(runtime.GOMAXPROCS(0))
	)
	for offset := range stride {
		workers.Go(func() {
			for n, goOn := offset, true; n < *seedCount && goOn; n += stride {
				w := run(*firstSeed+n, false)
				mu.Lock()
				total.add(w.tally)
				if w.violation != "" {
					failed = append(failed, *firstSeed+n)
				}
				goOn = len(failed) < mostFailures
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	if len(failed) > 0 {
		slices.Sort(failed)
		t.Fatal(explain(failed))
	}
	t.Logf("%d seeds from %d passed\n%s", *seedCount, *firstSeed, total)
	if missed := total.missed(); len(missed) > 0 && *seedCount >= defaultSeeds {
		t.Errorf("never reached: %s", strings.Join(missed, "; "))
	}
}

// explain replays the seeds, and gives the history of the first.
func explain(seeds []uint64) string {
	var text strings.Builder
	for _, seed := range seeds {
		fmt.Fprintf(&text, "\nseed %d: %s", seed, run(seed, false).violation)
	}
	history := run(seeds[0], true).history
	fmt.Fprintf(&text, "\n%s\n%s\nTo replay it: go test ./tests/simulation/groups -run TestSimulation -seed=%d -seeds=1 -history=1000",
		history[0], strings.Join(history[max(1, len(history)-*shown):], "\n"), seeds[0])
	return text.String()
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		first, second, quiet := run(seed, true), run(seed, true), run(seed, false)
		if len(first.history) < leastPlans || !slices.Equal(first.history, second.history) || first.steps != quiet.steps {
			t.Fatalf("seed %d took different courses", seed)
		}
	}
}
