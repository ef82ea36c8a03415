package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestE11BlocksComeFasterThanTheyArePolled(t *testing.T) {
	t.Parallel()
	const payments = 20
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	sender := h.Start(t, h.On(chain, `poll_interval = "2s"`, "max_in_flight = 100", `rebroadcast_after = "1h"`).Through(proxy)).Sender()
	for i := range uint64(payments) {
		submit(t, sender, payment(fmt.Sprint(i), to, 1))
		chain.AwaitPending(h.Sender, i+1)
		chain.Mine(8)
	}
	for i := range payments {
		receipt := await(t, sender, fmt.Sprint(i), client.StateSucceeded).Receipt
		expectEqual(t, "the block", receipt.BlockHash, h.Must(chain.TransactionReceipt(t.Context(), receipt.Hash))(t).BlockHash)
	}
	chain.Expect(h.Sender, payments, to, payments)
	// The watcher found them all: no sender had to ask, and none sent twice.
	expectEqual(t, "receipt lookups", proxy.Calls("eth_getTransactionReceipt"), 0)
	expectEqual(t, "broadcasts", proxy.Calls("eth_sendRawTransaction"), payments)
}

func TestTheWindowLimitsWhatIsInFlight(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	// Nothing becomes final, and the window must move all the same.
	sender := h.Start(t, h.On(chain, "max_in_flight = 3", "confirmations = 100", "max_backlog = 7")).Sender()
	for i := range 7 {
		submit(t, sender, payment(fmt.Sprint(i), to, 1))
	}
	_, err := sender.Submit(patient(t), payment("one too many", to, 1))
	expectCode(t, err, client.BacklogFull, "limit of 7")
	for _, end := range []uint64{3, 6} {
		chain.AwaitPending(h.Sender, end)
		expectEqual(t, "the first beyond the window", get(t, sender, fmt.Sprint(end)).State, client.StateReserved)
		chain.Mine(1)
	}
	await(t, sender, "5", client.StateIncluded)
	expectEqual(t, "the backlog", status(t, sender).Backlog, 1)
}

func TestFinalityWaitsForItsBlock(t *testing.T) {
	t.Parallel()
	// The operation is mined in block 2. The local chain finalizes every 32nd block.
	for setting, finalAt := range map[string]int{"3": 4, `"finalized"`: 32} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			chain := h.Geth(t, h.Manual)
			d := h.Start(t, h.On(chain, "confirmations = "+setting))
			sender := d.Sender()
			submit(t, sender, payment("pay", h.NewAddress(), 1))
			chain.AwaitPending(h.Sender, 1)
			chain.Mine(finalAt - 3)
			// A second inclusion shows that the watcher has seen the block before finality.
			submit(t, sender, payment("witness", h.NewAddress(), 1))
			chain.AwaitPending(h.Sender, 2)
			chain.Mine(1)
			await(t, sender, "witness", client.StateIncluded)
			expectEqual(t, "the state one block early", get(t, sender, "pay").State, client.StateIncluded)

			d.Crash()
			chain.Mine(1)
			expectEqual(t, "the block", await(t, sender, "pay", client.StateSucceeded).Receipt.BlockNumber, 2)
		})
	}
}

func TestAReorgReturnsAnOperationToSent(t *testing.T) {
	t.Parallel()
	chain, to := h.Anvil(t, "--no-mining"), h.NewAddress()
	d := h.Start(t, h.On(chain, "confirmations = 4"))
	sender := d.Sender()
	submit(t, sender, payment("pay", to, 9))
	chain.AwaitPending(h.Sender, 1)
	chain.Mine(2)
	orphaned := await(t, sender, "pay", client.StateIncluded).Receipt.BlockHash

	h.Check(t, chain.Client.Client().CallContext(t.Context(), nil, "anvil_reorg", 2, []string{}))
	chain.Mine(1)
	await(t, sender, "pay", client.StateSent)
	chain.AwaitPending(h.Sender, 1)
	chain.Mine(1)
	await(t, sender, "pay", client.StateIncluded)
	chain.Mine(3)
	if await(t, sender, "pay", client.StateSucceeded).Receipt.BlockHash == orphaned {
		t.Fatal("the receipt is from the orphaned block")
	}
	chain.Expect(h.Sender, 1, to, 9)
	var states []string
	readEvents(t, d.Connect(), "audit", func(event client.Operation) bool {
		states = append(states, string(event.State))
		return event.Final
	})
	expectEqual(t, "the events", strings.Join(states, " "), "included sent included succeeded")
}

func TestAnEvictedAttemptIsRebroadcast(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	sender := h.Start(t, h.On(chain, `rebroadcast_after = "300ms"`)).Sender()
	submit(t, sender, payment("pay", to, 1))
	chain.AwaitPending(h.Sender, 1)
	chain.Geth.Evict()
	h.Eventually(t, "it is mined", func() bool {
		chain.Mine(1)
		return chain.Nonce(h.Sender) == 1
	})
	expectEqual(t, "attempts", len(await(t, sender, "pay", client.StateSucceeded).Attempts), 1)
}

func TestARisingBaseFeeIsFollowedUpToTheCeiling(t *testing.T) {
	t.Parallel()
	chain, to := h.Anvil(t, "--no-mining"), h.NewAddress()
	mineAt := func(gwei int64) {
		h.Check(t, chain.Client.Client().CallContext(t.Context(), nil, "anvil_setNextBlockBaseFeePerGas", (*hexutil.Big)(big.NewInt(gwei*params.GWei))))
		chain.Mine(1)
	}
	sender := h.Start(t, h.On(chain, `bump_after = "100ms"`, `rebroadcast_after = "300ms"`, `max_fee_per_gas = "50gwei"`)).Sender()
	submit(t, sender, payment("pay", to, 1))
	chain.AwaitPending(h.Sender, 1)
	mineAt(100)
	expectWords(t, *awaitBlocked(t, sender, "fee_ceiling").BlockedDetail, "the ceiling is 50 gwei")
	h.Eventually(t, "it is mined", func() bool {
		mineAt(40)
		return chain.Nonce(h.Sender) == 1
	})
	operation := await(t, sender, "pay", client.StateSucceeded)
	original, bump := operation.Attempts[0], operation.Attempts[len(operation.Attempts)-1]
	if bump.Kind != "bump" || bump.MaxFeePerGas.String() != "50000000000" || operation.Receipt.Hash != bump.Hash {
		t.Fatalf("the operation is %+v", operation)
	}
	expectEqual(t, "the original hash's operation", h.Must(sender.Get(patient(t), client.GetRequest{Hash: &original.Hash}))(t).ID, "pay")
	chain.Expect(h.Sender, 1, to, 1)
}

func TestFeesFollowTheChainsKind(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		start    func(*testing.T) *h.Chain
		settings string
		txType   uint8
	}{
		"a base fee":     {func(t *testing.T) *h.Chain { return h.Geth(t, fastBlocks) }, "", types.DynamicFeeTxType},
		"set to legacy":  {func(t *testing.T) *h.Chain { return h.Geth(t, fastBlocks) }, `fees = "legacy"`, types.LegacyTxType},
		"no base fee":    {func(t *testing.T) *h.Chain { return h.Anvil(t, "--hardfork", "berlin") }, "", types.LegacyTxType},
		"no batch calls": {func(t *testing.T) *h.Chain { return h.Geth(t, fastBlocks) }, "batch_size = 1", types.DynamicFeeTxType},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, to := test.start(t), h.NewAddress()
			sender := h.Start(t, h.On(chain, test.settings)).Sender()
			submit(t, sender, payment("pay", to, 1))
			tx, _, err := chain.TransactionByHash(t.Context(), await(t, sender, "pay", client.StateSucceeded).Receipt.Hash)
			h.Check(t, err)
			expectEqual(t, "the type", tx.Type(), test.txType)
			expectEqual(t, "replay protection", tx.Protected(), true)
			chain.Expect(h.Sender, 1, to, 1)
		})
	}
}

func TestAnEmptySenderResumesAfterATopUp(t *testing.T) {
	t.Parallel()
	chain, to, key := h.Geth(t, fastBlocks), h.NewAddress(), h.Must(crypto.GenerateKey())(t)
	d := h.Configure(t, h.On(chain, `rebroadcast_after = "1s"`))
	d.Keys[0] = key
	sender := d.Start().Sender()
	_, err := sender.Submit(patient(t), payment("estimated", to, 1))
	expectCode(t, err, client.WouldRevert, "insufficient funds")
	for i := range 3 {
		request := payment(fmt.Sprint(i), to, 1)
		request.Gas = params.TxGas
		submit(t, sender, request)
	}
	expectWords(t, *awaitBlocked(t, sender, "insufficient_funds").BlockedDetail, "needs 0.0", "has 0 ether")

	chain.Send(devnet.Key(0), 0, h.Address(key), params.Ether)
	await(t, sender, "2", client.StateSucceeded)
	awaitBlocked(t, sender, "")
	chain.Expect(h.Address(key), 3, to, 3)
}

func TestANonceTakenByAStrangerIsNoOutcome(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.On(chain))
	sender := d.Sender()
	submit(t, sender, payment("outbid", to, 1))
	chain.AwaitPending(h.Sender, 1)
	d.Kill()
	chain.Send(devnet.Key(h.SenderIndex), 0, to, 10)
	chain.Mine(1)
	d.Start()

	awaitBlocked(t, sender, "nonce_unexplained")
	submit(t, sender, payment("later", to, 100))
	chain.AwaitPending(h.Sender, 2)
	chain.Mine(1)
	await(t, sender, "later", client.StateSucceeded)
	expectEqual(t, "the state", get(t, sender, "outbid").State, client.StateSent)
	chain.Expect(h.Sender, 2, to, 110)
}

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
	detail := *awaitBlocked(t, sender, "provider").BlockedDetail
	expectEqual(t, "the gauge", d.Metric(fmt.Sprintf(`dispatcher_blocked{chain="1337",reason="provider",sender="%s"}`, h.Sender)), 1)
	ready, _ := d.Get("/readyz")
	expectEqual(t, "/readyz", ready, http.StatusOK)
	refusal := rawRequest(t, connect(t, d, h.Caller, h.Token), subject("submit"), h.Token, fmt.Sprintf(`{"id": "estimated", "to": "%s"}`, to))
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
