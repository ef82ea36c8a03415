package daemon

import (
	"context"
	"log/slog"

	"github.com/dispatcher/dispatcher/internal/api/console"
	httpapi "github.com/dispatcher/dispatcher/internal/api/http"
	natsapi "github.com/dispatcher/dispatcher/internal/api/nats"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/metrics"
	"github.com/dispatcher/dispatcher/rpcgate"
)

// entrances is what the process keeps of its ways in. Each is given the service, and nothing that lies behind it.
type entrances struct {
	service  *service.Service
	renderer service.Renderer
	api      *natsapi.API
	// requests ends those of the API.
	requests context.Context
	// collector is made before the member, and so before the service that counts its fallbacks there.
	collector *metrics.Metrics
}

func (s *process) newService() *service.Service {
	chains := map[uint64]service.Chain{}
	for i, c := range s.settings.Chains {
		chains[c.ID] = service.Chain{Kind: c.Kind(), Node: upstream{&s.chains, i}, HasPayer: c.Hedera != nil}
	}
	return service.New(service.Config{
		Router: s.member.Router(), Directory: s.directory, Chains: chains, Renderer: &s.renderer, Events: s.accounts.log, Logger: slog.Default(),
		Retention: s.settings.Storage.Retention, RepeatWindow: s.settings.Endpoint.RepeatWindow,
		Pool: s.settings.Pool.Enabled, FallbackAfter: s.settings.Pool.FallbackAfter, OnFallback: s.collector.CountFallback,
		// Outside dev a reverse proxy could make every client look local.
		AllowGuest: s.settings.Dev,
		Webhooks:   s.accounts.webhooks,
	})
}

func (s *process) pageProviders() (rows []console.Provider) {
	for _, health := range s.health() {
		for _, provider := range namedProviders(health) {
			rows = append(rows, console.Provider{ChainID: health.ID, Name: provider.Name, Up: provider.Up})
		}
	}
	return rows
}

func (s *process) serveCallers(ctx context.Context) error {
	s.service = s.newService()
	s.api = &natsapi.API{Service: s.service, Logger: slog.Default()}
	s.newConsole().AddTo(s.admin.ServeMux)
	requests, end := context.WithCancel(context.WithoutCancel(ctx))
	s.requests = requests
	s.onClose(func() { s.api.Drain(end) })
	return s.accounts.serve(requests, s.api)
}

// newCollector must not be scraped until the member has started.
func (s *process) newCollector() *metrics.Metrics {
	var ids []uint64
	for _, c := range s.settings.Chains {
		ids = append(ids, c.ID)
	}
	s.collector = metrics.New(ids, func() metrics.Snapshot { return s.accounts.withReaders(snapshot(s.member, s.directory, s.health())) })
	return s.collector
}

func (s *process) serveHTTP(ctx context.Context, collector *metrics.Metrics) (err error) {
	member, endpoint := s.member, s.settings.Endpoint
	gate := rpcgate.Config{
		Service: s.service, Origins: endpoint.CORSOrigins, Logger: slog.Default(),
		Proxies: endpoint.TrustedProxies, RateLimit: endpoint.RateLimit, RateBurst: endpoint.RateBurst,
		ReplyHold: s.settings.Pool.ReplyHold, Ready: member.Ready, Debug: endpoint.Debug,
	}
	for i, chain := range s.settings.Chains {
		gate.Chains = append(gate.Chains, rpcgate.Chain{ID: chain.ID, Upstream: upstream{&s.chains, i}, ListsLate: chain.Hedera != nil})
	}
	if s.settings.Clustered() {
		if gate.Cluster, err = s.connectInternal(); err != nil {
			return err
		}
	}
	handler, err := rpcgate.New(gate)
	if err != nil {
		return err
	}
	member.OnAttempt(handler.NoteAttempt)
	s.onClose(func() {
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		handler.Drain(drain)
	})
	api := httpapi.New(httpapi.Config{
		Service: s.service, Origins: endpoint.CORSOrigins, Logger: slog.Default(),
		Proxies: endpoint.TrustedProxies, RateLimit: endpoint.RateLimit, RateBurst: endpoint.RateBurst,
	})
	if s.rpcURL, err = s.listen(ctx, "rpc", s.settings.RPCListen, s.settings.TLS.RPC, api.Before(handler)); err != nil {
		return err
	}
	// Closers run in reverse, so the waits end while the listener waits for their answers.
	s.onClose(api.Drain)
	s.admin.Started(member.Ready, collector)
	return nil
}
