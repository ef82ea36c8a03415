package harness

import (
	"cmp"
	"crypto/ecdsa"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
)

// The default sender, and the caller that every dispatcher has.
const (
	SenderIndex = 10
	Caller      = "worker"
	Token       = "worker-token-5f1c"
)

// Sender is the default sender's address.
var Sender = devnet.Address(SenderIndex)

// Command returns a run of the built binary, with none of this shell's dispatcher settings.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Must(dispatcherProgram())(t), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "DISPATCHER_") || strings.HasPrefix(v, "ENABLE_TX_POOL=") || strings.HasPrefix(v, "HEDERA_") || strings.HasPrefix(v, "REDIS_")
	})
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// ChainSetup is a [[chains]] table.
type ChainSetup struct {
	ID   uint64
	URLs []string
	// Settings are further lines. Confirmations are 1 unless they say otherwise.
	Settings string
	// DefaultFinality leaves confirmations to the dispatcher.
	DefaultFinality bool
}

// OnDefaults returns the table of a user who sets only the id and the URLs.
func OnDefaults(id uint64, urls ...string) ChainSetup {
	return ChainSetup{ID: id, URLs: urls, DefaultFinality: true}
}

// On returns the table for a chain that is reached directly.
func On(chain *Chain, settings ...string) ChainSetup {
	return ChainSetup{ID: chain.ID, URLs: []string{chain.URL}, Settings: strings.Join(settings, "\n")}
}

// Through returns the table with the proxy as its provider.
func (c ChainSetup) Through(proxy *Proxy) ChainSetup {
	c.URLs = []string{proxy.URL}
	return c
}

// Dispatcher is a configuration, and the process that serves it. Its fields may be changed between starts.
type Dispatcher struct {
	*Process
	t      testing.TB
	Chains []ChainSetup
	// Keys send on every chain.
	Keys []*ecdsa.PrivateKey
	kms  *KMS
	// SenderSettings ends each key's table, and Policy is the default caller's.
	SenderSettings, Policy string
	// Tables is further TOML, and Env further variables.
	Tables string
	Env    []string
	// Program, when set, is run in place of the suite's binary.
	Program string
	// Cluster is the body of [cluster]. External, when set, is that of [nats].
	Cluster, External string
	// These follow the address in their tables.
	RPCSettings, NATSSettings, AdminSettings string

	Folder           string
	RPC, NATS, Admin string
}

// Configure prepares a dispatcher without starting it.
func Configure(t testing.TB, chains ...ChainSetup) *Dispatcher {
	t.Helper()
	return &Dispatcher{
		t: t, Chains: chains, Keys: []*ecdsa.PrivateKey{devnet.Key(SenderIndex)},
		Folder: t.TempDir(), RPC: FreeAddress(t), NATS: FreeAddress(t), Admin: FreeAddress(t),
	}
}

// Start configures and starts a dispatcher.
func Start(t testing.TB, chains ...ChainSetup) *Dispatcher {
	t.Helper()
	return Configure(t, chains...).Start()
}

// With adds TOML tables.
func (d *Dispatcher) With(tables string) *Dispatcher {
	d.Tables += tables + "\n"
	return d
}

// WithKMS has the service hold the first of Keys.
func (d *Dispatcher) WithKMS(service *KMS) *Dispatcher {
	d.kms, d.Env = service, append(d.Env, service.Env()...)
	return d
}

// GroupTable is the [[groups]] table of those keys' senders.
func GroupTable(name string, keys ...*ecdsa.PrivateKey) string {
	var members []string
	for _, key := range keys {
		members = append(members, strconv.Quote(Address(key).Hex()))
	}
	return fmt.Sprintf("[[groups]]\nname = %q\nsenders = [%s]", name, strings.Join(members, ", "))
}

// TokenOf is the token that WithCaller gives to a caller of that name.
func TokenOf(name string) string { return name + "-token-7be04c19" }

// WithCaller adds a caller with the token TokenOf(name).
func (d *Dispatcher) WithCaller(name string, settings ...string) *Dispatcher {
	variable := "TOKEN_" + strings.ToUpper(name)
	d.Env = append(d.Env, variable+"="+TokenOf(name))
	return d.With(fmt.Sprintf("[[callers]]\nname = %q\ntoken = \"env:%s\"\n%s", name, variable, strings.Join(settings, "\n")))
}

// Spawn writes the configuration and runs a command on it.
func (d *Dispatcher) Spawn(command string, args ...string) *Process {
	d.t.Helper()
	path, env := d.write()
	cmd := Command(d.t, append([]string{command, "--config", path}, args...)...)
	cmd.Path = cmp.Or(d.Program, cmd.Path)
	cmd.Env = append(cmd.Env, env...)
	return Spawn(d.t, cmd)
}

// Reload writes the configuration, sends SIGHUP, and returns the log up to the result.
func (d *Dispatcher) Reload() (log string) {
	d.t.Helper()
	d.write()
	before := len(d.Output())
	Check(d.t, d.Signal(syscall.SIGHUP))
	Eventually(d.t, "the reload has ended", func() bool {
		log = d.Output()[before:]
		return strings.Contains(log, "reloaded") && strings.HasSuffix(log, "\n")
	})
	return log
}

