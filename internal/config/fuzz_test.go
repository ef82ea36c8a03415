package config

import (
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

const fuzzedSecret = "5ec4e75ec4e75ec4e75ec4e75ec4e75ec4e75ec4e75ec4e75ec4e75ec4e75ec4"

var fuzzSeeds = []string{`[rpc]
listen = "127.0.0.1:1"
trusted_proxies = ["10.0.0.0/8", "::1"]
[storage]
shards = 4
encryption_key = "env:SECRET"
[[chains]]
id = 1337
urls = ["http://127.0.0.1:2"]
confirmations = 3
max_fee_per_gas = "30gwei"
[[senders]]
key = "env:SECRET"
chains = [1337]
[[callers]]
name = "a"
token = "env:SECRET"
senders = ["*"]
[callers.policy]
methods = ["transfer(address,uint256)"]
budgets = [{ asset = "native", amount = "5ether", per = "24h" }]
`, `[cluster]
peers = ["127.0.0.1:3"]
secret = "env:SECRET"
[[chains]]
id = 298
kind = "hedera"
nodes = { "127.0.0.1:4" = "0.0.3" }
mirror_url = "http://127.0.0.1:5"
payer_id = "0.0.2"
payer_key = "env:SECRET"
payer_key_format = "HEX_ECDSA"
[[senders]]
chains = [298]
[senders.remote]
url = "http://127.0.0.1:6"
address = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8"
`, `HEDERA_NETWORK={"127.0.0.1:4":"0.0.3"}
export CHAIN_ID=0x12a # local
MIRROR_NODE_URL="http://127.0.0.1:5"
OPERATOR_ID_MAIN='0.0.2'
OPERATOR_KEY_FORMAT=HEX_ECDSA
HBAR_RATE_LIMIT_TINYBAR=100
PAYMASTER_ENABLED=true
PAYMASTER_WHITELIST=["*"]
PAYMASTER_ACCOUNTS=[["0.0.5","HEX_ECDSA","0x01",1]]
PAYMASTER_ACCOUNTS_WHITELISTS=[["0.0.5",["0x70997970C51812dc3A010C7d01b50e0d17dc79C8"]]]
`, "[rpc]\ntls_cert = \"../cert\"", "[[senders]]\nkey = \"file:missing\"\nchains = 1", "A=\"open\n"}

// leavesFolder reports whether any string in the value, taken as a path, could.
func leavesFolder(value reflect.Value) (leaves bool) {
	switch value.Kind() {
	case reflect.String:
		path := strings.TrimPrefix(value.String(), "file:")
		return path != "" && !filepath.IsLocal(path)
	case reflect.Pointer:
		return leavesFolder(value.Elem())
	case reflect.Struct:
		for i := range value.NumField() {
			leaves = leaves || leavesFolder(value.Field(i))
		}
	case reflect.Slice:
		for i := range value.Len() {
			leaves = leaves || leavesFolder(value.Index(i))
		}
	default:
	}
	return leaves
}

// FuzzFileAndDotEnv takes the steps of Load and FromRelaySettings itself, so that it can leave out
// the real environment, and stop before a path outside its folder is read. No step opens a connection.
func FuzzFileAndDotEnv(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add([]byte(seed))
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		t.Chdir(folder)
		if parsed, unknown, err := decode("fuzz.toml", text); err == nil {
			getenv := func(name string) string { return map[string]string{"SECRET": fuzzedSecret}[name] }
			checkSettings(t, &checker{path: "fuzz.toml", lines: keyLines(text), getenv: getenv, mistakes: unknown}, parsed, text)
		}
		saved, _ := parseDotEnv(string(text))
		c := &checker{names: relayNames, getenv: func(name string) string { return strings.TrimSpace(saved[name]) }}
		if c.getenv("HEDERA_NETWORK") != "" {
			if saved["OPERATOR_KEY_MAIN"] == "" {
				saved["OPERATOR_KEY_MAIN"] = fuzzedSecret
			}
			checkSettings(t, c, c.relayFile(), text)
			c.relayPaymasters(nil, hederaLocalID)
		}
	})
}

// checkSettings wants either mistakes that repeat no secret, or settings that the service can rely on.
func checkSettings(t *testing.T, c *checker, parsed file, text []byte) {
	if leavesFolder(reflect.ValueOf(parsed)) {
		return
	}
	config := c.check(parsed)
	if err := errors.Join(c.mistakes...); err != nil {
		if strings.Contains(err.Error(), fuzzedSecret) && !strings.Contains(string(text), fuzzedSecret) {
			t.Fatalf("the secret is in %v", err)
		}
		return
	}
	if config.Storage.Shards < 1 || config.Storage.Shards > maxShards || len(config.Chains) == 0 || len(config.Settings()) != 3+2*len(config.Chains) {
		t.Fatalf("accepted %+v", config)
	}
	directory := config.Directory()
	for _, chain := range config.Chains {
		if chain.ID == 0 || chain.MaxInFlight < 1 || chain.MaxFeePerGas.Sign() <= 0 || (chain.PollInterval != 0 && chain.PollInterval < shortestTime) || (chain.Hedera == nil) == (len(chain.URLs) == 0) ||
			chain.Hedera != nil && chain.Hedera.Payer == nil || slices.ContainsFunc(chain.Senders, func(s Sender) bool { return !directory.HoldsKey(chain.ID, s.Address()) }) {
			t.Fatalf("accepted %+v", chain)
		}
	}
	for _, caller := range config.Callers {
		if len(caller.Tokens) == 0 || directory.Holder(caller.Tokens[0]) != caller || !slices.IsSortedFunc(caller.Policy.Recipients, common.Address.Cmp) {
			t.Fatalf("accepted %+v", caller)
		}
	}
}
