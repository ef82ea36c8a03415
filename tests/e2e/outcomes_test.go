package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestE7TheBalanceIsDrainedAfterTheFirstOfFive(t *testing.T) {
	t.Parallel()
	chain, to := h.Anvil(t, "--no-mining"), h.NewAddress()
	d := h.Start(t, h.On(chain, "max_in_flight = 1", `rebroadcast_after = "500ms"`))
	sender := d.Sender()
	for i := range 5 {
		submit(t, sender, payment(fmt.Sprint(i), to, 1))
	}
	chain.AwaitPending(h.Sender, 1)
	chain.Mine(1)
	chain.Control("anvil_setBalance", h.Sender, "0x0")
	expectEqual(t, "the blocking nonce", *awaitBlocked(t, sender, "insufficient_funds").FirstUnresolvedNonce, 1)
	chain.Control("anvil_setBalance", h.Sender, "0xde0b6b3a7640000")
	mineUntil(t, chain, sender, "4", client.StateSucceeded)
	chain.Expect(h.Sender, 5, to, 5)
	readEvents(t, d.Connect(), "audit", func(event client.Operation) bool {
		expectEqual(t, "an event", event.State, client.StateSucceeded)
		return event.ID == "4"
	})
}

func TestE12AfterAReorgTheSameCallReverts(t *testing.T) {
	t.Parallel()
	chain, contract := h.Anvil(t, "--no-mining"), h.NewAddress()
	d := h.Start(t, h.On(chain, "confirmations = 4"))
	sender := d.Sender()
	request := payment("call", contract, 0)
	request.Gas = 100_000
	pooled(t, chain, sender, request)
	chain.Mine(2)
	expectEqual(t, "the first status", await(t, sender, "call", client.StateIncluded).Receipt.Status, 1)

	chain.Control("anvil_reorg", 2, []string{})
	chain.Control("anvil_setCode", contract, hexutil.Bytes(refuser[12:]))
	chain.Mine(1)
	await(t, sender, "call", client.StateSent)
	chain.AwaitPending(h.Sender, 1)
	chain.Mine(1)
	await(t, sender, "call", client.StateIncluded)
	expectEqual(t, "the detail", mineUntil(t, chain, sender, "call", client.StateReverted).Detail, "no")
	var states []string
	readEvents(t, d.Connect(), "audit", func(event client.Operation) bool {
		states = append(states, string(event.State))
		return event.Final
	})
	expectEqual(t, "the events", strings.Join(states, " "), "included sent included reverted")
}

func TestRevertsAreDecoded(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, fastBlocks)
	sender := h.Start(t, h.On(chain)).Sender()
	// It reverts with its call data.
	echo := deploy(t, sender, "echo", hexutil.MustDecode("0x600a600c600039600a6000f3"+"366000600037366000fd"))
	for words, data := range map[string]string{
		"panic: division or modulo by zero": fmt.Sprintf("0x4e487b71%064x", 0x12),
		"short":                             fmt.Sprintf("0x08c379a0%064x%064x%x%054x", 32, 5, "short", 0),
		"0xdeadbeef01":                      "0xdeadbeef01",
	} {
		request := client.SubmitRequest{ID: words, To: new(client.Address(echo)), Data: hexutil.MustDecode(data)}
		_, err := sender.Submit(patient(t), request)
		expectCode(t, err, client.WouldRevert, "execution reverted: "+words)
		request.Gas = 100_000
		submit(t, sender, request)
		receipt := await(t, sender, words, client.StateReverted).Receipt
		expectEqual(t, "the reason and the data", receipt.RevertReason+" "+receipt.RevertData.String(), words+" "+data)
	}
	starved := payment("starved", echo, 0)
	starved.Gas = params.TxGas
	submit(t, sender, starved)
	expectWords(t, await(t, sender, "starved", client.StateReverted).Detail, "out of gas")
}

func TestOnARollupWhatCanNeverBeValidIsCancelledAndTheL1FeeCounts(t *testing.T) {
	t.Parallel()
	const leastGas, l1Fee = 30_000, 1_000_000
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	proxy.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if tx := call.Sent(); tx != nil && tx.Gas() < leastGas {
			return h.Refusal("intrinsic gas too low")
		}
		if call.Method == "eth_estimateGas" {
			return h.Result(`"%#x"`, leastGas)
		}
		answer := node(call)
		answer.Result = bytes.ReplaceAll(answer.Result, []byte(`"status":`), fmt.Appendf(nil, `"l1Fee":"%#x","status":`, l1Fee))
		return answer
	})
	sender := h.Start(t, h.On(chain).Through(proxy)).Sender()
	short := payment("short", to, 1)
	short.Gas = params.TxGas
	submit(t, sender, short)
	submit(t, sender, payment("next", to, 10))
	cancelled := await(t, sender, "short", client.StateCancelled)
	expectEqual(t, "the reason", cancelled.Reason+": "+cancelled.Detail, "invalid: intrinsic gas too low")
	receipt := await(t, sender, "next", client.StateSucceeded).Receipt
	expectEqual(t, "the fee", receipt.Fee.Int().Int64(), receipt.EffectiveGasPrice.Int().Int64()*int64(receipt.GasUsed)+l1Fee)
	chain.Expect(h.Sender, 2, to, 10)
}

func TestTheSafeBlockCanBeTheFinalOne(t *testing.T) {
	t.Parallel()
	chain := h.Anvil(t, "--no-mining", "--slots-in-an-epoch", "4")
	sender := h.Start(t, h.On(chain, `confirmations = "safe"`)).Sender()
	pooled(t, chain, sender, payment("pay", h.NewAddress(), 1))
	chain.Mine(3)
	pooled(t, chain, sender, payment("witness", h.NewAddress(), 1))
	chain.Mine(1)
	await(t, sender, "witness", client.StateIncluded)
	expectEqual(t, "the state one block early", get(t, sender, "pay").State, client.StateIncluded)
	chain.Mine(1)
	await(t, sender, "pay", client.StateSucceeded)
}
