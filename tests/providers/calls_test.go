package providers

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/sender"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// unknownID has no profile.
const unknownID = 777_001

var blockTimes = []time.Duration{12 * time.Second, 2 * time.Second, 250 * time.Millisecond}

// newModel is a chain whose finality takes about that long, and moves in steps of a third of it. Its blocks come some way into a second.
func newModel(blockTime, finality time.Duration) *h.Model {
	time.Sleep(700 * time.Millisecond)
	lag := uint64(finality / blockTime)
	return h.NewModel(h.ModelConfig{ID: unknownID, BlockTime: blockTime, Age: lag + 100, Rules: h.Rules{
		BaseFee: params.GWei, SuggestedTip: params.GWei / 10, FinalityLag: lag, Epoch: max(1, lag/3),
	}})
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

func TestAnIdleSenderCostsFewCalls(t *testing.T) {
	for urls := 1; urls <= 2; urls++ {
		inBubble(t, fmt.Sprint(urls, " URLs"), func(t *testing.T) {
			model := newModel(2*time.Second, time.Minute)
			providers := hosts{h.NewHosted(model, 1, h.Distant()), h.NewHosted(model, 2, h.Distant())}[:urls]
			drive(t, model, providers).awaitReady()
			time.Sleep(time.Hour)
			for i, p := range providers {
				t.Logf("provider %d: %d calls, %v", i, len(p.Bill()), p.Bill().ByMethod())
				if calls := len(p.Bill()); calls > 300 || calls < 50 {
					t.Errorf("provider %d had %d calls in an hour", i, calls)
				}
			}
		})
	}
}

func TestAPaymentEachMinuteCostsFewCalls(t *testing.T) {
	const payments = 30
	for _, blockTime := range blockTimes {
		for _, finality := range []time.Duration{0, 40 * time.Second, 13 * time.Minute} {
			inBubble(t, fmt.Sprint(blockTime, " blocks, final in ", finality), func(t *testing.T) {
				model := newModel(blockTime, finality)
				provider := h.NewHosted(model, 1, h.Distant())
				d := drive(t, model, hosts{provider})
				for payment := range payments {
					d.burst(payment, payment+1, 0)
					time.Sleep(time.Minute + 370*time.Millisecond)
				}
				// The start and the last wait for finality are counted too.
				d.awaitPaid(payments, 2*finality+time.Minute)
				each := float64(len(provider.Bill())) / payments
				if t.Logf("%.1f calls each: %v", each, provider.Bill().ByMethod()); each > 25 {
					t.Errorf("a payment takes %.1f calls", each)
				}
			})
		}
	}
}

func TestALonePaymentIsSeenSoonAfterItsBlock(t *testing.T) {
	const payments = 20
	for _, blockTime := range []time.Duration{12 * time.Second, 2 * time.Second, time.Second} {
		inBubble(t, blockTime.String(), func(t *testing.T) {
			model := newModel(blockTime, time.Minute)
			d := drive(t, model, hosts{h.NewHosted(model, 1, h.Distant())})
			var toBlock, toReceipt time.Duration
			for payment := range payments {
				time.Sleep(7*time.Second + blockTime*time.Duration(payment)/payments)
				d.burst(payment, payment+1, 0)
				toBlock += d.await("it is mined", time.Minute, func() bool { return model.Nonce(h.Sender) > uint64(payment) })
				toReceipt += d.awaitIncluded(payment+1, time.Minute)
			}
			toBlock, toReceipt = toBlock/payments, toReceipt/payments
			// Two round trips come before the send, and its block comes half a block time later.
			if t.Logf("%s to the block, and %s more to the receipt", toBlock, toReceipt); toBlock > blockTime*3/5+400*time.Millisecond || toReceipt > 350*time.Millisecond {
				t.Error("that is late")
			}
		})
	}
}

func TestABlockThatIsFinalAtOnceIsSeenSo(t *testing.T) {
	const blocks, roundTrip = 6, 100 * time.Millisecond
	// A trickle's finality is asked for after its receipts, and a burst's beside them.
	for perBlock, most := range map[int]time.Duration{1: 2 * roundTrip, 8: 2 * roundTrip, 1100: roundTrip / 2} {
		inBubble(t, fmt.Sprint(perBlock, " in a block"), func(t *testing.T) {
			model := newModel(2*time.Second, 0)
			d := drive(t, model, hosts{h.NewHosted(model, 1, h.Plan{MinLatency: roundTrip, MaxLatency: roundTrip})})
			for block := range blocks {
				d.burst(block*perBlock, (block+1)*perBlock, params.TxGas)
				time.Sleep(1900 * time.Millisecond)
			}
			d.awaitPaid(blocks*perBlock, time.Minute)
			if mean := d.meanTimeToFinal(); mean > most {
				t.Errorf("a payment was final %s after its receipt", mean)
			}
		})
	}
}

func TestABlockThatIsFinalInAMomentIsAskedForAgainSoon(t *testing.T) {
	const blockTime, moment, rounds, perRound = 5 * time.Second, 500 * time.Millisecond, 5, 40
	synctest.Test(t, func(t *testing.T) {
		model, began, plan := newModel(blockTime, 0), time.Now(), h.Distant()
		plan.Tamper = func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if call.Param(0) == "finalized" && time.Since(began)%blockTime < moment {
				call.Params[0] = fmt.Appendf(nil, `"%#x"`, model.Head()-1)
			}
			return node(call)
		}
		d := drive(t, model, hosts{h.NewHosted(model, 1, plan)})
		for round := range rounds {
			d.burst(round*perRound, (round+1)*perRound, params.TxGas)
			time.Sleep(4*blockTime + 370*time.Millisecond)
		}
		d.awaitPaid(rounds*perRound, time.Minute)
		if mean := d.meanTimeToFinal(); mean > 2*moment {
			t.Errorf("a payment was final %s after its receipt", mean)
		}
	})
}

