package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// dev is a running `dispatcher dev`.
type dev struct {
	*h.Process
	chain     *h.Chain
	rpc, nats string
}

func startDev(t *testing.T) dev {
	t.Helper()
	d, node := dev{rpc: h.FreeAddress(t), nats: h.FreeAddress(t)}, h.FreeAddress(t)
	cmd := h.Command(t, "dev", "--rpc", d.rpc, "--nats", d.nats, "--admin", h.FreeAddress(t), "--evm", node, "--block-time", "200ms",
		"--mirror", h.FreeAddress(t), "--consensus", h.FreeAddress(t), "--finality", "200ms", "--mirror-lag", "200ms")
	cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir())
	d.Process = h.Spawn(t, cmd)
	h.Eventually(t, "dev is ready", func() bool { return strings.Contains(d.Output(), " status\n") })
	d.chain = h.Dial(t, "http://"+node)
	return d
}

func (d dev) run(t *testing.T, exitCode int, args ...string) string {
	t.Helper()
	cmd := h.Command(t, args...)
	cmd.Env = append(cmd.Env, "DISPATCHER_NATS="+d.nats)
	return expectExit(t, h.Spawn(t, cmd), exitCode)
}

func expectExit(t *testing.T, p *h.Process, code int, words ...string) string {
	t.Helper()
	h.Eventually(t, "the command exits", p.Exited)
	expectEqual(t, "the exit code", p.Wait(), code)
	expectWords(t, p.Output(), words...)
	return p.Output()
}

func TestDevAndTheClientCommands(t *testing.T) {
	t.Parallel()
	d := startDev(t)
	suggestions := regexp.MustCompile(`send --id.*`).FindAllString(d.Output(), -1)
	before := d.chain.Balance(devnet.Address(1))
	for range 2 {
		expectWords(t, d.run(t, 0, strings.Fields(suggestions[0])...), "succeeded", "0.5 ether")
		expectWords(t, d.run(t, 0, strings.Fields(suggestions[1])...), "succeeded", "3 hbar")
	}
	expectEqual(t, "wei received", before.Sub(d.chain.Balance(devnet.Address(1)), before).Int64(), params.Ether/2)

	from, to := h.Sender.Hex(), h.NewAddress()
	var operation client.Operation
	h.Check(t, json.Unmarshal([]byte(d.run(t, 0, "send", "--id", "\x1b[2J", "--chain", "1337", "--from", from, "--to", to.Hex(), "--value", "2gwei", "--json")), &operation))
	d.chain.Expect(h.Sender, 2, to, 2*params.GWei)
	expectWords(t, d.run(t, 0, "get", operation.Receipt.Hash.Hex()), `"\x1b[2J"`, "succeeded")
	expectWords(t, d.run(t, 0, "list", "--state", "succeeded", "--since", "1h"), "first", `"\x1b[2J"`)
	var senders client.SenderList
	h.Check(t, json.Unmarshal([]byte(d.run(t, 0, "status", "--chain", "1337", "--from", from, "--json")), &senders))
	expectEqual(t, "the next nonce", senders.Senders[0].NextNonce, 2)
	expectWords(t, d.run(t, 0, "status"), "NEEDED", from+"  dev-1", devnet.Address(14).Hex()+"  dev-5")

	expectWords(t, d.run(t, 3, "get", "never"), "not_found")
	expectWords(t, d.run(t, 1, "send", "--new-id", "--to", to.Hex(), "--value", "1wei"), "several senders", "--from dev-1")
	expectWords(t, d.run(t, 3, "send", "--new-id", "--from", to.Hex(), "--to", to.Hex()), "unknown_sender")
	expectWords(t, d.run(t, 1, "send", "--new-id", "--chain", "1337", "--from", from, "--to", to.Hex(), "--value", "3hbar"), "pays in ether, not hbar")
	expectWords(t, d.run(t, 80, "send", "--chain", "1337", "--from", from, "--to", to.Hex(), "--value", "1wei"), "--id", "--new-id")
	expectWords(t, d.run(t, 80, "send", "--id", "a", "--new-id", "--to", to.Hex()), "can't be used together")
	expectWords(t, d.run(t, 80, "send", "--from", h.Sender.Hex(), "--id", "a", "--to", to.Hex(), "--value", "5"), "--value", "needs a unit")
	expectWords(t, d.run(t, 0, "send", "--new-id", "--chain", "1337", "--from", from, "--to", to.Hex(), "--value", "0", "--wait", "final"), "--id cli-", "verdict   paid")
	expectWords(t, d.run(t, 3, "status", "--token", "guess"), "unauthorized")
	expectWords(t, d.run(t, 80, "send", "--new-id", "--from", from, "--to", to.Hex(), "--value", "0.5"), "--value", "needs a unit")
	expectWords(t, d.run(t, 80, "send", "--new-id", "--from", from, "--to", to.Hex(), "--max-fee-per-gas", "30"), "have a unit")
	expectWords(t, d.run(t, 5, "send", "--id", "bad", "--chain", "1337", "--from", from, "--data", "0x60006000fd", "--gas", "100000"), "reverted")
	expectWords(t, d.run(t, 5, "get", "bad", "--wait", "final"), "reverted")
	expectWords(t, d.run(t, 5, "cancel", "bad"), "too late")
	expectWords(t, d.run(t, 80, "dev", "--rpc", "0.0.0.0:8545"), "only on loopback")
	expectEqual(t, "dev's exit code", d.Stop(syscall.SIGINT), 0)
	expectWords(t, d.run(t, 4, "status"), "cannot reach the dispatcher")
}

