package e2e

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const poolOn = "[pool]\nenabled = true"

var (
	walletKey = devnet.Key(0)
	wallet    = h.Address(walletKey)
	oneWei    = big.NewInt(1)
)

func call[T any](t *testing.T, endpoint *h.Chain, method string, args ...any) T {
	t.Helper()
	var result T
	h.Check(t, endpoint.Client.Client().CallContext(patient(t), &result, method, args...))
	return result
}

func pendingNonce(t *testing.T, endpoint *h.Chain) uint64 {
	t.Helper()
	return h.Must(endpoint.PendingNonceAt(t.Context(), wallet))(t)
}

// fate is a transaction's status, and its reason if it has one.
func fate(t *testing.T, endpoint *h.Chain, hash common.Hash) string {
	t.Helper()
	status := call[struct{ Status, Reason string }](t, endpoint, "dispatcher_getTransactionStatus", hash)
	if status.Reason != "" {
		return status.Status + ": " + status.Reason
	}
	return status.Status
}

func poolCounts(t *testing.T, endpoint *h.Chain) string {
	t.Helper()
	return string(call[json.RawMessage](t, endpoint, "txpool_status"))
}

func TestThePoolCountsWhatItHolds(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	d := h.Configure(t, h.On(chain, `rebroadcast_after = "1h"`).Through(proxy)).With(poolOn).WithCaller("operator", `role = "operate"`, `senders = ["*"]`).Start()
	gate := h.Dial(t, d.URL())
	first := gate.Send(walletKey, 0, to, 1)
	gate.Send(walletKey, 1, to, 1)
	beyondGap := gate.Send(walletKey, 3, to, 1)
	h.Check(t, gate.SendTransaction(t.Context(), first))
	expectEqual(t, "broadcasts", proxy.Calls("eth_sendRawTransaction"), 3)

	// The answers must be ours, not the node's.
	chain.Geth.Evict()
	expectEqual(t, "pending", pendingNonce(t, gate), 2)
	expectEqual(t, "latest", gate.Nonce(wallet), 0)
	expectEqual(t, "txpool_status", poolCounts(t, gate), `{"pending":"0x2","queued":"0x1"}`)
	type content = struct{ Pending, Queued map[uint64]*types.Transaction }
	own := call[content](t, gate, "txpool_contentFrom", wallet)
	expectEqual(t, "the queued hash", own.Queued[3].Hash(), beyondGap.Hash())
	all := call[struct {
		Pending map[string]map[uint64]*types.Transaction
	}](t, gate, "txpool_content")
	expectEqual(t, "the pending hash", all.Pending[wallet.Hex()][0].Hash(), first.Hash())
	held, isPending, err := gate.TransactionByHash(t.Context(), first.Hash())
	h.Check(t, err)
	expectEqual(t, "the held transaction", isPending && held.Hash() == first.Hash(), true)
	expectEqual(t, "its fate", fate(t, gate, first.Hash()), "pending")
	expectEqual(t, "the wallets' backlog", d.Metric(`dispatcher_backlog{chain="1337",sender="wallets"}`), 3)

	operator := client.New(connect(t, d, "operator", h.TokenOf("operator")), h.TokenOf("operator"))
	defer operator.Close()
	expectEqual(t, "the operator's oldest backlog", h.Must(operator.Senders(patient(t)))(t)[0].Address, client.Address(wallet))
	expectEqual(t, "a worker's senders", len(h.Must(d.Connect().Senders(patient(t)))(t)), 1)

	gate.Send(walletKey, 2, to, 1)
	expectEqual(t, "pending once the gap is filled", pendingNonce(t, gate), 4)
}

func TestWithThePoolOffNothingIsRecorded(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	d := h.Configure(t, h.On(chain)).With(poolOn)
	d.Env = append(d.Env, "ENABLE_TX_POOL=false")
	gate := h.Dial(t, d.Start().URL())
	tx := gate.Send(walletKey, 0, h.NewAddress(), 1)
	h.Check(t, gate.SendTransaction(t.Context(), tx))
	gate.AwaitPending(wallet, 1)
	expectEqual(t, "txpool_status", poolCounts(t, gate), `{"pending":"0x0","queued":"0x0"}`)
	chain.Geth.Evict()
	expectEqual(t, "pending", pendingNonce(t, gate), 0)
	expectEqual(t, "its fate", fate(t, gate, tx.Hash()), "unknown")
}

