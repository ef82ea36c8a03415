// Package hedera simulates a Hedera network: consensus nodes that serve the SDK's gRPC services,
// and a lagging Mirror Node. It shares no code with our Hedera client, so that each checks the other.
package hedera

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

const (
	// ChainID is the chain id of a local Hedera network.
	ChainID = 298
	// PayerID is the account that pays for envelopes. Its key is devnet.Key(0) unless configured.
	PayerID = "0.0.2"
	// HollowAccountGas is the further gas of sending value to an address that has no account.
	HollowAccountGas = 554_000
)

const (
	hbar            = 100_000_000
	initialGasPrice = 71
	payerNumber     = 2
	firstNodeNumber = 3
	feeNumber       = 98
	firstUserNumber = 1001
	anyLoopbackPort = "127.0.0.1:0"
)

// Config describes a local Hedera network.
type Config struct {
	// Port 0 is a free one. Further nodes take the ports after ConsensusListen's, or free ones.
	MirrorListen, ConsensusListen string
	// Nodes is 1 when zero.
	Nodes int
	// ChainID is 298 when zero.
	ChainID uint64
	// BlockTime is 2s when zero. The mirror shows a block MirrorLag after it closes.
	Finality, MirrorLag, BlockTime time.Duration
	// Throttle is the envelopes that each node admits a second, which also sets its share of new accounts. Zero is no limit of any kind.
	Throttle float64
	// Burst is 15 seconds' worth when zero.
	Burst int
	// NoDeployer leaves out the CREATE2 deployer, as a new private network does.
	NoDeployer bool
	// NoMirrorCache makes the mirror answer each request afresh.
	NoMirrorCache bool
	// TLS makes the nodes serve self-signed certificates.
	TLS bool
	// PayerEd25519, if set, is the payer's key.
	PayerEd25519 ed25519.PublicKey
}

// Network is a running local Hedera network. Its methods are safe for concurrent use.
type Network struct {
	config    Config
	chain     *params.ChainConfig
	nodes     []*node
	mirror    *http.Server
	mirrorURL string
	cache     responseCache
	wake      chan struct{}
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu        sync.Mutex
	clock     int64
	ledger    *ledger
	payer     *entity
	collector *entity
	// otherRelay pays for the envelopes of SubmitElsewhere, which wait in elsewhere.
	otherRelay *entity
	elsewhere  *node
	gasPrice   history[int64]
	receipts   map[transactionID]*receipt
	stream     stream
	importer   importer
	faults     faults
	stats      Stats
}

// Start runs a network until Close.
func Start(config Config) (*Network, error) {
	if config.Nodes < 0 || config.Nodes > feeNumber-firstNodeNumber || config.BlockTime < 0 || config.Throttle < 0 || config.Burst < 0 {
		return nil, errors.New("local Hedera network: nodes must be 0 to 95, and block time, throttle and burst not negative")
	}
	if size := len(config.PayerEd25519); size != 0 && size != ed25519.PublicKeySize {
		return nil, fmt.Errorf("local Hedera network: the payer's Ed25519 key has %d bytes, not 32", size)
	}
	config.Nodes = cmp.Or(config.Nodes, 1)
	config.ChainID = cmp.Or(config.ChainID, ChainID)
	config.BlockTime = cmp.Or(config.BlockTime, 2*time.Second)
	ctx, stop := context.WithCancel(context.Background())
	n := &Network{
		config:   config,
		chain:    cancun(config.ChainID),
		cache:    responseCache{replies: map[string]cachedReply{}},
		wake:     make(chan struct{}, 1),
		stop:     stop,
		ledger:   newLedger(),
		receipts: map[transactionID]*receipt{},
		importer: importer{lag: config.MirrorLag, skews: map[common.Address]skew{}, stale: map[common.Address]*block{}},
		stats:    Stats{AcceptedByNode: map[string]int{}, Outcomes: map[string]int{}},
	}
	n.genesis()
	if err := n.listen(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("local Hedera network: %w", err), n.Close())
	}
	n.running.Go(func() { n.run(ctx) })
	return n, nil
}

func (n *Network) genesis() {
	at := n.stamp()
	n.gasPrice.set(at, initialGasPrice)
	n.payer = n.ledger.addNumbered(payerNumber, at)
	n.payer.key = publicKey{ecdsa: crypto.CompressPubkey(&devnet.Key(0).PublicKey)}
	if len(n.config.PayerEd25519) > 0 {
		n.payer.key = publicKey{ed25519: n.config.PayerEd25519}
	}
	n.payer.credit(at, 1_000_000*hbar)
	for i := range n.config.Nodes {
		n.ledger.addNumbered(firstNodeNumber+int64(i), at)
	}
	n.collector = n.ledger.addNumbered(feeNumber, at)
	n.otherRelay = n.ledger.addNumbered(firstUserNumber, at)
	n.otherRelay.credit(at, 1_000_000*hbar)
	n.elsewhere = &node{account: n.ledger.byNumber[firstNodeNumber]}
	for i := range devnet.FundedAccounts {
		key := devnet.Key(i).PublicKey
		account := n.ledger.ensure(crypto.PubkeyToAddress(key), at)
		account.key = publicKey{ecdsa: crypto.CompressPubkey(&key)}
		account.credit(at, 10_000*hbar)
	}
	n.ledger.addToken(at)
	if !n.config.NoDeployer {
		n.ledger.addDeployer(at)
	}
	n.stream = newStream(at)
}

func (n *Network) listen(ctx context.Context) error {
	host, portText, err := net.SplitHostPort(cmp.Or(n.config.ConsensusListen, anyLoopbackPort))
	if err != nil {
		return err
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return fmt.Errorf("the consensus port: %w", err)
	}
	for i := range n.config.Nodes {
		if err := n.startNode(ctx, firstNodeNumber+int64(i), net.JoinHostPort(host, strconv.Itoa(port))); err != nil {
			return err
		}
		if port != 0 {
			port++
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(n.config.MirrorListen, anyLoopbackPort))
	if err != nil {
		return err
	}
	n.mirrorURL = "http://" + reachable(listener).String()
	n.mirror = &http.Server{Handler: n.mirrorRoutes(), ReadHeaderTimeout: 10 * time.Second}
	n.running.Go(func() { _ = n.mirror.Serve(listener) })
	return nil
}

// reachable is where a client on this machine finds the listener.
func reachable(listener net.Listener) *net.TCPAddr {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return &address
}

// Close stops the network and frees its ports.
func (n *Network) Close() error {
	n.stop()
	for _, node := range n.nodes {
		node.server.Stop()
	}
	var err error
	if n.mirror != nil {
		err = n.mirror.Close()
	}
	n.running.Wait()
	return err
}

// MirrorURL is the Mirror Node's root, without /api/v1.
func (n *Network) MirrorURL() string { return n.mirrorURL }

// Nodes maps each consensus node's address to its account.
func (n *Network) Nodes() map[string]string {
	nodes := map[string]string{}
	for _, node := range n.nodes {
		nodes[node.address.String()] = node.account.id()
	}
	return nodes
}

// stamp returns a consensus timestamp, in nanoseconds, later than every one before it.
func (n *Network) stamp() int64 {
	n.clock = max(n.clock+1, time.Now().UnixNano())
	return n.clock
}
