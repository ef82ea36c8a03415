package e2e

import (
	"bytes"
	"fmt"
	"math/big"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func gwei(count int64) *big.Int { return big.NewInt(count * params.GWei) }

const eager = "bump_after = \"100ms\"\nrebroadcast_after = \"300ms\""

func newest(operation client.Operation) client.Attempt {
	return operation.Attempts[len(operation.Attempts)-1]
}

// mineUntil seals blocks until the operation is final, and checks its state.
func mineUntil(t *testing.T, chain *h.Chain, sender client.Sender, id string, state client.State) client.Operation {
	t.Helper()
	chain.MineUntil(id+" is final", func() bool { return get(t, sender, id).Final })
	return await(t, sender, id, state)
}

func awaitPooled(t *testing.T, chain *h.Chain, hash common.Hash) *types.Transaction {
	t.Helper()
	var tx *types.Transaction
	h.Eventually(t, "the node has the transaction", func() bool {
		tx, _, _ = chain.TransactionByHash(t.Context(), hash)
		return tx != nil
	})
	return tx
}

// pooled submits, and returns the first attempt once the node has it.
func pooled(t *testing.T, chain *h.Chain, sender client.Sender, request client.SubmitRequest) *types.Transaction {
	t.Helper()
	request.Wait = client.WaitSent
	return awaitPooled(t, chain, submit(t, sender, request).Attempts[0].Hash)
}

func TestE4AtTheCeilingAnEvictedAttemptIsSentAgain(t *testing.T) {
	t.Parallel()
	chain, to := h.Anvil(t, "--no-mining"), h.NewAddress()
	sender := h.Start(t, h.On(chain, eager, `max_fee_per_gas = "50gwei"`)).Sender()
	pooled(t, chain, sender, payment("pay", to, 1))
	chain.MineAt(100)
	expectWords(t, *awaitBlocked(t, sender, "fee_ceiling").BlockedDetail, "the ceiling is 50 gwei")
	stuck := get(t, sender, "pay")
	expectEqual(t, "the last offer", newest(stuck).MaxFeePerGas.String(), gwei(50).String())
	chain.Control("anvil_dropAllTransactions")
	h.Eventually(t, "it is mined", func() bool {
		chain.MineAt(40)
		return chain.Nonce(h.Sender) == 1
	})
	operation := await(t, sender, "pay", client.StateSucceeded)
	expectEqual(t, "the mined attempt", operation.Receipt.Hash, newest(stuck).Hash)
	expectEqual(t, "attempts", len(operation.Attempts), len(stuck.Attempts))
	chain.Expect(h.Sender, 1, to, 1)
}

func TestE5AtTheCeilingTheDeadlinePasses(t *testing.T) {
	t.Parallel()
	chain, to := h.Anvil(t, "--no-mining"), h.NewAddress()
	sender := h.Start(t, h.On(chain, eager, `max_fee_per_gas = "50gwei"`, "confirmations = 3")).Sender()
	chain.MineAt(200)
	request := payment("late", to, 1)
	request.Deadline = time.Now().Add(3 * time.Second)
	submit(t, sender, request)
	h.Eventually(t, "the no-op is at its own ceiling", func() bool {
		chain.MineAt(200)
		operation := get(t, sender, "late")
		return len(operation.Attempts) > 0 && newest(operation).Kind == "cancel" && newest(operation).MaxFeePerGas.String() == gwei(100).String()
	})
	open := get(t, sender, "late")
	expectEqual(t, "the state and the cause", string(open.State)+" "+open.Cancelling+open.Reason, "sent deadline")
	h.Eventually(t, "it is final", func() bool {
		chain.MineAt(70)
		return get(t, sender, "late").Final
	})
	cancelled := await(t, sender, "late", client.StateCancelled)
	expectEqual(t, "the reason", cancelled.Reason, "deadline")
	expectEqual(t, "the receipt", cancelled.Receipt.Hash, newest(open).Hash)
	chain.Expect(h.Sender, 1, to, 0)

	expectEqual(t, "the same id after its deadline", submit(t, sender, request).State, client.StateCancelled)
	request.ID = "new"
	_, err := sender.Submit(patient(t), request)
	expectCode(t, err, client.InvalidRequest, "deadline")
}

func TestE9TheResultIsThatOfWhicheverAttemptWasMined(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.On(chain, `rebroadcast_after = "1h"`))
	sender := d.Sender()
	for _, winner := range []int{1, 0} {
		id := fmt.Sprint("winner ", winner)
		original := pooled(t, chain, sender, payment(id, to, 1))
		bumped := h.Must(sender.Bump(patient(t), client.BumpRequest{ID: id}))(t)
		bump := awaitPooled(t, chain, bumped.Attempts[1].Hash)
		if *bump.To() != to || bump.Value().Int64() != 1 || bump.Gas() != original.Gas() || bump.Nonce() != original.Nonce() {
			t.Fatalf("the bump changed more than fees: %+v", bump)
		}
		if winner == 0 {
			chain.Geth.Evict()
			h.Check(t, chain.SendTransaction(t.Context(), original))
		}
		expectEqual(t, "the receipt", mineUntil(t, chain, sender, id, client.StateSucceeded).Receipt.Hash, bumped.Attempts[winner].Hash)
		for _, attempt := range bumped.Attempts {
			expectEqual(t, "a hash's operation", h.Must(sender.Get(patient(t), client.GetRequest{Hash: &attempt.Hash}))(t).ID, id)
			expectEqual(t, "a hash's receipt", h.Must(h.Dial(t, d.URL()).TransactionReceipt(t.Context(), attempt.Hash))(t).TxHash, bumped.Attempts[winner].Hash)
		}
	}
	chain.Expect(h.Sender, 2, to, 2)
}

