package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/net/netutil"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/admin"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsapi"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/metrics"
	"github.com/dispatcher/dispatcher/rpcgate"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	maxHTTPConnections = 10_000
	httpReadTimeout    = 30 * time.Second
	httpWriteTimeout   = 2 * time.Minute
	drainTimeout       = 5 * time.Second
)

// service is a running dispatcher.
type service struct {
	settings                  config.Config
	directory                 *access.Directory
	rpcURL, natsURL, adminURL string
	admin                     *admin.Handler
	failed                    chan error
	// closers run in reverse order.
	closers []func() error
}

func startService(ctx context.Context, settings config.Config) (*service, error) {
	s := &service{settings: settings, directory: settings.Directory(), admin: admin.New(), failed: make(chan error, 1)}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// wait stops the service when ctx ends or a listener fails.
func (s *service) wait(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
	case err = <-s.failed:
	}
	return errors.Join(err, s.close())
}

func (s *service) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (s *service) onClose(closer func()) {
	s.closers = append(s.closers, func() error { closer(); return nil })
}

func (s *service) start(ctx context.Context) error {
	folder, err := openDataFolder(s.settings)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, folder.release)
	if s.adminURL, err = s.listen(ctx, "admin", s.settings.AdminListen, s.admin); err != nil {
		return err
	}
	server, err := natsd.Start(natsd.Config{Listen: s.settings.NATSListen, StoreDir: folder.path, Directory: s.directory, Logger: slog.Default()})
	if err != nil {
		return err
	}
	s.onClose(server.Close)
	if s.settings.NATSListen != "" {
		s.natsURL = server.URL()
	}
	conn, err := server.ConnectInternal()
	if err != nil {
		return err
	}
	store, err := openStore(ctx, s.settings, conn)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, store.Close)
	chains, err := s.connectChains(ctx, store)
	if err != nil {
		return err
	}

	// Storage has a connection of its own, so that a flood of requests cannot delay a commit.
	if conn, err = server.ConnectInternal(); err != nil {
		return err
	}
	name := memberName()
	router := actors.NewRouter(conn, name)
	api := &natsapi.API{Router: router, Directory: s.directory, Member: name, ChainKinds: map[uint64]string{}, Logger: slog.Default()}
	for _, c := range s.settings.Chains {
		api.ChainKinds[c.ID] = c.Kind()
	}
	events, err := s.serveCallers(ctx, server, api)
	if err != nil {
		return err
	}
	member, err := actors.Start(ctx, actors.Config{
		Name: name, Conn: conn, Storage: store, MaxRetained: s.settings.Storage.MaxRetained, ClearPool: s.settings.Pool.ClearOnRestart,
		Chains: actorChains(s.settings, chains), Events: events, Logger: slog.Default(),
	})
	if err != nil {
		return err
	}
	s.onClose(member.Close)
	return s.serveHTTP(ctx, member, router, chains)
}

func (s *service) connectChains(ctx context.Context, store storage.Storage) ([]connection, error) {
	stored, err := store.Chains(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkStoredChains(s.settings, stored); err != nil {
		return nil, err
	}
	chains, err := newChains(s.settings, store.BindChain)
	if err != nil {
		return nil, err
	}
	for _, c := range chains {
		s.onClose(c.Close)
	}
	// A provider that does not answer now is checked by the watcher when it does.
	for i, probes := range probeChains(ctx, chains, startProbeTimeout) {
		for _, probe := range probes {
			if errors.Is(probe.Err, chain.ErrWrongChain) || errors.Is(probe.Err, chain.ErrWrongPayer) {
				return nil, probe.Err
			}
			if probe.Err != nil {
				slog.Warn("a check of the chain failed", "chain", s.settings.Chains[i].ID, "error", probe.Err)
			}
		}
	}
	return chains, nil
}

// serveCallers puts the API and an event stream into each caller's account.
func (s *service) serveCallers(ctx context.Context, server *natsd.Server, api *natsapi.API) (*natsapi.Events, error) {
	store := s.settings.Storage
	// An operation has two events unless a reorg adds more.
	events := &natsapi.Events{Retention: store.Retention, MaxEvents: 3 * int64(store.MaxRetained), InMemory: store.Backend == config.Memory}
	requests, end := context.WithCancel(context.WithoutCancel(ctx))
	s.onClose(end)
	for _, caller := range s.settings.Callers {
		conn, err := server.ConnectFor(caller.Name)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(events.Add(ctx, caller, conn), api.Serve(requests, conn)); err != nil {
			return nil, err
		}
	}
	return events, nil
}

func (s *service) serveHTTP(ctx context.Context, member *actors.Member, router *actors.Router, chains []connection) (err error) {
	gate := rpcgate.Config{
		Router: router, Directory: s.directory, Logger: slog.Default(),
		Pool: s.settings.Pool.Enabled, ReplyHold: s.settings.Pool.ReplyHold, FallbackAfter: s.settings.Pool.FallbackAfter,
	}
	var ids []uint64
	for i, chain := range s.settings.Chains {
		gate.Chains = append(gate.Chains, rpcgate.Chain{ID: chain.ID, Upstream: chains[i]})
		ids = append(ids, chain.ID)
	}
	collector := metrics.New(ids, func() []metrics.Sender { return admin.Senders(member) })
	gate.OnFallback = collector.CountFallback
	if s.rpcURL, err = s.listen(ctx, "rpc", s.settings.RPCListen, rpcgate.New(gate)); err != nil {
		return err
	}
	s.admin.Started(member, collector)
	return nil
}

func (s *service) listen(ctx context.Context, name, address string, handler http.Handler) (url string, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return "", fmt.Errorf("opening the %s listener: %w", name, err)
	}
	server := &http.Server{Handler: handler, ReadTimeout: httpReadTimeout, WriteTimeout: httpWriteTimeout, IdleTimeout: httpWriteTimeout}
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxHTTPConnections)); !errors.Is(err, http.ErrServerClosed) {
			select {
			case s.failed <- fmt.Errorf("the %s listener failed: %w", name, err):
			default:
			}
		}
	}()
	s.closers = append(s.closers, func() error {
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if server.Shutdown(drain) != nil {
			return server.Close()
		}
		return nil
	})
	return "http://" + listener.Addr().String(), nil
}

// memberName is the host's name, as one NATS subject token.
func memberName() string {
	host, _ := os.Hostname()
	return regexp.MustCompile(`[^A-Za-z0-9_-]`).ReplaceAllString(cmp.Or(host, "dispatcher"), "-")
}
