package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/signer"
)

const (
	maxShards      = 1024
	maxReplicas    = 5
	maxBatchSize   = 1000
	maxBumpPercent = 1000
	shortestTime   = 10 * time.Millisecond
)

// arbitrumChains are One, Nova and Sepolia, whose sequencers keep no mempool.
var arbitrumChains = []uint64{42161, 42170, 421614}

// callerName is also the name of a NATS account, and so of a folder.
var callerName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Load reads a file, its secrets and ENABLE_TX_POOL. The error lists every mistake, each with its line.
func Load(path string) (Config, error) {
	text, err := readText(path)
	if err != nil {
		return Config{}, err
	}
	f, unknownKeys, err := decode(path, text)
	if err != nil {
		return Config{}, err
	}
	c := &checker{path: path, lines: keyLines(text), getenv: os.Getenv, mistakes: unknownKeys}
	config := c.check(f)
	return config, errors.Join(c.mistakes...)
}

func (c *checker) check(f file) Config {
	config := Default()
	if f.DataDir != nil {
		if config.DataDir = *f.DataDir; config.DataDir == "" {
			c.failf("data_dir", "is empty")
		}
	}
	config.DataDir = c.resolve(config.DataDir)
	c.storage(f, &config.Storage)
	c.pool(f, &config.Pool)
	c.cluster(f, &config)
	c.listeners(f, &config)

	if len(f.Chains) == 0 {
		c.failf("chains", "add at least one [[chains]] table")
	}
	for i, table := range f.Chains {
		config.Chains = append(config.Chains, c.chain(fmt.Sprintf("chains.%d.", i), table, config.Chains))
	}
	var senders []common.Address
	for i, table := range f.Senders {
		senders = append(senders, c.sender(fmt.Sprintf("senders.%d.", i), table, config.Chains))
	}
	for i, table := range f.Callers {
		config.Callers = append(config.Callers, c.caller(fmt.Sprintf("callers.%d.", i), table, config.Callers, senders))
	}
	return config
}

func (c *checker) listeners(f file, config *Config) {
	c.setListen("rpc.listen", f.RPC.Listen, &config.RPCListen)
	config.CORSOrigins = *cmp.Or(f.RPC.CORSOrigins, &config.CORSOrigins)
	for _, origin := range config.CORSOrigins {
		if parsed, err := url.Parse(origin); origin != "*" && (err != nil || parsed.Host == "" || parsed.Path != "") {
			c.failf("rpc.cors_origins", `%q is not "*" or an origin such as "https://app.example", with no path`, origin)
		}
	}
	c.setListen("admin.listen", f.Admin.Listen, &config.AdminListen)
	c.setListen("nats.listen", f.NATS.Listen, &config.NATSListen)
	keys, addresses := []string{"rpc.listen", "admin.listen", "nats.listen"}, []string{config.RPCListen, config.AdminListen, config.NATSListen}
	if config.Cluster != nil {
		keys, addresses = append(keys, "cluster.listen"), append(addresses, config.Cluster.Listen)
	}
	for i, address := range addresses {
		if first := slices.Index(addresses, address); first < i && !strings.HasSuffix(address, ":0") {
			c.failf(keys[i], "%s is also %s", address, keys[first])
		}
	}
}

func (c *checker) storage(f file, s *Storage) {
	s.Backend = c.choice("storage.backend", f.Storage.Backend, JetStream, Memory, Redis, Postgres)
	key, given := "storage.url", f.Storage.URL
	// As in the Hedera relay. A backend that the file names is not overridden: that would swap the store.
	if f.Storage.Backend == nil && c.flag("REDIS_ENABLED") {
		s.Backend, given = Redis, cmp.Or(given, new("redis://127.0.0.1:6379"))
	}
	if s.Backend == Redis && f.Storage.URL == nil && strings.TrimSpace(c.getenv("REDIS_URL")) != "" {
		given = new("env:REDIS_URL")
	}
	switch outside := s.Backend == Redis || s.Backend == Postgres; {
	case outside && given == nil:
		c.failf(key, "is required by the %s backend", s.Backend)
	case outside:
		if s.URL, s.ClusterID = c.maybeSecret(key, *given), *cmp.Or(f.Storage.ClusterID, new("")); *given == "" {
			c.failf(key, "is empty")
		}
	case given != nil || f.Storage.ClusterID != nil:
		c.failf(key, `and cluster_id belong to the backends "redis" and "postgres", not %q`, s.Backend)
	}
	setNumber(c, "storage.replicas", f.Storage.Replicas, maxReplicas, &s.Replicas)
	c.setDuration("storage.retention", f.Storage.Retention, time.Second, &s.Retention)
	setNumber(c, "storage.max_retained", f.Storage.MaxRetained, math.MaxInt32, &s.MaxRetained)
	setNumber(c, "storage.shards", f.Storage.Shards, maxShards, &s.Shards)
}

