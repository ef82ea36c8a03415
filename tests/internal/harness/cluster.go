package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
)

// Names are those of a cluster's members.
var Names = []string{"a", "b", "c"}

// Cluster is three members whose embedded servers are joined.
type Cluster struct {
	Members []*Dispatcher
	// Store is nil for jetstream.
	Store *Server

	t testing.TB
	// routes holds the links to and from each member, and toStore each one's way to the store.
	routes  [][]*Link
	toStore []*Link
}

// ConfigureCluster prepares a cluster without starting it. With linked, its traffic passes through links that can be cut.
func ConfigureCluster(t testing.TB, store *Server, linked bool, chains ...ChainSetup) *Cluster {
	t.Helper()
	c := &Cluster{t: t, Store: store, routes: make([][]*Link, len(Names))}
	listens := []string{FreeAddress(t), FreeAddress(t), FreeAddress(t)}
	for i, name := range Names {
		var peers []string
		for j, peer := range listens {
			if j != i && linked {
				link := NewLink(t, peer)
				c.routes[i], c.routes[j], peer = append(c.routes[i], link), append(c.routes[j], link), link.Address
			}
			if j != i {
				peers = append(peers, peer)
			}
		}
		d := Configure(t, chains...)
		d.Cluster = fmt.Sprintf("node = %q\nlisten = %q\npeers = [\"%s\"]\nsecret = \"env:CLUSTER_SECRET\"\n", name, listens[i], strings.Join(peers, `", "`))
		d.Env = append(d.Env, "CLUSTER_SECRET=cluster-secret-77d0")
		if linked {
			// Or the servers would tell each other of a way around the links.
			dead := NewLink(t, listens[i])
			dead.SetCut(true)
			d.Cluster += fmt.Sprintf("advertise = %q\n", dead.Address)
		}
		if store != nil && linked {
			c.toStore = append(c.toStore, NewLink(t, store.Address))
			d.With(store.Table(c.toStore[i].Address))
		} else if store != nil {
			d.With(store.Table(store.Address))
		}
		c.Members = append(c.Members, d)
	}
	return c
}

// With adds TOML tables to every member.
func (c *Cluster) With(tables string) *Cluster {
	for _, d := range c.Members {
		d.With(tables)
	}
	return c
}

// Start starts the members that do not run, and waits until the shards are spread.
func (c *Cluster) Start() *Cluster {
	c.t.Helper()
	for _, d := range c.Members {
		if d.Process == nil || d.Exited() {
			d.Process = d.Spawn("serve")
		}
	}
	for _, d := range c.Members {
		d.AwaitReady()
	}
	c.AwaitSettled()
	return c
}

// AwaitSettled waits until every member sees every member serve some shards.
func (c *Cluster) AwaitSettled() {
	c.t.Helper()
	for _, d := range c.Members {
		asker := d.Connect()
		Eventually(c.t, "the shards are spread", func() bool {
			serving := 0
			for _, m := range Must(asker.Members(c.t.Context()))(c.t) {
				if m.State == "serving" && len(m.Shards) > 0 {
					serving++
				}
			}
			return serving == len(c.Members)
		})
		asker.Close()
	}
}

// Connect returns a client that knows every member.
func (c *Cluster) Connect() *client.Client {
	c.t.Helper()
	var urls []string
	for _, d := range c.Members {
		urls = append(urls, d.NATS)
	}
	connected := Must(client.Connect(strings.Join(urls, ","), Caller, Token))(c.t)
	c.t.Cleanup(connected.Close)
	return connected
}

// Isolate cuts a member off from its peers, or joins it again.
func (c *Cluster) Isolate(member int, cut bool) {
	for _, link := range c.routes[member] {
		link.SetCut(cut)
	}
}

// CutStore cuts a member off from Redis or PostgreSQL, or joins it again.
func (c *Cluster) CutStore(member int, cut bool) { c.toStore[member].SetCut(cut) }
