package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/chain/hedera"
	"github.com/dispatcher/dispatcher/internal/natsd"
)

type loginTable struct {
	URL         *string `toml:"url"`
	Credentials *string `toml:"credentials"`
}

type natsTable struct {
	listener
	loginTable
	API         loginTable `toml:"api"`
	CA          *string    `toml:"ca"`
	Cert        *string    `toml:"cert"`
	Key         *string    `toml:"key"`
	MonitorURLs []string   `toml:"monitor_urls"`
}

type clusterTable struct {
	Node      *string  `toml:"node"`
	Listen    *string  `toml:"listen"`
	Advertise *string  `toml:"advertise"`
	Peers     []string `toml:"peers"`
	Secret    *string  `toml:"secret"`
	TLSCert   *string  `toml:"tls_cert"`
	TLSKey    *string  `toml:"tls_key"`
	TLSCA     *string  `toml:"tls_ca"`
}

var notInNodeName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

func hostNode() string {
	host, _ := os.Hostname()
	return notInNodeName.ReplaceAllString(cmp.Or(host, "dispatcher"), "-")
}

// Clustered reports whether other members may be there.
func (c Config) Clustered() bool { return c.Cluster != nil || c.External != nil }

func (c *checker) cluster(f file, config *Config) {
	table := f.Cluster
	if table.Node != nil {
		if config.Node = *table.Node; !callerName.MatchString(config.Node) {
			c.failf("cluster.node", "must be 1 to 64 letters, digits, hyphens or underscores")
		}
	}
	switch joined := table.Listen != nil || table.Advertise != nil || table.Peers != nil || table.Secret != nil || table.TLSCert != nil; {
	case joined && f.NATS.URL != nil:
		c.failf("cluster", "joins embedded servers, and nats.url replaces them: keep only cluster.node, or remove nats.url")
	case joined:
		config.Cluster = c.embeddedCluster(table, config.Node)
	}
	config.External = c.external(f.NATS)
	if config.Clustered() && config.Storage.Backend == Memory {
		c.failf("storage.backend", `"memory" cannot be shared by a cluster: use "jetstream", "redis" or "postgres"`)
	}
	if config.Clustered() && config.Pool.ClearOnRestart {
		c.failf("pool.on_restart", `"clear" would drop what other members have pending: use "resume" in a cluster`)
	}
}

func (c *checker) embeddedCluster(table clusterTable, node string) *natsd.Cluster {
	cluster := &natsd.Cluster{Node: node, Listen: "127.0.0.1:6222"}
	c.setListen("cluster.listen", table.Listen, &cluster.Listen)
	if table.Advertise != nil {
		cluster.Advertise = cluster.Listen
		c.setListen("cluster.advertise", table.Advertise, &cluster.Advertise)
	}
	for _, peer := range table.Peers {
		c.setListen("cluster.peers", &peer, new("10.0.0.2:6222"))
		if peer != cluster.Listen && peer != cluster.Advertise && !slices.Contains(cluster.Peers, peer) {
			cluster.Peers = append(cluster.Peers, peer)
		}
	}
	if len(cluster.Peers) == 0 {
		c.failf("cluster.peers", "list the other members' cluster.listen addresses")
	}
	cluster.Secret = c.password("cluster.secret", *cmp.Or(table.Secret, new("")))
	return cluster
}

func (c *checker) external(table natsTable) *natsd.External {
	if table.URL == nil {
		if table.Credentials != nil || table.API != (loginTable{}) || table.CA != nil || table.Cert != nil || table.Key != nil || table.MonitorURLs != nil {
			c.failf("nats.url", "is required by the keys that describe your own servers")
		}
		return nil
	}
	if table.listener != (listener{}) {
		c.failf("nats.listen", "is the embedded server's, as are tls_cert and tls_key, and nats.url replaces that: keep one of them")
	}
	if (table.Cert == nil) != (table.Key == nil) {
		c.failf("nats.cert", "give both cert and key")
	}
	e := &natsd.External{CA: c.file("nats.ca", table.CA), Cert: c.file("nats.cert", table.Cert), Key: c.file("nats.key", table.Key)}
	e.Login = c.login("nats.", table.loginTable, natsd.Login{})
	e.API = c.login("nats.api.", table.API, e.Login)
	if table.MonitorURLs != nil {
		e.MonitorURLs = c.urls("nats.monitor_urls", table.MonitorURLs, "http", "https")
	}
	return e
}

func (c *checker) login(at string, table loginTable, login natsd.Login) natsd.Login {
	if table.URL != nil {
		login = natsd.Login{URL: c.maybeSecret(at+"url", *table.URL)}
		for server := range strings.SplitSeq(login.URL, ",") {
			// The client's own error would quote the password.
			if parsed, err := url.Parse(strings.TrimSpace(server)); err != nil || parsed.Host == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, parsed.Scheme) {
				c.failf(at+"url", "is not one or more nats:// or tls:// URLs, with commas between them")
				break
			}
		}
	}
	login.Credentials = cmp.Or(c.file(at+"credentials", table.Credentials), login.Credentials)
	return login
}

// Settings digests the parts that the members of a cluster should share. It leaves out
// addresses of servers and providers, which may differ for good.
func (c Config) Settings() []Setting {
	store := c.Storage
	store.URL = ""
	callers := slices.SortedFunc(slices.Values(c.Callers), func(a, b *access.Caller) int { return cmp.Compare(a.Name, b.Name) })
	settings := []Setting{digest("storage", store), digest("pool", c.Pool), digest("callers", callers)}
	for _, chain := range c.Chains {
		type terms struct {
			access.Sender
			Terms
		}
		var senders []terms
		for _, s := range chain.Senders {
			senders = append(senders, terms{access.Sender{Address: s.Address(), Name: s.Name, Policy: s.Policy}, s.Terms})
		}
		slices.SortFunc(senders, func(a, b terms) int { return a.Address.Cmp(b.Address) })
		// A wallet's send is checked by one member and wrapped by another, so they must agree on who pays.
		shared := struct {
			Chain
			ReadOnly   bool               `json:",omitempty"`
			Paymasters []hedera.Paymaster `json:",omitempty"`
		}{Chain: chain}
		if h := chain.Hedera; h != nil {
			shared.ReadOnly, shared.Paymasters = h.ReadOnly, h.Paymasters
		}
		shared.Hedera, shared.URLs, shared.Senders, shared.CallsPerSecond = nil, nil, nil, 0
		settings = append(settings, digest(fmt.Sprint("chain ", chain.ID), shared), digest(fmt.Sprint("senders on chain ", chain.ID), senders))
	}
	return settings
}

func digest[T any](name string, value T) Setting {
	text, _ := json.Marshal(value) // these are plain data
	return Setting{Name: name, Digest: sha256.Sum256(text)}
}

// Setting is a part of the configuration, as a digest that the members of a cluster compare.
type Setting struct {
	Name   string
	Digest [sha256.Size]byte
}
