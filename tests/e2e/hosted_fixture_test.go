package e2e

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	// unlistedChain is an id for which the dispatcher has no profile.
	unlistedChain = 770_077
	// estimated, as a payment's gas, leaves it to the dispatcher.
	estimated = 0
)

// onHosted is a dispatcher on default settings behind a hosted provider. Its payments are of one wei, and numbered from 0.
type onHosted struct {
	t        *testing.T
	chain    *h.Chain
	provider *h.Hosted
	d        *h.Dispatcher
	sender   client.Sender
	to       common.Address
	payments int
}

// finalizingAnvil calls a block final once two more have come. It has the id that rawRequest's subjects name.
func finalizingAnvil(t *testing.T, args ...string) *h.Chain {
	t.Helper()
	return h.Anvil(t, append(args, "--slots-in-an-epoch", "1", "--chain-id", "1337")...)
}

// modelChain has a past from which to measure its block time, and unless the rules say otherwise, low prices and quick finality.
func modelChain(id uint64, blockTime time.Duration, rules h.Rules) *h.Model {
	rules.BaseFee, rules.SuggestedTip = cmp.Or(rules.BaseFee, params.GWei), cmp.Or(rules.SuggestedTip, params.GWei/10)
	rules.FinalityLag = cmp.Or(rules.FinalityLag, 2)
	return h.NewModel(h.ModelConfig{ID: id, BlockTime: blockTime, Age: 1000, Rules: rules})
}

func prepareHosted(t *testing.T, chain *h.Chain, plan h.Plan) *onHosted {
	t.Helper()
	provider := h.Host(t, chain, plan)
	return &onHosted{t: t, chain: chain, provider: provider, d: h.Configure(t, h.OnDefaults(chain.ID, provider.URL)), to: h.NewAddress()}
}

// withNewKey is also for a public chain's id, on which the test keys are refused.
func (o *onHosted) withNewKey(model *h.Model, funds *big.Int) *onHosted {
	o.d.Keys[0] = h.Must(crypto.GenerateKey())(o.t)
	model.Fund(h.Address(o.d.Keys[0]), funds)
	return o
}

func (o *onHosted) start() *onHosted {
	o.t.Helper()
	o.sender = o.d.Start().Sender()
	return o
}

// settled waits until the sender has read its account, so that a fault set afterwards meets a dispatcher at work.
func (o *onHosted) settled() *onHosted {
	o.t.Helper()
	h.Eventually(o.t, "the sender has read its account", func() bool { return status(o.t, o.sender).Balance != nil })
	return o
}

func startHosted(t *testing.T, chain *h.Chain, plan h.Plan) *onHosted {
	t.Helper()
	return prepareHosted(t, chain, plan).start().settled()
}

// pay submits that many more payments at once.
func (o *onHosted) pay(count int, gas uint64) {
	o.t.Helper()
	var submits errgroup.Group
	ctx := patient(o.t)
	for range count {
		request := payment(fmt.Sprint(o.payments), o.to, 1)
		request.Gas = gas
		o.payments++
		submits.Go(func() error {
			_, err := o.sender.Submit(ctx, request)
			return err
		})
	}
	h.Check(o.t, submits.Wait())
}

// expectPaid waits until every payment is final, and checks that the chain has each once.
func (o *onHosted) expectPaid() {
	o.t.Helper()
	for i := range o.payments {
		await(o.t, o.sender, fmt.Sprint(i), client.StateSucceeded)
	}
	o.chain.Expect(h.Address(o.d.Keys[0]), uint64(o.payments), o.to, int64(o.payments))
}

// awaitIncluded is for where finality is far off. The payment may also have passed that state.
func (o *onHosted) awaitIncluded(payment int) client.Operation {
	o.t.Helper()
	var operation client.Operation
	h.Eventually(o.t, fmt.Sprint(payment, " is included"), func() bool {
		operation = get(o.t, o.sender, fmt.Sprint(payment))
		if operation.Final && operation.State != client.StateSucceeded {
			o.t.Fatalf("%d is %s: %s %s", payment, operation.State, operation.Reason, operation.Detail)
		}
		return operation.Receipt != nil
	})
	return operation
}

// awaitProviderBlamed waits until the status gives these words as the reason, and returns all of it.
func (o *onHosted) awaitProviderBlamed(words string) (detail string) {
	o.t.Helper()
	h.Eventually(o.t, fmt.Sprintf("the provider is blamed with %q", words), func() bool {
		s := status(o.t, o.sender)
		if s.Blocked == nil || *s.Blocked != "provider" {
			return false
		}
		detail = *s.BlockedDetail
		return strings.Contains(detail, words)
	})
	return detail
}

// submitOnce returns the first reply to a call of that address, where the client would try again.
func (o *onHosted) submitOnce(id string, to common.Address) client.Error {
	o.t.Helper()
	return rawRequest(o.t, connect(o.t, o.d, h.Caller, h.Token), subject("submit"), h.Token, fmt.Sprintf(`{"id": %q, "to": "%s"}`, id, to))
}

func (o *onHosted) head() uint64 {
	o.t.Helper()
	return h.Must(o.chain.BlockNumber(o.t.Context()))(o.t)
}

func expectCallsAtMost(t *testing.T, bill h.Bill, most int) {
	t.Helper()
	if len(bill) > most {
		t.Fatalf("%d calls, %d of them refused, want at most %d: %v", len(bill), len(bill.Refused()), most, bill.ByMethod())
	}
}

// refusingMethods answers these methods in the node's place.
func refusingMethods(refusal h.Answer, methods ...string) h.Tamper {
	return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if slices.Contains(methods, call.Method) {
			return refusal
		}
		return node(call)
	}
}

// beforeFirstSend acts when the first transaction has been priced and signed, and the node does not have it yet.
func beforeFirstSend(act func()) h.Tamper {
	act = sync.OnceFunc(act)
	return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Sent() != nil {
			act()
		}
		return node(call)
	}
}

func asksForReceipts(call h.Call) bool {
	return call.Method == "eth_getTransactionReceipt" || call.Method == "eth_getBlockReceipts"
}
