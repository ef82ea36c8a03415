package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func cancel(t *testing.T, sender client.Sender, id string) client.Operation {
	t.Helper()
	return h.Must(sender.Cancel(patient(t), client.CancelRequest{ID: id}))(t)
}

func TestE6TheMiddleOneOfThreeIsCancelled(t *testing.T) {
	t.Parallel()
	for name, window := range map[string]int{"before it is signed": 1, "while it is pooled": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, h.Manual), h.NewAddress()
			d := h.Start(t, h.On(chain, fmt.Sprint("max_in_flight = ", window)))
			sender := d.Sender()
			for i, id := range []string{"a", "b", "c"} {
				submit(t, sender, payment(id, to, 1<<i))
			}
			chain.AwaitPending(h.Sender, uint64(window))
			noOp := newest(cancel(t, sender, "b"))
			d.Crash()
			if window == 3 {
				awaitPooled(t, chain, noOp.Hash)
			}
			mineUntil(t, chain, sender, "c", client.StateSucceeded)
			b := await(t, sender, "b", client.StateCancelled)
			expectEqual(t, "the reason", b.Reason, "requested")
			expectEqual(t, "the receipt", b.Receipt.Hash, noOp.Hash)
			chain.Expect(h.Sender, 3, to, 5)
		})
	}
}

func TestE14ACancelLosesTheRace(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	sender := h.Start(t, h.On(chain).Through(proxy)).Sender()
	pooled(t, chain, sender, payment("pay", to, 1))
	held := proxy.Hold("eth_sendRawTransaction", false)
	expectEqual(t, "the cause", cancel(t, sender, "pay").Cancelling, "requested")
	h.Eventually(t, "the no-op is on its way", held)
	operation := mineUntil(t, chain, sender, "pay", client.StateSucceeded)
	expectEqual(t, "what is left of the cancel", operation.Reason+operation.Cancelling, "")
	chain.Expect(h.Sender, 1, to, 1)
}

func TestE15ACancelledHashNeverGetsAReceipt(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.On(chain, "confirmations = 3"))
	sender, gate := d.Sender(), h.Dial(t, strings.Replace(d.URL(), "//", "//worker:"+h.Token+"@", 1))
	object := json.RawMessage(fmt.Sprintf(`{"id": "pay", "from": "%s", "to": "%s", "value": "0x1"}`, h.Sender, to))
	hash := call[common.Hash](t, gate, "eth_sendTransaction", object)
	noOp := awaitPooled(t, chain, newest(cancel(t, sender, "pay")).Hash)
	for i, state := range []client.State{client.StateIncluded, client.StateCancelled} {
		chain.Mine(1 + i)
		await(t, sender, "pay", state)
		expectEqual(t, "the receipt", string(call[json.RawMessage](t, gate, "eth_getTransactionReceipt", hash)), "null")
	}
	expectEqual(t, "the hash's fate", fate(t, gate, hash), "dropped: cancelled")
	expectEqual(t, "the no-op's fate", fate(t, gate, noOp.Hash()), "included")
	expectError(t, gate.Client.Client().CallContext(t.Context(), nil, "eth_sendTransaction", object), "will not be paid")
	chain.Expect(h.Sender, 1, to, 0)
}

func TestE10OnlyRetryOfRepeatsAnOperationThatReverted(t *testing.T) {
	t.Parallel()
	chain := h.Anvil(t, "--no-mining")
	d := h.Start(t, h.On(chain, eager))
	sender, contract := d.Sender(), h.NewAddress()
	chain.Control("anvil_setCode", contract, hexutil.Bytes(refuser[12:]))
	request := payment("first", contract, 1)
	request.Gas = 100_000
	submit(t, sender, request)
	retry := func(id, of string) (client.Operation, error) {
		again := request
		again.ID, again.RetryOf = id, of
		return sender.Submit(patient(t), again)
	}
	_, err := retry("early", "first")
	expectCode(t, err, client.Conflict, "not final")
	_, err = retry("lost", "nobody")
	expectCode(t, err, client.NotFound, "retry_of")
	expectEqual(t, "the reason", mineUntil(t, chain, sender, "first", client.StateReverted).Receipt.RevertReason, "no")
	chain.Control("anvil_setCode", contract, "0x00")
	expectEqual(t, "the same id again", submit(t, sender, request).State, client.StateReverted)

	var workers sync.WaitGroup
	failures := make([]error, 2)
	for i := range failures {
		workers.Go(func() { _, failures[i] = retry(fmt.Sprint("retry ", i), "first") })
	}
	workers.Wait()
	winner := fmt.Sprint("retry ", slices.Index(failures, nil))
	expectCode(t, errors.Join(failures...), client.Conflict, winner)
	expectEqual(t, "the link", mineUntil(t, chain, sender, winner, client.StateSucceeded).RetryOf, "first")
	d.Crash()
	_, err = retry("much later", "first")
	expectCode(t, err, client.Conflict, winner)
	_, err = retry("once more", winner)
	expectCode(t, err, client.Conflict, "has succeeded")
	chain.Expect(h.Sender, 2, contract, 1)
}

