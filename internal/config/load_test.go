package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const (
	testKey     = "5e1f0c7a9b3d4e6f8a2c1b0d9e7f6a5b4c3d2e1f0a9b8c7d6e5f4a3b2c1d0e9f"
	testAddress = "0x11F48B48DDbdEa642160F2bc2aC3dc5f6Cf7aED0"
)

const sample = `data_dir = "state"
[storage]
retention = "24h"
[[chains]]
id = 1337
urls = ["http://127.0.0.1:8546"]
confirmations = 3
[[chains]]
id = 1
kind = "evm"
urls = ["env:NODE_URL"]
max_fee_per_gas = "90gwei"
[[senders]]
key = "file:hot.key"
chains = [1337, 1]
[[callers]]
name = "payouts"
token = "env:TOKEN"
senders = ["` + testAddress + `"]
`

// load writes the configuration and its key file as save would.
func load(t *testing.T, text string, save func(string) string) (Config, error) {
	t.Helper()
	t.Setenv("NODE_URL", "https://node.example/key")
	t.Setenv("TOKEN", "secret-token-4d1e")
	dir := t.TempDir()
	for name, content := range map[string]string{"dispatcher.toml": text, "hot.key": "0x" + testKey + "\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(save(content)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "dispatcher.toml"))
}

func asIs(text string) string { return text }

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"clean":   asIs,
		"Notepad": func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") },
		"PowerShell": func(text string) string {
			saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return saved
		},
	} {
		c, err := load(t, sample, save)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		local, mainnet := c.Chains[0], c.Chains[1]
		if !filepath.IsAbs(c.DataDir) || filepath.Base(c.DataDir) != "state" || c.Storage.Retention != 24*time.Hour || c.Pool.Enabled ||
			local.Confirmations != 3 || local.FinalityTag != "" || local.MaxInFlight != 4096 || local.Senders[0].Address().Hex() != testAddress ||
			mainnet.FinalityTag != "finalized" || mainnet.URLs[0] != "https://node.example/key" || mainnet.MaxFeePerGas.Int64() != 90e9 ||
			c.Directory().Caller("secret-token-4d1e") == nil {
			t.Errorf("%s gave %+v", name, c)
		}
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	for _, mistake := range []struct{ old, written, message string }{
		{`retention`, `retension`, `line 3: unknown key storage.retension`},
		{`"24h"`, `"7d"`, `line 3: storage.retention: "7d" is not a duration`},
		{`"24h"`, "\"7d\"\ncolour = 1", `line 3: storage.retention:`},
		{`"24h"`, `24`, `line 3: expected a string in quotes, found a TOML integer`},
		{`"24h"`, `"24h`, `line 3: `},
		{`"24h"`, `“24h”`, `line 3: `},
		{"id = 1337\n", ``, `line 4: chains.id: is required`},
		{`id = 1337`, `id = "1337"`, `line 5: expected an integer`},
		{`["http://127.0.0.1:8546"]`, `"http://127.0.0.1:8546"`, `line 6: expected a list of strings`},
		{`http://127`, `ftp://127`, `line 6: chains.urls: entry 1 is not a URL that begins with http://`},
		{`= 3`, `= 0`, `line 7: chains.confirmations: must be a number of blocks`},
		{`= 3`, `= "latest"`, `line 7: chains.confirmations:`},
		{"id = 1\n", "id = 1337\n", `line 9: chains.id: chain 1337 is listed twice`},
		{`"evm"`, `"solana"`, `line 10: chains.kind: must be "evm"`},
		{`env:NODE_URL`, `env:NO_SUCH_VARIABLE`, `line 11: chains.urls: env:NO_SUCH_VARIABLE is empty or not set`},
		{`"90gwei"`, `"90"`, `line 12: chains.max_fee_per_gas: must be above 0 and have a unit`},
		{`"90gwei"`, "\"90gwei\"\nmax_cancel_fee_per_gas = \"89gwei\"", `line 13: chains.max_cancel_fee_per_gas: is below max_fee_per_gas`},
		{`"90gwei"`, "\"90gwei\"\nbump_percent = 0", `line 13: chains.bump_percent: must be between 1 and`},
		{`file:hot.key`, testKey, `line 14: senders.key: write "env:NAME" or "file:PATH"`},
		{`"file:hot.key"`, `0x` + testKey, `line 14: `},
		{`file:hot.key`, `env:TOKEN`, `line 14: senders.key: env:TOKEN: it is not a private key`},
		{`file:hot.key`, `env:K=0x` + testKey, `line 14: senders.key: `},
		{`file:hot.key`, `file:cold.key`, `line 14: senders.key: `},
		{`[1337, 1]`, `[1337, 5]`, `line 15: senders.chains: no [[chains]] table has the id 5`},
		{`"payouts"`, `"pay outs"`, `line 17: callers.name:`},
		{`token = "env:TOKEN"`, `role = "read"`, `line 16: callers.token: give either token or tokens`},
		{testAddress, strings.Replace(testAddress, "F", "f", 1), `line 19: callers.senders: entry 1: `},
		{testAddress, "0x" + strings.Repeat("1", 40), `line 19: callers.senders: 0x1111`},
	} {
		_, err := load(t, strings.Replace(sample, mistake.old, mistake.written, 1), asIs)
		if err == nil || !strings.Contains(err.Error(), "dispatcher.toml, "+mistake.message) {
			t.Errorf("%s gave %v, want %s", mistake.written, err, mistake.message)
		} else if strings.Contains(err.Error(), testKey) || strings.Contains(err.Error(), "secret-token-4d1e") {
			t.Errorf("the error shows a secret: %v", err)
		}
	}
}

