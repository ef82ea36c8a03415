package config

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

const relaySample = "HEDERA_NETWORK=testnet\nOPERATOR_ID_MAIN=0.0.1001\nOPERATOR_KEY_FORMAT=HEX_ECDSA\nOPERATOR_KEY_MAIN=" + testKey + "\n"

// The file has the names in the relay's globalConfig.ts, at version 0.80.
func TestEachSettingOfTheRelayHasAnEffectOrIsNamed(t *testing.T) {
	text, err := os.ReadFile("testdata/relay-settings.txt")
	names := strings.Fields(string(text))
	if err != nil || len(names) != 169 {
		t.Fatalf("%d names: %v", len(names), err)
	}
	// These two let the settings that depend on them show.
	const base = relaySample + "PAYMASTER_ENABLED=true\nREDIS_ENABLED=true\n"
	plain, _, err := fromRelay(base, nil)
	if err != nil {
		t.Fatal(err)
	}
	sameAsPlain := func(other Config) bool {
		a, b := plain.Chains[0].Hedera, other.Chains[0].Hedera
		return plain.Chains[0].SameConnection(other.Chains[0]) && a.ReadOnly == b.ReadOnly && reflect.DeepEqual(plain.Settings(), other.Settings()) &&
			plain.RPCListen == other.RPCListen && plain.Storage.URL == other.Storage.URL
	}
	for _, name := range names {
		if !slices.ContainsFunc([]string{"7777777", "true"}, func(value string) bool {
			config, ignored, err := fromRelay(base, []string{name + "=" + value})
			return slices.Contains(ignored, name) || err != nil && strings.Contains(err.Error(), name) || err == nil && !sameAsPlain(config)
		}) {
			t.Errorf("%s is passed over in silence", name)
		}
	}
}

func TestASettingWhoseLossWouldChangeResultsStopsTheStart(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("plans.json", []byte("[{}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	for settings, words := range map[string]string{
		"ENABLE_NONCE_ORDERING=true":                                       "set ENABLE_TX_POOL=true",
		"ENABLE_NONCE_ORDERING=true\nENABLE_TX_POOL=false":                 "set ENABLE_TX_POOL=true",
		"TXPOOL_API_ENABLED=true":                                          "set ENABLE_TX_POOL=true",
		"TX_TYPE_4_ENABLED=true":                                           "remove it",
		"DISABLE_MN_PRECHECKS_ON_TX_SENDING=true":                          "remove it",
		"GAS_PRICE_PERCENTAGE_BUFFER=10":                                   "have wallets add the margin",
		"HBAR_RATE_LIMIT_BASIC=0":                                          "would refuse every wallet",
		"CALL_DATA_SIZE_LIMIT=4096":                                        "HBAR_RATE_LIMIT_BASIC",
		"SEND_RAW_TRANSACTION_SIZE_LIMIT=4096":                             "HBAR_RATE_LIMIT_BASIC",
		"HBAR_SPENDING_PLANS_CONFIG=[{}]\nHBAR_RATE_LIMIT_TINYBAR=9":       "HBAR_RATE_LIMIT_BASIC",
		"HBAR_SPENDING_PLANS_CONFIG=plans.json\nHBAR_RATE_LIMIT_TINYBAR=9": "HBAR_RATE_LIMIT_BASIC",
		"REQUEST_ID_IS_OPTIONAL=true":                                      "have clients send ids",
		"RPC_HTTP_ENABLED=false":                                           "SERVER_PORT",
		`RPC_HTTP_API=["net"]`:                                             "READ_ONLY=true",
		"RPC_WS_API=[]\nRPC_WS_ENABLED=true":                               "READ_ONLY=true",
		"PAYMASTER_ENABLED=TRUE":                                           `the relay reads "TRUE" as false`,
		"READ_ONLY=1":                                                      `the relay reads "1" as false`,
		"PAYMASTER_WHITELIST=[*]\nPAYMASTER_ENABLED=true":                  "expected JSON",
		"MAX_GAS_ALLOWANCE_HBAR=-1\nPAYMASTER_ENABLED=true":                "a number of hbar",
		`PAYMASTER_ACCOUNTS_WHITELISTS=[["0.0.7",[]]]`:                     "not in PAYMASTER_ACCOUNTS",
		`PAYMASTER_ACCOUNTS=[["0.0.7","` + testKey + `","HEX_ECDSA",1]]`:   "entry 1: expected an account",
		`PAYMASTER_ACCOUNTS=[["0.0.7","HEX_ECDSA","` + testKey + `",0]]`:   "above 0",
		`PAYMASTER_ACCOUNTS=[["0.0.7","HEX_ECDSA",` + testKey + `,1]]`:     "expected JSON",
		`MIRROR_NODE_AUTH_HEADER="Bearer\n` + testKey + `"`:                "a line break",
	} {
		name, _, _ := strings.Cut(settings, "=")
		_, _, err := fromRelay(relaySample+settings, nil)
		if err == nil || !strings.HasPrefix(err.Error(), name+": ") || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), testKey) {
			t.Errorf("%s gave %v", settings, err)
		}
	}
}

