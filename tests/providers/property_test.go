package providers

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/params"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 40, "how many seeds to run")
	verbose   = flag.Bool("story", false, "print each fault, each reason for a block, and the adapter's log")
)

const (
	stormLength = 2 * time.Minute
	drainTime   = 10 * time.Minute
	// The bound on calls: for each payment, for each block that is made meanwhile, and for each second.
	callsPerPayment, callsPerBlock, callsPerSecond = 8, 1, 2
)

// storm is one run's faults. The seed fixes the limits, the faults and their times. The order of goroutines can still differ between runs.
type storm struct {
	t         *testing.T
	model     *h.Model
	providers hosts
	began     time.Time

	mu     sync.Mutex
	random *rand.Rand
}

func (s *storm) intN(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

func pick[T any](s *storm, choices ...T) T { return choices[s.intN(len(choices))] }

func (s *storm) upTo(d time.Duration) time.Duration {
	return time.Duration(s.intN(int(d.Milliseconds()))) * time.Millisecond
}

// lastingPlan has the limits that a provider keeps after the storm.
func (s *storm) lastingPlan() h.Plan {
	plan := h.Distant()
	plan.Rate, plan.FixedWindow, plan.OverRate = pick(s, 0, 0, 10, 25, 100), pick(s, false, true), pick(s, h.RateDenials...)
	plan.Batch = pick(s, 0, 0, 1, 3, 10)
	plan.OverBatch = pick(s, append([]h.Denial{
		{Name: "unknown words", Code: -32000, Words: "plan forbids this"}, {Name: "unknown words for each", Shape: h.ErrorEach, Code: -32099, Words: "plan forbids this"},
		{Name: "a bare 400", Status: 400, Shape: h.PlainText},
	}, h.BatchDenials...)...)
	plan.Shuffle, plan.ErrorsAs400 = pick(s, false, true), pick(s, false, false, true)
	plan.Missing = pick(s, nil, nil, []string{"eth_getBlockReceipts"}, []string{"eth_getBlockReceipts", "eth_maxPriorityFeePerGas"})
	plan.LagShare, plan.LagBlocks, plan.LagRefusal = pick(s, 0, 0, 0.1, 0.3), pick[uint64](s, 1, 2, 8), pick(s, h.Answer{}, h.UnknownBlock, h.UnfinalizedData)
	plan.States, plan.Busy = pick[uint64](s, 0, 16, 128), pick(s, 0, 0, 0, 30)
	return plan
}

// unknownWords come with the codes that mean something else elsewhere.
func (s *storm) unknownWords() h.Answer {
	return h.Failure(pick(s, -32000, -32003, -32005, -32603, 3, 7), pick(s, "the moon is in the way", "E1042", "nein", "request failed, id 5f3a", "policy violation"))
}

// fault begins some harm, and returns what ends it.
type fault struct {
	name   string
	strike func(*storm, *h.Hosted) (end func())
}

func tampering(tamper func(*storm) h.Tamper) func(*storm, *h.Hosted) func() {
	return func(s *storm, p *h.Hosted) func() {
		p.SetTamper(tamper(s))
		return func() { p.SetTamper(nil) }
	}
}

func changingRules(during, after func(*h.Rules)) func(*storm, *h.Hosted) func() {
	return func(s *storm, _ *h.Hosted) func() {
		s.model.Change(during)
		return func() { s.model.Change(after) }
	}
}

var faults = []fault{
	{"the provider is closed", func(s *storm, p *h.Hosted) func() {
		denial := pick(s, append(append([]h.Denial{h.BadGateway}, h.RateDenials...), h.KeyDenials...)...)
		denial.RetryAfter = pick(s, 0, 0, 10*time.Second)
		p.SetClosed(&denial)
		return func() { p.SetClosed(nil) }
	}},
	{"the provider hangs", func(_ *storm, p *h.Hosted) func() {
		p.Change(func(plan *h.Plan) { plan.MaxLatency = 30 * time.Second })
		return func() { p.Change(func(plan *h.Plan) { plan.MaxLatency = h.Distant().MaxLatency }) }
	}},
	{"some calls fail in unknown words, before or after they run", tampering(func(s *storm) h.Tamper {
		return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			switch s.intN(8) {
			case 0:
				return s.unknownWords()
			case 1:
				node(call)
				return s.unknownWords()
			}
			return node(call)
		}
	})},
	{"one method fails in unknown words", tampering(func(s *storm) h.Tamper {
		words := s.unknownWords()
		method := pick(s, "eth_sendRawTransaction", "eth_sendRawTransaction", "eth_estimateGas", "eth_getBlockReceipts", "eth_getTransactionReceipt", "eth_getBlockByNumber",
			"eth_getTransactionCount", "eth_maxPriorityFeePerGas")
		return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if call.Method == method {
				return words
			}
			return node(call)
		}
	})},
	{"sends are lost", tampering(func(*storm) h.Tamper {
		return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if tx := call.Sent(); tx != nil {
				return h.Result(`"%s"`, tx.Hash())
			}
			return node(call)
		}
	})},
	{"one block cannot be read", tampering(func(s *storm) h.Tamper {
		number := fmt.Sprintf(`"%#x"`, s.model.Head()+uint64(s.intN(3)))
		return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if len(call.Params) > 0 && string(call.Params[0]) == number {
				return h.Refusal("upstream timeout")
			}
			return node(call)
		}
	})},
	{"answers are garbled", tampering(func(s *storm) h.Tamper {
		return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if answer := node(call); s.intN(6) > 0 {
				return answer
			}
			return h.Answer{Result: json.RawMessage(pick(s, `null`, `"?"`, `{}`, `[]`))}
		}
	})},
	{"a reorg", func(s *storm, _ *h.Hosted) func() {
		s.model.Reorg(uint64(1+s.intN(6)), pick(s, false, true))
		return func() {}
	}},
	{"the base fee spikes", changingRules(func(r *h.Rules) { r.BaseFee = 9 * params.GWei }, func(r *h.Rules) { r.BaseFee = params.GWei })},
	{"the least tip rises", changingRules(func(r *h.Rules) { r.LeastTip = 25 * params.GWei }, func(r *h.Rules) { r.LeastTip = 0 })},
}

