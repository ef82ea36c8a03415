package natsd

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// clusterName is also the routes' user.
	clusterName  = "dispatcher"
	probeTimeout = 2 * time.Second
)

// Cluster joins embedded servers.
type Cluster struct {
	Node   string
	Listen string
	// Advertise is the address that peers pass on for this member, where that is not Listen.
	Advertise string
	Peers     []string
	Secret    string
}

func (c *Cluster) apply(options *server.Options) (err error) {
	// A caller is served by the member that it is connected to. A queue group across
	// members would go on giving requests to one that is frozen.
	local := &server.SubjectPermission{Deny: []string{"dispatcher.v1.>"}}
	options.ServerName = c.Node
	options.Cluster = server.ClusterOpts{
		Name: clusterName, Username: clusterName, Password: c.Secret, Advertise: c.Advertise,
		Permissions: &server.RoutePermissions{Import: local, Export: local},
		// A route that has gone silent is dialled anew after five seconds.
		PingInterval: time.Second, MaxPingsOut: 4,
	}
	for _, peer := range c.Peers {
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats", Host: peer, User: url.UserPassword(clusterName, c.Secret)})
	}
	options.Cluster.Host, options.Cluster.Port, err = splitAddress(c.Listen)
	return err
}

// Peer is what a peer's route port has shown.
type Peer struct {
	Address, Node string
	// Err wraps ErrWrongSecret if the peer answers and refuses ours.
	Err error
}

// ErrWrongSecret is a peer's refusal.
var ErrWrongSecret = errors.New("refuses this member's secret: give every member the same cluster.secret")

// Probe greets each peer without joining it. The server itself would only log a refusal, and go on dialling.
func (c *Cluster) Probe(ctx context.Context) []Peer {
	peers := make([]Peer, len(c.Peers))
	var probing sync.WaitGroup
	for i, address := range c.Peers {
		probing.Go(func() {
			peers[i].Address = address
			peers[i].Node, peers[i].Err = c.greet(ctx, address)
		})
	}
	probing.Wait()
	return peers
}

// Admit returns why the member must not join these peers. One that refuses the secret is
// the odd one out if another accepts it.
func (c *Cluster) Admit(peers []Peer) (refusal error) {
	accepted := false
	for _, peer := range peers {
		switch {
		case peer.Err == nil && peer.Node == c.Node:
			return fmt.Errorf("the member at %s is already named %q: give each its own cluster.node", peer.Address, c.Node)
		case errors.Is(peer.Err, ErrWrongSecret):
			refusal = peer.Err
		}
		accepted = accepted || peer.Err == nil
	}
	if accepted {
		return nil
	}
	return refusal
}

func (c *Cluster) greet(ctx context.Context, address string) (node string, err error) {
	conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(probeTimeout)); err != nil {
		return "", err
	}
	hello, _ := json.Marshal(struct {
		User    string `json:"user"`
		Pass    string `json:"pass"`
		Cluster string `json:"cluster"`
	}{clusterName, c.Secret, clusterName})
	lines := bufio.NewScanner(conn)
	for lines.Scan() {
		switch verb, rest, _ := strings.Cut(lines.Text(), " "); {
		case verb == "INFO" && node == "":
			var info server.Info
			if json.Unmarshal([]byte(rest), &info) != nil || info.Cluster != clusterName || info.CID != 0 {
				return "", fmt.Errorf("%s is not a member's cluster.listen", address)
			}
			node = info.Name
			if _, err := fmt.Fprintf(conn, "CONNECT %s\r\nPING\r\n", hello); err != nil {
				return node, err
			}
		case verb == "PONG":
			return node, nil
		case verb == "-ERR" && strings.Contains(rest, "Authorization"):
			return node, fmt.Errorf("the member at %s %w", address, ErrWrongSecret)
		}
	}
	return node, fmt.Errorf("%s does not answer as a member does", address)
}
