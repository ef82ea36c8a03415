package e2e

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var senderKey = devnet.Key(h.SenderIndex)

func TestE8TheKeysOtherUserSpendsAStoredNonce(t *testing.T) {
	t.Parallel()
	pruned := func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Method == "eth_getTransactionCount" && bytes.HasPrefix(call.Params[1], []byte(`"0x`)) {
			return h.Refusal("missing trie node")
		}
		return node(call)
	}
	for name, test := range map[string]struct {
		take   func(*h.Chain) *types.Transaction
		tamper h.Tamper
		words  string
	}{
		"by a transaction":    {func(c *h.Chain) *types.Transaction { return c.Send(senderKey, 2, h.NewAddress(), 7) }, nil, "sent elsewhere"},
		"with no old state":   {func(c *h.Chain) *types.Transaction { return c.Send(senderKey, 2, h.NewAddress(), 7) }, pruned, "sent elsewhere"},
		"by an authorisation": {func(c *h.Chain) *types.Transaction { return c.Delegate(senderKey, 2) }, nil, "EIP-7702"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, h.Manual), h.NewAddress()
			proxy := h.NewProxy(t, chain)
			proxy.SetTamper(test.tamper)
			d := startWithTerms(t, sharedKey, h.On(chain, "confirmations = 50", `rebroadcast_after = "500ms"`).Through(proxy))
			sender := d.Sender()
			pooled(t, chain, sender, payment("first", to, 1))
			pooled(t, chain, sender, payment("second", to, 1))
			chain.Mine(1)
			pooled(t, chain, sender, payment("taken", to, 10))
			pooled(t, chain, sender, payment("later", to, 100))
			d.Kill()
			chain.Geth.Evict()
			taker := test.take(chain).Hash()
			chain.Mine(40)
			d.Start()

			h.Eventually(t, "the taker is named", func() bool {
				detail := status(t, sender).BlockedDetail
				return detail != nil && strings.Contains(*detail, taker.Hex())
			})
			expectEqual(t, "the state before its block is final", get(t, sender, "taken").State, client.StateSent)
			displaced := mineUntil(t, chain, sender, "taken", client.StateDisplaced)
			expectEqual(t, "what displaced it", *displaced.DisplacedBy, taker)
			expectWords(t, displaced.Detail, test.words)
			chain.Mine(50)
			mineUntil(t, chain, sender, "later", client.StateSucceeded)
			chain.Expect(h.Sender, 4, to, 102)
			expectEqual(t, "the counter", d.Metric(senderSeries("outside_nonces_total")), 1)
		})
	}
}

func TestAStrangerAStuckNonceAndAReplacementFollowEachOther(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := startWithTerms(t, sharedKey, h.On(chain, "confirmations = 3", `rebroadcast_after = "500ms"`))
	sender := d.Sender()
	h.Eventually(t, "the sender has read its account", func() bool { return status(t, sender).Balance != nil })
	chain.Send(senderKey, 0, h.NewAddress(), 7)
	chain.AwaitPending(h.Sender, 1)
	stuck := pricedOutAt(5, payment("stuck", to, 1))
	expectEqual(t, "the nonce after the stranger's", pooled(t, chain, sender, stuck).Nonce(), 1)
	later := []string{"second", "third"}
	for _, id := range later {
		pooled(t, chain, sender, payment(id, to, 10))
	}
	chain.Mine(5)
	expectEqual(t, "the holder", *awaitBlocked(t, sender, "fee_ceiling").BlockingID, "stuck")
	expectEqual(t, "a later one", get(t, sender, "third").State, client.StateSent)

	awaitPooled(t, chain, newest(h.Must(sender.Bump(patient(t), client.BumpRequest{ID: "stuck", MaxFeePerGas: client.NewWei(gwei(20))}))(t)).Hash)
	for depth, state := range []client.State{client.StateIncluded, client.StateIncluded, client.StateSucceeded} {
		chain.Mine(1)
		for _, id := range append(later, "stuck") {
			receipt := await(t, sender, id, state).Receipt
			expectEqual(t, "the depth", h.Must(chain.BlockNumber(t.Context()))(t)-receipt.BlockNumber, uint64(depth))
			expectEqual(t, "the chain's receipt", h.Must(chain.TransactionReceipt(t.Context(), receipt.Hash))(t).BlockHash, receipt.BlockHash)
		}
	}
	chain.Expect(h.Sender, 4, to, 21)
	expectEqual(t, "outside nonces", status(t, sender).OutsideNonces, 1)
}

// skip leaves that many unused nonces before the operation "behind".
func skip(t *testing.T, chain *h.Chain, sender client.Sender, nonces uint64, to common.Address) {
	t.Helper()
	for nonce := range nonces {
		chain.Send(senderKey, nonce, to, 1000)
	}
	chain.AwaitPending(h.Sender, nonces)
	acceptStrangers(t, sender)
	expectEqual(t, "the nonce", pooled(t, chain, sender, payment("behind", to, 1)).Nonce(), nonces)
	chain.Geth.Evict()
}

func TestASkippedNonceThatNobodyUsesIsFilled(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	sender := h.Start(t, h.On(chain, `gap_fill_after = "1s"`, `rebroadcast_after = "300ms"`)).Sender()
	skip(t, chain, sender, 2, to)
	mineUntil(t, chain, sender, "behind", client.StateSucceeded)
	expectEqual(t, "the reason", await(t, sender, "dispatcher/fill-1", client.StateCancelled).Reason, "nonce_gap")
	chain.Expect(h.Sender, 3, to, 1)
	expectEqual(t, "outside nonces", status(t, sender).OutsideNonces, 0)
}

func TestAWideGapIsLeftToAnOperator(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	sender := h.Start(t, h.On(chain, `gap_fill_after = "10ms"`, `rebroadcast_after = "300ms"`)).Sender()
	skip(t, chain, sender, 17, to)
	expectWords(t, *awaitBlocked(t, sender, "nonce_gap").BlockedDetail, "nonces 0 to 16")
	for nonce := range uint64(17) {
		h.Must(sender.Cancel(patient(t), client.CancelRequest{Nonce: &nonce}))(t)
	}
	mineUntil(t, chain, sender, "behind", client.StateSucceeded)
	expectEqual(t, "the reason", get(t, sender, "dispatcher/fill-0").Reason, "requested")
	chain.Expect(h.Sender, 18, to, 1)
}

func TestAStrangerIsOutbidOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	sender := h.Start(t, h.On(chain, eager)).Sender()
	strangers := chain.Send(senderKey, 0, to, 1000)
	chain.AwaitPending(h.Sender, 1)
	acceptStrangers(t, sender)
	pooled(t, chain, sender, payment("behind", to, 1))
	awaitBlocked(t, sender, "foreign_pending")
	h.Must(sender.Cancel(patient(t), client.CancelRequest{Nonce: new(uint64(0))}))(t)
	h.Eventually(t, "the stranger's transaction is replaced", func() bool {
		_, _, err := chain.TransactionByHash(t.Context(), strangers.Hash())
		return errors.Is(err, ethereum.NotFound)
	})
	mineUntil(t, chain, sender, "behind", client.StateSucceeded)
	chain.Expect(h.Sender, 2, to, 1)
}
