package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const exampleWei = 1000

// example is a command line, and what it needs in its environment.
type example struct{ command, env []string }

// runGo has no time limit of its own, because a cold build cache takes minutes to fill.
func runGo(t *testing.T, folder string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = folder, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %q: %v\n%s", args, err, output)
	}
	return string(output)
}

func goExample(t *testing.T) example {
	program := filepath.Join(t.TempDir(), "pay")
	runGo(t, h.Root(), "build", "-o", program, "./examples/go")
	return example{command: []string{program}}
}

// nodeExample runs a copy, because Node.js looks for packages beside the script.
func nodeExample(name string) func(*testing.T) example {
	return func(t *testing.T) example {
		folder := t.TempDir()
		h.Check(t, os.Symlink(filepath.Join(h.Clients(t), "node_modules"), filepath.Join(folder, "node_modules")))
		h.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(readProjectFile(t, "examples/"+name)), 0o600))
		return example{command: []string{"node", filepath.Join(folder, name)}}
	}
}

// typeScriptExample is checked against the types that the installed client brings.
func typeScriptExample(t *testing.T) example {
	modules := filepath.Join(h.Clients(t), "node_modules")
	folder := npmProject(t, cloned(t, "typescript", "package.json", "tsconfig.json", "src"), "examples/pay.mts")
	runInstaller(t, folder, filepath.Join(modules, ".bin", "tsc"), "--strict", "--skipLibCheck", "--module", "nodenext", "--typeRoots", modules+"/@types", "--types", "node", "pay.mts")
	return example{command: []string{"node", filepath.Join(folder, "pay.mjs")}}
}

func pythonExample(t *testing.T) example {
	return example{command: []string{pythonFromAClone(t), filepath.Join(h.Root(), "examples", "pay.py")}}
}

func castExample(t *testing.T) example {
	path := filepath.Dir(h.Foundry(t, "cast")) + string(os.PathListSeparator) + os.Getenv("PATH")
	return example{command: []string{filepath.Join(h.Root(), "examples", "cast.sh")}, env: []string{"PATH=" + path}}
}

// run inherits no variable, so the example's own defaults apply to all but the ports and the recipient.
func (e example) run(t *testing.T, d dev, to common.Address, env ...string) *h.Process {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), e.command[0], e.command[1:]...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "DISPATCHER_NATS=nats://" + d.nats, "DISPATCHER_RPC=http://" + d.rpc, "TO=" + to.Hex()}
	cmd.Env = append(append(cmd.Env, e.env...), env...)
	return h.Spawn(t, cmd)
}

func TestEachExamplePaysOnce(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) example{
		"go": goExample, "ethers": nodeExample("ethers.mjs"), "viem": nodeExample("viem.mjs"), "nats": nodeExample("nats.mjs"), "cast": castExample,
		"typescript": typeScriptExample, "python": pythonExample,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, d, to := prepare(t), startDev(t), h.NewAddress()
			printed := expectExit(t, e.run(t, d, to), 0, "paid by 0x")
			d.chain.Expect(h.Sender, 1, to, exampleWei)
			hash := common.HexToHash(regexp.MustCompile(`0x\w{64}`).FindString(printed))
			tx, _, err := d.chain.TransactionByHash(t.Context(), hash)
			h.Check(t, err)
			expectEqual(t, "the printed transaction's recipient", *tx.To(), to)

			expectExit(t, e.run(t, d, to), 0, "paid by "+hash.Hex())
			expectExit(t, e.run(t, d, h.NewAddress()), 1, "example-"+name)
			d.chain.Expect(h.Sender, 1, to, exampleWei)

			other := devnet.Address(h.SenderIndex + 1)
			expectExit(t, e.run(t, d, to, "FROM="+other.Hex(), "PAYMENT_ID=another"), 0)
			d.chain.Expect(other, 1, to, 2*exampleWei)
			expectWords(t, d.run(t, 0, "get", "another"), other.Hex())
		})
	}
}

func TestTheCurlExamplePaysOnce(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		h.Missing(t, "curl", "install curl")
	}
	d, to := startDev(t), h.NewAddress()
	curl := func(to common.Address) *h.Process {
		script := strings.NewReplacer("127.0.0.1:8545", d.rpc, devnet.Address(1).Hex(), to.Hex()).Replace(readProjectFile(t, "examples/curl.sh"))
		return h.Spawn(t, exec.CommandContext(t.Context(), "sh", "-c", script))
	}
	for range 2 {
		expectExit(t, curl(to), 0, `"verdict":"paid"`)
	}
	expectExit(t, curl(h.NewAddress()), 22, "intent_mismatch")
	d.chain.Expect(h.Sender, 1, to, exampleWei)
}
