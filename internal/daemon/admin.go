package daemon

import (
	"io"
	"net/http"
	"net/http/pprof"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const maxScrapes = 8

// adminHandler serves /metrics, /healthz and /readyz. It can listen before the store is
// loaded, so that a long start does not look like a dead process.
type adminHandler struct {
	*http.ServeMux
	registry *prometheus.Registry
	// ready is nil before the start and after the stop.
	ready        atomic.Pointer[func() bool]
	reloadFailed prometheus.Gauge
}

// newAdminHandler returns a handler that is not ready.
func newAdminHandler() *adminHandler {
	h := &adminHandler{ServeMux: http.NewServeMux(), registry: prometheus.NewRegistry()}
	h.reloadFailed = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "dispatcher_reload_failed", Help: "1 while the last reload of the configuration was refused, and the one before it is in use.",
	})
	h.registry.MustRegister(h.reloadFailed, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	h.Handle("GET /metrics", promhttp.HandlerFor(h.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	h.HandleFunc("GET /healthz", answerOK)
	h.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if ready := h.ready.Load(); ready == nil || !(*ready)() {
			http.Error(w, "the shards are not all loaded", http.StatusServiceUnavailable)
			return
		}
		answerOK(w, r)
	})
	return h
}

// Started is called once every listener is open.
func (h *adminHandler) Started(ready func() bool, collector prometheus.Collector) {
	h.registry.MustRegister(collector)
	h.ready.Store(&ready)
}

// ShowJournalLeader adds the gauge of an embedded cluster.
func (h *adminHandler) ShowJournalLeader(leads func() bool) {
	h.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "dispatcher_journal_leader", Help: "1 on the member whose server leads the journal. Its loss pauses every shard for an election.",
	}, func() float64 {
		if leads() {
			return 1
		}
		return 0
	}))
}

// Reloaded records the result of a reload.
func (h *adminHandler) Reloaded(ok bool) {
	if ok {
		h.reloadFailed.Set(0)
	} else {
		h.reloadFailed.Set(1)
	}
}

// ShowProfiles adds Go's profiler under /debug/pprof/. It shows stacks, and not what memory holds.
func (h *adminHandler) ShowProfiles() {
	h.HandleFunc("GET /debug/pprof/", pprof.Index)
	h.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	h.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
}

// Stopping makes the handler not ready, so that a load balancer turns to the other members.
func (h *adminHandler) Stopping() { h.ready.Store(nil) }

func answerOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }
