package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/sealed"
)

const (
	maxShards    = 1024
	maxReplicas  = 5
	shortestTime = 10 * time.Millisecond
)

// callerName is also the name of a NATS account, and so of a folder.
var callerName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Load reads a file, its secrets and ENABLE_TX_POOL. The error lists every mistake, each with its line.
func Load(path string) (Config, error) {
	text, err := ReadText(path)
	if err != nil {
		return Config{}, err
	}
	f, unknownKeys, err := decode(path, text)
	if err != nil {
		return Config{}, err
	}
	c := &checker{path: path, lines: keyLines(text), getenv: os.Getenv, mistakes: unknownKeys}
	config := c.check(f)
	if config.File, err = filepath.Abs(path); err != nil {
		return Config{}, err
	}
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
	c.endpoint(f.RPC, &config.Endpoint)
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
	// A key that could not be read would be missed by every table that names it.
	if !slices.Contains(senders, common.Address{}) {
		c.topUps(f.Senders, senders, config.Chains)
		for i, table := range f.Groups {
			c.group(fmt.Sprintf("groups.%d.", i), table, f.Groups[:i], config.Chains)
		}
	}
	for i, table := range f.Callers {
		at := fmt.Sprintf("callers.%d.", i)
		caller := c.caller(at, table, config.Callers, senders, config.Chains, f.Groups)
		used := slices.DeleteFunc(slices.Clone(config.Chains), func(chain Chain) bool {
			return !slices.ContainsFunc(chain.Senders, func(s Sender) bool { return caller.Sees(s.Address()) }) &&
				!slices.ContainsFunc(chain.Groups, func(g access.Group) bool { return slices.Contains(caller.Groups, g.Name) })
		})
		caller.Policy = c.policy(at+"policy.", table.Policy, config.Chains, used)
		caller.Policy.RequireID = caller.Policy.RequireID || table.RequireID
		config.Callers = append(config.Callers, caller)
	}
	config.Unsafe, config.exposed = f.Unsafe, c.exposed
	return config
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
	if given := f.Storage.EncryptionKey; given != nil {
		s.Keys.Current = c.encryptionKey("storage.encryption_key", *given)
	}
	for _, reference := range f.Storage.DecryptionKeys {
		s.Keys.Others = append(s.Keys.Others, c.encryptionKey("storage.decryption_keys", reference))
	}
}

func (c *checker) encryptionKey(key, reference string) *sealed.Key {
	text := c.secret(key, reference)
	parsed, err := sealed.ParseKey(text)
	if err != nil && text != "" {
		c.failf(key, "%s: %s", reference, err)
	}
	return parsed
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
	setNumber(c, "pool.max_total", f.Pool.MaxTotal, math.MaxInt32, &p.MaxTotal)
	setNumber(c, "pool.max_wallets", f.Pool.MaxWallets, math.MaxInt32, &p.MaxWallets)
}

func (c *checker) caller(at string, table callerTable, earlier []*access.Caller, senders []common.Address, chains []Chain, groups []groupTable) *access.Caller {
	caller := &access.Caller{Name: table.Name}
	if !callerName.MatchString(table.Name) {
		c.failf(at+"name", "must be 1 to 64 letters, digits, hyphens or underscores")
	} else if slices.ContainsFunc(earlier, func(other *access.Caller) bool { return strings.EqualFold(other.Name, table.Name) }) {
		c.failf(at+"name", "caller %q is listed twice", table.Name)
	}
	caller.Role = access.Role(c.choice(at+"role", table.Role, string(access.Send), string(access.Read), string(access.Operate)))
	caller.Tokens = c.tokens(at, table, earlier)
	caller.Webhooks = c.webhooks(at, table.Webhooks)

	if len(table.Senders) == 0 {
		c.failf(at+"senders", `list the addresses or names that this caller may use, or ["*"]`)
	}
	for i, text := range table.Senders {
		if text == "*" {
			caller.AllSenders = true
			continue
		}
		if hasGroup(groups, text) {
			caller.Groups = append(caller.Groups, strings.ToLower(text))
			continue
		}
		if access.IsSenderName(text) {
			address, known := addressNamed(chains, text)
			if !known && !slices.Contains(senders, common.Address{}) {
				c.failf(at+"senders", "entry %d is not the name of any [[senders]] or [[groups]] table", i+1)
			}
			caller.Senders = append(caller.Senders, address)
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
		token := c.password(key, reference)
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
