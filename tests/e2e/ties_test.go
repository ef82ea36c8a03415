package e2e

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// bankCode takes a call without coin as its caller's approval, and reverts a call with coin unless that caller has approved.
var bankCode = program.New().ReturnViaCodeCopy(hexutil.MustDecode("0x34600857" + "33335500" + "5b3354601157" + "5f5ffd" + "5b00")).Bytes()

func following(request client.SubmitRequest, ids ...string) client.SubmitRequest {
	request.After = ids
	return request
}

func replacing(request client.SubmitRequest, id string) client.SubmitRequest {
	request.Replaces = id
	return request
}

// onSenderAndGroup runs the test for a sender that is in no group, and for a group of two.
func onSenderAndGroup(t *testing.T, test func(t *testing.T, f *fleet, from client.Sender)) {
	t.Parallel()
	for _, name := range []string{"sender", "group"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFleet(t, h.Geth(t, h.Manual), 3, 2)
			test(t, f, map[string]client.Sender{"sender": f.senders[2], "group": f.hot}[name])
		})
	}
}

func TestADepositWaitsForItsApproval(t *testing.T) {
	onSenderAndGroup(t, func(t *testing.T, f *fleet, from client.Sender) {
		submit(t, from, client.SubmitRequest{ID: "bank", Data: bankCode})
		bank := common.Address(*f.settle(from, "bank").Receipt.ContractAddress)
		deposit := func(id string, wei int64, after ...string) client.SubmitRequest {
			request := spelledCall(id, bank, "deposit()")
			request.Value = client.NewWei(big.NewInt(wei))
			return following(request, after...)
		}
		// With its gas given, it is sent although it will revert.
		doomed := deposit("doomed", 1000)
		doomed.Gas = 100_000
		f.pool(from, doomed)
		approval := f.pool(from, spelledCall("approve", bank, "approve()"))
		expectCode(t, refusalOf(t, from, deposit("early", 1)), client.WouldRevert, "reverted")

		eager := deposit("eager", 100, "approve")
		eager.AfterState = client.WaitIncluded
		for _, request := range []client.SubmitRequest{
			deposit("a", 1, "approve"), deposit("b", 10, "approve"), eager,
			deposit("heir", 1000, "doomed"), deposit("heir's heir", 1000, "heir"), deposit("unwanted", 1000, "approve"),
		} {
			expectWaiting(t, submit(t, from, request))
		}
		expectEndedFree(t, cancel(t, from, "unwanted"), "requested")
		f.refusesBadPredecessors(from)
		f.d.Crash()

		f.chain.Mine(1)
		f.awaitNode(from, "eager")
		expectEqual(t, "what a still waits for", fmt.Sprint(get(t, from, "a").WaitingFor), "[approve]")
		f.settle(from, "approve", "eager")
		await(t, from, "doomed", client.StateReverted)
		for _, id := range []string{"heir", "heir's heir"} {
			expectEndedFree(t, await(t, from, id, client.StateCancelled), "dependency")
		}
		f.settle(from, "a", "b")
		for _, id := range []string{"a", "b", "eager"} {
			expectEqual(t, "the sender of "+id, get(t, from, id).From, approval.From)
		}
		expectEqual(t, "the deposits", f.chain.Balance(bank).Int64(), 111)
		f.expectUsed(6, 0)
	})
}

// expectUnchanged fails if the requests leave a trace of the id "bad", or change any operation of the sender or group.
func (f *fleet) expectUnchanged(from client.Sender, requests func(bad client.SubmitRequest)) {
	f.t.Helper()
	picture := func() (lines []string) {
		for _, o := range h.Must(from.List(patient(f.t), client.ListRequest{}))(f.t).Operations {
			lines = append(lines, fmt.Sprintln(o.ID, o.State, o.ReplacedBy, o.Cancelling, len(o.Attempts)))
		}
		for _, sender := range f.senders {
			lines = append(lines, fmt.Sprintln("next nonce", status(f.t, sender).NextNonce))
		}
		return lines
	}
	before := picture()
	requests(payment("bad", f.to, 1))
	expectEqual(f.t, "the operations", strings.Join(picture(), ""), strings.Join(before, ""))
	_, err := from.Get(patient(f.t), client.GetRequest{ID: "bad"})
	expectCode(f.t, err, client.NotFound, "bad")
}

func (f *fleet) refusesBadPredecessors(from client.Sender) {
	t, other := f.t, f.hot
	isGroup := status(t, from).Group != nil
	if isGroup {
		other = f.senders[2]
	}
	// No block takes it, so the chain counts no nonce for it.
	f.pool(other, pricedOutAt(5, payment("foreign", f.to, 1)))
	var many []string
	for i := range 33 {
		many = append(many, fmt.Sprint(i))
	}
	f.expectUnchanged(from, func(bad client.SubmitRequest) {
		expectCode(t, refusalOf(t, from, following(bad, "approve", "nobody")), client.NotFound, `"nobody"`)
		expectCode(t, refusalOf(t, from, following(bad, "foreign")), client.NotFound, `"foreign"`)
		expectCode(t, refusalOf(t, from, following(bad, "bad")), client.InvalidRequest, "own id")
		expectCode(t, refusalOf(t, from, following(bad, many...)), client.InvalidRequest, "32")
		expectCode(t, refusalOf(t, from, replacing(following(bad, "bank"), "approve")), client.InvalidRequest, "replaces")
		if isGroup {
			expectCode(t, refusalOf(t, from, following(bad, "doomed", "approve")), client.Conflict, "to one sender")
		}
		known := get(t, from, "a")
		repeat := client.SubmitRequest{ID: "a", To: known.To, Value: known.Value, Data: known.Data}
		expectWaiting(t, submit(t, from, following(repeat, "approve")))
		expectCode(t, refusalOf(t, from, following(repeat, "bank")), client.IntentMismatch, "after")
	})
}