func (c *checker) pool(f file, p *Pool) {
	p.Enabled = f.Pool.Enabled
	if strings.TrimSpace(c.getenv("ENABLE_TX_POOL")) != "" {
		p.Enabled = c.flag("ENABLE_TX_POOL")
	}
	p.ClearOnRestart = c.choice("pool.on_restart", f.Pool.OnRestart, "resume", "clear") == "clear"
	c.setDuration("pool.max_age", f.Pool.MaxAge, time.Second, &p.MaxAge)
	c.setDuration("pool.reply_hold", f.Pool.ReplyHold, 0, &p.ReplyHold)
	c.setDuration("pool.reorder_window", f.Pool.ReorderWindow, 0, &p.ReorderWindow)
	c.setDuration("pool.fallback_after", f.Pool.FallbackAfter, shortestTime, &p.FallbackAfter)
	setNumber(c, "pool.max_per_wallet", f.Pool.MaxPerWallet, math.MaxInt32, &p.MaxPerWallet)
}

func (c *checker) chain(at string, table chainTable, earlier []Chain) Chain {
	chain, kind := DefaultChain(), c.choice(at+"kind", table.Kind, KindEVM, KindHedera)
	if kind == KindHedera {
		chain = DefaultHederaChain()
	}
	c.refuseOtherKind(at, kind, table)
	setNumber(c, at+"id", table.ID, math.MaxInt64, &chain.ID)
	if table.ID == nil {
		c.failf(at+"id", "is required")
	} else if slices.ContainsFunc(earlier, func(other Chain) bool { return other.ID == chain.ID }) {
		c.failf(at+"id", "chain %d is listed twice", chain.ID)
	}
	if kind == KindHedera {
		chain.Hedera = c.hedera(at, table.hederaKeys, chain.ID)
	} else {
		chain.URLs = c.urls(at+"urls", table.URLs)
	}
	if given := table.Confirmations; given != nil {
		if chain.FinalityTag = given.text; given.text != "safe" && given.text != "finalized" {
			depth, err := strconv.ParseUint(given.text, 10, 32)
			if err != nil || depth == 0 {
				c.failf(at+"confirmations", `must be a number of blocks from 1, or "safe", or "finalized"`)
			}
			chain.FinalityTag, chain.Confirmations = "", depth
		}
	}
	chain.NoMempool = kind == KindEVM && slices.Contains(arbitrumChains, chain.ID)
	if table.Mempool != nil {
		chain.NoMempool = !*table.Mempool
	}
	c.fees(at, table, &chain)
	setNumber(c, at+"max_in_flight", table.MaxInFlight, math.MaxInt32, &chain.MaxInFlight)
	setNumber(c, at+"max_backlog", table.MaxBacklog, math.MaxInt32, &chain.MaxBacklog)
	setNumber(c, at+"max_gas", table.MaxGas, math.MaxInt64, &chain.MaxGas)
	if chain.MaxGas < params.TxGas {
		c.failf(at+"max_gas", "must be at least the %d of a transfer", params.TxGas)
	}
	setNumber(c, at+"batch_size", table.BatchSize, maxBatchSize, &chain.BatchSize)
	c.setDuration(at+"gap_fill_after", table.GapFillAfter, shortestTime, &chain.GapFillAfter)
	c.setDuration(at+"rebroadcast_after", table.RebroadcastAfter, shortestTime, &chain.RebroadcastAfter)
	c.setDuration(at+"poll_interval", table.PollInterval, shortestTime, &chain.PollInterval)
	return chain
}

func (c *checker) fees(at string, table chainTable, chain *Chain) {
	chain.LegacyFees = c.choice(at+"fees", table.Fees, "auto", "legacy") == "legacy"
	c.setCeiling(at+"max_fee_per_gas", table.MaxFeePerGas, &chain.MaxFeePerGas)
	c.setCeiling(at+"max_fee", table.MaxFee, &chain.MaxFee)
	c.setCeiling(at+"max_cancel_fee_per_gas", table.MaxCancelFeePerGas, &chain.MaxCancelFeePerGas)
	if chain.CancelCeiling().Cmp(chain.MaxFeePerGas) < 0 {
		c.failf(at+"max_cancel_fee_per_gas", "is below max_fee_per_gas, so a cancel could not replace every attempt")
	}
	c.setDuration(at+"bump_after", table.BumpAfter, shortestTime, &chain.BumpAfter)
	setNumber(c, at+"bump_percent", table.BumpPercent, maxBumpPercent, &chain.BumpPercent)
}

