// Package natsd runs the embedded NATS server, or reaches the operator's own.
//
// The server is embedded so that the dispatcher needs nothing else installed. Callers connect to the same server
// that stores signed bytes, and NATS accounts keep them apart: a subject of one account does not exist in another,
// so privacy rests on no list of forbidden subjects.
//
// The laws of the embedded server:
//
//  1. Storage, forwarding and the event log live in the internal account, which no caller can join.
//  2. Each caller has an account of its own, with the API and that caller's events.
//  3. A write is synced to disk before it is acknowledged.
//  4. A connection ends when its token is revoked.
//
// The operator's own NATS cannot be made to keep these, so External checks the first and the third.
package natsd

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/certs"
)

const (
	// maxPayload has room for the largest page of operations.
	maxPayload     = 8 << 20
	maxConnections = 10_000
	// maxSubscriptions is for each connection.
	maxSubscriptions = 10_000
	startTimeout     = 30 * time.Second
	// maxStore is no limit in effect. The server's default is a share of the disk that is free
	// at the start, which refuses writes while there is still room.
	maxStore = 1 << 50
)

// Config describes the server.
type Config struct {
	// Listen is the callers' address. When it is empty, only this process can connect.
	Listen string
	// TLS is for that listener, and may be nil.
	TLS      *certs.Pair
	StoreDir string
	// Cluster is nil for a single node.
	Cluster   *Cluster
	Directory *access.Directory
	Logger    *slog.Logger
}

// Server is the embedded NATS server, with the connections that this process has made to it.
type Server struct {
	server *server.Server
	auth   *authenticator
	log    *slog.Logger
	logger *logger

	mu    sync.Mutex
	conns []*nats.Conn
}

// Start starts the server and recovers its streams.
func Start(config Config) (*Server, error) {
	auth := &authenticator{directory: config.Directory, secret: rand.Text(), logins: map[uint64]login{}}
	options, err := serverOptions(config, auth)
	if err != nil {
		return nil, err
	}
	embedded, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("starting the NATS server: %w", err)
	}
	auth.server = embedded
	log := &logger{log: config.Logger, fatal: make(chan error, 1), noted: lru.NewCache[string, time.Time](maxNoted)}
	embedded.SetLogger(log, false, false)
	s := &Server{server: embedded, auth: auth, log: config.Logger, logger: log}
	if err = s.start(log.fatal); err == nil && config.Cluster != nil {
		err = s.serveAccounts()
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("starting the NATS server: %w", err)
	}
	return s, nil
}

func serverOptions(config Config, auth *authenticator) (*server.Options, error) {
	options := &server.Options{}
	err := declareAccounts(options, accountNames(config))
	options.NoSigs = true
	options.CustomClientAuthentication = auth
	options.TLSConfig = config.TLS.Server()
	options.MaxPayload = maxPayload
	options.MaxConn = maxConnections
	options.MaxSubs = maxSubscriptions
	options.JetStream = true
	options.DisableJetStreamBanner = true
	options.StoreDir = config.StoreDir
	options.JetStreamMaxStore = maxStore
	// The default syncs every two minutes, and loses acknowledged writes with the power.
	options.SyncAlways = true
	listen := config.Listen
	if config.Cluster != nil {
		// The server opens its routes only once it listens for clients, so a member always has that listener.
		listen = cmp.Or(listen, "127.0.0.1:0")
		err = errors.Join(err, config.Cluster.apply(options))
	}
	options.DontListen = listen == ""
	if err == nil && listen != "" {
		options.Host, options.Port, err = splitAddress(listen)
	}
	return options, err
}

func splitAddress(listen string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(listen)
	if err != nil {
		return "", 0, err
	}
	port, err = strconv.Atoi(digits)
	return host, cmp.Or(port, server.RANDOM_PORT), err
}

func (s *Server) start(fatal <-chan error) error {
	s.server.Start()
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		select {
		case err := <-fatal:
			return err
		default:
		}
		if s.server.ReadyForConnections(100 * time.Millisecond) {
			return nil
		}
	}
	return errors.New("it did not become ready")
}

// URL is where callers connect.
func (s *Server) URL() string { return s.server.ClientURL() }

// Leads reports whether this server is the leader of one of the store's streams.
func (s *Server) Leads(stream string) bool {
	return s.server.JetStreamIsStreamLeader(internalAccount, stream)
}

// StoppedWriting reports whether a failed write has put a stream, or all of JetStream, out of
// service. The server never tries again, so it must be replaced by a new one.
func (s *Server) StoppedWriting() bool {
	return s.logger.writeFailed.Load() || !s.server.JetStreamEnabled()
}

// ConnectInternal returns a connection to the account of storage and forwarding.
func (s *Server) ConnectInternal() (*nats.Conn, error) { return s.connect(internalAccount) }

// ConnectFor returns the dispatcher's own connection to a caller's account.
func (s *Server) ConnectFor(caller string) (*nats.Conn, error) {
	if err := s.openAccount(callerAccount(caller)); err != nil {
		return nil, err
	}
	return s.connect(callerAccount(caller))
}

func (s *Server) connect(account string) (*nats.Conn, error) {
	conn, err := nats.Connect("", append(connectOptions(s.log), nats.InProcessServer(s.server), nats.UserInfo(account, s.auth.secret))...)
	if err != nil {
		return nil, fmt.Errorf("connecting to account %s: %w", account, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = append(s.conns, conn)
	return conn, nil
}

// Close closes the connections that it made, and stops the server.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.server.Shutdown()
	s.server.WaitForShutdown()
}
