package members

import (
	"context"
	"flag"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var allLoads = flag.Bool("all-loads", false, "count calls on slow and fast chains too, and for longer")

// load is payments at random moments, from random senders.
type load struct {
	blockTime, length time.Duration
	senders, payments int
}

// hostedWorld has the default number of shards, and a provider that is 80 to 200 ms away.
func hostedWorld(t *testing.T, members, senders int, blockTime time.Duration) *world {
	const shards, finality = 16, 36 * time.Second
	w, lag := newWorld(t, 1, make([]int, members)...), uint64(finality/blockTime)
	w.senders = senders
	w.store.Storage = memory.New(memory.Options{Shards: shards, Retention: 24 * time.Hour})
	w.chain = h.NewModel(h.ModelConfig{
		ID: devnet.EVMChainID, BlockTime: blockTime, Age: lag + 100,
		Rules: h.Rules{BaseFee: params.GWei, SuggestedTip: params.GWei / 10, FinalityLag: lag, Epoch: lag / 3},
	})
	w.provider = h.NewHosted(w.chain, 1, h.Distant())
	warm := time.Now().Add(20 * time.Second) // the same moment of a block, however long the start takes
	w.startAll()
	if !w.await(time.Until(warm), w.isPlaced) {
		t.Fatal("the shards were not spread")
	}
	time.Sleep(time.Until(warm))
	return w
}

func (w *world) awaitSettled(payments []payment, within time.Duration) {
	if !w.await(within, func() bool { return w.store.Retained() == len(payments) }) {
		w.t.Fatalf("%d of %d payments have finished. %s", w.store.Retained(), len(payments), w.checker.verdict())
	}
	if w.checker.settled(payments, w.chain, w.store.Storage); w.checker.verdict() != "" {
		w.t.Fatal(w.checker.verdict())
	}
}

// run returns the provider's bill, and the mean time from a submit to its inclusion.
func (l load) run(w *world) (h.Bill, time.Duration) {
	plan, start := newDice(1, 0), time.Now()
	took := make(chan time.Duration, l.payments)
	payments := make([]payment, l.payments)
	for i := range payments {
		payments[i] = newPayment(i, plan.below(l.senders))
		at := plan.upTo(l.length)
		w.tasks.Go(func() {
			time.Sleep(at)
			w.ask(payments[i], func(ctx context.Context, r *actors.Router) (*storage.Entry, error) {
				entry, _, err := r.Submit(context.WithoutCancel(ctx), payments[i].sender, payments[i].order(), actors.Wait{Stage: actors.StageIncluded, Timeout: time.Minute})
				return entry, err
			})
			took <- time.Since(start) - at
		})
	}
	time.Sleep(l.length)
	w.awaitSettled(payments, drainTime)
	var mean time.Duration
	for range l.payments {
		mean += <-took / time.Duration(l.payments)
	}
	return w.provider.Bill().Between(start, time.Now()), mean
}

func TestThreeMembersCallTheProviderLittleMoreThanOne(t *testing.T) {
	loads := map[string]load{"idle": {2 * time.Second, 6 * time.Minute, 1, 0}}
	blockTimes := []time.Duration{2 * time.Second}
	if *allLoads {
		loads["idle"] = load{2 * time.Second, 20 * time.Minute, 1, 0}
		blockTimes = append(blockTimes, 12*time.Second, 250*time.Millisecond)
	}
	for _, blockTime := range blockTimes {
		loads[fmt.Sprint("six a minute, on blocks of ", blockTime)] = load{blockTime, 4 * time.Minute, mostSenders, 24}
		loads[fmt.Sprint("two a second, on blocks of ", blockTime)] = load{blockTime, time.Minute, mostSenders, 120}
	}
	for name, l := range loads {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var bills [2]h.Bill
			var times [2]time.Duration
			for i, members := range []int{1, 3} {
				synctest.Test(t, func(t *testing.T) { bills[i], times[i] = l.run(hostedWorld(t, members, l.senders, l.blockTime)) })
			}
			ratio := float64(len(bills[1])) / float64(len(bills[0]))
			t.Logf("%.2f times the calls, %d against %d. Included in %s against %s.\nOne: %v\nThree: %v",
				ratio, len(bills[1]), len(bills[0]), times[1].Round(time.Millisecond), times[0].Round(time.Millisecond), bills[0].ByMethod(), bills[1].ByMethod())
			if ratio > 1.3 || times[1] > times[0]*3/2 {
				t.Error("three members cost too many calls, or hear too late of a block")
			}
		})
	}
}
