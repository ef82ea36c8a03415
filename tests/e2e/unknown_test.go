package e2e

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const sharedKey, queueUnfunded = "shared_key = true", "queue_unfunded = true"

func startWithTerms(t *testing.T, terms string, chain h.ChainSetup) *h.Dispatcher {
	t.Helper()
	d := h.Configure(t, chain)
	d.SenderSettings = terms
	return d.Start()
}

func awaitUnknown(t *testing.T, sender client.Sender, first, last uint64) {
	t.Helper()
	h.Eventually(t, fmt.Sprintf("nonces %d to %d pause the sender", first, last), func() bool {
		s := status(t, sender)
		return s.Paused && s.UnknownNonces != nil && *s.UnknownNonces == client.NonceRange{First: first, Last: last}
	})
}

// acceptStrangers has an idle sender see the transactions that were sent elsewhere, and resumes it.
func acceptStrangers(t *testing.T, sender client.Sender) {
	t.Helper()
	expectCode(t, refusalOf(t, sender, payment("unseen", h.NewAddress(), 1)), client.Paused, "did not sign")
	h.Must(sender.Resume(patient(t)))(t)
}

func TestAFolderThatIsPutBackOrLostPaysNothingTwice(t *testing.T) {
	o := startManual(t)
	folder, old := filepath.Join(o.d.Folder, "data"), filepath.Join(t.TempDir(), "old")
	kept, forgotten := payment("kept", o.to, 1), payment("forgotten", o.to, 10)
	o.mine(submit(t, o.sender, kept).ID, client.StateSucceeded)
	o.d.Stop(syscall.SIGTERM)
	copyFolder(t, folder, old)
	o.d.Start()
	o.mine(submit(t, o.sender, forgotten).ID, client.StateSucceeded)

	o.d.Kill()
	copyFolder(t, old, folder)
	o.d.Start()
	expectCode(t, refusalOf(t, o.sender, forgotten), client.Paused, "nonce 1 in use")
	expectEqual(t, "a known id's verdict", submit(t, o.sender, kept).Verdict, client.VerdictPaid)
	expectCode(t, refusalOf(t, o.sender, retrying(kept)), client.Conflict, "has succeeded")

	o.d.Kill()
	h.Check(t, os.RemoveAll(folder))
	o.d.Start()
	expectCode(t, refusalOf(t, o.sender, kept), client.Paused, "nonces 0 to 1")
	expectEqual(t, "the gauge", o.d.Metric(senderSeries("unknown_nonces")), 2)
	o.d.Crash()
	awaitUnknown(t, o.sender, 0, 1)
	h.Must(o.sender.Resume(patient(t)))(t)
	o.d.Crash()
	o.mine(submit(t, o.sender, payment("new", o.to, 100)).ID, client.StateSucceeded)
	o.chain.Expect(h.Sender, 3, o.to, 111)
}

func TestASecondNodeWithTheKeyPausesOnceItSeesTheFirstsTransaction(t *testing.T) {
	o := startManual(t)
	proxy := h.NewProxy(t, o.chain)
	second := h.Start(t, h.OnDefaults(o.chain.ID, proxy.URL)).Sender()
	invoice := payment("invoice", o.to, 1)
	pooled(t, o.chain, o.sender, invoice)
	expectCode(t, refusalOf(t, second, invoice), client.Paused, "nonce 0 in use")

	// A provider that falls behind shows a lower count, at a final block that is too early.
	proxy.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		switch {
		case call.Method == "eth_getTransactionCount":
			return h.Result(`"0x0"`)
		case call.Param(0) == "finalized":
			return node(h.NewCall(call.Method, `"0x1"`, "false"))
		}
		return node(call)
	})
	o.mine("invoice", client.StateSucceeded)
	asked := proxy.Calls("finalized")
	h.Eventually(t, "the second node has asked for a final count", func() bool {
		expectCode(t, refusalOf(t, second, invoice), client.Paused, "nonce 0 in use")
		return proxy.Calls("finalized") > asked+1
	})
	o.chain.Expect(h.Sender, 1, o.to, 1)
}

