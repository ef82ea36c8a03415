package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const unheardOf = "declined under rule 14b of the operator"

func TestAnEstimateThatIsTurnedAwayIsNoRevert(t *testing.T) {
	t.Parallel()
	for _, denial := range []h.Denial{h.QuickNodeLimit, h.NoHealthyBackend, {Name: "unknown words", Code: -32000, Words: unheardOf}} {
		t.Run(denial.Name, func(t *testing.T) {
			t.Parallel()
			turningAway := h.Plan{Tamper: refusingMethods(h.Failure(denial.Code, denial.Words), "eth_estimateGas", "eth_call")}
			o := prepareHosted(t, finalizingAnvil(t), turningAway)
			second := h.Host(t, o.chain, h.Plan{})
			o.d.Chains[0].URLs = []string{o.provider.URL, second.URL}
			o.start().settled().pay(1, estimated)
			o.expectPaid()

			second.SetTamper(turningAway.Tamper)
			expectEqual(t, "the code with no provider left", o.submitOnce("turned away", o.to).Code, client.Unavailable)
		})
	}
}

func TestARefusalUnderHTTP400IsTheNodesWord(t *testing.T) {
	t.Parallel()
	o := prepareHosted(t, finalizingAnvil(t), h.Plan{ErrorsAs400: true})
	o.d.With(poolOn)
	o.start().settled()
	refusal := o.submitOnce("reverts", deploy(t, o.sender, "refuser", refuser))
	expectEqual(t, "the code", refusal.Code, client.WouldRevert)

	// The wallet has funds, so that only the node can be the source of this refusal.
	o.provider.SetTamper(refusingMethods(h.Refusal("insufficient funds for gas * price + value"), "eth_sendRawTransaction"))
	gate := h.Dial(t, o.d.URL())
	expectError(t, gate.SendTransaction(t.Context(), gate.Transfer(walletKey, 0, o.to, oneWei, 10)), "insufficient funds")
	o.pay(1, params.TxGas)
	awaitBlocked(t, o.sender, "insufficient_funds")
}

func TestASendRefusedInUnknownWordsIsBumpedAndExplained(t *testing.T) {
	t.Parallel()
	var relenting atomic.Bool
	o := prepareHosted(t, finalizingAnvil(t), h.Plan{Tamper: func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Sent() != nil && !relenting.Load() {
			return h.Refusal(unheardOf)
		}
		return node(call)
	}})
	o.d.With(poolOn)
	o.start().pay(1, estimated)
	gate := h.Dial(t, o.d.URL())
	expectError(t, gate.SendTransaction(t.Context(), gate.Transfer(walletKey, 0, o.to, oneWei, 10)), unheardOf)
	o.awaitProviderBlamed(unheardOf)
	h.Eventually(t, "it is bumped", func() bool { return len(get(t, o.sender, "0").Attempts) > 1 })
	expectEqual(t, "the state", get(t, o.sender, "0").State, client.StateSent)

	relenting.Store(true)
	o.expectPaid()
	expectEqual(t, "the nonces that the refused wallet has used", o.chain.Nonce(wallet), 0)
}

func TestAProviderThatCannotServeIsNamedAndWorkResumes(t *testing.T) {
	t.Parallel()
	type fault struct {
		plan  h.Plan
		words string
	}
	other := modelChain(unlistedChain, time.Second, h.Rules{})
	faults := map[string]fault{
		"a missing method": {h.Plan{Missing: []string{"eth_getBlockByNumber"}}, "eth_getBlockByNumber does not exist"},
		"another chain": {h.Plan{Tamper: func(call h.Call, _ func(h.Call) h.Answer) h.Answer {
			return other.Answer(t.Context(), []h.Call{call})[0]
		}}, fmt.Sprint(unlistedChain)},
	}
	for _, denial := range h.KeyDenials {
		faults[denial.Name] = fault{h.Plan{Closed: &denial}, denial.Words}
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := prepareHosted(t, finalizingAnvil(t), fault.plan)
			expectExit(t, o.d.Spawn("check"), 1, fault.words, "urls")

			o.provider.Change(func(plan *h.Plan) { *plan = h.Plan{} })
			o.start().settled()
			// A chain's identity is read again after an outage, so the fault comes at the end of one.
			o.provider.SetClosed(&h.BadGateway)
			o.pay(1, params.TxGas)
			awaitBlocked(t, o.sender, "provider")
			o.provider.Change(func(plan *h.Plan) { *plan = fault.plan })
			expectWords(t, o.awaitProviderBlamed(fault.words), "urls")

			o.provider.Change(func(plan *h.Plan) { *plan = h.Plan{} })
			o.expectPaid()
			awaitBlocked(t, o.sender, "")
		})
	}
}

func TestAHederaRelayIsRefusedAsAnEVMNode(t *testing.T) {
	t.Parallel()
	const hederaMainnet = 295
	relay := modelChain(hederaMainnet, 2*time.Second, h.Rules{})
	o := prepareHosted(t, relay.Dial(t), h.Plan{}).withNewKey(relay, oneWei)
	for _, command := range []string{"check", "serve"} {
		p := o.d.Spawn(command)
		h.Eventually(t, command+" exits", p.Exited)
		if p.Wait() == 0 {
			t.Fatalf("%s is content", command)
		}
		// The folder's name, which the output may hold, has the test's name in it.
		expectWords(t, strings.ToLower(strings.ReplaceAll(p.Output(), t.Name(), "")), "hedera", "kind")
	}
}