func TestDevnetOutlivesADispatcher(t *testing.T) {
	t.Parallel()
	address, to := h.FreeAddress(t), h.NewAddress()
	h.Spawn(t, h.Command(t, "devnet", "--evm", address, "--mirror", h.FreeAddress(t), "--consensus", h.FreeAddress(t), "--block-time", "100ms"))
	chain := h.Dial(t, "http://"+address)
	d := h.Configure(t, h.On(chain)).With("[storage]\nbackend = \"memory\"\n[unsafe]\nvolatile_store = true")
	d.Env = append(d.Env, "TMPDIR="+t.TempDir())
	sender := d.Start().Sender()
	submit(t, sender, payment("first", to, 1))
	await(t, sender, "first", client.StateSucceeded)
	d.Crash()
	acceptStrangers(t, sender)
	expectEqual(t, "the nonce from the chain", *submit(t, sender, payment("second", to, 1)).Nonce, 1)
	health, _ := d.Get("/healthz")
	expectEqual(t, "/healthz", health, http.StatusOK)
}

func TestAStartIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Configure(t, h.On(chain))
	expectExit(t, d.Spawn("check"), 0, "serve will create it", "is at block 1", h.Sender.Hex())
	if _, err := os.Stat(filepath.Join(d.Folder, "data")); err == nil {
		t.Fatal("check created the data folder")
	}
	sender := d.Start().Sender()
	before := submit(t, sender, payment("pay", to, 1))
	expectExit(t, d.Spawn("serve"), 1, "in use by another dispatcher", "set another data_dir")
	expectExit(t, d.Spawn("check"), 0, "in use by a running dispatcher")
	second := h.Configure(t, h.On(chain))
	second.NATS = d.NATS
	expectExit(t, second.Spawn("serve"), 1, "address already in use")
	d.Kill()

	refused := func(words ...string) {
		t.Helper()
		expectExit(t, d.Spawn("serve"), 1, words...)
		expectExit(t, d.Spawn("check"), 1, words...)
		d.Chains, d.Tables = []h.ChainSetup{h.On(chain)}, ""
	}
	d.Chains = []h.ChainSetup{h.On(h.Geth(t, h.Manual))}
	refused("wrong chain", "use an empty data_dir")
	d.Chains = []h.ChainSetup{{ID: 5, URLs: []string{chain.URL}}}
	refused("written for another chain", "set another data_dir")
	d.Chains = append(d.Chains, h.ChainSetup{ID: 5, URLs: []string{chain.URL}})
	refused("serves chain 1337, not 5")
	d.With("[storage]\nshards = 4")
	refused("set storage.shards = 16")
	d.With("[storage]\nretension = \"1h\"")
	refused("dispatcher.toml, line 21: unknown key storage.retension")

	d.Chains[0].URLs = []string{"http://" + h.FreeAddress(t)}
	expectExit(t, d.Spawn("check"), 1, "FAIL  chain 1337", "connection refused")
	d.Chains = []h.ChainSetup{h.On(chain)}
	expectExit(t, d.Spawn("check"), 0, "jetstream in")
	d.Start()
	expectKept(t, before, get(t, sender, "pay"))
}

