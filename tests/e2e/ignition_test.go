package e2e

import (
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// ignition is a run of `hardhat ignition deploy` through a dispatcher, on an anvil that mines only when told to.
type ignition struct {
	t      *testing.T
	chain  *h.Chain
	sender client.Sender
	// rpc stands between Ignition and the dispatcher, to count its calls.
	rpc *h.Proxy
	run *h.Process
}

func startIgnition(t *testing.T, artifact string, env ...string) ignition {
	t.Helper()
	// Ignition takes anvil's usual id for Hardhat's own network, and then needs hardhat_metadata.
	chain := h.Anvil(t, "--no-mining")
	d := h.Start(t, h.OnDefaults(chain.ID, chain.URL))
	i := ignition{t: t, chain: chain, sender: d.Sender(), rpc: h.NewProxy(t, h.Dial(t, d.URL()))}
	i.run = runIgnition(t, i.rpc.URL, artifact, env...)
	return i
}

// runIgnition gives Hardhat a home of its own, which holds no consent to telemetry, and no terminal to ask for one.
func runIgnition(t *testing.T, url, artifact string, env ...string) *h.Process {
	t.Helper()
	clients, project := h.Clients(t), t.TempDir()
	h.Check(t, os.CopyFS(project, os.DirFS(filepath.Join(clients, "hardhat"))))
	h.Check(t, os.Symlink(filepath.Join(clients, "node_modules"), filepath.Join(project, "node_modules")))
	cmd := exec.CommandContext(t.Context(), "node", "node_modules/.bin/hardhat", "ignition", "deploy", "ignition/modules/counting.js", "--network", "dispatcher")
	cmd.Dir = project
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "HARDHAT_IGNITION_CONFIRM_DEPLOYMENT=true",
		"DISPATCHER_RPC=" + url, "DISPATCHER_TOKEN=" + h.Token, "ARTIFACT=" + artifact}, env...)
	return h.Spawn(t, cmd)
}

// mineAt seals blocks at that base fee until the condition holds. Ignition acts once for each block, and reads the head
// three times if it bumps. After more reads than that, it is waiting for the next block.
func (i ignition) mineAt(gwei int64, what string, condition func() bool) {
	i.t.Helper()
	h.Eventually(i.t, what, func() bool {
		looks := i.rpc.Calls("eth_getBlockByNumber") + 4
		h.Eventually(i.t, "Ignition looks for a block", func() bool { return i.run.Exited() || i.rpc.Calls("eth_getBlockByNumber") > looks })
		if condition() {
			return true
		}
		if i.run.Exited() {
			i.t.Fatalf("Ignition has exited before %s", what)
		}
		i.chain.MineAt(gwei)
		return false
	})
}

func (i ignition) sends() int { return i.rpc.Calls("eth_sendTransaction") }

// deployment returns the first operation once the node has its newest attempt.
func (i ignition) deployment() client.Operation {
	i.t.Helper()
	i.chain.AwaitPending(h.Sender, 1)
	deployment := get(i.t, i.sender, h.Must(i.sender.List(patient(i.t), client.ListRequest{}))(i.t).Operations[0].ID)
	awaitPooled(i.t, i.chain, newest(deployment).Hash)
	return deployment
}

// finish mines until Ignition is done, and checks that each of its three transactions has run once.
func (i ignition) finish() {
	i.t.Helper()
	i.mineAt(1, "it is done", i.run.Exited)
	counter := crypto.CreateAddress(h.Sender, 0)
	expectExit(i.t, i.run, 0, "successfully deployed", counter.Hex())
	expectEqual(i.t, "the sender's nonce", i.chain.Nonce(h.Sender), 3)
	total := h.Must(i.chain.StorageAt(i.t.Context(), counter, common.Hash{}, nil))(i.t)
	expectEqual(i.t, "the total", new(big.Int).SetBytes(total).Int64(), 14)
}

func TestM12HardhatIgnitionFinishesAfterABump(t *testing.T) {
	t.Parallel()
	_, artifact := compile(t)

	t.Run("that it asks for", func(t *testing.T) {
		t.Parallel()
		const patience = 3 * time.Second
		i := startIgnition(t, artifact, fmt.Sprint("BUMP_AFTER_MS=", patience.Milliseconds()))
		id := i.deployment().ID
		// The base fee rises past each offer: 2 times the last base fee, and the tip.
		for bumps, gwei := range []int64{10, 50} {
			i.chain.MineAt(gwei)
			i.mineAt(gwei, "it has bumped", func() bool { return i.sends() > bumps+1 })
			h.Eventually(t, "the bump is signed", func() bool { return len(get(t, i.sender, id).Acts) > bumps })
		}
		i.deployment()
		i.finish()

		deployment := get(t, i.sender, id)
		if pause := deployment.Acts[1].At.Sub(deployment.Acts[0].At); pause < patience {
			t.Fatalf("Ignition bumped again after %s: it still timed its first hash", pause)
		}
		expectEqual(t, "who asked for the bump", deployment.Acts[0].Caller, h.Caller)
		expectEqual(t, "whether a bump was mined", deployment.Receipt.Hash != deployment.Attempts[0].Hash, true)
	})

	t.Run("that it knows nothing of", func(t *testing.T) {
		t.Parallel()
		i := startIgnition(t, artifact, "MAX_FEE_PER_GAS=100000000000")
		id := i.deployment().ID
		h.Must(i.sender.Bump(patient(t), client.BumpRequest{ID: id}))(t)
		h.Eventually(t, "the node has the bump", func() bool { return len(i.deployment().Attempts) > 1 })
		i.finish()
		expectEqual(t, "Ignition's sends", i.sends(), 3)
	})
}
