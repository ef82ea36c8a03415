// Package members runs two whole members in simulated time: the real placement, forwarding, takeovers, core and
// EVM adapter, over a model network, a model chain and a store that fails. Faults come first, under a checker.
// Then they stop, and every payment must finish.
//
// A seed fixes the plan: which faults and payments come when. It does not fix the order in which Go runs goroutines,
// and so neither the fate of each message. A seed that has failed is likely to fail again, and not sure to.
package members

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 10, "how many seeds to run")
	story     = flag.Bool("story", false, "print each fault, and the members' logs")
	unfenced  = flag.Bool("unfenced", false, "take the store's fence out, which must fail")
)

const (
	stormLength  = 40 * time.Second
	longestFault = 10 * time.Second
	// drainTime outlasts the longest pause of a member that has been deposed again and again.
	drainTime = 3 * time.Minute

	faultsPerRun, paymentsPerRun = 8, 30
	// leastSeedsToCover is how many it takes to be sure of reaching the rarest event.
	leastSeedsToCover = 100
)

type faultKind int

const (
	partition faultKind = iota
	deaf
	badLink
	freeze
	noStore
	badStore
	crash
	restart
	reload
	faultKinds
)

var faultNames = [faultKinds]string{
	partition: "a partition", deaf: "a member is heard but hears nobody", badLink: "a bad link", freeze: "a freeze",
	noStore: "a member lacks the store", badStore: "a slow and failing store", crash: "a crash", restart: "a restart", reload: "a reload",
}

// events are what a run must reach besides its faults, or it would prove little.
var events = []string{
	"a message is lost", "a message is late", "a message is repeated", "a request is forwarded", "a request finds no owner", "an outcome is unknown",
	"a shard changes hands", "a deposed owner's change is fenced", "a commit's reply is lost", "a commit arrives after it has failed",
	"a member dies between a commit and its reply",
}

func (w *world) strike(n *node, kind faultKind, length time.Duration) {
	if kind >= crash {
		if n.busy.Swap(true) {
			return
		}
		defer n.busy.Store(false)
	}
	w.count(faultNames[kind])
	w.log.Info("FAULT: "+faultNames[kind], "member", n.name, "for", length)
	switch kind {
	case reload:
		n.reload()
		return
	case crash:
		// A commit that lands meanwhile is the member's last.
		n.inflict(crash, time.Second)
		time.Sleep(time.Second)
		n.kill()
	case restart:
		n.stop()
	default:
		n.inflict(kind, length)
		return
	}
	time.Sleep(length)
	n.keepStarting()
}

// storm runs a seed's plan, and then waits for the cluster to drain.
func (w *world) storm(seed uint64) {
	w.startAll()
	plan := newDice(seed, 0)
	var open atomic.Int64
	later := func(delay time.Duration, task func()) {
		open.Add(1)
		w.tasks.Go(func() {
			defer open.Add(-1)
			time.Sleep(delay)
			task()
		})
	}
	var strikes []time.Duration
	for range faultsPerRun {
		victim := w.nodes[plan.below(len(w.nodes))]
		kind := faultKind(plan.below(int(faultKinds)))
		length := plan.upTo(longestFault)
		at := plan.upTo(stormLength)
		strikes = append(strikes, at)
		later(at, func() { w.strike(victim, kind, length) })
	}
	payments := make([]payment, paymentsPerRun)
	for i := range payments {
		payments[i] = newPayment(i, plan.below(senderCount))
		// Two workers have each id, and know nothing of each other. They come soon after a fault has struck.
		at := strikes[plan.below(len(strikes))]
		for range 2 {
			later(at+plan.upTo(4*time.Second), func() { w.pay(payments[i]) })
		}
	}
	drained := func() bool { return open.Load() == 0 && w.store.Retained() == len(payments) && w.isPlaced() }
	if !w.await(stormLength+longestFault+drainTime, drained) {
		w.checker.fail(drains, "%d of %d payments have finished, %d tasks are open, and the members own %d and %d of %d shards",
			w.store.Retained(), len(payments), open.Load(), w.nodes[0].owned(), w.nodes[1].owned(), shardCount)
		return
	}
	// Whatever is still on its way gets the time to do harm.
	time.Sleep(longestFault)
	w.checker.settled(payments, w.chain, w.store.Storage)
}

func run(t *testing.T, seed uint64, unfenced bool) (violation string, tally map[string]int) {
	var w *world
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed, 0, 0)
		w.unfenced = unfenced
		w.storm(seed)
	})
	return w.checker.verdict(), w.tally
}

func TestSimulation(t *testing.T) {
	var (
		next    atomic.Uint64
		mu      sync.Mutex
		total   = map[string]int{}
		workers sync.WaitGroup
	)
	for worker := range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			t.Run(fmt.Sprint("worker", worker), func(sub *testing.T) {
				for n := next.Add(1); n <= *seedCount && !t.Failed(); n = next.Add(1) {
					seed := *firstSeed + n - 1
					violation, tally := run(sub, seed, *unfenced)
					if violation != "" {
						sub.Errorf("seed %d: %s\nTo try it again: go test ./tests/members -run TestSimulation -seed=%[1]d -seeds=1 -story -count=20 -failfast", seed, violation)
					}
					mu.Lock()
					for what, count := range tally {
						total[what] += count
					}
					mu.Unlock()
				}
			})
		})
	}
	workers.Wait()
	if t.Failed() {
		return
	}
	t.Logf("%d seeds from %d passed", *seedCount, *firstSeed)
	for _, what := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%9d  %s", total[what], what)
	}
	for _, wanted := range slices.Concat(faultNames[:], events) {
		if total[wanted] == 0 && *seedCount >= leastSeedsToCover {
			t.Errorf("never reached: %s", wanted)
		}
	}
}

func TestWithoutTheFenceALawOfSafetyBreaks(t *testing.T) {
	const mostSeeds = 100
	for seed := range uint64(mostSeeds) {
		violation, _ := run(t, seed+1, true)
		if law, _, _ := strings.Cut(violation, ":"); slices.Contains([]string{oneSlot, paysOnce, nothingLost}, law) {
			t.Logf("seed %d: %s", seed+1, violation)
			return
		}
	}
	t.Fatalf("%d seeds lost nothing, and gave no nonce or id twice", mostSeeds)
}