func (d *driver) meanTimeToFinal() (mean time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, entry := range d.finished {
		mean += entry.FinalAt.Sub(d.includedAt[id]) / time.Duration(len(d.finished))
	}
	return mean
}

func TestABurstLandsInOneBlock(t *testing.T) {
	const payments = 400
	// A node drops what lies far behind a gap, so a batch that is run in any order has to be sent again in part.
	for shuffle, mostSends := range map[bool]int{false: payments, true: 2 * payments} {
		inBubble(t, fmt.Sprint("shuffled: ", shuffle), func(t *testing.T) {
			model, plan := newModel(12*time.Second, 0), h.Distant()
			plan.Shuffle = shuffle
			provider := h.NewHosted(model, 1, plan)
			d := drive(t, model, hosts{provider})
			d.burst(0, payments, 0)
			d.awaitIncluded(payments, 13*time.Second)
			d.awaitPaid(payments, time.Minute)
			if sends := provider.Calls("eth_sendRawTransaction"); sends > mostSends || len(provider.Bill()) > sends+payments+40 {
				t.Errorf("the calls were %v", provider.Bill().ByMethod())
			}
		})
	}
}

func TestABacklogDrainsAtMostOfWhatALimitAllows(t *testing.T) {
	const payments, perSecond = 1000, 25
	type limit struct {
		name   string
		plan   h.Plan
		stated int
	}
	limits := []limit{{"stated", h.Plan{}, perSecond}}
	for _, denial := range h.RateDenials {
		limits = append(limits, limit{denial.Name, h.Plan{OverRate: denial}, 0}, limit{denial.Name + " in fixed windows", h.Plan{OverRate: denial, FixedWindow: true}, 0})
	}
	for _, denial := range h.BatchDenials {
		limits = append(limits, limit{"a batch limit as " + denial.Name, h.Plan{Batch: 10, OverBatch: denial}, 0})
	}
	for _, limit := range limits {
		inBubble(t, limit.name, func(t *testing.T) {
			model, plan := newModel(2*time.Second, time.Minute), limit.plan
			plan.MinLatency, plan.MaxLatency, plan.Rate = h.Distant().MinLatency, h.Distant().MaxLatency, perSecond
			provider := h.NewHosted(model, 1, plan)
			d := drive(t, model, hosts{provider}, func(c *config.Chain) { c.CallsPerSecond = limit.stated })
			d.awaitReady()
			provider.SetClosed(&h.BadGateway)
			d.burst(0, payments, params.TxGas)
			time.Sleep(20 * time.Second)
			provider.SetClosed(nil)
			reopened := time.Now()
			share := payments / d.awaitIncluded(payments, 5*time.Minute).Seconds() / perSecond
			refused := len(provider.Bill().Between(reopened, time.Now()).Refused())
			least := 0.8
			switch {
			// Each try of a higher rate costs a second there, and no calls are saved up meanwhile.
			case plan.FixedWindow && plan.OverRate.RetryAfter > 0:
				least = 0.65
			// Such words for a send may mean a full pool, so the window shrinks too.
			case plan.OverRate == h.UnknownLimit:
				least = 0.35
			}
			if t.Logf("%.0f%% of the limit, with %d calls refused: %v", 100*share, refused, provider.Bill().ByMethod()); share < least || (limit.stated > 0 && refused > 0) {
				t.Error("that is too slow, or too fast")
			}
			d.awaitPaid(payments, 5*time.Minute)
		})
	}
}

