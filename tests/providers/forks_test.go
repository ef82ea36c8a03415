package providers

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// stuckNode answers half of the reads of blocks, call by call, from a chain that ended at the model's head as it is now.
func stuckNode(d *driver, seed uint64) h.Tamper {
	var mu sync.Mutex
	random, blocks := rand.New(rand.NewPCG(seed, 0)), map[string]h.Answer{}
	names := []string{"latest", "finalized"}
	for number := d.model.Finalized(); number <= d.model.Head(); number++ {
		names = append(names, fmt.Sprintf("%#x", number))
	}
	for _, name := range names {
		blocks[name] = d.model.Answer(d.ctx, []h.Call{h.NewCall("eth_getBlockByNumber", strconv.Quote(name), "false")})[0]
	}
	return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		mu.Lock()
		stuck := random.IntN(2) == 0
		mu.Unlock()
		if !stuck || call.Method != "eth_getBlockByNumber" || call.Param(0) == "0x0" {
			return node(call)
		}
		if block, has := blocks[call.Param(0)]; has {
			return block
		}
		return h.Result("null")
	}
}

// The driver holds each final state against the chain.
func TestANodeThatIsStuckOnADeadForkMakesNothingFinal(t *testing.T) {
	for _, c := range []struct {
		batch    int
		finality time.Duration
	}{{1, 6 * time.Second}, {0, 2 * time.Minute}} {
		for seed := *firstSeed; seed < *firstSeed+*seedCount/2; seed++ {
			inBubble(t, fmt.Sprint("batch limit ", c.batch, " seed ", seed), func(t *testing.T) {
				model, plan := newModel(250*time.Millisecond, c.finality), h.Distant()
				plan.Batch = c.batch
				provider := h.NewHosted(model, seed, plan)
				d := drive(t, model, hosts{provider})
				d.burst(0, 1, 0)
				d.awaitIncluded(1, time.Minute)
				time.Sleep(time.Second)
				provider.SetTamper(stuckNode(d, seed))
				model.Reorg(model.Head()+1-model.Mined()[0].Receipt.BlockNumber.Uint64(), true)
				time.Sleep(5 * time.Minute)
				provider.SetTamper(nil)
				d.awaitPaid(1, 10*time.Minute)
			})
		}
	}
}

func TestAPaymentDoesNotWaitBehindOneThatAReorgDropped(t *testing.T) {
	for _, age := range []time.Duration{4 * time.Second, 14 * time.Second, 50 * time.Second, 5 * time.Minute} {
		inBubble(t, age.String(), func(t *testing.T) {
			model := newModel(2*time.Second, 13*time.Minute)
			d := drive(t, model, hosts{h.NewHosted(model, 1, h.Distant())})
			d.burst(0, 1, 0)
			d.awaitIncluded(1, time.Minute)
			time.Sleep(age)
			model.Reorg(model.Head()+1-model.Mined()[0].Receipt.BlockNumber.Uint64(), true)
			d.burst(1, 2, 0)
			d.awaitIncluded(2, 8*time.Second)
			d.awaitPaid(2, 20*time.Minute)
		})
	}
}

// Nothing but the orphan itself shows that the provider has such a node. Or that node answers eth_call too, from a history that ends with its fork.
func TestAnOrphanThatEveryReadShowsIsNotFinal(t *testing.T) {
	for _, c := range []struct{ noHistory, stuckCalls bool }{{}, {noHistory: true}, {stuckCalls: true}} {
		inBubble(t, fmt.Sprintf("%+v", c), func(t *testing.T) {
			model := newModel(250*time.Millisecond, time.Minute)
			model.Change(func(r *h.Rules) { r.NoHistory = c.noHistory })
			provider := h.NewHosted(model, 1, h.Distant())
			d := drive(t, model, hosts{provider})
			d.burst(0, 1, 0)
			d.awaitIncluded(1, time.Minute)
			number := model.Mined()[0].Receipt.BlockNumber.Uint64()
			time.Sleep(2 * time.Second)
			forkEnd, deadFork := model.Head(), map[string]h.Answer{}
			for n := number; n <= forkEnd; n++ {
				name := fmt.Sprintf("%#x", n)
				deadFork[name] = model.Answer(d.ctx, []h.Call{h.NewCall("eth_getBlockByNumber", strconv.Quote(name), "false")})[0]
			}
			orphan := model.Mined()[0].Receipt.BlockHash
			provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
				if block, has := deadFork[call.Param(0)]; has && call.Method == "eth_getBlockByNumber" {
					return block
				}
				if c.stuckCalls && call.Method == "eth_call" {
					return h.Result(`"0x%064x%x%064x"`, 0, orphan, forkEnd)
				}
				return node(call)
			})
			model.Reorg(model.Head()+1-number, true)
			time.Sleep(5 * time.Minute)
			provider.SetTamper(nil)
			d.awaitPaid(1, 10*time.Minute)
		})
	}
}