func TestInitWritesAConfigurationThatServes(t *testing.T) {
	t.Parallel()
	chain, folder := h.Geth(t, fastBlocks), filepath.Join(t.TempDir(), "new")
	run := func(args ...string) *h.Process { return h.Spawn(t, h.Command(t, args...)) }
	from := common.HexToAddress(regexp.MustCompile(`0x\w{40}`).FindString(expectExit(t, run("init", folder), 0)))
	expectExit(t, run("init", folder), 1, "nothing was written")
	expectExit(t, run("version"), 0, "dispatcher ", runtime.Version())

	path, nats := filepath.Join(folder, "dispatcher.toml"), h.FreeAddress(t)
	freePorts := strings.NewReplacer("http://127.0.0.1:8546", chain.URL, "127.0.0.1:8545", h.FreeAddress(t), "127.0.0.1:4222", nats, "127.0.0.1:9545", h.FreeAddress(t))
	h.Check(t, os.WriteFile(path, []byte(freePorts.Replace(string(h.Must(os.ReadFile(path))(t)))), 0o600))
	expectExit(t, run("check", "--config", path), 0, from.Hex())
	chain.Send(walletKey, 0, from, params.Ether)
	serve := run("serve", "--config", path, "--log-format", "json", "--log-level", "debug")
	h.Eventually(t, "it is ready and funded", func() bool {
		return strings.Contains(serve.Output(), `"msg":"ready"`) && chain.Balance(from).Sign() > 0
	})

	caller := []string{"--nats", nats, "--caller", "app", "--token", strings.TrimSpace(string(h.Must(os.ReadFile(filepath.Join(folder, "app.token")))(t)))}
	watch := run(append([]string{"status", "--watch", "--json"}, caller...)...)
	h.Eventually(t, "the watch has begun", func() bool { return strings.Contains(watch.Output(), `"next_nonce": 0`) })
	expectExit(t, run(append([]string{"send", "--from", "hot", "--id", "first", "--to", wallet.Hex(), "--value", "1wei", "--wait", "final"}, caller...)...), 0, "succeeded")
	h.Eventually(t, "the watch and the log show the payment", func() bool {
		return strings.Contains(watch.Output(), `"next_nonce": 1`) && strings.Contains(serve.Output(), `"id":"first","nonce":0,"state":"succeeded"`)
	})
	expectEqual(t, "the watch's exit code", watch.Stop(os.Interrupt), 0)
}

func TestBashCompletesCommandsFlagsAndChoices(t *testing.T) {
	t.Parallel()
	expectExit(t, h.Spawn(t, h.Command(t, "completion", "--code", "bash")), 0, "complete -o default -o bashdefault -C ")
	for line, want := range map[string]string{"dispatcher pa": "pause\n", "dispatcher send --dry": "--dry-run\n", "dispatcher get --wait f": "final\n"} {
		cmd := h.Command(t)
		cmd.Env = append(cmd.Env, "COMP_LINE="+line)
		expectEqual(t, line, expectExit(t, h.Spawn(t, cmd), 0), want)
	}
}
