package e2e

import (
	"fmt"
	"strings"
	"testing"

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
		paid := await(t, sender, fmt.Sprint(i), client.StateSucceeded)
		receipt := paid.Receipt
		expectEqual(t, "the attempts", len(paid.Attempts), 1)
		expectEqual(t, "the block", receipt.BlockHash, h.Must(chain.TransactionReceipt(t.Context(), receipt.Hash))(t).BlockHash)
	}
	chain.Expect(h.Sender, payments, to, payments)
	// No receipt was asked for again and again.
	if lookups := proxy.Calls("eth_getTransactionReceipt"); lookups > 2*payments {
		t.Fatalf("%d receipt lookups for %d payments", lookups, payments)
	}
	// One that blocks seem to have passed by for two seconds is sent once more.
	if broadcasts := proxy.Calls("eth_sendRawTransaction"); broadcasts > 2*payments {
		t.Fatalf("%d broadcasts for %d payments", broadcasts, payments)
	}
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
	d.Keys[0], d.SenderSettings = key, queueUnfunded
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