func TestAPauseIsStoredAndLetsOnlyDeliberateActsPass(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.On(chain, `rebroadcast_after = "100ms"`))
	sender := d.Sender()
	pooled(t, chain, sender, payment("unwanted", to, 1))
	pooled(t, chain, sender, payment("wanted", to, 10))
	expectEqual(t, "paused", h.Must(sender.Pause(patient(t)))(t).Paused, true)
	d.Crash()
	chain.Geth.Evict()
	awaitBlocked(t, sender, "paused")
	_, err := sender.Submit(patient(t), payment("new", to, 100))
	expectCode(t, err, client.Paused, "paused")
	expectEqual(t, "a known id", *submit(t, sender, payment("wanted", to, 10)).Nonce, 1)

	cancel(t, sender, "unwanted")
	mineUntil(t, chain, sender, "unwanted", client.StateCancelled)
	chain.Mine(1)
	chain.Expect(h.Sender, 1, to, 0)
	expectEqual(t, "paused", h.Must(sender.Resume(patient(t)))(t).Paused, false)
	mineUntil(t, chain, sender, "wanted", client.StateSucceeded)
	chain.Expect(h.Sender, 2, to, 10)
}

func TestActsThatAreRefusedChangeNothing(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Configure(t, h.On(chain)).WithCaller("reader", `role = "read"`, `senders = ["*"]`).WithCaller("operator", `role = "operate"`, `senders = ["*"]`).Start()
	sender, conn := d.Sender(), connect(t, d, h.Caller, h.Token)
	submit(t, sender, payment("done", to, 1))
	mineUntil(t, chain, sender, "done", client.StateSucceeded)
	pooled(t, chain, sender, pricedOutAt(5, payment("cheap", to, 1)))
	before := get(t, sender, "cheap")
	for _, test := range []struct {
		verb, body string
		code       client.Code
		words      string
	}{
		{"bump", `{"id": "cheap", "max_fee_per_gas": "500000000001"}`, client.InvalidRequest, "above the chain's ceiling of 500 gwei"},
		{"bump", `{"id": "cheap", "max_fee_per_gas": "4"}`, client.InvalidRequest, "can only be raised"},
		{"bump", `{"id": "cheap"}`, client.Conflict, "no room under the ceiling"},
		{"bump", `{"id": "done"}`, client.Conflict, "succeeded"},
		{"bump", `{}`, client.InvalidRequest, "id: is required"},
		{"cancel", `{"id": "done"}`, client.Conflict, "succeeded, which is final"},
		{"cancel", `{"id": "nobody"}`, client.NotFound, "nobody"},
		{"cancel", `{"id": "cheap", "nonce": 1}`, client.InvalidRequest, "either id or nonce"},
		{"cancel", `{"nonce": 0}`, client.Conflict, "is used"},
		{"cancel", `{"nonce": 1}`, client.Conflict, `belongs to operation "cheap"`},
		{"cancel", `{"nonce": 2}`, client.Conflict, "holds nothing up"},
		{"pause", `{"for": "1h"}`, client.InvalidRequest, "unknown field"},
		{"submit", `{"id": "x", "data": "0x00", "deadline": "tomorrow"}`, client.InvalidRequest, "deadline"},
		{"submit", `{"id": "x", "data": "0x00", "retry_of": "x"}`, client.InvalidRequest, "own id"},
		{"submit", `{"id": "dispatcher/fill-9", "data": "0x00"}`, client.InvalidRequest, "the dispatcher's own"},
	} {
		expectCode(t, new(rawRequest(t, conn, subject(test.verb), h.Token, test.body)), test.code, test.words)
	}
	for _, verb := range []string{"cancel", "bump", "pause", "resume"} {
		expectCode(t, new(rawRequest(t, connect(t, d, "reader", h.TokenOf("reader")), subject(verb), h.TokenOf("reader"), `{}`)), client.Unauthorized, "role")
	}
	expectEqual(t, "the revision", get(t, sender, "cheap").Revision, before.Revision)
	blocked := awaitBlocked(t, sender, "fee_ceiling")
	expectEqual(t, "the next nonce", blocked.NextNonce, 2)
	expectEqual(t, "the gauge", d.Metric(fmt.Sprintf(`dispatcher_blocking_operation{chain="1337",hash="%s",id="cheap",sender="%s"}`, blocked.BlockingHash, h.Sender)), 1)

	operator := client.New(connect(t, d, "operator", h.TokenOf("operator")), h.TokenOf("operator"))
	defer operator.Close()
	h.Must(operator.Sender(chain.ID, client.Address(h.Sender)).Bump(patient(t), client.BumpRequest{ID: "cheap", MaxFeePerGas: client.NewWei(gwei(20))}))(t)
	mineUntil(t, chain, sender, "cheap", client.StateSucceeded)
}

func TestActsOnTheCommandLine(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress().Hex()
	d := h.Start(t, h.On(chain))
	run := func(code int, words string, args ...string) {
		t.Helper()
		expectExit(t, h.Spawn(t, h.Command(t, append(args, "--nats", d.NATS, "--caller", h.Caller, "--token", h.Token)...)), code, words)
	}
	run(0, "deadline", "send", "--from", h.Sender.Hex(), "--id", "pay", "--to", to, "--deadline", "1h", "--wait", "sent")
	run(0, "bump", "bump", "pay")
	run(3, "above the chain's ceiling", "bump", "pay", "--max-fee-per-gas", "501gwei")
	run(0, "paused", "pause")
	run(0, "may still be mined", "cancel", "pay")
	run(4, "may still run", "cancel", "pay", "--wait", "final", "--wait-timeout", "10ms")
	run(3, "holds nothing up", "cancel", "--nonce", "7")
	run(1, "or --nonce", "cancel")
	run(0, `"paused": false`, "resume", "--json")
	awaitPooled(t, chain, newest(get(t, d.Sender(), "pay")).Hash)
	mineUntil(t, chain, d.Sender(), "pay", client.StateCancelled)
	run(0, "requested", "get", "pay")
	run(0, "pay", "list", "--state", "cancelled")
	run(0, "retry of", "send", "--from", h.Sender.Hex(), "--id", "again", "--to", to, "--retry-of", "pay", "--wait", "none")
}
