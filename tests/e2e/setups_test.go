package e2e

import (
	"crypto/ecdsa"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestASetUpThatLosesMoneyTakesNoSenderWithoutItsUnsafeSetting(t *testing.T) {
	t.Parallel()
	const volatile, shared = "volatile_store = true", "shared_nats_account = true"
	chain := h.Geth(t, h.Manual)
	on := func(store *h.Server, d *h.Dispatcher) { d.With(store.Table(store.Address)) }
	// Each login to this NATS has a user of its own, and the callers' is in that account.
	onNATS := func(t *testing.T, d *h.Dispatcher, jetStream, callersAccount string) {
		monitor, users := h.FreeAddress(t), map[string]string{"inner": "{user: inner, password: secret},"}
		users[callersAccount] += "{user: api, password: secret}"
		server := h.NATS(t, jetStream, fmt.Sprintf("http: %q\naccounts {\ninner { jetstream: enabled, users: [%s] }\napi { jetstream: enabled, users: [%s] }\n}", monitor, users["inner"], users["api"]))
		d.External = fmt.Sprintf("url = \"nats://inner:secret@%s\"\napi.url = \"nats://api:secret@%[1]s\"\nmonitor_urls = [\"http://%s\"]", server.Address, monitor)
	}
	for name, c := range map[string]struct {
		prepare        func(*testing.T, *h.Dispatcher)
		cause, setting string
	}{
		"memory": {func(t *testing.T, d *h.Dispatcher) {
			d.With("[storage]\nbackend = \"memory\"").Env = []string{"TMPDIR=" + t.TempDir()}
		}, "forgets every id", volatile},
		"redis":    {func(t *testing.T, d *h.Dispatcher) { on(h.Redis(t, "--maxmemory-policy", "allkeys-lru"), d) }, "may evict", volatile},
		"postgres": {func(t *testing.T, d *h.Dispatcher) { on(h.Postgres(t, "-c", "fsync=off"), d) }, "not durable", volatile},
		"nats":     {func(t *testing.T, d *h.Dispatcher) { onNATS(t, d, "", "api") }, "does not fsync", volatile},
		"account":  {func(t *testing.T, d *h.Dispatcher) { onNATS(t, d, "sync_interval: always", "inner") }, "callers share the account", shared},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := h.Configure(t, h.On(chain))
			c.prepare(t, d)
			expectExit(t, d.Spawn("check"), 1, "FAIL  safety", c.cause, c.setting)
			expectExit(t, d.Spawn("serve"), 1, c.cause, c.setting)

			d.Keys = nil
			expectWords(t, d.Start().Output(), c.cause)
			d.Keys = []*ecdsa.PrivateKey{devnet.Key(h.SenderIndex)}
			expectWords(t, d.Reload(), "nothing has changed", c.cause, c.setting)
			_, senders := d.Get("/api/status")
			expectEqual(t, "whether the sender was taken", strings.Contains(senders, h.Sender.Hex()), false)

			strict := d.Tables
			expectWords(t, d.With("[unsafe]\n"+c.setting).Reload(), reloaded)
			h.Eventually(t, "the sender is taken", func() bool { _, senders := d.Get("/api/status"); return strings.Contains(senders, h.Sender.Hex()) })
			expectExit(t, d.Spawn("check"), 0, "warn  safety", c.cause)
			d.Tables = strict
			expectWords(t, d.Reload(), "nothing has changed", c.setting)
		})
	}
}

// initialized is a dispatcher that serves what init wrote, with only its chain and its ports changed.
type initialized struct {
	sender client.Sender
	admin  string
}