func TestABumpThatGethRefusesIsRaisedUntilItIsTaken(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	var refusals atomic.Int64
	proxy.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		answer := node(call)
		if bytes.Contains(answer.Error, []byte("replacement transaction underpriced")) {
			refusals.Add(1)
		}
		return answer
	})
	sender := h.Start(t, h.On(chain, `bump_after = "1s"`, "bump_percent = 3").Through(proxy)).Sender()
	original := pooled(t, chain, sender, payment("pay", to, 1))
	h.Check(t, chain.Geth.SetLeastTip(new(big.Int).Add(original.GasTipCap(), big.NewInt(1))))
	operation := mineUntil(t, chain, sender, "pay", client.StateSucceeded)
	if refusals.Load() == 0 || operation.Receipt.Hash == original.Hash() || len(operation.Attempts) > 6 {
		t.Fatalf("after %d refusals the operation is %+v", refusals.Load(), operation)
	}
	chain.Expect(h.Sender, 1, to, 1)
}

func TestE13ADelegatedSenderShrinksItsWindow(t *testing.T) {
	t.Parallel()
	for name, hidden := range map[string]bool{"by its code": false, "by the node's refusals": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, fastBlocks), h.NewAddress()
			chain.Delegate(devnet.Key(h.SenderIndex), 0)
			h.Eventually(t, "the sender is delegated", func() bool { return chain.Nonce(h.Sender) == 1 })
			proxy := h.NewProxy(t, chain)
			proxy.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
				if hidden && call.Method == "eth_getCode" {
					return h.Result(`"0x"`)
				}
				return node(call)
			})
			sender := h.Start(t, h.On(chain).Through(proxy)).Sender()
			for i := range 10 {
				submit(t, sender, payment(fmt.Sprint(i), to, 1))
			}
			for i := range uint64(10) {
				operation := await(t, sender, fmt.Sprint(i), client.StateSucceeded)
				expectEqual(t, "nonce and attempts", fmt.Sprint(*operation.Nonce, len(operation.Attempts)), fmt.Sprint(i+1, 1))
			}
			chain.Expect(h.Sender, 11, to, 10)
		})
	}
}
