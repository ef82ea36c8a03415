package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestWorkGoesOnWhenTheProviderReturns(t *testing.T) {
	t.Parallel()
	const apiKey = "0f9e8d7c6b5a-api-key"
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	proxy.SetDown(true)
	d := h.Start(t, h.ChainSetup{ID: chain.ID, URLs: []string{proxy.URL + "/v2/" + apiKey}})
	sender := d.Sender()
	awaitBlocked(t, sender, "provider")
	proxy.SetDown(false)
	submit(t, sender, payment("before", to, 1))
	await(t, sender, "before", client.StateSucceeded)

	proxy.SetDown(true)
	refusal := rawRequest(t, connect(t, d, h.Caller, h.Token), subject("submit"), h.Token, fmt.Sprintf(`{"id": "estimated", "to": "%s"}`, to))
	detail := *awaitBlocked(t, sender, "provider").BlockedDetail
	expectEqual(t, "the gauge", d.Metric(fmt.Sprintf(`dispatcher_blocked{chain="1337",reason="provider",sender="%s"}`, h.Sender)), 1)
	ready, _ := d.Get("/readyz")
	expectEqual(t, "/readyz", ready, http.StatusOK)
	if refusal.Code != client.Unavailable || !refusal.Retryable {
		t.Fatalf("an estimate with no provider gave %+v", refusal)
	}
	during := payment("during", to, 10)
	during.Gas = params.TxGas
	submit(t, sender, during)

	proxy.SetDown(false)
	await(t, sender, "during", client.StateSucceeded)
	awaitBlocked(t, sender, "")
	chain.Expect(h.Sender, 2, to, 11)
	expectEqual(t, "whether the API key shows", strings.Contains(detail+refusal.Message+d.Output(), apiKey), false)
}

func TestAFailingProviderGivesWayToTheNext(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	first := h.NewProxy(t, chain)
	sender := h.Start(t, h.ChainSetup{ID: chain.ID, URLs: []string{first.URL, chain.URL}}).Sender()
	submit(t, sender, payment("before", to, 1))
	await(t, sender, "before", client.StateSucceeded)
	first.SetDown(true)
	submit(t, sender, payment("after", to, 1))
	await(t, sender, "after", client.StateSucceeded)
	chain.Expect(h.Sender, 2, to, 2)
}

func TestNothingIsSentToAChainThatWasReset(t *testing.T) {
	t.Parallel()
	chain, reset, to := h.Geth(t, h.Manual), h.Geth(t, fastBlocks), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	sender := h.Start(t, h.On(chain, `rebroadcast_after = "100ms"`).Through(proxy)).Sender()
	submit(t, sender, payment("pay", to, 1))
	chain.AwaitPending(h.Sender, 1)
	proxy.SetDown(true)
	awaitBlocked(t, sender, "provider")

	proxy.Point(t, reset)
	proxy.SetDown(false)
	h.Eventually(t, "the reset is noticed", func() bool { return strings.Contains(*status(t, sender).BlockedDetail, "wrong chain") })
	proxy.Point(t, chain)
	chain.Mine(1)
	await(t, sender, "pay", client.StateSucceeded)
	reset.Expect(h.Sender, 0, to, 0)
}

func TestE3AChainWithNoMempoolDrainsInOrderAfterAnOutage(t *testing.T) {
	t.Parallel()
	const payments = 60
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	var failing atomic.Bool
	var early atomic.Int64
	failing.Store(true)
	proxy.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Sent() != nil && failing.Load() {
			return h.Refusal("the sequencer is away")
		}
		answer := h.Sequencer(call, node)
		if bytes.Contains(answer.Error, []byte("nonce too high")) {
			early.Add(1)
		}
		return answer
	})
	d := h.Configure(t, h.On(chain, "mempool = false").Through(proxy)).With(poolOn).Start()
	sender := d.Sender()
	for i := range payments {
		submit(t, sender, payment(fmt.Sprint(i), to, 1))
	}
	expectWords(t, *awaitBlocked(t, sender, "provider").BlockedDetail, "the sequencer is away")
	failing.Store(false)
	await(t, sender, fmt.Sprint(payments-1), client.StateSucceeded)
	chain.Expect(h.Sender, payments, to, payments)
	// Timers of their own for each nonce would show as many more sends than payments.
	if sends := proxy.Calls("eth_sendRawTransaction"); sends > 2*payments {
		t.Fatalf("%d sends, %d of them early, for %d payments", sends, early.Load(), payments)
	}

	gate := h.Dial(t, d.URL())
	expectError(t, gate.SendTransaction(t.Context(), gate.Transfer(walletKey, 1, to, oneWei, 10)), "nonce too high: next nonce 0")
	var wallets errgroup.Group
	for nonce := range uint64(5) {
		wallets.Go(func() error {
			return gate.SendTransaction(t.Context(), gate.Transfer(walletKey, 4-nonce, to, oneWei, 10))
		})
	}
	h.Check(t, wallets.Wait())
	h.Eventually(t, "the wallet's are mined", func() bool { return chain.Nonce(wallet) == 5 })
}

