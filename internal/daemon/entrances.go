package daemon

import (
	"context"
	"log/slog"

	"github.com/dispatcher/dispatcher/internal/api/console"
	natsapi "github.com/dispatcher/dispatcher/internal/api/nats"
	"github.com/dispatcher/dispatcher/metrics"
	"github.com/dispatcher/dispatcher/rpcgate"
)

// entrances is what the process keeps of its ways in.
type entrances struct {
	api *natsapi.API
	// requests ends those of the API.
	requests context.Context
}

func (s *process) serveCallers(ctx context.Context) error {
	s.api = &natsapi.API{
		Router: s.member.Router(), Directory: s.directory, Retention: s.settings.Storage.Retention, Logger: slog.Default(),
		ChainKinds: map[uint64]string{}, Chains: map[uint64]natsapi.Reader{},
	}
	for i, c := range s.settings.Chains {
		s.api.ChainKinds[c.ID], s.api.Chains[c.ID] = c.Kind(), upstream{&s.chains, i}
	}
	s.admin.ShowPage(console.Page{API: s.api, Open: s.settings.Dev, Chains: s.health})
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
	return metrics.New(ids, func() metrics.Snapshot { return console.Snapshot(s.member, s.health()) })
}

func (s *process) serveHTTP(ctx context.Context, collector *metrics.Metrics) (err error) {
	member, endpoint := s.member, s.settings.Endpoint
	gate := rpcgate.Config{
		Router: member.Router(), Directory: s.directory, Origins: endpoint.CORSOrigins, Logger: slog.Default(),
		Proxies: endpoint.TrustedProxies, RateLimit: endpoint.RateLimit, RateBurst: endpoint.RateBurst, RepeatWindow: endpoint.RepeatWindow,
		Pool: s.settings.Pool.Enabled, ReplyHold: s.settings.Pool.ReplyHold, FallbackAfter: s.settings.Pool.FallbackAfter,
	}
	for i, chain := range s.settings.Chains {
		gate.Chains = append(gate.Chains, rpcgate.Chain{ID: chain.ID, Upstream: upstream{&s.chains, i}, HasPayer: chain.Hedera != nil, ListsLate: chain.Hedera != nil})
	}
	gate.OnFallback, gate.Ready, gate.Debug = collector.CountFallback, member.Ready, endpoint.Debug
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
	if s.rpcURL, err = s.listen(ctx, "rpc", s.settings.RPCListen, s.settings.TLS.RPC, handler); err != nil {
		return err
	}
	s.admin.Started(member, collector)
	return nil
}
