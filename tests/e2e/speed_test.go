package e2e

import (
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestSpeedsFollowOthersTipsOnGethAndNotOurOwn(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	// In each block a stranger tips from 1 to 10 gwei.
	for nonce := range uint64(100) {
		tip := big.NewInt(int64(nonce%10+1) * params.GWei)
		h.Check(t, chain.SendTransaction(t.Context(), types.MustSignNewTx(devnet.Key(3), types.LatestSignerForChainID(new(big.Int).SetUint64(chain.ID)),
			&types.DynamicFeeTx{Nonce: nonce, To: &to, Gas: params.TxGas, GasFeeCap: big.NewInt(20 * params.GWei), GasTipCap: tip})))
		if nonce%10 == 9 {
			chain.AwaitPending(devnet.Address(3), nonce+1)
			chain.Mine(1)
		}
	}
	proxy := h.NewProxy(t, chain)
	sender, sent := h.Start(t, h.OnDefaults(chain.ID, proxy.URL)).Sender(), uint64(0)
	gweiOffered := func(speed client.Speed) int64 {
		request := payment(fmt.Sprint(sent), to, 1)
		request.Speed = speed
		expectEqual(t, "the speed", submit(t, sender, request).Speed, speed)
		sent++
		chain.AwaitPending(h.Sender, sent)
		return get(t, sender, request.ID).Attempts[0].MaxPriorityFeePerGas.Int().Int64() / params.GWei
	}
	expectEqual(t, "the normal tip", gweiOffered(""), 2)
	expectEqual(t, "reads of the history", proxy.Calls("eth_feeHistory"), 0)
	expectEqual(t, "the slow tip", gweiOffered(client.SpeedSlow), 1)
	expectEqual(t, "the fast tip", gweiOffered(client.SpeedFast), 8)

	// The stranger is gone, and each block holds a fast payment of ours.
	for range 5 {
		chain.Mine(1)
		if tip := gweiOffered(client.SpeedFast); tip > 8 {
			t.Fatalf("the fast tip has risen to %d gwei", tip)
		}
	}
	chain.Mine(1)
	await(t, sender, fmt.Sprint(sent-1), client.StateIncluded)
	reads, unfunded := proxy.Calls("eth_feeHistory"), payment("unfunded", to, 0)
	unfunded.Speed, unfunded.Value = client.SpeedFast, client.NewWei(new(big.Int).Lsh(chain.Balance(h.Sender), 1))
	h.Eventually(t, "a submit has had the history read again", func() bool {
		expectCode(t, refusalOf(t, sender, unfunded), client.InsufficientFunds, "")
		return proxy.Calls("eth_feeHistory") > reads
	})
	expectEqual(t, "the fast tip on a quiet chain", gweiOffered(client.SpeedFast), 2)
	expectEqual(t, "the normal tip", gweiOffered(""), 2)
	chain.Mine(1)
	chain.Expect(h.Sender, sent, to, int64(sent))
}
