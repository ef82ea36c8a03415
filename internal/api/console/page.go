// Package console is the entrance for operators' browsers: a status page. It asks internal/service what any other
// entrance would, so it shows a caller exactly what the NATS API shows that caller. It uses no verb that changes anything.
package console

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/service"
)

//go:embed page
var pageFiles embed.FS

// maxPageRequests bounds the requests in hand on each route. More wait.
const maxPageRequests = 16

// Page is the read-only status page.
type Page struct {
	Service   *service.Service
	Providers func() []Provider
}

// Provider is one endpoint of a chain.
type Provider struct {
	ChainID uint64 `json:"chain_id"`
	Name    string `json:"name"`
	Up      bool   `json:"up"`
}

type overview struct {
	client.SenderList
	Providers []Provider `json:"providers"`
}

// AddTo serves the page at the root.
func (p Page) AddTo(mux *http.ServeMux) {
	files, _ := fs.Sub(pageFiles, "page") // the name is valid
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.FileServerFS(files).ServeHTTP(w, r)
	})
	mux.Handle("GET /api/status", asJSON(p, p.overview))
	mux.Handle("GET /api/operation", asJSON(p, p.operation))
}

func (p Page) overview(r *http.Request, caller service.Caller) (overview, error) {
	senders, err := p.Service.Senders(r.Context(), service.Request[service.NoBody]{Caller: caller})
	return overview{senders, p.Providers()}, err
}

func (p Page) operation(r *http.Request, caller service.Caller) (client.Operation, error) {
	query := r.URL.Query()
	return p.Service.Get(r.Context(), service.Request[service.GetBody]{
		Caller: caller,
		Target: service.Target{Chain: strings.TrimSpace(query.Get("chain")), Sender: strings.TrimSpace(query.Get("sender")), Source: "the query"},
		// JSON would do the same to broken characters, which a store may refuse to look up.
		Body: service.GetBody{ID: strings.ToValidUTF8(query.Get("id"), "\uFFFD")},
	})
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
	inTurn := func(r *http.Request, caller service.Caller) (T, error) {
		turns <- struct{}{}
		defer func() { <-turns }()
		return answer(r, caller)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		caller := p.caller(r)
		if caller.IsAnonymous() {
			http.Error(w, "Enter a caller's token.", http.StatusUnauthorized)
			return
		}
		value, err := inTurn(r, caller)
		if err != nil {
			http.Error(w, err.Error(), statusOf(service.Classify(err).Code))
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