func TestNoCallIsMadeUntilRetryAfterHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := newModel(2*time.Second, 0)
		provider := h.NewHosted(model, 1, h.Distant())
		d := drive(t, model, hosts{provider})
		d.awaitReady()
		denial := h.TooManyRequests
		denial.RetryAfter = 30 * time.Second
		provider.SetClosed(&denial)
		d.burst(0, 20, 0)
		d.await("the status names it", 5*time.Second, func() bool { return d.status.Blocked == sender.BlockedByProvider })
		provider.SetClosed(nil)
		d.awaitPaid(20, time.Minute)
		refusedAt := provider.Bill().Refused()[0].At
		if early := provider.Bill().Between(refusedAt.Add(h.Distant().MaxLatency), refusedAt.Add(denial.RetryAfter)); len(early) > 0 {
			t.Fatalf("these calls came too early: %v", early)
		}
	})
}

// The manual's table of a month's calls comes from this test's log.
func TestCallsInAMonth(t *testing.T) {
	const month, finality = 30 * 24 * time.Hour, 13 * time.Minute
	for _, load := range []struct {
		every, measured time.Duration
		mostInAMonth    float64
	}{{time.Hour, 2 * time.Hour, 300_000}, {time.Minute, 30 * time.Minute, 1_100_000}, {time.Second, 2 * time.Minute, 40_000_000}} {
		for _, blockTime := range blockTimes {
			inBubble(t, fmt.Sprint("a payment every ", load.every, " on ", blockTime, " blocks"), func(t *testing.T) {
				// Finality comes sooner for the fastest load, so that the run is short.
				settled := min(finality, 60*load.every)
				model := newModel(blockTime, settled)
				provider := h.NewHosted(model, 1, h.Distant())
				d, from := drive(t, model, hosts{provider}), time.Now().Add(2*settled)
				for payment := 0; time.Since(from) < load.measured; payment++ {
					d.burst(payment, payment+1, 0)
					time.Sleep(load.every)
				}
				calls := float64(len(provider.Bill().Between(from, from.Add(load.measured)))) * float64(month/load.measured)
				if t.Logf("%.0f calls in a month, %.1f for each payment", calls, calls/float64(month/load.every)); calls > load.mostInAMonth {
					t.Errorf("more than %.0f", load.mostInAMonth)
				}
			})
		}
	}
}
