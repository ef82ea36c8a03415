// Package console is the entrance for operators' browsers. It asks internal/service what any other entrance would, so
// it shows a caller exactly what the APIs show that caller. It uses no verb that changes anything: where something
// needs mending, it prints the command.
//
// The page is plain ES modules with no build step. The routes under /api are its own, and may change with it.
package console

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/service"
)

//go:embed page
var pageFiles embed.FS

// maxPageRequests bounds the requests in hand on each route. More wait.
const maxPageRequests = 16

// contentPolicy lets the page load nothing from elsewhere, and turn no string into markup.
const contentPolicy = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Page is the console.
type Page struct {
	Service   *service.Service
	Providers func() []Provider
	Chains    []Chain
	// ConfigFile is the absolute path that commands name. It is empty for a service that has none.
	ConfigFile string
}

// Provider is one endpoint of a chain.
type Provider struct {
	ChainID uint64 `json:"chain_id"`
	Name    string `json:"name"`
	Up      bool   `json:"up"`
}

// Chain is what people call a chain and its coin. Name is empty for one that is not known.
type Chain struct {
	ID   uint64      `json:"id"`
	Name string      `json:"name"`
	Coin amount.Coin `json:"coin"`
}

// AddTo serves the page at the root.
func (p Page) AddTo(mux *http.ServeMux) {
	files, _ := fs.Sub(pageFiles, "page") // the name is valid
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		http.FileServerFS(files).ServeHTTP(w, r)
	})
	mux.Handle("GET /api/status", asJSON(p, p.overview))
	mux.Handle("GET /api/webhooks", asJSON(p, p.webhooks))
	mux.Handle("GET /api/sender", asJSON(p, p.sender))
	mux.Handle("GET /api/recent", asJSON(p, p.recent))
	mux.Handle("GET /api/waiting", asJSON(p, p.waiting))
	mux.Handle("GET /api/failed", asJSON(p, p.failed))
	mux.Handle("GET /api/operation", asJSON(p, p.operation))
	mux.Handle("GET /api/search", asJSON(p, p.search))
	mux.Handle("GET /api/token", asJSON(p, p.token))
}

// caller lets a browser in as the guest, where the service has one. It goes by the request's host and not by its
// address, since a web page can point a name of its own at loopback.
func (p Page) caller(r *http.Request) service.Caller {
	if guest := p.Service.Guest(); !guest.IsAnonymous() && config.IsLoopback(r.Host) {
		return guest
	}
	return p.Service.Authenticate(service.BearerToken(r.Header.Get("Authorization")))
}

func asJSON[T any](p Page, answer func(*http.Request, service.Caller) (T, error)) http.HandlerFunc {
	turns := make(chan struct{}, maxPageRequests)
	inTurn := func(r *http.Request, caller service.Caller) (value T, err error) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
			return answer(r, caller)
		case <-r.Context().Done():
			return value, r.Context().Err()
		}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		caller := p.caller(r)
		if caller.IsAnonymous() {
			http.Error(w, "Enter a caller's token.", http.StatusUnauthorized)
			return
		}
		value, err := inTurn(r, caller)
		if err != nil {
			refusal := service.Classify(err)
			http.Error(w, refusal.Message, statusOf(refusal.Code))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_ = json.NewEncoder(w).Encode(value) // it fails only when the browser has gone
	}
}

// statusOf never gives 401, on which the page asks for a token: this caller's was good.
func statusOf(code client.Code) int {
	switch code {
	case client.InvalidRequest:
		return http.StatusBadRequest
	case client.Unauthorized:
		return http.StatusForbidden
	case client.NotFound, client.UnknownSender:
		return http.StatusNotFound
	default:
		return http.StatusServiceUnavailable
	}
}
