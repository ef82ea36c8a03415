// Package admin serves metrics and health checks to operators.
package admin

import (
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/metrics"
)

const maxScrapes = 8

// Handler serves /metrics, /healthz and /readyz.
func Handler(member *actors.Member, collector prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if !member.Ready() {
			http.Error(w, "a shard is not loaded", http.StatusServiceUnavailable)
			return
		}
		ok(w, r)
	})
	return mux
}

func ok(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

// Senders returns the member's senders as the collector takes them.
func Senders(member *actors.Member) []metrics.Sender {
	statuses := member.Statuses()
	senders := make([]metrics.Sender, len(statuses))
	for i, s := range statuses {
		senders[i] = metrics.Sender{
			Chain: s.Key.Chain, Wallet: !s.HoldsKey, Backlog: s.Backlog, FirstUnresolvedNonce: s.FirstUnresolved,
			PendingSince: s.PendingSince, UnfinalizedSince: s.UnfinalizedSince, Blocked: string(s.Blocked), Balance: s.Balance,
		}
		if s.HoldsKey {
			senders[i].Address = s.Key.Address.Hex()
		}
		if s.Backlog == 0 {
			senders[i].FirstUnresolvedNonce = s.NextNonce
		}
	}
	return senders
}