// deceits are ways in which a provider answers, and is wrong.
func deceits() map[string]h.Tamper {
	answering := func(wrong h.Answer, methods ...string) h.Tamper {
		return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if slices.Contains(methods, call.Method) {
				return wrong
			}
			return node(call)
		}
	}
	return map[string]h.Tamper{
		"it stands at an old block": func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if len(call.Params) > 0 && string(call.Params[0]) == `"latest"` {
				call.Params[0] = []byte(`"0x1"`)
			}
			return node(call)
		},
		"it loses sends":        answering(h.Result(`"%s"`, common.Hash{}), "eth_sendRawTransaction"),
		"it fails sends":        answering(h.Refusal("upstream timeout"), "eth_sendRawTransaction"),
		"it says nonce too low": answering(h.Refusal("nonce too low"), "eth_sendRawTransaction"),
		"it hides receipts":     answering(h.Result("null"), "eth_getTransactionReceipt", "eth_getBlockReceipts"),
	}
}

func TestAProviderThatIsWrongSettlesNothing(t *testing.T) {
	t.Parallel()
	tampers := deceits()
	delete(tampers, "it stands at an old block") // its receipts are true
	tampers["it counts the nonce as used"] = func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		switch call.Method {
		case "eth_getTransactionCount":
			return h.Result(`"0x2"`)
		case "eth_sendRawTransaction":
			return h.Refusal("nonce too low")
		}
		return node(call)
	}
	tampers["it makes up a receipt"] = func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Method != "eth_getTransactionReceipt" {
			return deceits()["it says nonce too low"](call, node)
		}
		first := call
		first.Method, first.Params = "eth_getBlockByNumber", []json.RawMessage{[]byte(`"0x1"`), []byte("false")}
		var block struct{ Hash common.Hash }
		_ = json.Unmarshal(node(first).Result, &block)
		return h.Result(`{"transactionHash": %s, "blockNumber": "0x1", "blockHash": "%s", "status": "0x1"}`, call.Params[0], block.Hash)
	}
	for name, tamper := range tampers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, fastBlocks), h.NewAddress()
			proxy := h.NewProxy(t, chain)
			sender := h.Start(t, h.On(chain, `rebroadcast_after = "200ms"`, "max_in_flight = 1").Through(proxy)).Sender()
			submit(t, sender, payment("before", to, 1))
			await(t, sender, "before", client.StateSucceeded)
			held := proxy.Hold("eth_sendRawTransaction", false)
			submit(t, sender, payment("pay", to, 10))
			h.Eventually(t, "it is on its way", held)
			proxy.SetTamper(tamper)
			proxy.Release()
			// Long enough for many searches and traces.
			h.Eventually(t, "the sender has tried for a while", func() bool { return proxy.Calls("eth_sendRawTransaction") > 25 })
			expectEqual(t, "the state", get(t, sender, "pay").State, client.StateSent)
			proxy.SetTamper(nil)
			await(t, sender, "pay", client.StateSucceeded)
			chain.Expect(h.Sender, 2, to, 11)
		})
	}
}

func TestASecondProviderMakesUpForOneThatIsWrong(t *testing.T) {
	t.Parallel()
	tampers := deceits()
	tampers["it counts too high"] = func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Method == "eth_getTransactionCount" {
			return h.Result(`"0x40"`)
		}
		return node(call)
	}
	for name, tamper := range tampers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, fastBlocks), h.NewAddress()
			first := h.NewProxy(t, chain)
			first.SetTamper(tamper)
			// A count that is too high would otherwise pause the sender, since the other provider may be the one that lags.
			terms := fmt.Sprint("shared_key = ", name == "it counts too high")
			sender := startWithTerms(t, terms, h.ChainSetup{ID: chain.ID, URLs: []string{first.URL, chain.URL}, Settings: `rebroadcast_after = "500ms"`}).Sender()
			for i := range 3 {
				submit(t, sender, payment(fmt.Sprint(i), to, 1))
				await(t, sender, fmt.Sprint(i), client.StateSucceeded)
			}
			chain.Expect(h.Sender, 3, to, 3)
		})
	}
}