func TestAMistakeInAPolicyOrASignerNamesItsLine(t *testing.T) {
	const token = "0x1111111111111111111111111111111111111111"
	for written, message := range map[string]string{
		`max_value = "5"`:                                                            `max_value: needs a unit`,
		`recipients = ["0x12"]`:                                                      `recipients: entry 1: an address is`,
		`methods = ["transfer(address,uint)"]`:                                       `methods: entry 1: expected a selector`,
		`budgets = [{ asset = "native", amount = "5ether" }]`:                        `budgets.per: "" is not a duration`,
		`budgets = [{ asset = "USDC", amount = "5", per = "1h" }]`:                   `budgets.asset: must be "native" or`,
		`budgets = [{ asset = "` + token + `", amount = "5ether", per = "1h" }]`:     `budgets.amount: must be a whole number`,
		`budgets = [{ asset = "native", amount = "5ether", per = "1h", chain = 5 }]`: `budgets.chain: no [[chains]] table`,
	} {
		if _, err := load(t, sample+"[callers.policy]\n"+written, asIs); err == nil || !strings.Contains(err.Error(), "line 21: callers.policy."+message) {
			t.Errorf("%s gave %v, want %s", written, err, message)
		}
	}
	for written, message := range map[string]string{
		`keystore = "hot.key"`:                                                  `line 13: senders.key: give one of`,
		"keystore = \"hot.key\"\npassword = \"env:TOKEN\"":                      `line 14: senders.keystore: it is not a keystore file`,
		`remote = { url = "http://signer.example", address = "` + token + `" }`: `line 14: senders.remote.url: must be an https://`,
	} {
		if _, err := load(t, strings.Replace(sample, `key = "file:hot.key"`, written, 1), asIs); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%s gave %v, want %s", written, err, message)
		}
	}
}

func TestAWellKnownKeyIsRefusedOnlyOnAPublicChain(t *testing.T) {
	for _, key := range []string{
		"ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80", "b71c71a67e1177ad4e901695e1b4b9ee17ae16c6668d313eac2f96dbcda3f291", strings.Repeat("0", 63) + "1",
	} {
		t.Setenv("KNOWN", key)
		text := strings.NewReplacer("file:hot.key", "env:KNOWN", testAddress, "*").Replace(sample)
		if _, err := load(t, text, asIs); err == nil || !strings.Contains(err.Error(), "well-known test key, and chain 1 is public") {
			t.Errorf("on chain 1, got %v", err)
		}
		if _, err := load(t, strings.Replace(text, "[1337, 1]", "[1337]", 1), asIs); err != nil {
			t.Errorf("on chain 1337, got %v", err)
		}
	}
}

