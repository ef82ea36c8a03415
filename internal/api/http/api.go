// Package http is the entrance for programs that speak HTTP: the verbs of internal/service as routes under /v1. It reads
// the token, the URL and the JSON body, and writes the reply. What a caller may do is the service's to say.
//
// One table of routes serves the requests and makes the OpenAPI file, so the two cannot drift apart. huma only writes
// that file. Requests are decoded by strictjson, as on NATS, so that both entrances refuse the same input in the same words.
//
// The laws:
//  1. Only a bearer token names a caller. A browser adds none by itself, so no form or link of a web page can spend.
//  2. A request without a caller's token is answered before its body is read.
//  3. Each caller's requests in hand, and its streams, are bounded apart from every other's.
//  4. Every failure has the API's error body. Its code is not_found only when a verb has said so.
package http

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cors"
	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/internal/strictjson"
	"github.com/dispatcher/dispatcher/internal/throttle"
)

const (
	root = "/v1"
	// maxRequests bounds each caller's requests in hand. Each holds a connection, so it is well under the listener's limit of those.
	maxRequests = 2000
	// drainPatience is how long a stop lets requests go on before it ends their waits.
	drainPatience = 100 * time.Millisecond
)

// Config is what the API runs with.
type Config struct {
	Service *service.Service
	Origins cors.Origins
	Proxies throttle.Proxies
	// RateLimit is the requests a second, after RateBurst, of each address that has no caller's token. 0 is no limit.
	RateLimit, RateBurst int
	Logger               *slog.Logger
}

// API is one member's handler. It keeps only counts, so any member answers any request.
type API struct {
	config            Config
	routes            []route
	rates             *throttle.Rates
	requests, streams throttle.InHand
	// serving ends when no request should wait any longer.
	serving context.Context
	stop    context.CancelFunc
}

// New returns the API.
func New(config Config) *API {
	a := &API{config: config, rates: throttle.NewRates(config.RateLimit, config.RateBurst)}
	a.routes = a.newRoutes()
	a.serving, a.stop = context.WithCancel(context.Background())
	return a
}

// Before serves /v1, and leaves every other path to next.
func (a *API) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == root || strings.HasPrefix(r.URL.Path, root+"/") {
			a.serve(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// Drain soon ends the streams and the waits, whose callers then ask again. It comes before the server's Shutdown, which waits for their answers.
func (a *API) Drain() { time.AfterFunc(drainPatience, a.stop) }

// exchange is one request, and the way to answer it.
type exchange struct {
	w http.ResponseWriter
	r *http.Request
	// token is kept so that it can be checked again.
	token  service.Token
	caller service.Caller
	target service.Target
	// inPath holds the fields of the request that its path gave.
	inPath []strictjson.Text
	// unread is set while the request has a body that nothing has taken.
	unread bool
}

func (a *API) serve(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, token: service.BearerToken(r.Header.Get("Authorization")), unread: r.ContentLength != 0}
	x.caller = a.config.Service.Authenticate(x.token)
	if err := a.guarded(x); err != nil {
		// The token may have been revoked while the request waited.
		x.fail(err, !a.config.Service.Authenticate(x.token).IsAnonymous())
	}
}

// guarded turns a panic into an error. It logs no value of the panic, which could hold the request.
func (a *API) guarded(x *exchange) (err error) {
	defer func() {
		if r := recover(); r != nil {
			a.config.Logger.Error("a request panicked", "caller", x.caller.Name(), "panic", redact.Panic(r), "stack", string(debug.Stack()))
			err = errors.New("internal error")
		}
	}()
	return a.answer(x)
}

// answer has written nothing if it fails.
func (a *API) answer(x *exchange) error {
	if !a.config.Origins.Allow(x.r) {
		return refuse(http.StatusForbidden, client.Unauthorized, "Origin: %s", cors.Refusal)
	}
	cors.Grant(x.w, x.r, "GET, POST")
	if x.caller.IsAnonymous() && !a.rates.Allow(a.config.Proxies.Client(x.r), 1) {
		return service.Refusef(client.BacklogFull, "an address with no caller's token may make %d requests a second, after a burst of %d", a.config.RateLimit, a.config.RateBurst)
	}
	found, err := a.find(x)
	switch {
	case err != nil:
		return err
	case x.r.Method == http.MethodOptions:
		x.w.WriteHeader(http.StatusNoContent)
		return nil
	case found.public:
		return found.serve(x.r.Context(), x)
	case x.caller.IsAnonymous():
		return service.RefuseToken(x.r.Header.Get("Authorization") != "")
	case !a.requests.Take(x.caller.Name(), maxRequests):
		return service.RefuseBusy(maxRequests)
	}
	defer a.requests.Give(x.caller.Name())
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	defer context.AfterFunc(a.serving, cancel)()
	return found.serve(ctx, x)
}
