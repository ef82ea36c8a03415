package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/admin"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsapi"
	"github.com/dispatcher/dispatcher/internal/sealed"
	"github.com/dispatcher/dispatcher/metrics"
	"github.com/dispatcher/dispatcher/rpcgate"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
)

const drainTimeout = 5 * time.Second

// service is a running dispatcher.
type service struct {
	node

	rpcURL, natsURL, adminURL string
	admin                     *admin.Handler
	member                    *actors.Member
	accounts                  *callerAccounts
	api                       *natsapi.API
	// requests ends those of the API.
	requests context.Context
	// chains is in the order of the configuration.
	chains atomic.Pointer[[]connection]
	bind   chain.Binder
	failed chan error
	// resumed is set after a failure of the disk. Nobody asked for that start, so it keeps the wallets' pool.
	resumed bool
}

func startService(ctx context.Context, settings config.Config, resumed bool) (*service, error) {
	s := &service{node: node{settings: settings}, admin: admin.New(), failed: make(chan error, 1), resumed: resumed}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// fail has wait stop the service, and return the first such error.
func (s *service) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// wait reloads at each hangup, and stops the service when ctx ends or it fails.
func (s *service) wait(ctx context.Context, hangups <-chan os.Signal, load func() (config.Config, error)) (err error) {
	for ctx.Err() == nil && err == nil {
		select {
		case <-ctx.Done():
		case err = <-s.failed:
		case <-hangups:
			s.reload(ctx, load)
		}
	}
	// The entrances stay open meanwhile, and forward to the new owners.
	handOver, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	s.admin.Stopping()
	s.member.HandOver(handOver)
	return errors.Join(err, s.close())
}

func (s *service) start(ctx context.Context) (err error) {
	logWarnings(s.settings.Warnings())
	if err := s.openWritableFolder(); err != nil {
		return err
	}
	s.folder.makePrivate()
	if s.settings.Pprof {
		s.admin.ShowProfiles()
	}
	if s.adminURL, err = s.listen(ctx, "admin", s.settings.AdminListen, s.settings.TLS.Admin, s.admin); err != nil {
		return err
	}
	if err := s.openNATS(ctx, s.settings.NATSListen); err != nil {
		return err
	}
	if s.server != nil && s.settings.NATSListen != "" {
		s.natsURL = s.server.URL()
	}
	member := actors.Config{
		Name: s.settings.Node, Clustered: s.settings.Clustered(), Settings: s.settings.Settings(), WitnessFile: filepath.Join(s.folder.path, "acknowledged"),
		Retention: s.settings.Storage.Retention, MaxRetained: s.settings.Storage.MaxRetained, Logger: slog.Default(),
		MaxWallets: s.settings.Pool.MaxWallets, MaxPooled: s.settings.Pool.MaxTotal, ClearPool: s.settings.Pool.ClearOnRestart && !s.resumed,
	}
	if member.Cluster, err = s.clusterID(ctx); err != nil {
		return err
	}
	stored, err := s.vetStore(ctx, member.Cluster)
	if err != nil {
		return err
	}
	store, err := s.openStore(ctx)
	if err == nil {
		member.Storage, err = sealed.Wrap(ctx, store, s.settings.Storage.Keys)
	}
	if err != nil {
		return err
	}
	s.bind = binder(stored, func(ctx context.Context, seen storage.Chain) (storage.Chain, error) {
		return storage.BindChain(ctx, member.Storage, seen)
	})
	chains, err := connectChains(ctx, s.settings.Chains, s.bind, true)
	if err != nil {
		return err
	}
	s.chains.Store(&chains)
	s.onClose(func() { closeChains(*s.chains.Load()) })
	s.accounts = newCallerAccounts(&s.node)
	if err := s.accounts.open(ctx, s.settings.Callers); err != nil {
		return err
	}
	s.accounts.publishTo(s.settings.Callers)
	collector := s.newCollector()
	member.Chains, member.Events, member.Meter = actorChains(s.settings, chains), s.accounts.events, collector
	if member.Conn, err = s.connectInternal(); err != nil {
		return err
	}
	if s.member, err = actors.Start(ctx, member); err != nil {
		return err
	}
	s.onClose(s.member.Close)
	if s.settings.Storage.Backend == config.JetStream {
		s.serveBackups(ctx, member.Storage)
		if s.settings.Cluster != nil {
			s.admin.ShowJournalLeader(func() bool { return s.server.Leads(jetstream.JournalStream) })
		}
	}
	if err := s.serveCallers(ctx); err != nil {
		return err
	}
	return s.serveHTTP(ctx, collector)
}

// vetStore refuses a store that is not this member's to use or is not safe, before anything in it changes.
func (s *service) vetStore(ctx context.Context, cluster string) ([]storage.Chain, error) {
	if err := s.awaitRestore(ctx); err != nil {
		return nil, err
	}
	found, err := s.inspectStore(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.vetSetUp(ctx, s.settings, found); err != nil {
		return nil, err
	}
	return found.Manifest.Chains, checkManifest(s.settings, found.Manifest, cluster)
}

func (s *service) serveCallers(ctx context.Context) error {
	s.api = &natsapi.API{
		Router: s.member.Router(), Directory: s.directory, Retention: s.settings.Storage.Retention, Logger: slog.Default(),
		ChainKinds: map[uint64]string{}, Chains: map[uint64]natsapi.Reader{},
	}
	for i, c := range s.settings.Chains {
		s.api.ChainKinds[c.ID], s.api.Chains[c.ID] = c.Kind(), upstream{&s.chains, i}
	}
	s.admin.ShowPage(admin.Page{API: s.api, Open: s.settings.Dev, Chains: s.health})
	requests, end := context.WithCancel(context.WithoutCancel(ctx))
	s.requests = requests
	s.onClose(func() { s.api.Drain(end) })
	return s.accounts.serve(requests, s.api)
}

// newCollector must not be scraped until the member has started.
func (s *service) newCollector() *metrics.Metrics {
	var ids []uint64
	for _, c := range s.settings.Chains {
		ids = append(ids, c.ID)
	}
	return metrics.New(ids, func() metrics.Snapshot { return admin.Snapshot(s.member, s.health()) })
}

func (s *service) serveHTTP(ctx context.Context, collector *metrics.Metrics) (err error) {
	member, endpoint := s.member, s.settings.Endpoint
	gate := rpcgate.Config{
		Router: member.Router(), Directory: s.directory, Origins: endpoint.CORSOrigins, Logger: slog.Default(),
		Proxies: endpoint.TrustedProxies, RateLimit: endpoint.RateLimit, RateBurst: endpoint.RateBurst, RepeatWindow: endpoint.RepeatWindow,
		Pool: s.settings.Pool.Enabled, ReplyHold: s.settings.Pool.ReplyHold, FallbackAfter: s.settings.Pool.FallbackAfter,
	}
	for i, chain := range s.settings.Chains {
		gate.Chains = append(gate.Chains, rpcgate.Chain{ID: chain.ID, Upstream: upstream{&s.chains, i}, HasPayer: chain.Hedera != nil})
	}
	gate.OnFallback, gate.Ready, gate.Debug = collector.CountFallback, member.Ready, endpoint.Debug
	handler := rpcgate.New(gate)
	s.onClose(func() {
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		handler.Drain(drain)
	})
	if s.rpcURL, err = s.listen(ctx, "rpc", s.settings.RPCListen, s.settings.TLS.RPC, handler); err != nil {
		return err
	}
	s.admin.Started(member, collector)
	return nil
}
