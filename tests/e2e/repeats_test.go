package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const codeRefused, codeMayBePaid = -32000, -32050

var asColleague = []string{"Authorization", "Bearer " + h.TokenOf("colleague")}

type sendError struct {
	Code    int
	Message string
	Data    struct {
		Code client.Code
		ID   string
		Hash common.Hash
	}
}

// startWithColleague starts a dispatcher on defaults that has a second caller.
func startWithColleague(t *testing.T, chain *h.Chain) *h.Dispatcher {
	t.Helper()
	return h.Configure(t, h.OnDefaults(chain.ID, chain.URL)).WithCaller("colleague", `senders = ["*"]`).Start()
}

func expectSendError(t *testing.T, reply string, code int, hash common.Hash, words ...string) sendError {
	t.Helper()
	var parsed struct{ Error sendError }
	h.Check(t, json.Unmarshal([]byte(reply), &parsed))
	if parsed.Error.Code != code || parsed.Error.Data.Hash != hash {
		t.Fatalf("got %s, want the code %d and the hash %s", reply, code, hash)
	}
	if hash != (common.Hash{}) {
		words = append(words, hash.Hex())
	}
	expectWords(t, parsed.Error.Message, words...)
	return parsed.Error
}

func withNonce(nonce, gwei int) string {
	if gwei == 0 {
		return fmt.Sprintf(`,"nonce":"%#x"`, nonce)
	}
	return fmt.Sprintf(`,"nonce":"%#x","maxFeePerGas":"%#x"`, nonce, gwei*params.GWei)
}

func TestW8PendingCountsOperationsWithThePoolOff(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	provider := h.NewProxy(t, chain)
	d := h.Start(t, h.OnDefaults(chain.ID, provider.URL))
	gate := h.Dial(t, d.URL())
	provider.Hold("eth_sendRawTransaction", false)
	resultHash(t, post(t, d.URL(), sendBody(to, ""), asCaller...))
	expectEqual(t, "pending", h.Must(gate.PendingNonceAt(t.Context(), h.Sender))(t), 1)
	submit(t, d.Sender(), payment("over-nats", to, 1))
	expectEqual(t, "pending", h.Must(gate.PendingNonceAt(t.Context(), h.Sender))(t), 2)
	expectEqual(t, "pending at the node", h.Must(chain.PendingNonceAt(t.Context(), h.Sender))(t), 0)
	expectEqual(t, "latest", gate.Nonce(h.Sender), 0)
	provider.Release()
	mineUntil(t, chain, d.Sender(), "over-nats", client.StateSucceeded)
	chain.Expect(h.Sender, 2, to, 6)
}

