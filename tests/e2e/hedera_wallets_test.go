package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func runIn(t *testing.T, folder, program string, args ...string) *h.Process {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = folder
	return h.Spawn(t, cmd)
}

func TestH14EthersSendsTenEqualTransfers(t *testing.T) {
	o := startHedera(t, quick)
	expectExit(t, runIn(t, h.Clients(t), "node", "sequential.mjs", o.d.URL(), h.KeyText(walletKey), o.to.Hex(), "10"), 0)
	o.Await(wallet, 10, o.to, 10)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
}

// compile builds the test contract with forge, and returns the project's folder and the contract's artifact.
func compile(t *testing.T) (project, artifact string) {
	t.Helper()
	clients := h.Clients(t)
	project = t.TempDir()
	h.Check(t, os.CopyFS(filepath.Join(project, "src"), os.DirFS(filepath.Join(clients, "contracts"))))
	settings := fmt.Sprintf("[profile.default]\nsolc = %q\nevm_version = \"cancun\"\noffline = true\nno_storage_caching = true\n", filepath.Join(clients, "solc.mjs"))
	h.Check(t, os.WriteFile(filepath.Join(project, "foundry.toml"), []byte(settings), 0o600))
	expectExit(t, runIn(t, project, h.Foundry(t, "forge"), "build"), 0)
	return project, filepath.Join(project, "out", "Counter.sol", "Counter.json")
}

func TestRealWalletsUseContractsOnHedera(t *testing.T) {
	o := startHedera(t, quick)
	project, artifact := compile(t)
	for i, library := range []string{"ethers", "viem"} {
		expectExit(t, runIn(t, h.Clients(t), "node", "contract.mjs", library, o.d.URL(), h.KeyText(devnet.Key(i)), artifact), 0)
		expectEqual(t, library+"'s nonce", o.Nonce(devnet.Address(i)), 2)
	}

	cast := func(command string, args ...string) *h.Process {
		return runIn(t, project, h.Foundry(t, "cast"), append([]string{command, "--rpc-url", o.d.URL()}, args...)...)
	}
	var compiled struct{ Bytecode struct{ Object string } }
	h.Check(t, json.Unmarshal(h.Must(os.ReadFile(artifact))(t), &compiled))
	key, counter := "--private-key="+h.KeyText(devnet.Key(2)), crypto.CreateAddress(devnet.Address(2), 0).Hex()
	expectExit(t, cast("send", key, "--create", compiled.Bytecode.Object), 0, "1 (success)", counter)
	expectExit(t, cast("send", key, counter, "add(uint256)", "7"), 0, "1 (success)")
	expectExit(t, cast("logs", "--from-block", "0", "--address", counter, "Added(address indexed,uint256)"), 0, common.HexToHash("0x07").Hex())
	expectExit(t, cast("send", key, counter, "add(uint256)", "0"), 1, "nothing to add")

	expectExit(t, runIn(t, project, h.Foundry(t, "forge"), "script", "src/Counter.sol:Burst", "--broadcast",
		"--rpc-url", o.d.URL(), "--private-key", h.KeyText(devnet.Key(3))), 0, "ONCHAIN EXECUTION COMPLETE & SUCCESSFUL")
	expectEqual(t, "forge's nonce", o.Nonce(devnet.Address(3)), 20)
	total := expectExit(t, cast("call", crypto.CreateAddress(devnet.Address(3), 0).Hex(), "total()(uint256)"), 0)
	expectEqual(t, "the total", strings.TrimSpace(total), "190")
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
}