// Secret writes a file, and returns the reference to it. Unlike a variable, a reload can see it.
func (d *Dispatcher) Secret(name, value string) string {
	d.t.Helper()
	Check(d.t, os.WriteFile(filepath.Join(d.Folder, name), []byte(value), 0o600))
	return "file:" + name
}

func (d *Dispatcher) write() (path string, env []string) {
	d.t.Helper()
	var text strings.Builder
	listen := func(address, settings string) string {
		return strings.TrimSpace(fmt.Sprintf("listen = %q\n%s", address, settings))
	}
	fmt.Fprintf(&text, "[rpc]\n%s\n[nats]\n%s\n[admin]\n%s\n",
		listen(d.RPC, d.RPCSettings), cmp.Or(d.External, listen(d.NATS, d.NATSSettings)), listen(d.Admin, d.AdminSettings))
	if d.Cluster != "" {
		text.WriteString("[cluster]\n" + d.Cluster + "\n")
	}
	var ids []string
	for _, chain := range d.Chains {
		ids = append(ids, strconv.FormatUint(chain.ID, 10))
		fmt.Fprintf(&text, "[[chains]]\nid = %d\n%s\n", chain.ID, chain.Settings)
		if len(chain.URLs) == 0 {
			continue
		}
		fmt.Fprintf(&text, "kind = \"evm\"\nurls = [\"%s\"]\n", strings.Join(chain.URLs, `", "`))
		if !chain.DefaultFinality && !strings.Contains(chain.Settings, "confirmations") {
			text.WriteString("confirmations = 1\n")
		}
	}
	env = append([]string{"TOKEN=" + Token, "PAYER_KEY=" + KeyText(devnet.Key(0))}, d.Env...)
	for i, key := range d.Keys {
		signer := fmt.Sprintf("key = %q", d.Secret(fmt.Sprint("key-", i), KeyText(key)))
		if i == 0 && d.kms != nil {
			signer = d.kms.Setting(key)
		}
		fmt.Fprintf(&text, "[[senders]]\n%s\nchains = [%s]\n", signer, strings.Join(ids, ", "))
		if d.SenderSettings != "" {
			text.WriteString(d.SenderSettings + "\n")
		}
	}
	fmt.Fprintf(&text, "[[callers]]\nname = %q\ntoken = \"env:TOKEN\"\nsenders = [\"*\"]\n", Caller)
	if d.Policy != "" {
		text.WriteString("[callers.policy]\n" + d.Policy + "\n")
	}
	text.WriteString(d.Tables)
	path = filepath.Join(d.Folder, "dispatcher.toml")
	Check(d.t, os.WriteFile(path, []byte(text.String()), 0o600))
	return path, env
}

// Start runs serve and waits until it is ready.
func (d *Dispatcher) Start() *Dispatcher {
	d.t.Helper()
	d.Process = d.Spawn("serve")
	return d.AwaitReady()
}

// AwaitReady waits for /readyz.
func (d *Dispatcher) AwaitReady() *Dispatcher {
	d.t.Helper()
	Eventually(d.t, "the dispatcher is ready", func() bool {
		if d.Exited() {
			d.t.Fatal("the dispatcher exited")
		}
		status, _ := d.Get("/readyz")
		return status == http.StatusOK
	})
	return d
}

// Crash is kill -9 and a new start.
func (d *Dispatcher) Crash() {
	d.t.Helper()
	d.Kill()
	d.Start()
}

// Get fetches a path of the admin port, as the default caller for the console's own. The status is 0 when it does not answer.
func (d *Dispatcher) Get(path string) (status int, body string) {
	request := Must(http.NewRequestWithContext(d.t.Context(), http.MethodGet, "http://"+d.Admin+path, nil))(d.t)
	if strings.HasPrefix(path, "/api/") {
		request.Header.Set("Authorization", "Bearer "+Token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(Must(io.ReadAll(response.Body))(d.t))
}

// Metric returns the value of a series, written as in the exposition format.
func (d *Dispatcher) Metric(series string) float64 {
	d.t.Helper()
	_, body := d.Get("/metrics")
	for line := range strings.Lines(body) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return Must(strconv.ParseFloat(strings.TrimSpace(value), 64))(d.t)
		}
	}
	d.t.Fatalf("no series %s", series)
	return 0
}

// URL is the JSON-RPC endpoint of the first chain.
func (d *Dispatcher) URL() string { return fmt.Sprintf("http://%s/%d", d.RPC, d.Chains[0].ID) }

// Connect returns a client of the default caller.
func (d *Dispatcher) Connect() *client.Client {
	d.t.Helper()
	c := Must(client.Connect(d.NATS, Caller, Token))(d.t)
	d.t.Cleanup(c.Close)
	return c
}

// Sender connects to the first key on the first chain.
func (d *Dispatcher) Sender() client.Sender {
	d.t.Helper()
	return d.Connect().Sender(d.Chains[0].ID, client.Address(Address(d.Keys[0])))
}

// Address is the key's account.
func Address(key *ecdsa.PrivateKey) common.Address { return crypto.PubkeyToAddress(key.PublicKey) }

// KeyText is the key in hex.
func KeyText(key *ecdsa.PrivateKey) string { return fmt.Sprintf("0x%x", crypto.FromECDSA(key)) }