func TestACallIsKnownAgainByItsNonce(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := startWithColleague(t, chain)
	sender := d.Sender()
	send := func(nonce, gwei int) string {
		return post(t, d.URL(), sendBody(to, withNonce(nonce, gwei)), asCaller...)
	}
	known := func(reply string, hash common.Hash) string {
		t.Helper()
		return expectSendError(t, reply, codeRefused, hash, "already known").Data.ID
	}
	bump := func(nonce, gwei int, replaced common.Hash) common.Hash {
		t.Helper()
		before := awaitPooled(t, chain, replaced)
		after := awaitPooled(t, chain, resultHash(t, send(nonce, gwei)))
		expectEqual(t, "the bump's tip against the last", after.GasTipCap().Cmp(before.GasTipCap()), 1)
		known(send(nonce, gwei), after.Hash())
		return after.Hash()
	}

	first := resultHash(t, send(0, 20))
	id := known(send(0, 20), first)
	known(send(0, 10), first)
	known(send(0, 0), first)
	known(post(t, d.URL(), sendBody(to, withNonce(0, 40)), asColleague...), first)
	expectWords(t, post(t, d.URL(), sendBody(h.NewAddress(), withNonce(0, 40)), asCaller...), "nonce too low")
	expectEqual(t, "attempts", len(get(t, sender, id).Attempts), 1)
	bumped := bump(0, 30, first)
	expectEqual(t, "attempts", len(get(t, sender, id).Attempts), 2)
	expectWords(t, post(t, d.URL(), rpcBody("eth_getTransactionByHash", `"`+first.Hex()+`"`), asCaller...), `"hash":"`+bumped.Hex())
	expectWords(t, post(t, d.URL(), rpcBody("eth_getTransactionByHash", `"`+first.Hex()+`"`)), `"result":null`)
	// An offer above the chain's ceiling is a bump as well.
	bumped = bump(0, 9000, bumped)

	// So is one for an operation that has no ceiling of its own.
	bump(1, 30, resultHash(t, send(1, 0)))

	// A cancel's no-op is never given as the payment.
	doomed := resultHash(t, send(2, 0))
	doomedID := known(send(2, 0), doomed)
	awaitPooled(t, chain, newest(cancel(t, sender, doomedID)).Hash)
	known(send(2, 30), doomed)

	chain.Mine(1)
	h.Eventually(t, "the block is seen", func() bool { return get(t, sender, doomedID).Receipt != nil })
	known(send(0, 9999), bumped)
	expectWords(t, post(t, d.URL(), rpcBody("eth_getTransactionByHash", `"`+first.Hex()+`"`)), `"hash":"`+bumped.Hex())
	if reply := send(2, 0); !strings.Contains(reply, "nonce too low") {
		known(reply, doomed)
	}
	mineUntil(t, chain, sender, doomedID, client.StateCancelled)
	d.Crash()
	known(send(0, 20), bumped)
	expectWords(t, send(2, 0), "nonce too low")
	chain.Expect(h.Sender, 3, to, 10)
}

func TestACallWithNeitherIDNorNonceIsNotRepeated(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := startWithColleague(t, chain)
	send := func(fields string) string { return post(t, d.URL(), sendBody(to, fields), asCaller...) }
	repeats := func(reply string, hash common.Hash) string {
		t.Helper()
		return expectSendError(t, reply, codeMayBePaid, hash, "this repeats", "an id, an Idempotency-Key header or a nonce").Data.ID
	}

	var batch []json.RawMessage
	h.Check(t, json.Unmarshal([]byte(post(t, d.URL(), "["+strings.Repeat(sendBody(to, "")+",", 4)+sendBody(to, "")+"]", asCaller...)), &batch))
	var hashes []common.Hash
	var refusals []string
	for _, reply := range batch {
		if strings.Contains(string(reply), `"result"`) {
			hashes = append(hashes, resultHash(t, string(reply)))
		} else {
			refusals = append(refusals, string(reply))
		}
	}
	expectEqual(t, "the equal calls of a batch that were sent", len(hashes), 1)
	hash := hashes[0]
	for _, reply := range refusals {
		repeats(reply, hash)
	}
	id := repeats(send(`,"gas":"0x7530","maxFeePerGas":"0x174876e800"`), hash)
	expectEqual(t, "the hash by the error's id", resultHash(t, send(fmt.Sprintf(`,"id":%q`, id))), hash)

	// What is known of the payment answers before a pause does, and after a restart.
	mineUntil(t, chain, d.Sender(), id, client.StateSucceeded)
	h.Must(d.Sender().Pause(patient(t)))(t)
	d.Crash()
	repeats(send(""), hash)
	expectWords(t, post(t, d.URL(), sendBody(h.NewAddress(), ""), asCaller...), `"data":{"code":"paused"}`)
	sender := d.Sender()
	h.Must(sender.Resume(patient(t)))(t)

	resultHash(t, post(t, d.URL(), sendBody(to, ""), asColleague...))
	resultHash(t, send(withNonce(2, 0)))
	resultHash(t, post(t, d.URL(), sendBody(to, ""), append([]string{"Idempotency-Key", "by-header"}, asCaller...)...))
	resultHash(t, send(`,"id":"by-id"`))
	expectWords(t, post(t, d.URL(), rpcBody("eth_sendTransaction", fmt.Sprintf(`{"from":"%s","to":"%s","value":"0x1%030d"}`, h.Sender, to, 0)), asCaller...),
		"insufficient funds", `"data":{"code":"insufficient_funds"}`)
	mineUntil(t, chain, sender, "by-id", client.StateSucceeded)
	chain.Expect(h.Sender, 5, to, 25)

	d.RPCSettings = `repeat_window = "0s"`
	d.Crash()
	resultHash(t, send(""))
	resultHash(t, send(""))
	chain.AwaitPending(h.Sender, 7)
	chain.Mine(1)
	chain.Expect(h.Sender, 7, to, 35)
}

