package e2e

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestABurstDrainsWhateverTheNodeKeepsOfIt(t *testing.T) {
	t.Parallel()
	const payments = 48
	for name, rules := range map[string]h.Rules{
		"it silently evicts beyond 16": {SenderLimit: 16, Evicts: true},
		"it refuses beyond 8":          {SenderLimit: 8},
		"it has no mempool":            {Sequencer: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plan := h.Distant()
			plan.Shuffle = true
			o := startHosted(t, modelChain(unlistedChain, time.Second, rules).Dial(t), plan)
			o.pay(payments, estimated)
			o.expectPaid()
			expectCallsAtMost(t, o.provider.Bill().Of("eth_sendRawTransaction"), 5*payments)
		})
	}
}

func TestAGapThatThePendingCountPassesOverIsFilled(t *testing.T) {
	t.Parallel()
	const stray = 3
	likeBesu := func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		answer := node(call)
		var count hexutil.Uint64
		if call.Method == "eth_getTransactionCount" && call.Param(1) == "pending" && json.Unmarshal(answer.Result, &count) == nil {
			return h.Result(`"%s"`, max(count, stray+1))
		}
		return answer
	}
	o := prepareHosted(t, h.Geth(t, time.Second), h.Plan{Tamper: likeBesu})
	o.chain.Send(senderKey, stray, o.to, 1000)
	awaitUnknown(t, o.start().sender, 0, stray)
	h.Must(o.sender.Resume(patient(t)))(t)
	o.pay(1, estimated)
	expectEqual(t, "the nonce", *get(t, o.sender, "0").Nonce, stray+1)
	h.Eventually(t, "the gap begins to fill", func() bool { return o.chain.Nonce(h.Sender) > 0 })
	o.awaitIncluded(0)
	o.chain.Expect(h.Sender, stray+2, o.to, 1001)
}
