package providers

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestAStrangersRefusedMethodSlowsNoSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := newModel(2*time.Second, 30*time.Second)
		provider := h.NewHosted(model, 1, h.Distant())
		provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if call.Method == "eth_getLogs" {
				return h.Failure(-32005, "limit exceeded")
			}
			return node(call)
		})
		d := drive(t, model, hosts{provider})
		d.awaitReady()
		var reads atomic.Int64
		d.tasks.Go(func() {
			for ; d.ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
				if _, err := d.chain.Read(anonymous.Mark(d.ctx), "eth_getLogs", []json.RawMessage{[]byte("{}")}); err != nil && strings.Contains(err.Error(), "limit exceeded") {
					reads.Add(1)
				}
			}
		})
		d.await("the stranger has had the provider's words", time.Minute, func() bool { return reads.Load() > 50 })
		d.burst(0, 400, params.TxGas)
		d.awaitIncluded(400, 5*time.Second)
	})
}

func TestOneFailedBatchIsSoonForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := newModel(2*time.Second, 20*time.Second)
		provider := h.NewHosted(model, 1, h.Distant())
		d := drive(t, model, hosts{provider})
		d.awaitReady()
		time.Sleep(10 * time.Second)
		provider.SetClosed(&h.Denial{Status: 500, Shape: h.PlainText, Words: "Internal Server Error"})
		d.tasks.Go(func() {
			for billed := len(provider.Bill()); len(provider.Bill()) == billed; {
				time.Sleep(time.Millisecond)
			}
			provider.SetClosed(nil)
		})
		if _, err := d.chain.Pooled(d.ctx, []common.Hash{{1}, {2}}); err != nil || len(provider.Bill().Refused()) != 2 {
			t.Fatalf("the batch ended with %v, after these refusals: %v", err, provider.Bill().Refused())
		}
		time.Sleep(2 * time.Minute)
		if probes, _ := d.chain.Trial(d.ctx); !strings.Contains(probes[1].Finding, "batches of 100") {
			t.Fatal(probes[1].Finding)
		}
	})
}

func TestAGatewayThatFailsOnBlockZeroIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := newModel(2*time.Second, 30*time.Second)
		provider := h.NewHosted(model, 1, h.Distant())
		provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if call.Method == "eth_getBlockByNumber" && call.Param(0) == "0x0" {
				return h.Failure(-32603, "no available upstream for the requested block")
			}
			return node(call)
		})
		d := drive(t, model, hosts{provider})
		d.burst(0, 3, 0)
		d.awaitPaid(3, 2*time.Minute)
	})
}

func TestPollingDoesNotStarveSendsUnderALimitInUnknownWords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model, plan := newModel(2*time.Second, 30*time.Second), h.Distant()
		plan.Rate, plan.OverRate = 25, h.UnknownLimit
		provider := h.NewHosted(model, 1, plan)
		d := drive(t, model, hosts{provider})
		d.awaitReady()
		for range 100 {
			d.tasks.Go(func() {
				for ; d.ctx.Err() == nil; time.Sleep(time.Second) {
					_, _ = d.chain.Read(anonymous.Mark(d.ctx), "eth_blockNumber", nil)
				}
			})
		}
		d.burst(0, 100, 0)
		took, bill := d.awaitIncluded(100, 40*time.Second), provider.Bill()
		if t.Logf("it took %s, and %d of %d calls were refused", took, len(bill.Refused()), len(bill)); 2*len(bill.Refused()) > len(bill) {
			t.Fail()
		}
	})
}
