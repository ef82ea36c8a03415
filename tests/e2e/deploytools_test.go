package e2e

import (
	"encoding/json"
	"math/big"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// lagging keeps the mirror far enough behind for a tool to ask about a transaction that it does not show yet.
var lagging = hedera.Config{Nodes: 3, Finality: 300 * time.Millisecond, MirrorLag: time.Second, BlockTime: 200 * time.Millisecond}

// deployTools runs forge and Ignition through one dispatcher, each with a sender of its own.
type deployTools struct {
	d                 *h.Dispatcher
	project, artifact string
	// nonce is the chain's own word, not the dispatcher's.
	nonce func(common.Address) uint64
}

// Ignition takes the first of the dispatcher's accounts, which is the default sender.
const forgeSenderIndex = 11

func TestForgeAndIgnitionDeployWithTheirKeysAndWithOurs(t *testing.T) {
	t.Parallel()
	project, artifact := compile(t)
	for _, kind := range []string{"EVM", "Hedera"} {
		for pool, tables := range map[string]string{"off": "", "on": poolOn} {
			t.Run(kind+" with the pool "+pool, func(t *testing.T) {
				t.Parallel()
				tools := deployTools{project: project, artifact: artifact}
				if kind == "EVM" {
					chain := h.Geth(t, 200*time.Millisecond)
					tools.d, tools.nonce = h.Configure(t, h.OnDefaults(chain.ID, chain.URL)), chain.Nonce
				} else {
					network := h.Hedera(t, lagging)
					tools.d, tools.nonce = h.Configure(t, network.Setup()), network.Nonce
				}
				tools.d.Keys = append(tools.d.Keys, devnet.Key(forgeSenderIndex))
				tools.d.With(tables).Start()

				t.Run("forge with its key", func(t *testing.T) {
					tools.forge(t, devnet.Address(1), "--private-key", h.KeyText(devnet.Key(1)))
				})
				t.Run("forge with ours", func(t *testing.T) {
					tools.forge(t, devnet.Address(forgeSenderIndex), "--unlocked", "--sender", devnet.Address(forgeSenderIndex).Hex())
				})
				t.Run("Ignition with its key", func(t *testing.T) {
					tools.ignition(t, devnet.Address(2), "PRIVATE_KEY="+h.KeyText(devnet.Key(2)))
				})
				t.Run("Ignition with ours", func(t *testing.T) { tools.ignition(t, h.Sender) })
			})
		}
	}
}

func (tools deployTools) forge(t *testing.T, from common.Address, signing ...string) {
	t.Parallel()
	url := tools.d.URL()
	if signing[0] == "--unlocked" {
		url = strings.Replace(url, "//", "//"+h.Caller+":"+h.Token+"@", 1)
	}
	project := t.TempDir()
	h.Check(t, os.CopyFS(project, os.DirFS(tools.project)))
	args := append([]string{"script", "src/Counter.sol:SaltedBurst", "--broadcast", "--rpc-url", url}, signing...)
	expectExit(t, runIn(t, project, h.Foundry(t, "forge"), args...), 0, "ONCHAIN EXECUTION COMPLETE & SUCCESSFUL")

	var compiled struct{ Bytecode struct{ Object string } }
	h.Check(t, json.Unmarshal(h.Must(os.ReadFile(tools.artifact))(t), &compiled))
	counter := crypto.CreateAddress2(params.DeterministicFactoryAddress, common.BytesToHash(from[:]), crypto.Keccak256(common.FromHex(compiled.Bytecode.Object)))
	tools.expect(t, from, 20, counter, 190)
}

func (tools deployTools) ignition(t *testing.T, from common.Address, env ...string) {
	t.Parallel()
	counter := crypto.CreateAddress(from, 0)
	expectExit(t, runIgnition(t, tools.d.URL(), tools.artifact, env...), 0, "successfully deployed", counter.Hex())
	tools.expect(t, from, 3, counter, 14)
}

func (tools deployTools) expect(t *testing.T, from common.Address, nonces uint64, counter common.Address, total int64) {
	t.Helper()
	expectEqual(t, "the sender's nonce", tools.nonce(from), nonces)
	stored := h.Must(h.Dial(t, tools.d.URL()).StorageAt(t.Context(), counter, common.Hash{}, nil))(t)
	expectEqual(t, "the total", new(big.Int).SetBytes(stored).Int64(), total)
}
