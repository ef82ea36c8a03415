package config

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/certs"
)

type listener struct {
	Listen  *string `toml:"listen"`
	TLSCert *string `toml:"tls_cert"`
	TLSKey  *string `toml:"tls_key"`
}

type adminTable struct {
	listener
	Pprof bool `toml:"pprof"`
}

type rpcTable struct {
	listener
	CORSOrigins    *[]string `toml:"cors_origins"`
	TrustedProxies *[]string `toml:"trusted_proxies"`
	RateLimit      *int64    `toml:"rate_limit"`
	RateBurst      *int64    `toml:"rate_burst"`
	RepeatWindow   *string   `toml:"repeat_window"`
	Debug          bool      `toml:"debug"`
}

// Certificates are those of the listeners. Each is nil without TLS.
type Certificates struct{ RPC, Admin, NATS, Cluster *certs.Pair }

// Renew takes over those of next, for the listeners that have TLS in both.
func (c Certificates) Renew(next Certificates) {
	c.RPC.Renew(next.RPC)
	c.Admin.Renew(next.Admin)
	c.NATS.Renew(next.NATS)
	c.Cluster.Renew(next.Cluster)
}

type namedListener struct {
	table, address string
	tls            bool
}

func (c Config) listeners() []namedListener {
	all := []namedListener{{"rpc", c.RPCListen, c.TLS.RPC != nil}, {"admin", c.AdminListen, c.TLS.Admin != nil}}
	if c.External == nil && c.NATSListen != "" {
		all = append(all, namedListener{"nats", c.NATSListen, c.TLS.NATS != nil})
	}
	if c.Cluster != nil {
		all = append(all, namedListener{"cluster", c.Cluster.Listen, c.TLS.Cluster != nil})
	}
	return all
}

// Warnings names what is allowed, and unsafe.
func (c Config) Warnings() (warnings []string) {
	for _, l := range c.listeners() {
		if !l.tls && !IsLoopback(l.address) {
			warnings = append(warnings, fmt.Sprintf("%s.listen is %s, which is not loopback, and has no TLS, so the network can read what passes: set %[1]s.tls_cert and %[1]s.tls_key", l.table, l.address))
		}
	}
	for _, path := range c.exposed {
		warnings = append(warnings, path+" holds a secret, and every user of this host may read it: run chmod 600 on it")
	}
	for _, chain := range c.Chains {
		if chain.Confirmations == 1 && slices.Contains(publicChains, chain.ID) {
			warnings = append(warnings, fmt.Sprintf(`chain %d is public, so with confirmations = 1 a reorg can undo a payment that was called final: remove that line to wait for "finalized"`, chain.ID))
		}
		// A transfer can cost the payer about a third of this.
		const leastShare = params.Ether / 20
		if total := chain.PayerBudget.Total; total != nil && total.Cmp(new(big.Int).Mul(big.NewInt(leastShare), big.NewInt(int64(c.Storage.Shards)))) < 0 {
			warnings = append(warnings, fmt.Sprintf("chain %d: payer_budget, divided among the shards, leaves too little for most wallet transactions", chain.ID))
		}
	}
	return warnings
}

// IsLoopback takes a host, with or without a port.
func IsLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (c *checker) listeners(f file, config *Config) {
	c.setListen("rpc.listen", f.RPC.Listen, &config.RPCListen)
	c.setListen("admin.listen", f.Admin.Listen, &config.AdminListen)
	c.setListen("nats.listen", f.NATS.Listen, &config.NATSListen)
	config.Pprof = f.Admin.Pprof
	all := config.listeners()
	for i, l := range all {
		if first := slices.IndexFunc(all, func(other namedListener) bool { return other.address == l.address }); first < i && !strings.HasSuffix(l.address, ":0") {
			c.failf(l.table+".listen", "%s is also %s.listen", l.address, all[first].table)
		}
	}
	config.TLS = Certificates{
		RPC:     c.certificate("rpc.tls_", f.RPC.TLSCert, f.RPC.TLSKey, nil),
		Admin:   c.certificate("admin.tls_", f.Admin.TLSCert, f.Admin.TLSKey, nil),
		NATS:    c.certificate("nats.tls_", f.NATS.TLSCert, f.NATS.TLSKey, nil),
		Cluster: c.certificate("cluster.tls_", f.Cluster.TLSCert, f.Cluster.TLSKey, f.Cluster.TLSCA),
	}
	if (f.Cluster.TLSCert == nil) != (f.Cluster.TLSCA == nil) {
		c.failf("cluster.tls_ca", "give it with tls_cert and tls_key: members check each other's certificates")
	}
	if config.Cluster != nil {
		config.Cluster.TLS = config.TLS.Cluster
	}
}

// certificate returns nil when none of the keys is given, or after a mistake.
func (c *checker) certificate(prefix string, cert, key, authority *string) *certs.Pair {
	before := len(c.mistakes)
	if (cert == nil) != (key == nil) {
		c.failf(prefix+"cert", "give both the certificate and its key")
	}
	certPath, keyPath, authorityPath := c.file(prefix+"cert", cert), c.file(prefix+"key", key), c.file(prefix+"ca", authority)
	if len(c.mistakes) > before || certPath+authorityPath == "" {
		return nil
	}
	pair, err := certs.Load(certPath, keyPath, authorityPath)
	if err != nil {
		c.failf(prefix+"cert", "%s", err)
	}
	return pair
}

func (c *checker) endpoint(table rpcTable, e *Endpoint) {
	e.CORSOrigins = *cmp.Or(table.CORSOrigins, &e.CORSOrigins)
	for _, origin := range e.CORSOrigins {
		if parsed, err := url.Parse(origin); origin != "*" && (err != nil || parsed.Host == "" || parsed.Path != "") {
			c.failf("rpc.cors_origins", `%q is not "*" or an origin such as "https://app.example", with no path`, origin)
		}
	}
	e.Debug = table.Debug
	e.TrustedProxies = parseList(c, "rpc.trusted_proxies", table.TrustedProxies, parseNetwork)
	setNumber(c, "rpc.rate_limit", table.RateLimit, math.MaxInt32, &e.RateLimit)
	setNumber(c, "rpc.rate_burst", table.RateBurst, math.MaxInt32, &e.RateBurst)
	// A sender keeps the intents of one window in memory.
	const longestRepeatWindow = time.Hour
	if c.setDuration("rpc.repeat_window", table.RepeatWindow, 0, &e.RepeatWindow); e.RepeatWindow > longestRepeatWindow {
		c.failf("rpc.repeat_window", "must be at most %s", longestRepeatWindow)
	}
}

func parseNetwork(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().Prefix(address.Unmap().BitLen())
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, fmt.Errorf(`%q is not an address or a network such as "10.0.0.0/8"`, text)
	}
	return network, nil
}
