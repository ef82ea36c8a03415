// Package natsd runs the embedded NATS server.
//
// Storage and forwarding live in one account that no caller can join. Each caller has an
// account of its own, in which the dispatcher serves the API and keeps that caller's
// events, so nothing is shared between callers.
package natsd

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/access"
)

const (
	internalAccount = "dispatcher"
	// maxPayload holds the largest page of operations.
	maxPayload     = 8 << 20
	maxConnections = 10_000
	// maxConsumers is for each caller.
	maxConsumers = 1000
	startTimeout = 30 * time.Second
	// maxStore is no limit in effect. The server's default is a share of the disk that is free
	// at the start, which refuses writes while there is still room.
	maxStore = 1 << 50
)

// Config describes the server.
type Config struct {
	// Listen is the callers' address. When it is empty, only this process can connect.
	Listen    string
	StoreDir  string
	Directory *access.Directory
	Logger    *slog.Logger
}

// Server is a running NATS server.
type Server struct {
	server *server.Server
	auth   *authenticator
	log    *slog.Logger

	mu    sync.Mutex
	conns []*nats.Conn
}

func callerAccount(name string) string { return "caller-" + name }

// Start starts the server and recovers its streams.
func Start(config Config) (*Server, error) {
	auth := &authenticator{directory: config.Directory, secret: rand.Text()}
	options := &server.Options{
		NoSigs: true, DontListen: config.Listen == "", MaxPayload: maxPayload, MaxConn: maxConnections,
		JetStream: true, StoreDir: config.StoreDir, JetStreamMaxStore: maxStore, DisableJetStreamBanner: true,
		// The default syncs every two minutes, and loses acknowledged writes with the power.
		SyncAlways:                 true,
		CustomClientAuthentication: auth,
		Accounts:                   []*server.Account{server.NewAccount(internalAccount)},
	}
	for _, caller := range config.Directory.Callers() {
		options.Accounts = append(options.Accounts, server.NewAccount(callerAccount(caller.Name)))
	}
	if err := setAddress(options, config.Listen); err != nil {
		return nil, err
	}
	embedded, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("starting the NATS server: %w", err)
	}
	auth.server = embedded
	log := &logger{log: config.Logger, fatal: make(chan error, 1)}
	embedded.SetLogger(log, false, false)
	s := &Server{server: embedded, auth: auth, log: config.Logger}
	if err := s.start(options.Accounts, log.fatal); err != nil {
		s.Close()
		return nil, fmt.Errorf("starting the NATS server: %w", err)
	}
	return s, nil
}

func setAddress(options *server.Options, listen string) error {
	if listen == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return err
	}
	options.Host = host
	if options.Port, err = strconv.Atoi(port); options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	return err
}

func (s *Server) start(accounts []*server.Account, fatal <-chan error) error {
	s.server.Start()
	select {
	case err := <-fatal:
		return err
	default:
	}
	if !s.server.ReadyForConnections(startTimeout) {
		return errors.New("it did not become ready")
	}
	limits := map[string]server.JetStreamAccountLimits{"": {
		MaxMemory: -1, MaxStore: -1, MaxStreams: -1, MaxConsumers: maxConsumers, MaxAckPending: -1, MemoryMaxStreamBytes: -1, StoreMaxStreamBytes: -1,
	}}
	for _, declared := range accounts {
		account, err := s.server.LookupAccount(declared.Name)
		if err != nil {
			return err
		}
		if account == s.server.SystemAccount() {
			continue
		}
		if err := account.EnableJetStream(limits, nil); err != nil {
			return fmt.Errorf("account %s: %w", declared.Name, err)
		}
	}
	return nil
}

// URL is where callers connect.
func (s *Server) URL() string { return s.server.ClientURL() }

// ConnectInternal returns a connection to the account of storage and forwarding.
func (s *Server) ConnectInternal() (*nats.Conn, error) { return s.connect(internalAccount) }

// ConnectFor returns the dispatcher's own connection to a caller's account.
func (s *Server) ConnectFor(caller string) (*nats.Conn, error) {
	return s.connect(callerAccount(caller))
}

func (s *Server) connect(account string) (*nats.Conn, error) {
	conn, err := nats.Connect("", nats.InProcessServer(s.server), nats.UserInfo(account, s.auth.secret),
		nats.CustomInboxPrefix(ownInbox), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			s.log.Warn("a NATS connection of the dispatcher reported an error", "account", account, "error", err)
		}))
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

// logger passes on warnings and errors. Traces, which hold message bodies, are never on.
type logger struct {
	log   *slog.Logger
	fatal chan error
}

func (l *logger) Noticef(string, ...any) {}
func (l *logger) Debugf(string, ...any)  {}
func (l *logger) Tracef(string, ...any)  {}

func (l *logger) Warnf(format string, args ...any) {
	l.log.Warn("NATS: " + fmt.Sprintf(format, args...))
}

func (l *logger) Errorf(format string, args ...any) {
	l.log.Error("NATS: " + fmt.Sprintf(format, args...))
}

func (l *logger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}
