package e2e

import (
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// Forge takes its gas limits from a simulation under mainnet's rules, so a chain with other prices runs them out of gas.
func TestAForgeScriptRunsOnTheLocalChain(t *testing.T) {
	t.Parallel()
	project, _ := compile(t)
	chain := h.Geth(t, fastBlocks)
	d := h.Configure(t, h.On(chain)).With("[pool]\nenabled = true").Start()
	for i, url := range []string{chain.URL, d.URL()} {
		expectExit(t, runIn(t, project, h.Foundry(t, "forge"), "script", "src/Counter.sol:Burst", "--broadcast",
			"--rpc-url", url, "--private-key", h.KeyText(devnet.Key(i))), 0, "ONCHAIN EXECUTION COMPLETE & SUCCESSFUL")
		expectEqual(t, "forge's nonce", chain.Nonce(devnet.Address(i)), 20)
		total := h.Must(chain.StorageAt(t.Context(), crypto.CreateAddress(devnet.Address(i), 0), common.Hash{}, nil))(t)
		expectEqual(t, "the total", new(big.Int).SetBytes(total).Int64(), 190)
	}
}