func TestOnlyOneOfAnOperationAndItsReplacementRuns(t *testing.T) {
	onSenderAndGroup(t, func(t *testing.T, f *fleet, from client.Sender) {
		gate := h.Dial(t, strings.Replace(f.d.URL(), "//", "//worker:"+h.Token+"@", 1))
		expectLoser := func(request client.SubmitRequest, reason string, winner client.Operation) {
			t.Helper()
			loser := await(t, from, request.ID, client.StateCancelled)
			expectEqual(t, "the loser's reason", loser.Reason, reason)
			expectEqual(t, "the loser's nonce", fmt.Sprint(loser.From, *loser.Nonce), fmt.Sprint(winner.From, *winner.Nonce))
			expectEqual(t, "the loser's receipt", loser.Receipt, nil)
			hash := newest(loser).Hash
			expectEqual(t, "the operation of the loser's hash", h.Must(from.Get(patient(t), client.GetRequest{Hash: &hash}))(t).ID, loser.ID)
			for _, method := range []string{"eth_getTransactionReceipt", "eth_getTransactionByHash"} {
				expectEqual(t, method+" of the loser's hash", string(call[json.RawMessage](t, gate, method, hash)), "null")
			}
			expectEqual(t, "the fate of the loser's hash", fate(t, gate, hash), "dropped: replaced")
			expectEqual(t, "the fate of the winner's hash", fate(t, gate, winner.Receipt.Hash), "included")
			expectEqual(t, "the loser's repeat", submit(t, from, request).State, client.StateCancelled)
			expectCode(t, refusalOf(t, from, retrying(replacing(request, ""))), client.Conflict, "retry_of")
		}

		old, newer := payment("old", f.to, 1), replacing(payment("new", f.to, 10), "old")
		offered := newest(f.pool(from, old)).MaxFeePerGas
		f.expectUnchanged(from, func(bad client.SubmitRequest) {
			expectCode(t, refusalOf(t, from, replacing(bad, "nobody")), client.NotFound, `"nobody"`)
			expectCode(t, refusalOf(t, from, pricedOutAt(offered.Int().Int64(), replacing(bad, "old"))), client.InvalidRequest, "must offer")
		})
		f.pool(from, newer)
		f.d.Crash()
		f.chain.Mine(1)
		await(t, from, "new", client.StateIncluded)
		open := get(t, from, "old")
		expectEqual(t, "the older one before finality", fmt.Sprintf("%t %s %s", open.Final, open.Verdict, open.ReplacedBy), "false open new")
		f.expectUnchanged(from, func(bad client.SubmitRequest) {
			expectCode(t, refusalOf(t, from, replacing(bad, "old")), client.Conflict, `already replaced by "new"`)
			expectCode(t, refusalOf(t, from, replacing(bad, "new")), client.Conflict, "already included")
		})
		expectLoser(old, "replaced", f.settle(from, "new"))

		// The block is made by a node that the replacement has not reached.
		first, late := awaitPooled(t, f.chain, newest(f.pool(from, payment("first", f.to, 100))).Hash), replacing(payment("late", f.to, 1000), "first")
		f.pool(from, late)
		f.d.Kill()
		f.chain.Geth.Evict()
		h.Check(t, f.chain.SendTransaction(t.Context(), first))
		f.chain.Mine(1)
		f.d.Start()
		expectLoser(late, "too_late", f.settle(from, "first"))
		f.expectUsed(2, 110)
	})
}

// An account under EIP-7702 has one transaction in flight, which leaves the rest unsigned on default settings.
func TestCancelsFromTheHighestNonceCostNothing(t *testing.T) {
	t.Parallel()
	chain := promptGeth(t)
	chain.Delegate(senderKey, 0)
	finalize(t, chain)
	f := startFleet(t, chain, 1, 1)
	sender := f.senders[0]
	f.pool(sender, payment("signed", f.to, 1))
	submit(t, sender, payment("own", f.to, 10))
	for _, id := range []string{"lower", "highest"} {
		submit(t, f.hot, payment(id, f.to, 100))
	}
	f.d.Crash()
	for _, id := range []string{"highest", "lower"} {
		cancel(t, f.hot, id)
		expectEndedFree(t, await(t, f.hot, id, client.StateCancelled), "requested")
	}
	expectEndedFree(t, cancel(t, sender, "own"), "requested")
	expectEqual(t, "the nonce of a retry", *submit(t, f.hot, retrying(payment("lower", f.to, 100))).Nonce, 2)
	f.settle(sender, "signed")
	f.settle(f.hot, "lower-again")
	f.expectUsed(3, 101)
}
