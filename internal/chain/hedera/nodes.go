package hedera

import (
	"context"
	"crypto/sha512"
	"crypto/tls"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	hiero "github.com/hiero-ledger/hiero-sdk-go/v2/sdk"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	nodeTimeout = 5 * time.Second
	// A node is benched after two failures in a row, for a time that doubles with each further one.
	failuresUntilBenched = 2

	// maxWalletsAtDoor is how many wallets offer an envelope to one node at once.
	maxWalletsAtDoor = 4
	// contendedRate is what wallets get of a node's 12 or so a second, until contentionMemory after a configured sender found it busy.
	contendedRate, contentionMemory = 3, 2 * time.Second
)

var benchTimes = retry.Schedule{First: 5 * time.Second, Longest: 5 * time.Minute}

// endpoint is how a node is reached. Without a certHash the connection is plaintext.
type endpoint struct {
	account, address, certHash string
}

// node is one consensus node. We call the generated clients, because the SDK's own calls
// cannot be cancelled, resend on their own, and panic on a status that they do not know.
type node struct {
	endpoint
	id        hiero.AccountID
	conn      *grpc.ClientConn
	contracts services.SmartContractServiceClient
	accounts  services.CryptoServiceClient

	door         anonymous.Turns
	walletsShare *rate.Limiter
	// These are in Unix nanoseconds.
	contendedUntil, refusedCreationAt atomic.Int64
	// waiting counts the configured senders that it has turned away as busy, and that will ask again.
	waiting atomic.Int64

	mu           sync.Mutex
	failures     int
	benchedUntil time.Time
}

func dial(at endpoint) (*node, error) {
	id, err := parseAccount(at.account)
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if at.certHash != "" {
		// Nodes sign their own certificates, so the address book's hash takes the place of an authority.
		transport = credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: at.verify})
	}
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = benchTimes.First
	// Replies are small, and a window that adapts would cost a ping for each.
	conn, err := grpc.NewClient("passthrough:///"+at.address, grpc.WithTransportCredentials(transport), grpc.WithStaticConnWindowSize(1<<20),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: nodeTimeout}))
	if err != nil {
		return nil, err
	}
	return &node{
		endpoint: at, id: id, conn: conn, contracts: services.NewSmartContractServiceClient(conn), accounts: services.NewCryptoServiceClient(conn),
		door: make(anonymous.Turns, maxWalletsAtDoor), walletsShare: rate.NewLimiter(contendedRate, 1),
	}, nil
}

// verify pins the first certificate, the only one whose key the peer has proved that it holds.
func (at endpoint) verify(state tls.ConnectionState) error {
	sum := sha512.Sum384(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: state.PeerCertificates[0].Raw}))
	digits := hex.EncodeToString(sum[:])
	// The address book holds the hash as hex text, and some mirrors give that text in hex again.
	if pinned := strings.TrimPrefix(strings.ToLower(at.certHash), "0x"); pinned != digits && pinned != hex.EncodeToString([]byte(digits)) {
		return fmt.Errorf("the certificate of node %s is not the one in the address book", at.account)
	}
	return nil
}

func (n *node) record(answered bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case answered:
		n.failures, n.benchedUntil = 0, time.Time{}
	case time.Now().Before(n.benchedUntil):
		// Calls that were under way together count as one failure.
	default:
		if n.failures++; n.failures >= failuresUntilBenched {
			n.benchedUntil = time.Now().Add(benchTimes.After(n.failures - failuresUntilBenched + 1))
		}
	}
}

func (n *node) healthy() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !time.Now().Before(n.benchedUntil)
}

// ask makes one call. It notes a failure; its caller notes an answer, which may itself say that the node is unwell.
func ask[Request, Reply any](ctx context.Context, n *node, method func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request) (Reply, error) {
	limited, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	reply, err := method(limited, request)
	if err != nil {
		if ctx.Err() == nil {
			n.record(false)
		}
		err = fmt.Errorf("node %s: %w", n.account, err)
	}
	return reply, err
}

// network is the set of nodes in use.
type network struct {
	mu    sync.Mutex
	nodes []*node
	turn  int
}

var errNoNodes = errors.New("no consensus node is known yet")

// update keeps the connections and the health of the nodes that have not changed.
func (w *network) update(endpoints []endpoint) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := map[endpoint]*node{}
	for _, n := range w.nodes {
		old[n.endpoint] = n
	}
	var nodes []*node
	for _, at := range endpoints {
		n := old[at]
		if n == nil {
			var err error
			if n, err = dial(at); err != nil {
				return fmt.Errorf("node %s at %s: %w", at.account, at.address, err)
			}
		}
		delete(old, at)
		nodes = append(nodes, n)
	}
	w.nodes = nodes
	var err error
	for n := range maps.Values(old) {
		err = errors.Join(err, n.conn.Close())
	}
	return err
}

// usable returns the healthy nodes, or all when none is.
func (w *network) usable() []*node {
	w.mu.Lock()
	defer w.mu.Unlock()
	if healthy := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return !n.healthy() }); len(healthy) > 0 {
		return healthy
	}
	return w.nodes
}

// find returns nil for a node that is unknown, or benched while others are not.
func (w *network) find(account string) *node {
	usable := w.usable()
	if i := slices.IndexFunc(usable, func(n *node) bool { return n.account == account }); i >= 0 {
		return usable[i]
	}
	return nil
}

// choose returns the preferred node if it is usable, and otherwise each node in turn, since each has its own throttle.
func (w *network) choose(preferred string) (*node, error) {
	if n := w.find(preferred); n != nil {
		return n, nil
	}
	usable := w.usable()
	if len(usable) == 0 {
		return nil, errNoNodes
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.turn++
	return usable[w.turn%len(usable)], nil
}