func (s *storm) note(format string, args ...any) {
	if *verbose {
		s.t.Logf("%s: %s", time.Since(s.began), fmt.Sprintf(format, args...))
	}
}

func TestAnyMixOfLimitsAndFaultsDrains(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("To see more: go test ./tests/providers -run AnyMix -seed=%d -seeds=1 -story", seed)
				}
			}()
			runStorm(&storm{t: t, random: rand.New(rand.NewPCG(seed, 0)), began: time.Now()}, seed)
		})
	}
}

func runStorm(s *storm, seed uint64) {
	blockTime := pick(s, 250*time.Millisecond, time.Second, 2*time.Second, 12*time.Second)
	s.model = newModel(blockTime, pick(s, 0, 30*time.Second, 2*time.Minute))
	pool := pick(s, h.Rules{}, h.Rules{}, h.Rules{Capacity: 20}, h.Rules{SenderLimit: 8}, h.Rules{SenderLimit: 16, Evicts: true},
		h.Rules{Sequencer: true}, h.Rules{Sequencer: true, EarlyHold: time.Second})
	s.model.Change(func(r *h.Rules) {
		r.Capacity, r.SenderLimit, r.Evicts, r.Sequencer, r.EarlyHold = pool.Capacity, pool.SenderLimit, pool.Evicts, pool.Sequencer, pool.EarlyHold
	})
	s.model.Change(func(r *h.Rules) { r.NoHistory = seed%3 == 0 })
	s.note("blocks of %s, and a pool with %+v", blockTime, pool)
	for i := range pick(s, 1, 1, 2) {
		plan := s.lastingPlan()
		s.note("provider %d has %+v", i, plan)
		s.providers = append(s.providers, h.NewHosted(s.model, seed+uint64(i), plan))
	}
	d, payments := drive(s.t, s.model, s.providers), 0
	var scheduled sync.WaitGroup
	for range 3 + s.intN(4) {
		first, at, gas := payments, s.upTo(stormLength), pick(s, 0, params.TxGas)
		payments += pick(s, 1, 1, 3, 20, 60)
		end := payments
		scheduled.Go(func() {
			time.Sleep(at)
			s.note("payments %d to %d", first, end-1)
			d.burst(first, end, gas)
		})
	}
	for range 2 + s.intN(6) {
		f, p, at, length := pick(s, faults...), s.intN(len(s.providers)), s.upTo(stormLength), s.upTo(40*time.Second)
		scheduled.Go(func() {
			time.Sleep(at)
			s.note("at provider %d: %s", p, f.name)
			end := f.strike(s, s.providers[p])
			time.Sleep(length)
			s.note("over: %s", f.name)
			end()
		})
	}
	scheduled.Wait()
	d.awaitPaid(payments, drainTime)

	calls, took := 0, time.Since(s.began)
	for i, p := range s.providers {
		calls += len(p.Bill())
		s.note("provider %d had %v, and refused %d", i, p.Bill().ByMethod(), len(p.Bill().Refused()))
	}
	bound := callsPerPayment*payments + int(callsPerBlock*float64(took/blockTime)+callsPerSecond*took.Seconds())
	if s.t.Logf("%d payments took %s and %d calls, of %d allowed", payments, took.Round(time.Second), calls, bound); calls > bound {
		s.t.Fail()
	}
}
