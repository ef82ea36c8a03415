package console

import (
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	natsapi "github.com/dispatcher/dispatcher/internal/api/nats"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/config"
)

//go:embed page
var pageFiles embed.FS

// maxPageRequests bounds those in hand. More wait.
const maxPageRequests = 16

// Page is the read-only status page. It shows what the NATS API would show the same caller.
type Page struct {
	API    *natsapi.API
	Chains func() []chain.Health
	// Open lets a browser on this host in with no token. It is for dev alone: a reverse proxy makes every client look local.
	Open bool
}

type providerRow struct {
	ChainID uint64 `json:"chain_id"`
	Name    string `json:"name"`
	Up      bool   `json:"up"`
}

type overview struct {
	client.SenderList
	Providers []providerRow `json:"providers"`
}

// ShowPage adds the page at the root.
func (h *Handler) ShowPage(p Page) {
	files, _ := fs.Sub(pageFiles, "page") // the name is valid
	h.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.FileServerFS(files).ServeHTTP(w, r)
	})
	h.Handle("GET /api/status", guarded(p, func(r *http.Request, caller *access.Caller) (o overview, err error) {
		o.SenderList, err = p.API.Senders(r.Context(), caller)
		for _, health := range p.Chains() {
			for _, provider := range providers(health) {
				o.Providers = append(o.Providers, providerRow{health.ID, provider.Name, provider.Up})
			}
		}
		return o, err
	}))
	h.Handle("GET /api/operation", guarded(p, func(r *http.Request, caller *access.Caller) (client.Operation, error) {
		query := r.URL.Query()
		return p.API.Operation(r.Context(), caller, query.Get("chain"), query.Get("sender"), query.Get("id"))
	}))
}

// caller also looks at the request's host, since a web page can point a name of its own at loopback.
func (p Page) caller(r *http.Request) *access.Caller {
	if p.Open && config.IsLoopback(r.Host) {
		return &access.Caller{Role: access.Operate, AllSenders: true}
	}
	return p.API.Directory.Caller(access.BearerToken(r.Header.Get("Authorization")))
}

func guarded[T any](p Page, answer func(*http.Request, *access.Caller) (T, error)) http.HandlerFunc {
	turns := make(chan struct{}, maxPageRequests)
	return func(w http.ResponseWriter, r *http.Request) {
		caller := p.caller(r)
		if caller == nil {
			http.Error(w, "Enter a caller's token.", http.StatusUnauthorized)
			return
		}
		turns <- struct{}{}
		value, err := answer(r, caller)
		<-turns
		switch {
		case errors.Is(err, client.Unavailable):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case err != nil:
			http.Error(w, err.Error(), http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Cache-Control", "no-store")
			_ = json.NewEncoder(w).Encode(value) // it fails only when the browser has gone
		}
	}
}