func TestWalletsHearWhatANodeWouldSay(t *testing.T) {
	t.Parallel()
	for _, pool := range []bool{true, false} {
		t.Run(fmt.Sprint("pool ", pool), func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, h.Manual), h.NewAddress()
			gate := h.Dial(t, h.Configure(t, h.On(chain)).With(fmt.Sprint("[pool]\nenabled = ", pool)).Start().URL())
			send := func(tx *types.Transaction) error { return gate.SendTransaction(t.Context(), tx) }

			expectError(t, send(chain.Transfer(h.Must(crypto.GenerateKey())(t), 0, to, oneWei, 10)), "insufficient funds")
			expectError(t, send((&h.Chain{ID: 5}).Transfer(walletKey, 0, to, oneWei, 10)), "invalid chain id", "have 5 want 1337")
			expectError(t, send(chain.Transfer(devnet.Key(h.SenderIndex), 0, to, oneWei, 10)), "holds the key")
			expectError(t, gate.Client.Client().Call(nil, "eth_sendRawTransaction", "0x02c0"), "signed transaction")
			expectEqual(t, "txpool_status", poolCounts(t, gate), `{"pending":"0x0","queued":"0x0"}`)

			original := gate.Send(walletKey, 0, to, 1)
			expectError(t, send(chain.Transfer(walletKey, 0, to, big.NewInt(2), 10)), "replacement transaction underpriced")
			replacement := chain.Transfer(walletKey, 0, to, big.NewInt(3), 20)
			h.Check(t, send(replacement))
			chain.Mine(1)
			chain.Expect(wallet, 1, to, 3)
			if pool {
				h.Eventually(t, "the original is replaced", func() bool { return fate(t, gate, original.Hash()) == "dropped: replaced" })
			}
			expectEqual(t, "the original's receipt", string(call[json.RawMessage](t, gate, "eth_getTransactionReceipt", original.Hash())), "null")
			h.Eventually(t, "the node has indexed the block", func() bool {
				_, err := chain.TransactionReceipt(t.Context(), replacement.Hash())
				return err == nil
			})
			expectEqual(t, "the replacement's fate", fate(t, gate, replacement.Hash()), "included")
			expectError(t, send(chain.Transfer(walletKey, 0, to, big.NewInt(4), 40)), "nonce too low")
			h.Check(t, send(replacement))
		})
	}
}

func TestASlowNodeIsNoStorageOutage(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	d := h.Configure(t, h.On(chain).Through(proxy)).With(poolOn).Start()
	proxy.Hold("eth_sendRawTransaction", false)
	h.Dial(t, d.URL()).Send(walletKey, 0, to, 1)
	expectEqual(t, "fallbacks", d.Metric(`dispatcher_pool_fallbacks_total{chain="1337"}`), 0)
	proxy.Release()
	chain.AwaitPending(wallet, 1)
}

func TestShuffledNoncesInOneBatchAllLand(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	gate := h.Dial(t, h.Configure(t, h.On(chain)).With(poolOn).Start().URL())
	var batch []rpc.BatchElem
	for nonce := range uint64(50) {
		raw := h.Must(chain.Transfer(walletKey, nonce*7%50, to, oneWei, 10).MarshalBinary())(t)
		batch = append(batch, rpc.BatchElem{Method: "eth_sendRawTransaction", Args: []any{hexutil.Bytes(raw)}, Result: new(common.Hash)})
	}
	h.Check(t, gate.Client.Client().BatchCallContext(patient(t), batch))
	if i := slices.IndexFunc(batch, func(e rpc.BatchElem) bool { return e.Error != nil }); i >= 0 {
		t.Fatal(batch[i].Error)
	}
	expectEqual(t, "pending", pendingNonce(t, gate), 50)
	h.Eventually(t, "the pool is empty", func() bool { return poolCounts(t, gate) == `{"pending":"0x0","queued":"0x0"}` })
	chain.Expect(wallet, 50, to, 50)
}

func TestThePoolAfterARestart(t *testing.T) {
	t.Parallel()
	for mode, pending := range map[string]uint64{"resume": 2, "clear": 1} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, h.Manual), h.NewAddress()
			d := h.Configure(t, h.On(chain)).With(poolOn).With(fmt.Sprintf("on_restart = %q", mode)).Start()
			gate := h.Dial(t, d.URL())
			stale := gate.Send(walletKey, 0, to, 1)
			gate.Send(walletKey, 1, to, 10)
			d.Kill()
			chain.Geth.Evict()
			chain.Send(walletKey, 0, to, 100)
			chain.Mine(1)
			d.Start()

			expectEqual(t, "pending", pendingNonce(t, gate), pending)
			chain.AwaitPending(wallet, pending)
			h.Eventually(t, "no stale entry is left", func() bool {
				return poolCounts(t, gate) == fmt.Sprintf(`{"pending":"0x%d","queued":"0x0"}`, pending-1)
			})
			if mode == "resume" {
				expectEqual(t, "the stale one's fate", fate(t, gate, stale.Hash()), "dropped: nonce_used")
			}
		})
	}
}

func TestAnExpiredTransactionCanBeSentAfresh(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	gate := h.Dial(t, h.Configure(t, h.On(chain, `rebroadcast_after = "1h"`)).With(poolOn).With("max_age = \"3s\"\nmax_per_wallet = 1").Start().URL())
	tx := gate.Send(walletKey, 0, to, 1)
	expectError(t, gate.SendTransaction(t.Context(), chain.Transfer(walletKey, 1, to, oneWei, 10)), "limit of 1")
	chain.Geth.Evict()
	h.Eventually(t, "it has expired", func() bool { return fate(t, gate, tx.Hash()) == "dropped: expired" })
	expectEqual(t, "pending", pendingNonce(t, gate), 0)
	h.Check(t, gate.SendTransaction(t.Context(), tx))
	chain.Mine(1)
	chain.Expect(wallet, 1, to, 1)
}
