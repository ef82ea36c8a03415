package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestABurstDrainsThroughLaggingPrunedNodesWithBusyBlocksAndNoBlockReceipts(t *testing.T) {
	t.Parallel()
	const payments = 40
	for name, refusal := range map[string]h.Answer{"null": {}, "unknown block": h.UnknownBlock, "unfinalized data": h.UnfinalizedData} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plan := h.Distant()
			plan.LagShare, plan.LagBlocks, plan.LagRefusal = 0.3, 2, refusal
			plan.States, plan.Busy, plan.Missing, plan.Shuffle = 2, 200, []string{"eth_getBlockReceipts"}, true
			var chain *h.Chain
			if refusal.Error == nil {
				chain, plan.States = h.Geth(t, 250*time.Millisecond), 8
			} else {
				chain = finalizingAnvil(t)
			}
			o := startHosted(t, chain, plan)
			o.pay(payments, estimated)
			o.expectPaid()
			// Reading the strangers' receipts of even three blocks would pass this.
			expectCallsAtMost(t, o.provider.Bill(), 15*payments)
		})
	}
}

func TestABlockThatCannotBeReadHoldsUpNoOtherPayment(t *testing.T) {
	t.Parallel()
	o := startHosted(t, finalizingAnvil(t, "--no-mining"), h.Distant())
	o.pay(1, estimated)
	o.chain.AwaitPending(h.Sender, 1)
	broken := o.head() + 1
	o.provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		answer := node(call)
		if number, _, found := answer.Block(); found && number == broken {
			return h.Failure(-32603, "internal error")
		}
		return answer
	})
	o.chain.Mine(1)
	o.chain.Control("evm_setIntervalMining", 1)
	o.pay(3, estimated)
	for later := range 3 {
		o.awaitIncluded(1 + later)
	}
	expectEqual(t, "whether the first has a receipt", get(t, o.sender, "0").Receipt != nil, false)
	o.provider.SetTamper(nil)
	o.expectPaid()
}

func TestBlocksThatDoNotLinkAreReadAtAPaceAndExplained(t *testing.T) {
	t.Parallel()
	const blocks = 4
	// With no latency, only the dispatcher's own pauses keep the calls few.
	o := prepareHosted(t, finalizingAnvil(t), h.Plan{Tamper: func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if strings.HasPrefix(call.Method, "eth_getBlockBy") {
			return node(call).With(`"parentHash": "%s"`, common.Hash{0xbd})
		}
		return node(call)
	}})
	o.chain.Mine(3)
	o.start().pay(1, params.TxGas)
	o.awaitProviderBlamed("parent")
	first, before := o.head(), len(o.provider.Bill())
	h.Eventually(t, "more blocks have come", func() bool { return o.head() >= first+blocks })
	expectCallsAtMost(t, o.provider.Bill()[before:], 15*int(o.head()-first))
	o.provider.SetTamper(nil)
	o.expectPaid()
}

const lateness = 2 * time.Second

// lateReceipt drops the payment in a reorg while its true receipt is on the way.
func lateReceipt(model *h.Model, delivered *atomic.Bool) h.Tamper {
	var reorged atomic.Bool
	return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		answer := node(call)
		if number, _, found := answer.Block(); found && asksForReceipts(call) && !reorged.Swap(true) {
			model.Reorg(model.Head()-number+2, true)
			time.Sleep(lateness)
			delivered.Store(true)
		}
		return answer
	}
}

// lateProof hides the receipt until it must be searched for. The reorg comes as
// it is found, and the first read of its block still gives the orphan, late.
func lateProof(model *h.Model, delivered *atomic.Bool) h.Tamper {
	var orphan atomic.Pointer[h.Answer]
	var proved atomic.Bool
	return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		answer := node(call)
		number, _, found := answer.Block()
		if block := orphan.Load(); block != nil {
			if orphaned, _, _ := block.Block(); call.Method != "eth_getBlockByNumber" || call.Param(0) != hexutil.EncodeUint64(orphaned) || proved.Swap(true) {
				return answer
			}
			time.Sleep(lateness)
			return *block
		}
		if !found || !asksForReceipts(call) {
			return answer
		}
		if model.Head() < number+2 {
			return h.Result("null")
		}
		orphan.Store(new(node(h.NewCall("eth_getBlockByNumber", fmt.Sprintf(`"%#x"`, number), "false"))))
		model.Reorg(model.Head()-number+2, true)
		time.AfterFunc(lateness, func() { delivered.Store(true) })
		return answer
	}
}

func TestAReceiptThatComesLateFromAnOrphanIsNotKept(t *testing.T) {
	t.Parallel()
	for name, late := range map[string]func(*h.Model, *atomic.Bool) h.Tamper{"the receipt is late": lateReceipt, "its block is late": lateProof} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Finality, which would also show the orphan for what it is, does not come within the test.
			model := modelChain(unlistedChain, time.Second, h.Rules{FinalityLag: 900})
			var delivered atomic.Bool
			o := startHosted(t, model.Dial(t), h.Plan{Tamper: late(model, &delivered)})
			o.pay(1, estimated)
			h.Eventually(t, "the orphan's receipt is delivered", delivered.Load)
			h.Eventually(t, "the payment is included in a canonical block", func() bool {
				receipt, mined := get(t, o.sender, "0").Receipt, model.Mined()
				return receipt != nil && len(mined) == 1 && receipt.BlockHash == mined[0].Receipt.BlockHash
			})
			o.chain.Expect(h.Sender, 1, o.to, 1)
		})
	}
}