func TestTheIDOfAFailedRetryStillFindsTheFirstTry(t *testing.T) {
	t.Parallel()
	const window = 10 * time.Second
	chain, to, store := h.Geth(t, fastBlocks), h.NewAddress(), h.Redis(t)
	d := h.Configure(t, h.OnDefaults(chain.ID, chain.URL)).With(store.Table(store.Address))
	d.RPCSettings = fmt.Sprintf("repeat_window = %q", window)
	d.Start()
	send := func(fields string) string { return post(t, d.URL(), sendBody(to, fields), asCaller...) }

	hash, sentAt := resultHash(t, send("")), time.Now()
	store.Crash()
	failed := expectSendError(t, send(""), codeMayBePaid, common.Hash{}, "may still be paid")
	expectEqual(t, "the code", failed.Data.Code, client.Unavailable)
	store.Start()
	awaitPendingNonce(t, h.Dial(t, d.URL()), h.Sender)
	h.Eventually(t, "the window has passed", func() bool { return time.Since(sentAt) > window })

	// The id is the retry's own, unless the sender could still say what it repeated.
	if reply := send(fmt.Sprintf(`,"id":%q`, failed.Data.ID)); !strings.Contains(reply, `"result":"`+hash.Hex()) {
		expectSendError(t, reply, codeMayBePaid, hash, "this repeats")
	}
	stale := fmt.Sprintf(`,"id":"rpc-%d-%s"`, time.Now().Add(-2*time.Hour).Unix(), strings.Repeat("A", 26))
	expectSendError(t, send(stale), codeMayBePaid, common.Hash{}, "over an hour ago", "an id of your own")
	expectEqual(t, "the next nonce", status(t, d.Sender()).NextNonce, 1)

	resultHash(t, send(""))
	h.Eventually(t, "a call after the window is mined", func() bool { return chain.Nonce(h.Sender) == 2 })
	chain.Expect(h.Sender, 2, to, 10)
}

func TestAWalletsHashLeadsToTheStrangerThatPaidForIt(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.OnDefaults(chain.ID, chain.URL))
	hash := resultHash(t, post(t, d.URL(), sendBody(to, ""), asCaller...))
	id := expectSendError(t, post(t, d.URL(), sendBody(to, ""), asCaller...), codeMayBePaid, hash).Data.ID
	awaitPooled(t, chain, hash)
	byHand := chain.Send(devnet.Key(h.SenderIndex), 0, to, 5).Hash()
	mineUntil(t, chain, d.Sender(), id, client.StateDisplaced)

	expectWords(t, post(t, d.URL(), rpcBody("eth_getTransactionReceipt", `"`+hash.Hex()+`"`)), `"transactionHash":"`+byHand.Hex())
	expectWords(t, post(t, d.URL(), rpcBody("eth_getTransactionByHash", `"`+hash.Hex()+`"`)), `"hash":"`+hash.Hex(), `"minedAs":"`+byHand.Hex())
	expectSendError(t, post(t, d.URL(), sendBody(to, ""), asCaller...), codeMayBePaid, byHand, "this repeats")
	expectSendError(t, post(t, d.URL(), sendBody(to, withNonce(0, 50)), asCaller...), codeRefused, byHand, "already known")
	chain.Expect(h.Sender, 1, to, 5)
}