func TestAnIDThatAStrangerPaidAtAnotherNonceIsNotCalledUnpaid(t *testing.T) {
	o := startManual(t)
	first, second, other := payment("first", o.to, 1), payment("second", o.to, 10), payment("other", o.to, 100)
	for _, request := range []client.SubmitRequest{first, second, other} {
		pooled(t, o.chain, o.sender, request)
	}
	// A second node has had the first two in another order.
	for nonce, wei := range []int64{10, 1, 1000} {
		h.Check(t, o.chain.SendTransaction(t.Context(), o.chain.Transfer(senderKey, uint64(nonce), o.to, big.NewInt(wei), 100)))
	}
	for id, want := range map[string]client.Verdict{"first": client.VerdictOpen, "second": client.VerdictOpen, "other": client.VerdictNever} {
		expectEqual(t, "the verdict of "+id, o.mine(id, client.StateDisplaced).Verdict, want)
	}
	expectCode(t, refusalOf(t, o.sender, retrying(first)), client.Conflict, "at another nonce")
	expectWords(t, post(t, o.d.URL(), rpcBody("eth_sendTransaction", fmt.Sprintf(`{"id":"first","from":"%s","to":"%s","value":"0x1"}`, h.Sender, o.to)), asCaller...), "may have paid")
	expectExit(t, command(t, o.d, "list", "--csv"), 1, "would be short")
}

func TestAnAuthorisationPausesNothing(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	sender := h.Start(t, h.OnDefaults(chain.ID, chain.URL)).Sender()
	h.Eventually(t, "the sender has read its account", func() bool { return status(t, sender).Balance != nil })
	chain.Delegate(senderKey, 0)
	chain.MineUntil("the authorisation has used a nonce", func() bool { return chain.Nonce(h.Sender) == 1 })
	expectEqual(t, "the nonce", *submit(t, sender, payment("after", to, 1)).Nonce, 1)
}

func TestAPaymentThatWasSpedUpByHandIsPaid(t *testing.T) {
	o := startManual(t)
	call := sendBody(o.to, `,"id":"invoice"`)
	ours := resultHash(t, post(t, o.d.URL(), call, asCaller...))
	awaitPooled(t, o.chain, ours)
	byHand := o.chain.Transfer(senderKey, 0, o.to, big.NewInt(5), 100)
	h.Check(t, o.chain.SendTransaction(t.Context(), byHand))

	displaced := o.mine("invoice", client.StateDisplaced)
	expectEqual(t, "the verdict", displaced.Verdict, client.VerdictPaid)
	expectEqual(t, "what paid it", *displaced.PaidBy, byHand.Hash())
	expectEqual(t, "the repeat's hash", resultHash(t, post(t, o.d.URL(), call, asCaller...)), byHand.Hash())
	expectWords(t, post(t, o.d.URL(), rpcBody("eth_getTransactionReceipt", fmt.Sprintf(`"%s"`, ours))), byHand.Hash().Hex(), `"status":"0x1"`)
	expectCode(t, refusalOf(t, o.sender, retrying(payment("invoice", o.to, 5))), client.Conflict, "was paid by")
	expectCode(t, refusalOf(t, o.sender, payment("new", o.to, 1)), client.Paused, "nonce 0 in use")

	h.Must(o.sender.Resume(patient(t)))(t)
	o.mine(submit(t, o.sender, payment("new", o.to, 1)).ID, client.StateSucceeded)
	o.chain.Expect(h.Sender, 2, o.to, 6)
}

// An account under EIP-7702 has one transaction in flight, which leaves the second operation unsigned on default settings.
func TestAWalletsRepeatCancelsNothingThatItDidNotCreate(t *testing.T) {
	t.Parallel()
	chain, to, file := finalizingAnvil(t, "--no-mining"), h.NewAddress(), filepath.Join(t.TempDir(), "backup")
	chain.Delegate(senderKey, 0)
	chain.Mine(3)
	d := h.Start(t, h.OnDefaults(chain.ID, chain.URL))
	sender, call := d.Sender(), sendBody(to, `,"id":"unsigned"`)
	pooled(t, chain, sender, payment("first", to, 1))
	submit(t, sender, payment("unsigned", to, 5))
	h.Must(sender.Pause(patient(t)))(t)
	before := get(t, sender, "unsigned")
	expectWords(t, post(t, d.URL(), call, asCaller...), "may still be paid")
	expectEqual(t, "the revision after a repeat in a pause", get(t, sender, "unsigned").Revision, before.Revision)

	expectExit(t, d.Spawn("backup", file), 0)
	h.Must(sender.Resume(patient(t)))(t)
	paid := mineUntil(t, chain, sender, "unsigned", client.StateSucceeded)
	d.Kill()
	d = h.Configure(t, h.OnDefaults(chain.ID, chain.URL))
	expectExit(t, d.Spawn("restore", file), 0)
	expectEqual(t, "the repeat's hash after a restore", resultHash(t, post(t, d.Start().URL(), call, asCaller...)), paid.Receipt.Hash)
	chain.Expect(h.Sender, 3, to, 6)
}
