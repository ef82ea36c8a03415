package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// relayNames maps the file's keys to the variables that stand for them.
var relayNames = map[string]string{
	"chains.0.id": "CHAIN_ID", "chains.0.network": "HEDERA_NETWORK", "chains.0.nodes": "HEDERA_NETWORK",
	"chains.0.tls": "CLIENT_TRANSPORT_SECURITY", "chains.0.mirror_url": "MIRROR_NODE_URL", "chains.0.mirror_api_key": "MIRROR_NODE_URL_HEADER_X_API_KEY",
	"chains.0.payer_id": "OPERATOR_ID_MAIN", "chains.0.payer_key": "OPERATOR_KEY_MAIN", "chains.0.payer_key_format": "OPERATOR_KEY_FORMAT",
	"rpc.host": "SERVER_HOST", "rpc.listen": "SERVER_PORT", "pool.enabled": "ENABLE_TX_POOL",
	"admin.listen": "DISPATCHER_ADMIN_LISTEN", "data_dir": "DISPATCHER_DATA_DIR",
	"chains.0.payer_budget": budgetVariable, "chains.0.payer_budget_per": windowVariable,
	"chains.0.payer_budget_per_wallet": walletVariable, "chains.0.max_gas": "MAX_TRANSACTION_GAS_LIMIT", "chains.0.read_only": "READ_ONLY",
	"chains.0.mirror_web3_url": "MIRROR_NODE_URL_WEB3", "chains.0.mirror_auth_header": "MIRROR_NODE_AUTH_HEADER",
	"storage.backend": "REDIS_ENABLED", "storage.url": "REDIS_URL", "storage.cluster_id": "DISPATCHER_CLUSTER_ID",
}

// FromRelaySettings configures one Hedera chain from the relay's variables, in the environment
// or else in .env. It also returns the names of the settings that have no effect here.
func FromRelaySettings() (config Config, ignored []string, err error) {
	text, err := ReadText(dotEnv)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Config{}, nil, err
	}
	return fromRelay(string(text), os.Environ())
}

func fromRelay(saved string, environment []string) (config Config, ignored []string, err error) {
	values, skipped := parseDotEnv(saved)
	names := slices.Collect(maps.Keys(values))
	// As in the relay, a variable hides the file's line even when it is empty.
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		if values[name] = value; isUnreadRelaySetting(name) {
			names = append(names, name)
		}
	}
	c := &checker{names: relayNames, getenv: func(name string) string { return strings.TrimSpace(values[name]) }}
	if len(skipped) > 0 {
		// The lines are not quoted: they may hold a secret.
		c.warnf("%s has lines that are not NAME=value, and are passed over as the relay passes them: %v", dotEnv, skipped[:min(len(skipped), 20)])
	}
	if c.getenv("HEDERA_NETWORK") == "" {
		missing := "give --config FILE, or set HEDERA_NETWORK and the Hedera relay's other settings in the environment or in .env"
		return Config{}, nil, errors.New(strings.Join(append([]string{missing}, c.warnings...), "\n"))
	}
	config = c.check(c.relayFile())
	config.NATSListen = "" // there are no callers
	if chain := config.Chains[0]; !chain.Hedera.ReadOnly {
		chain.Hedera.Paymasters = c.relayPaymasters(chain.Hedera.Payer, chain.ID)
		c.refuseLostSending(config.Pool.Enabled)
	}
	c.refuseLostServing()
	config.warnings = c.warnings

	slices.Sort(names)
	ignored = slices.DeleteFunc(slices.Compact(names), c.honours)
	return config, ignored, errors.Join(c.mistakes...)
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
		payerKeys:     payerKeys{PayerID: optional("chains.0.payer_id"), PayerKey: secret("chains.0.payer_key"), PayerKeyFormat: optional("chains.0.payer_key_format")},
		MirrorWeb3URL: optional("chains.0.mirror_web3_url"), MirrorAuthHeader: secret("chains.0.mirror_auth_header"), ReadOnly: new(c.flag("READ_ONLY")),
	}}
	if gas, given := c.count(relayNames["chains.0.max_gas"]); given {
		table.MaxGas = new(int64(gas))
	}
	if tinybar, given := c.count(relayNames["chains.0.payer_budget_per_wallet"]); given {
		table.PayerBudgetPerWallet = new(fmt.Sprint(tinybar, "tinybar"))
	}
	network := *optional("chains.0.network")
	if !strings.HasPrefix(network, "{") {
		table.Network = new(strings.ToLower(network))
		if public, known := publicNetwork(*table.Network); known {
			table.ID = new(int64(public.ChainID))
		}
	} else if err := json.Unmarshal([]byte(network), &table.Nodes); err != nil {
		c.failf("chains.0.nodes", `expected JSON such as {"127.0.0.1:50211":"0.0.3"}, with no backslashes`)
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
