package natsd

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/dispatcher/dispatcher/internal/certs"
)

const (
	// clusterName is also the routes' user.
	clusterName  = "dispatcher"
	probeTimeout = 2 * time.Second
)

// Cluster says how this member's embedded server is joined to the others. NATS calls such a connection a route.
type Cluster struct {
	Node   string
	Listen string
	// Advertise is the address that peers pass on for this member, where that is not Listen.
	Advertise string
	Peers     []string
	Secret    string
	// TLS is nil for plain routes.
	TLS *certs.Pair
}

// Equal takes nil for a single node, and compares no certificates.
func (c *Cluster) Equal(other *Cluster) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.Node == other.Node && c.Listen == other.Listen && c.Advertise == other.Advertise && slices.Equal(c.Peers, other.Peers) &&
		c.Secret == other.Secret && (c.TLS == nil) == (other.TLS == nil)
}

func (c *Cluster) apply(options *server.Options) (err error) {
	// A caller is served by the member that it is connected to. A queue group across
	// members would go on giving requests to one that is frozen.
	local := &server.SubjectPermission{Deny: []string{"dispatcher.v1.>"}}
	options.ServerName = c.Node
	options.Cluster = server.ClusterOpts{
		Name: clusterName, Username: clusterName, Password: c.Secret, Advertise: c.Advertise, TLSConfig: c.TLS.Server(),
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

// ErrWrongSecret means that a peer has refused this member's secret.
var ErrWrongSecret = errors.New("refuses this member's secret: give every member the same cluster.secret")

// ErrWrongTLS means that only one of two members has TLS on its routes. That shows before the secret is sent.
var ErrWrongTLS = errors.New("differs in whether its routes have TLS: give every member cluster.tls_cert, or none")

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

// Admit returns why the member must not join these peers. If one peer accepts this member,
// then another that refuses it is the one that is set up wrongly, and is no reason.
func (c *Cluster) Admit(peers []Peer) (refusal error) {
	accepted := false
	for _, peer := range peers {
		switch {
		case peer.Err == nil && peer.Node == c.Node:
			return fmt.Errorf("the member at %s is already named %q: give each its own cluster.node", peer.Address, c.Node)
		case errors.Is(peer.Err, ErrWrongSecret), errors.Is(peer.Err, ErrWrongTLS):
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
	conn, err := dial(ctx, address, c.TLS)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return "", fmt.Errorf("the member at %s %w", address, ErrWrongTLS)
	}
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
	// A route with TLS says nothing before the handshake.
	if node == "" && c.TLS == nil {
		again, err := dial(ctx, address, &certs.Pair{})
		if _, secured := errors.AsType[*tls.CertificateVerificationError](err); secured || (err == nil && again.Close() == nil) {
			return "", fmt.Errorf("the member at %s %w", address, ErrWrongTLS)
		}
	}
	if err := lines.Err(); err != nil {
		return node, fmt.Errorf("%s does not answer as a member does: %w", address, err)
	}
	return node, fmt.Errorf("%s does not answer as a member does", address)
}

func dial(ctx context.Context, address string, certificate *certs.Pair) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: probeTimeout}
	if certificate == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: certificate.Client()}).DialContext(ctx, "tcp", address)
}
