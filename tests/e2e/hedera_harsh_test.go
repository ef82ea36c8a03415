package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// cachedStatus asks the mirror for a hash as a relay or an explorer does. It is empty until there is a result.
func (o *onHedera) cachedStatus(hash common.Hash) string {
	_, body := fetch(o.t, o.MirrorURL()+"/api/v1/contracts/results/"+hash.Hex()+"?hbar=false")
	var result struct{ Result string }
	h.Check(o.t, json.Unmarshal([]byte(body), &result))
	return result.Result
}

func (o *onHedera) awaitReceipt(hash common.Hash) (receipt *types.Receipt) {
	o.t.Helper()
	h.Eventually(o.t, "there is a receipt", func() bool {
		receipt = call[*types.Receipt](o.t, o.gate, "eth_getTransactionReceipt", hash)
		return receipt != nil
	})
	return receipt
}

func TestAFailureThatTheMirrorCachedHidesNoSuccess(t *testing.T) {
	o := prepareHedera(t, quick).start("")
	tx := o.signed(walletKey, 1, 1)
	expectError(t, o.try(tx), "nonce too high")
	h.Eventually(t, "the mirror has cached the failure", func() bool { return o.cachedStatus(tx.Hash()) == "WRONG_NONCE" })
	expectEqual(t, "the receipt so far", call[*types.Receipt](t, o.gate, "eth_getTransactionReceipt", tx.Hash()), nil)
	o.send(0)
	o.awaitLatest(1)
	expectEqual(t, "the balance, which the mirror may now cache", o.gate.Balance(o.to).String(), h.Tinybar(1).String())
	o.sendElsewhere(walletKey, 1, 1)
	expectEqual(t, "the status", o.awaitReceipt(tx.Hash()).Status, types.ReceiptStatusSuccessful)
	o.expectCounts(2, 2)
	expectEqual(t, "the recipient's balance", o.gate.Balance(o.to).String(), h.Tinybar(2).String())
	h.Check(t, o.try(tx))
	expectEqual(t, "what the mirror still tells others", o.cachedStatus(tx.Hash()), "WRONG_NONCE")

	const wrongNonce = 312
	sender := o.d.Sender()
	o.FailNext(wrongNonce)
	submit(t, sender, o.pay("pay"))
	h.Eventually(t, "the mirror has cached the operation's failure", func() bool {
		attempts := get(t, sender, "pay").Attempts
		return len(attempts) > 0 && o.cachedStatus(attempts[0].Hash) != ""
	})
	await(t, sender, "pay", client.StateSucceeded)
}

func TestARecipientThatChoosesItsStatusHasReverted(t *testing.T) {
	o := prepareHedera(t, quick).start("")
	sender := o.d.Sender()
	var raws []*types.Transaction
	for i, name := range []string{"INSUFFICIENT_TX_FEE", "INSUFFICIENT_PAYER_BALANCE", "INSUFFICIENT_GAS"} {
		runtime := fmt.Sprintf("7f%x5f5260%02x5ffd", common.RightPadBytes([]byte(name), common.HashLength), len(name))
		contract := deploy(t, sender, "deploy "+name, common.FromHex(fmt.Sprintf("60%02x8060095f395ff3%s", len(runtime)/2, runtime)))
		request := o.pay(name)
		request.To = new(client.Address(contract))
		submit(t, sender, request)
		await(t, sender, name, client.StateReverted)
		raws = append(raws, o.signed(walletKey, uint64(i), 1, func(tx *types.DynamicFeeTx) { tx.To = &contract }))
	}
	h.Check(t, o.try(raws[0]))
	h.Check(t, o.try(raws[1]))
	o.d.With(poolOn).Crash()
	h.Check(t, o.try(raws[2]))
	for _, tx := range raws {
		expectEqual(t, "a wallet's status", o.awaitReceipt(tx.Hash()).Status, types.ReceiptStatusFailed)
	}
	o.awaitEmptyPool()
	expectEqual(t, "envelopes", o.Stats().Accepted, 9)
}

func TestWithThePoolOffConsensusOutranksTheMirrorsNonce(t *testing.T) {
	o := prepareHedera(t, quick)
	counting := devnet.Key(5)
	o.SkewMirrorNonce(wallet, 1)
	o.SkewMirrorNonce(h.Address(counting), 1)
	o.start("")
	// This wallet takes its nonce from us.
	expectError(t, o.try(o.signed(walletKey, pendingNonce(t, o.gate), 1)), "nonce too high", "next nonce 0")
	o.expectCounts(0, 0)
	o.send(0)
	o.awaitLatest(1)
	// This one counts for itself.
	h.Check(t, o.try(o.signed(counting, 0, 1)))
	o.Await(h.Address(counting), 1, o.to, 2)

	before := o.PayerBalance()
	expectError(t, o.try(o.signed(walletKey, 0, 7)), "nonce too low")
	expectEqual(t, "what a nonce that is proved used costs the payer", before-o.PayerBalance(), 0)
}

func TestPaymentsToNewAddressesGoFromNodeToNodeWithoutWaitingForConsensus(t *testing.T) {
	const nodes = 6
	config := quick
	// Each node admits one new account, and no second within the test. Consensus takes ten times as long as gossip.
	config.Nodes, config.Throttle, config.Burst, config.Finality = nodes, 0.001, 100, 5*time.Second
	o := prepareHedera(t, config).start("")
	sender := o.d.Sender()
	for i := range nodes + 1 {
		submit(t, sender, payment(fmt.Sprint(i), h.NewAddress(), 1e10))
	}
	o.awaitAdmitted(nodes)
	if ran := o.Nonce(h.Sender); ran == nodes-1 {
		t.Errorf("each payment waited for the one before: %d had run when the last was admitted", ran)
	}
	await(t, sender, fmt.Sprint(nodes-1), client.StateSucceeded)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
	expectWords(t, *awaitBlocked(t, sender, "throttled").BlockedDetail, "new address")
}
