package e2e

import (
	"encoding/hex"
	"math/big"
	"os/exec"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestTheJavaScriptSDKUsesTheLocalHederaNetwork(t *testing.T) {
	t.Parallel()
	clients := h.Clients(t)
	network := h.Must(hedera.Start(hedera.Config{Finality: 300 * time.Millisecond}))(t)
	t.Cleanup(func() { h.Check(t, network.Close()) })
	from, to := devnet.Address(1), devnet.Address(2)
	before := network.Balance(to)
	tx := types.MustSignNewTx(devnet.Key(1), types.LatestSignerForChainID(big.NewInt(hedera.ChainID)),
		&types.LegacyTx{To: &to, Value: big.NewInt(5e10), Gas: 21_000, GasPrice: big.NewInt(71e10)})
	raw, payerKey := hex.EncodeToString(h.Must(tx.MarshalBinary())(t)), hex.EncodeToString(crypto.FromECDSA(devnet.Key(0)))

	for address, node := range network.Nodes() {
		cmd := exec.CommandContext(t.Context(), "node", "hiero.mjs", address, node, hedera.PayerID, payerKey, from.Hex(), raw)
		cmd.Dir = clients
		expectExit(t, h.Spawn(t, cmd), 0, "nonce 1")
	}
	expectEqual(t, "tinybar received", network.Balance(to)-before, 5)
	expectEqual(t, "wrong nonces", network.Stats().Outcomes["WRONG_NONCE"], 1)
}
