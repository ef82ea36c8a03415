package rpcgate

import (
	"io"
	"net/http"
	"path"
)

// These are the Hedera relay's paths, to which its users' wallets and load balancers point.
const (
	relayPath     = "api"
	livenessPath  = "/health/liveness"
	readinessPath = "/health/readiness"
)

func isHealthCheck(r *http.Request) bool {
	asked := path.Clean(r.URL.Path)
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && (asked == livenessPath || asked == readinessPath)
}

func (g *gate) serveHealth(w http.ResponseWriter, r *http.Request) {
	state := "OK"
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if path.Clean(r.URL.Path) == readinessPath && !g.Ready() {
		state = "DOWN"
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = io.WriteString(w, state)
}