func TestARejectionIsNotAnOutage(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, fastBlocks)
	first, second := h.NewProxy(t, chain), h.NewProxy(t, chain)
	d := h.Configure(t, h.ChainSetup{ID: chain.ID, URLs: []string{first.URL, second.URL}, Settings: `rebroadcast_after = "100ms"`})
	d.Keys[0], d.SenderSettings = h.Must(crypto.GenerateKey())(t), queueUnfunded
	sender := d.Start().Sender()
	request := payment("pay", h.NewAddress(), 1)
	request.Gas = params.TxGas
	submit(t, sender, request)
	h.Eventually(t, "it has been refused many times", func() bool { return first.Calls("eth_sendRawTransaction") > 8 })
	awaitBlocked(t, sender, "insufficient_funds")
	expectEqual(t, "whether a provider lost its rank", strings.Contains(d.Output(), "loses its rank"), false)
}

func TestAWalletIsNotRefusedWhatASilentProviderMayHave(t *testing.T) {
	t.Parallel()
	for name, tables := range map[string]string{"pool on": poolOn, "pool off": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, h.Manual), h.NewAddress()
			silent, full := h.NewProxy(t, chain), h.NewProxy(t, chain)
			for proxy, words := range map[*h.Proxy]string{silent: "upstream timeout", full: "txpool is full"} {
				proxy.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
					if answer := node(call); call.Sent() == nil {
						return answer
					}
					return h.Refusal(words)
				})
			}
			gate := h.Dial(t, h.Configure(t, h.ChainSetup{ID: chain.ID, URLs: []string{silent.URL, full.URL}}).With(tables).Start().URL())
			err := gate.SendTransaction(t.Context(), gate.Transfer(walletKey, 0, to, oneWei, 10))
			if full.Calls("eth_sendRawTransaction") == 0 {
				t.Fatal("the second provider was not asked")
			}
			if tables == poolOn {
				h.Check(t, err)
			} else {
				expectError(t, err, "may have the transaction")
			}
		})
	}
}

func TestAChainThatIsSwappedBetweenReadsGetsNothing(t *testing.T) {
	t.Parallel()
	chain, other, to := h.Geth(t, h.Manual), h.Geth(t, h.Manual), h.NewAddress()
	chain.Mine(170) // both base fees have then reached their floor
	other.Mine(210)
	proxy := h.NewProxy(t, chain)
	sender := h.Start(t, h.On(chain, `rebroadcast_after = "300ms"`).Through(proxy)).Sender()
	h.Eventually(t, "the sender has read its account", func() bool { return status(t, sender).Balance != nil })
	started := time.Now()
	proxy.Point(t, other)
	request := payment("pay", to, 1)
	request.Gas = params.TxGas
	h.Eventually(t, "the head that was read at the start is stale", func() bool { return time.Since(started) > time.Second })
	submit(t, sender, request)
	// No call has failed, so only its head shows that it is another chain.
	expectWords(t, *awaitBlocked(t, sender, "provider").BlockedDetail, "wrong chain")
	proxy.Point(t, chain)
	chain.AwaitPending(h.Sender, 1)
	chain.Mine(1)
	await(t, sender, "pay", client.StateSucceeded)
	expectEqual(t, "what the other chain has", h.Must(other.PendingNonceAt(t.Context(), h.Sender))(t), 0)
}

func TestAStandbyOfAnotherChainDoesNotStopAStart(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	other := h.NewModel(h.ModelConfig{ID: 5, BlockTime: h.Manual}).Dial(t)
	d := h.Start(t, h.ChainSetup{ID: chain.ID, URLs: []string{other.URL, chain.URL}})
	submit(t, d.Sender(), payment("pay", to, 1))
	await(t, d.Sender(), "pay", client.StateSucceeded)
	chain.Expect(h.Sender, 1, to, 1)
	expectWords(t, d.Output(), "serves chain 5")
}
