package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/params"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const freePlanRate = 25

func TestABurstDrainsUnderABatchLimit(t *testing.T) {
	t.Parallel()
	const payments = 40
	for _, denial := range h.BatchDenials {
		t.Run(denial.Name, func(t *testing.T) {
			t.Parallel()
			plan := h.Distant()
			plan.Batch, plan.OverBatch, plan.Shuffle = 10, denial, true
			if denial.Shape == h.ErrorEach {
				plan.Batch = 3 // as its words say
			}
			o := startHosted(t, finalizingAnvil(t), plan)
			o.pay(payments, estimated)
			o.expectPaid()
			expectCallsAtMost(t, o.provider.Bill(), 12*payments)
		})
	}
}

func TestABacklogDrainsUnderARateLimitAfterAnOutage(t *testing.T) {
	t.Parallel()
	// More than two windows' worth, so that the limit is met wherever a window starts.
	const payments = 60
	for i, denial := range h.RateDenials {
		t.Run(denial.Name, func(t *testing.T) {
			t.Parallel()
			plan := h.Distant()
			plan.Rate, plan.OverRate, plan.FixedWindow = freePlanRate, denial, i%2 == 1
			o := startHosted(t, finalizingAnvil(t), plan)
			o.provider.SetClosed(&h.BadGateway)
			before := len(o.provider.Bill())
			o.pay(payments, params.TxGas)
			h.Eventually(t, "the outage is met", func() bool { return len(o.provider.Bill()[before:].Refused()) > 0 })
			o.chain.Control("anvil_mine", 60)

			o.provider.SetClosed(nil)
			before = len(o.provider.Bill())
			o.expectPaid()
			expectCallsAtMost(t, o.provider.Bill()[before:], 10*payments)
		})
	}
}

func TestARestartUnderARateLimitFindsWhatWasMinedMeanwhile(t *testing.T) {
	t.Parallel()
	const payments = 16
	plan := h.Distant()
	plan.Rate = freePlanRate
	o := startHosted(t, finalizingAnvil(t, "--no-mining", "--gas-limit", "41999"), plan) // room for one payment
	o.pay(payments, params.TxGas)
	o.chain.AwaitPending(h.Sender, payments)
	o.d.Kill()
	o.chain.Mine(payments - 1)
	expectEqual(t, "the nonces used, at one a block", o.chain.Nonce(h.Sender), payments-1)
	o.chain.Control("anvil_mine", 60)
	o.chain.Control("evm_setIntervalMining", 1)

	before := len(o.provider.Bill())
	o.start().expectPaid()
	expectCallsAtMost(t, o.provider.Bill()[before:], 15*payments)
}

func TestNoCallIsMadeUntilRetryAfterHasPassed(t *testing.T) {
	t.Parallel()
	// underWay allows for the calls that left before the refusal was read.
	const retryAfter, underWay = 5 * time.Second, 1500 * time.Millisecond
	o := startHosted(t, finalizingAnvil(t), h.Plan{})
	o.provider.SetClosed(&h.Denial{Status: http.StatusTooManyRequests, Shape: h.PlainText, Words: "Too Many Requests", RetryAfter: retryAfter})
	o.pay(1, params.TxGas)
	h.Eventually(t, "a call is refused", func() bool { return len(o.provider.Bill().Refused()) > 0 })
	o.provider.SetClosed(nil)
	o.pay(3, estimated)
	o.expectPaid()
	refused := o.provider.Bill().Refused()[0].At
	expectCallsAtMost(t, o.provider.Bill().Between(refused.Add(underWay), refused.Add(retryAfter)), 0)
}

func TestAWebSocketURLPaysAndFollowsHeadsBySubscription(t *testing.T) {
	t.Parallel()
	plan := h.Distant()
	plan.Batch = 10
	o := prepareHosted(t, finalizingAnvil(t), plan)
	o.d.Chains[0].URLs = []string{o.provider.SocketURL}
	o.start().pay(20, estimated)
	o.expectPaid()
	if o.provider.Calls(h.Notification) == 0 {
		t.Fatalf("no head came by subscription: %v", o.provider.Bill().ByMethod())
	}

	o.provider.SetClosed(&h.BadGateway)
	o.pay(1, params.TxGas)
	awaitBlocked(t, o.sender, "provider")
	o.provider.SetClosed(nil)
	o.expectPaid()
}