func serveInitsFile(t *testing.T, folder string, chain *h.Chain) initialized {
	t.Helper()
	from := common.HexToAddress(regexp.MustCompile(`0x\w{40}`).FindString(expectExit(t, h.Spawn(t, h.Command(t, "init", folder)), 0)))
	path, nats, admin := filepath.Join(folder, "dispatcher.toml"), h.FreeAddress(t), h.FreeAddress(t)
	edits := strings.NewReplacer("http://127.0.0.1:8546", chain.URL, "1337", fmt.Sprint(chain.ID), "127.0.0.1:8545", h.FreeAddress(t), "127.0.0.1:4222", nats, "127.0.0.1:9545", admin)
	h.Check(t, os.WriteFile(path, []byte(edits.Replace(string(h.Must(os.ReadFile(path))(t)))), 0o600))
	chain.Send(walletKey, 0, from, params.Ether)
	serve := h.Spawn(t, h.Command(t, "serve", "--config", path))
	h.Eventually(t, "it is ready and funded", func() bool { return strings.Contains(serve.Output(), "msg=ready") && chain.Balance(from).Sign() > 0 })
	c := h.Must(client.Connect(nats, "app", strings.TrimSpace(string(h.Must(os.ReadFile(filepath.Join(folder, "app.token")))(t)))))(t)
	t.Cleanup(c.Close)
	return initialized{c.Sender(chain.ID, client.Address(from)), admin}
}

func TestInitsFileOutlastsAReorgOfAPublicChain(t *testing.T) {
	t.Parallel()
	chain, to := h.Anvil(t, "--chain-id", "1"), h.NewAddress()
	sender := serveInitsFile(t, t.TempDir(), chain).sender
	chain.Control("evm_setIntervalMining", 0)
	pooled(t, chain, sender, payment("pay", to, 1))
	chain.Mine(2)
	await(t, sender, "pay", client.StateIncluded)
	chain.Control("anvil_reorg", 2, []string{})
	expectEqual(t, "wei received after the reorg", chain.Balance(to).Int64(), 0)
	chain.MineUntil("the reorg is seen", func() bool { return get(t, sender, "pay").State == client.StateSent })
	mineUntil(t, chain, sender, "pay", client.StateSucceeded)
	expectEqual(t, "wei received", chain.Balance(to).Int64(), 1)
}

func TestInitsFolderIsPrivateIgnoredByGitAndQuickOnTheLocalChain(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil {
		h.Missing(t, "git", "install Git")
	}
	folder, node, to := t.TempDir(), h.FreeAddress(t), h.NewAddress()
	git := func(args ...string) string {
		return string(h.Must(exec.CommandContext(t.Context(), "git", append([]string{"-C", folder}, args...)...).Output())(t))
	}
	git("init")
	h.Check(t, os.WriteFile(filepath.Join(folder, ".gitignore"), []byte("mine"), 0o600))
	h.Check(t, os.WriteFile(filepath.Join(folder, "mine"), nil, 0o600))
	data := filepath.Join(folder, "data")
	h.Check(t, os.Mkdir(data, 0o700))
	h.Check(t, os.Chmod(data, 0o755))
	h.Spawn(t, h.Command(t, "devnet", "--evm", node, "--mirror", h.FreeAddress(t), "--consensus", h.FreeAddress(t)))
	chain := h.Dial(t, "http://"+node)
	d := serveInitsFile(t, folder, chain)

	submit(t, d.sender, payment("pay", to, 1))
	block := await(t, d.sender, "pay", client.StateSucceeded).Receipt.BlockNumber
	expectEqual(t, "wei received", chain.Balance(to).Int64(), 1)
	// A chain with epochs of 32 blocks would have kept it waiting for longer.
	if head := h.Must(chain.BlockNumber(t.Context()))(t); head-block > 12 {
		t.Errorf("block %d was final only at block %d", block, head)
	}

	expectEqual(t, "what git would add", git("status", "--porcelain", "--untracked-files=all"), "?? .gitignore\n")
	for _, name := range []string{"dispatcher.toml", "sender.key", "app.token", "data"} {
		expectEqual(t, "others' rights to "+name, h.Must(os.Stat(filepath.Join(folder, name)))(t).Mode().Perm()&0o077, fs.FileMode(0))
	}
	response, err := http.DefaultClient.Do(h.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+d.admin+"/api/status", nil))(t))
	h.Check(t, err)
	h.Check(t, response.Body.Close())
	expectEqual(t, "the console's answer", response.StatusCode, http.StatusUnauthorized)
}