func TestAListenerOffLoopbackWithoutTLSIsAWarning(t *testing.T) {
	for listen, warnings := range map[string]int{"127.0.0.1:1": 0, "[::1]:1": 0, "localhost:1": 0, ":1": 1, "0.0.0.0:1": 1, "10.0.0.1:1": 1} {
		if c, err := load(t, sample+"[admin]\nlisten = \""+listen+`"`, asIs); err != nil || len(c.Warnings()) != warnings {
			t.Errorf("%s gave %q and %v", listen, c.Warnings(), err)
		}
	}
}

func TestHederaSettings(t *testing.T) {
	const hederaSample = `[[chains]]
id = 296
kind = "hedera"
network = "testnet"
payer_id = "0.0.1001"
payer_key = "file:hot.key"
payer_key_format = "HEX_ECDSA"
`
	c, err := load(t, hederaSample, asIs)
	if err != nil || c.Chains[0].MaxInFlight != 128 || !strings.HasPrefix(c.Chains[0].Hedera.Mirror.URL, "https://testnet.") {
		t.Fatalf("got %+v and %v", c, err)
	}
	for _, mistake := range []struct{ old, written, message string }{
		{`296`, `295`, `line 2: chains.id: testnet has the chain id 296, not 295`},
		{`"testnet"`, `"devnet"`, `line 4: chains.network: must be`},
		{`network = "testnet"`, `nodes = { "127.0.0.1" = "0.0.3" }`, `line 4: chains.nodes: "127.0.0.1": expected a host and a port`},
		{`network = "testnet"`, `nodes = { "127.0.0.1:1" = "0.0.3" }`, `line 1: chains.mirror_url: is required`},
		{`network = "testnet"`, `confirmations = 1`, `line 4: chains.confirmations: does not apply`},
		{`"hedera"`, `"evm"`, `line 5: chains.payer_id: does not apply`},
		{`"0.0.1001"`, `"1001"`, `line 5: chains.payer_id: expected an account id`},
		{`"HEX_ECDSA"`, `"DER"`, `line 6: chains.payer_key: the key is 32 bare bytes`},
	} {
		if _, err := load(t, strings.Replace(hederaSample, mistake.old, mistake.written, 1), asIs); err == nil || !strings.Contains(err.Error(), mistake.message) {
			t.Errorf("%s gave %v, want %s", mistake.written, err, mistake.message)
		}
	}
}

func TestEnableTxPoolOverridesTheFile(t *testing.T) {
	t.Setenv("ENABLE_TX_POOL", "true")
	if c, err := load(t, sample, asIs); err != nil || !c.Pool.Enabled {
		t.Errorf("got %+v and %v", c.Pool, err)
	}
	t.Setenv("ENABLE_TX_POOL", "maybe")
	if _, err := load(t, sample, asIs); err == nil || !strings.Contains(err.Error(), "ENABLE_TX_POOL") {
		t.Errorf("got %v", err)
	}
}

func TestTheShippedConfigurationsLoad(t *testing.T) {
	for _, name := range []string{"CLUSTER_SECRET", "SENDER_KEY", "APP_TOKEN"} {
		t.Setenv(name, testKey)
	}
	for _, path := range []string{"compose/dispatcher.toml", "kubernetes.yml"} {
		data, err := os.ReadFile(filepath.Join("..", "..", "deploy", path))
		if err != nil {
			t.Fatal(err)
		}
		text, _, _ := strings.Cut(string(data), "\n---")
		if _, embedded, found := strings.Cut(text, "dispatcher.toml: |"); found {
			text = embedded
		}
		if c, err := load(t, text, asIs); err != nil || len(c.Cluster.Peers) != 3 {
			t.Errorf("%s gave %v", path, err)
		}
	}
}
