package e2e

import (
	"errors"
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// expectAnswersToEqualBytes takes a transaction whose nonce the endpoint has counted.
func expectAnswersToEqualBytes(t *testing.T, tx *types.Transaction, first, second *h.Chain) {
	t.Helper()
	h.Check(t, first.SendTransaction(patient(t), tx))
	// On a starved machine the resend may be late, and then the hash that it gets is the answer that the next one follows.
	var refusal error
	h.Eventually(t, "equal bytes are refused", func() bool {
		first, second = second, first
		refusal = first.SendTransaction(patient(t), tx)
		return refusal != nil
	})
	expectError(t, refusal, "already known", tx.Hash().Hex())
	withData, _ := errors.AsType[rpc.DataError](refusal)
	expectWords(t, fmt.Sprint(withData.ErrorData()), tx.Hash().Hex())
	h.Eventually(t, "a later resend gets its hash", func() bool { return first.SendTransaction(patient(t), tx) == nil })
}

func TestEqualBytesAreNeverSwallowed(t *testing.T) {
	t.Parallel()
	for name, tables := range map[string]string{"defaults": "", "pool on": poolOn} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setups := []h.ChainSetup{h.OnDefaults(devnet.EVMChainID, h.Geth(t, fastBlocks).URL), h.Hedera(t, quick).Setup()}
			d, to := h.Configure(t, setups...).With(tables).Start(), devnet.Address(19)
			for _, setup := range setups {
				gate := h.Dial(t, fmt.Sprintf("http://%s/%d", d.RPC, setup.ID))
				before := gate.Balance(to)
				tx := types.MustSignNewTx(devnet.Key(1), types.LatestSignerForChainID(new(big.Int).SetUint64(setup.ID)), &types.LegacyTx{
					Nonce: h.Must(gate.PendingNonceAt(patient(t), devnet.Address(1)))(t), To: &to, Value: h.Tinybar(1), Gas: transferGas, GasPrice: h.Tinybar(networkPrice),
				})
				expectAnswersToEqualBytes(t, tx, gate, gate)

				var sent uint64
				output := expectExit(t, runIn(t, h.Clients(t), "node", "equal.mjs", gate.URL, h.KeyText(devnet.Key(2)), to.Hex()), 0)
				h.Must(fmt.Sscanf(output, "sent %d", &sent))(t)
				h.Eventually(t, "all that ethers was told of is paid, and nothing twice", func() bool {
					return new(big.Int).Sub(gate.Balance(to), before).Cmp(h.Tinybar(int64(1+sent))) == 0 && gate.Nonce(devnet.Address(2)) == sent
				})
			}
		})
	}
}
