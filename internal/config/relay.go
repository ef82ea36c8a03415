package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/joho/godotenv"
)

const dotEnv = ".env"

// relayNames maps the file's keys to the variables that stand for them.
var relayNames = map[string]string{
	"chains.0.id": "CHAIN_ID", "chains.0.network": "HEDERA_NETWORK", "chains.0.nodes": "HEDERA_NETWORK",
	"chains.0.tls": "CLIENT_TRANSPORT_SECURITY", "chains.0.mirror_url": "MIRROR_NODE_URL", "chains.0.mirror_api_key": "MIRROR_NODE_URL_HEADER_X_API_KEY",
	"chains.0.payer_id": "OPERATOR_ID_MAIN", "chains.0.payer_key": "OPERATOR_KEY_MAIN", "chains.0.payer_key_format": "OPERATOR_KEY_FORMAT",
	"rpc.host": "SERVER_HOST", "rpc.listen": "SERVER_PORT", "pool.enabled": "ENABLE_TX_POOL",
	"admin.listen": "DISPATCHER_ADMIN_LISTEN", "data_dir": "DISPATCHER_DATA_DIR",
	"chains.0.payer_budget": budgetVariable, "chains.0.payer_budget_per": windowVariable,
	"storage.backend": "REDIS_ENABLED", "storage.url": "REDIS_URL", "storage.cluster_id": "DISPATCHER_CLUSTER_ID",
}

// relaySetting matches the names of the Hedera JSON-RPC relay's settings.
var relaySetting = regexp.MustCompile(`^(` +
	`(BATCH_REQUESTS|DEBUG_API|ETH_CALL|ETH_FEE_HISTORY|ETH_GET|FILE_APPEND|FILTER|GAS_PRICE|HBAR|HEDERA|LOCAL_LOCK|LOCK|MIRROR_NODE|OPERATOR|PAYMASTER|` +
	`RATE_LIMIT|REDIS|RPC_HTTP|RPC_WS|SDK|SEND_RAW_TRANSACTION|TIER_[123]|TX_STATUS|TXPOOL|WEB_SOCKET|WS)_.+|` +
	`CALL_DATA_SIZE_LIMIT|DEFAULT_RATE_LIMIT|DISABLE_ADMIN_NAMESPACE|DISABLE_MN_PRECHECKS_ON_TX_SENDING|ENABLE_NONCE_ORDERING|INPUT_SIZE_LIMIT|` +
	`JUMBO_TX_ENABLED|LIMIT_DURATION|LOG_LEVEL|MAX_BLOCK_RANGE|MAX_GAS_ALLOWANCE_HBAR|MAX_TRANSACTION_GAS_LIMIT|` +
	`ON_VALID_JSON_RPC_HTTP_RESPONSE_STATUS_CODE|PRETTY_LOGS_ENABLED|READ_ONLY|REQUEST_ID_IS_OPTIONAL|SUBSCRIPTIONS_ENABLED|` +
	`TX_TYPE_4_ENABLED|USE_ASYNC_TX_PROCESSING)$`)

// FromRelaySettings configures one Hedera chain from the relay's variables, in the environment
// or else in .env. It also returns the names of the settings that have no effect here.
func FromRelaySettings() (config Config, ignored []string, err error) {
	saved, err := readDotEnv()
	if err != nil {
		return Config{}, nil, err
	}
	c := &checker{names: relayNames, getenv: func(name string) string { return strings.TrimSpace(cmp.Or(os.Getenv(name), saved[name])) }}
	if c.getenv("HEDERA_NETWORK") == "" {
		return Config{}, nil, errors.New("give --config FILE, or set HEDERA_NETWORK and the Hedera relay's other settings in the environment or in .env")
	}
	// Going on would spend from the payer where the operator has said not to.
	if c.flag("READ_ONLY") {
		c.mistakes = append(c.mistakes, errors.New("READ_ONLY: the dispatcher has no read-only mode"))
	}
	config = c.check(c.relayFile())
	config.NATSListen = "" // there are no callers

	names := slices.Collect(maps.Keys(saved))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); relaySetting.MatchString(name) {
			names = append(names, name)
		}
	}
	honoured := slices.Collect(maps.Values(relayNames))
	slices.Sort(names)
	return config, slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(honoured, name) }), errors.Join(c.mistakes...)
}

// readDotEnv does not pass on the parser's errors, which quote the file.
func readDotEnv() (map[string]string, error) {
	text, err := ReadText(dotEnv)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if saved, err := godotenv.UnmarshalBytes(text); err == nil && saved[""] == "" {
		return saved, nil
	}
	lines := bytes.SplitAfter(text, []byte("\n"))
	good := len(lines) - 1
	for ; good > 0; good-- {
		if saved, err := godotenv.UnmarshalBytes(bytes.Join(lines[:good], nil)); err == nil && saved[""] == "" {
			break
		}
	}
	return nil, fmt.Errorf("%s, line %d: expected NAME=value, with any quotes closed", dotEnv, good+1)
}

func (c *checker) relayFile() file {
	optional := func(key string) *string {
		if value := c.getenv(relayNames[key]); value != "" {
			return &value
		}
		return nil
	}
	secret := func(key string) *string {
		if optional(key) == nil {
			return nil
		}
		return new("env:" + relayNames[key])
	}
	const localChainID, relayPort = 298, "7546"
	table := chainTable{Kind: new(KindHedera), ID: new(int64(localChainID)), hederaKeys: hederaKeys{
		TLS: new(c.flag(relayNames["chains.0.tls"])), MirrorURL: optional("chains.0.mirror_url"), MirrorAPIKey: secret("chains.0.mirror_api_key"),
		PayerID: optional("chains.0.payer_id"), PayerKey: secret("chains.0.payer_key"), PayerKeyFormat: optional("chains.0.payer_key_format"),
	}}
	network := *optional("chains.0.network")
	if !strings.HasPrefix(network, "{") {
		table.Network = new(strings.ToLower(network))
		if public, known := publicNetwork(*table.Network); known {
			table.ID = new(int64(public.ChainID))
		}
	} else if err := json.Unmarshal([]byte(network), &table.Nodes); err != nil {
		c.failf("chains.0.nodes", `expected JSON such as {"127.0.0.1:50211":"0.0.3"}`)
	}
	if text := optional("chains.0.id"); text != nil {
		if id, err := strconv.ParseInt(*text, 0, 64); err == nil {
			table.ID = &id
		} else {
			c.failf("chains.0.id", "expected a number such as 0x128 or 296")
		}
	}
	f := file{DataDir: optional("data_dir"), Admin: adminTable{listener: listener{Listen: optional("admin.listen")}}, Chains: []chainTable{table}}
	f.Storage.ClusterID = optional("storage.cluster_id")
	f.RPC.Listen = new(net.JoinHostPort(cmp.Or(c.getenv("SERVER_HOST"), "127.0.0.1"), cmp.Or(c.getenv("SERVER_PORT"), relayPort)))
	return f
}