// urls never quotes one: it may hold an API key.
func (c *checker) urls(key string, given []string) []string {
	if len(given) == 0 {
		c.failf(key, "give at least one JSON-RPC URL")
	}
	var urls []string
	for i, text := range given {
		if isSecretReference(text) {
			if text = c.secret(key, text); text == "" {
				continue
			}
		}
		if parsed, err := url.Parse(text); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			c.failf(key, "entry %d is not an http:// or https:// URL", i+1)
		}
		urls = append(urls, text)
	}
	return urls
}

// sender adds the key to its chains. It returns the zero address after a mistake in the key.
func (c *checker) sender(at string, table senderTable, chains []Chain) common.Address {
	if len(table.Chains) == 0 {
		c.failf(at+"chains", "list the ids of the chains on which this key sends")
	}
	text := c.secret(at+"key", table.Key)
	key, err := signer.Parse(text)
	if err != nil && text != "" {
		c.failf(at+"key", "%s: %s", table.Key, err)
	}
	for _, id := range table.Chains {
		i := slices.IndexFunc(chains, func(chain Chain) bool { return id > 0 && chain.ID == uint64(id) })
		switch {
		case i < 0:
			c.failf(at+"chains", "no [[chains]] table has the id %d", id)
		case key == nil:
		case slices.ContainsFunc(chains[i].Signers, func(other *signer.Local) bool { return other.Address() == key.Address() }):
			c.failf(at+"key", "%s is listed twice on chain %d", key.Address(), id)
		default:
			chains[i].Signers = append(chains[i].Signers, key)
		}
	}
	if key == nil {
		return common.Address{}
	}
	return key.Address()
}

func (c *checker) caller(at string, table callerTable, earlier []*access.Caller, senders []common.Address) *access.Caller {
	caller := &access.Caller{Name: table.Name, RequireID: table.RequireID}
	if !callerName.MatchString(table.Name) {
		c.failf(at+"name", "must be 1 to 64 letters, digits, hyphens or underscores")
	} else if slices.ContainsFunc(earlier, func(other *access.Caller) bool { return strings.EqualFold(other.Name, table.Name) }) {
		c.failf(at+"name", "caller %q is listed twice", table.Name)
	}
	caller.Role = access.Role(c.choice(at+"role", table.Role, string(access.Send), string(access.Read), string(access.Operate)))
	caller.Tokens = c.tokens(at, table, earlier)

	if len(table.Senders) == 0 {
		c.failf(at+"senders", `list the addresses that this caller may use, or ["*"]`)
	}
	for i, text := range table.Senders {
		if text == "*" {
			caller.AllSenders = true
			continue
		}
		address, err := client.ParseAddress(text)
		switch {
		case err != nil:
			c.failf(at+"senders", "entry %d: %s", i+1, err)
		// A key that could not be read may be this address's.
		case !slices.Contains(senders, common.Address(address)) && !slices.Contains(senders, common.Address{}):
			c.failf(at+"senders", "%s is not the address of any [[senders]] key", address)
		}
		caller.Senders = append(caller.Senders, common.Address(address))
	}
	return caller
}

func (c *checker) tokens(at string, table callerTable, earlier []*access.Caller) []access.Digest {
	key, references := at+"tokens", table.Tokens
	if (table.Token == nil) == (len(table.Tokens) == 0) {
		c.failf(at+"token", "give either token or tokens")
	} else if table.Token != nil {
		key, references = at+"token", []string{*table.Token}
	}
	var digests []access.Digest
	for _, reference := range references {
		token := c.secret(key, reference)
		if token == "" {
			continue
		}
		if strings.ContainsAny(token, "\r\n") {
			c.failf(key, "%s holds more than one line", reference)
		}
		digest := access.Hash(token)
		if i := slices.IndexFunc(earlier, func(other *access.Caller) bool { return slices.Contains(other.Tokens, digest) }); i >= 0 {
			c.failf(key, "caller %q has the same token", earlier[i].Name)
		}
		digests = append(digests, digest)
	}
	return digests
}