func TestASettingThatSaysWhatIsDoneAnywayPassesInSilence(t *testing.T) {
	config, ignored, err := fromRelay(relaySample+"ENABLE_TX_POOL=true\nENABLE_NONCE_ORDERING=true\nTXPOOL_API_ENABLED=true\nFILTER_API_ENABLED=true\n"+
		"TX_TYPE_4_ENABLED=false\nGAS_PRICE_PERCENTAGE_BUFFER=0\n", []string{"HOME=/"})
	if err != nil || len(ignored) > 0 || len(config.Warnings()) > 0 {
		t.Errorf("got %v, %q and %q", err, ignored, config.Warnings())
	}
}

func TestAnEmptyVariableHidesTheFilesLine(t *testing.T) {
	config, _, err := fromRelay(relaySample+"READ_ONLY=true", []string{"READ_ONLY="})
	if err != nil || config.Chains[0].Hedera.ReadOnly {
		t.Errorf("got %v and %+v", err, config.Chains[0].Hedera)
	}
}

// The values are those that dotenv 17.4 gives.
func TestDotEnvIsReadAsTheRelayReadsIt(t *testing.T) {
	for text, want := range map[string]string{
		`A=redis://:pa$$w0rd$B${B}@host`:   `redis://:pa$$w0rd$B${B}@host`,
		`A="$B \$ \t \""`:                  `$B \$ \t \"`,
		`A="{"127.0.0.1:50211":"0.0.3"}"`:  `{"127.0.0.1:50211":"0.0.3"}`,
		`A={"a": "b"} # nodes`:             `{"a": "b"}`,
		`A=pass#word`:                      `pass`,
		`A='pass#word' # a comment`:        `pass#word`,
		"A=`it's \"so\"`":                  `it's "so"`,
		`A="one\ntwo"`:                     "one\ntwo",
		`A='one\ntwo'`:                     `one\ntwo`,
		"A='[\r\n  1\r\n]'":                "[\n  1\n]",
		`A="C:\keys\"`:                     `C:\keys\`,
		`A="unclosed`:                      `"unclosed`,
		"\uFEFF  export A = spaced out \t": "spaced out",
		"A\u00a0=\u00a0copied":             "copied",
		"A: yaml":                          "yaml",
		"A=     # to be filled in":         "",
		"A=first\rA=second":                "second",
	} {
		values, skipped := parseDotEnv(text + "\nB=b\n")
		if !maps.Equal(values, map[string]string{"A": want, "B": "b"}) || len(skipped) > 0 {
			t.Errorf("%q gave %q, and skipped %v", text, values, skipped)
		}
	}
	if values, skipped := parseDotEnv("# note\nwords\nA='1\n2'\n\nB b\nC=3"); len(values) != 2 || !slices.Equal(skipped, []int{2, 6}) {
		t.Errorf("got %q, and skipped %v", values, skipped)
	}
}

func TestPaymastersComeInTheRelaysOrder(t *testing.T) {
	const der = "302e020100300506032b657004220420" + testKey
	config, _, err := fromRelay(relaySample+fmt.Sprintf(`PAYMASTER_ENABLED=true
PAYMASTER_WHITELIST=["*","%[1]s"]
MAX_GAS_ALLOWANCE_HBAR=0.5
PAYMASTER_ACCOUNTS=[["0.0.7","HEX_ECDSA","0x%[2]s","1"],["0.0.8","HEX_ED25519","%[3]s",2]]
PAYMASTER_ACCOUNTS_WHITELISTS=[["0.0.7",["%[1]s"]],["0.0.8",["%[1]s"]]]`, strings.Replace(testAddress, "F", "f", 1), testKey, der), nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, paymaster := range config.Chains[0].Hedera.Paymasters {
		got = append(got, fmt.Sprint(paymaster.MaxAllowance, paymaster.Any, slices.Equal(paymaster.Recipients, []common.Address{common.HexToAddress(testAddress)})))
	}
	if want := []string{"2000000000000000000 false true", "1000000000000000000 false true", "500000000000000000 true true"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestMistakesInPaymastersAndReadOnlyChainsHaveTheirLines(t *testing.T) {
	_, err := load(t, `[[chains]]
id = 295
kind = "hedera"
network = "mainnet"
read_only = true
[[chains]]
id = 296
kind = "hedera"
network = "testnet"
payer_id = "0.0.1001"
payer_key = "file:hot.key"
payer_key_format = "HEX_ECDSA"
[[chains.paymasters]]
recipients = ["*", "0x12"]
max_allowance = "2"
[[chains.paymasters]]
recipients = ["*"]
payer_id = "0.0.7"
[[senders]]
key = "file:hot.key"
chains = [295]
`, asIs)
	want := []string{
		"line 15: chains.paymasters.max_allowance: needs a unit", "line 14: chains.paymasters.recipients: entry 2",
		"line 16: chains.paymasters.payer_key: is required", "line 16: chains.paymasters.max_allowance: is required",
		"line 17: chains.paymasters.recipients: an earlier paymaster lists *", "line 21: senders.chains: chain 295 is read_only",
	}
	if err == nil || !slices.EqualFunc(strings.Split(err.Error(), "\n"), want, strings.Contains) {
		t.Errorf("got %v", err)
	}
}
