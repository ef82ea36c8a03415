package http

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/internal/strictjson"
)

// In a route's path these two name the request's target. Any other {name} is the field of that name.
const (
	chainParameter, senderParameter = "chain", "from"

	senderPath = "/chains/{" + chainParameter + "}/senders/{" + senderParameter + "}"
)

// route is one method on one path.
type route struct {
	method string
	// segments are those of the whole path.
	segments      []string
	name, summary string
	// request has the fields that the path lacks: in the query of a GET, and in the body of a POST.
	request, reply reflect.Type
	// required names the fields that the verb cannot do without.
	required []string
	// example is a body, or is empty.
	example string
	// public needs no token. creates can answer 201, and streams with server-sent events.
	public, creates, streams bool
	// serve has written nothing if it fails.
	serve func(context.Context, *exchange) error
}

func (a *API) newRoutes() []route {
	const get, post = http.MethodGet, http.MethodPost
	s := a.config.Service
	submit := newRoute(post, senderPath+"/operations", "submit", s.Submit, "Make an operation, or return the one that has the id", "id")
	submit.creates = true
	submit.example = `{"id": "payout-17", "to": "0x70997970C51812dc3A010C7d01b50e0d17dc79C8", "value": "1000", "metadata": {"invoice": 17}}`
	events := newRoute(get, "/events", "events", s.Events, "Read the caller's events after a cursor, as a page or as a stream")
	events.streams = true
	events.serve = a.pageOrStream(events.serve)
	return []route{
		submit,
		newRoute(get, senderPath+"/operations", "list", s.List, "List the operations of a sender or a group, newest first"),
		newRoute(get, senderPath+"/operations/{id}", "get", s.Get, "Get an operation"),
		newRoute(post, senderPath+"/operations/{id}/cancel", "cancel", s.Cancel, "Cancel an operation, with a no-op if its nonce must be used"),
		newRoute(post, senderPath+"/operations/{id}/bump", "bump", s.Bump, "Raise an operation's fees now"),
		// URL libraries remove the ids "." and ".." from a path, so each of those three has a twin.
		newRoute(get, senderPath+"/operation", "getByQuery", s.Get, "Get an operation by either its id or the hash of any attempt"),
		newRoute(post, senderPath+"/cancel", "cancelByBody", s.Cancel, "Cancel either an id, or a nonce that no operation has"),
		newRoute(post, senderPath+"/bump", "bumpByBody", s.Bump, "Raise an operation's fees now", "id"),
		newRoute(post, senderPath+"/estimate", "estimate", s.Estimate, "Try an intent on the latest block, and send nothing"),
		newRoute(post, senderPath+"/sign", "sign", s.Sign, "Sign a personal message or typed data that a policy names"),
		newRoute(get, senderPath, "status", s.Status, "Describe a sender or a group"),
		newRoute(post, senderPath+"/pause", "pause", s.Pause, "Have a sender or a group refuse new ids"),
		newRoute(post, senderPath+"/resume", "resume", s.Resume, "End a pause"),
		newRoute(get, "/senders", "senders", s.Senders, "Describe the caller's senders and groups, and the cluster's members"),
		newRoute(get, "/operations", "operations", s.Operations, "Find either an id or a hash among all the caller's senders and groups"),
		newRoute(get, "/chains/{chain_id}/tokens/{address}", "token", s.Token, "Read a token's symbol and decimals"),
		events,
		newRoute(get, "/webhooks", "webhooks", s.Webhooks, "Show how webhooks keep up"),
		newRoute(post, "/webhooks/replay", "replay", s.Replay, "Deliver events to webhooks again", "since"),
		{method: get, segments: segmentsOf("/openapi.json"), public: true, serve: a.openAPIServer()},
	}
}

func segmentsOf(path string) []string { return strings.Split(root+path, "/") }

// newRoute puts a verb of the service between a request and a JSON reply.
func newRoute[Body, Reply any](method, path, name string, verb func(context.Context, service.Request[Body]) (Reply, error), summary string, required ...string) route {
	serve := func(ctx context.Context, x *exchange) error {
		request, err := decode[Body](x)
		if err != nil {
			return err
		}
		reply, err := verb(ctx, request)
		if err != nil {
			return err
		}
		if submitted, ok := any(reply).(service.Submitted); ok && submitted.Created {
			return writeJSON(x, http.StatusCreated, reply)
		}
		return writeJSON(x, http.StatusOK, reply)
	}
	return route{
		method: method, segments: segmentsOf(path), name: name, summary: summary, required: required,
		request: reflect.TypeFor[Body](), reply: reflect.TypeFor[Reply](), serve: serve,
	}
}

// find returns the request's route, and notes what its path says. For OPTIONS that is any route of the path.
// http.ServeMux would redirect some paths, answer others in plain text, and take the id "/" for the end of a path.
func (a *API) find(x *exchange) (*route, error) {
	// EscapedPath alone turns %2F into a slash when the path also has a character that its client left unescaped.
	path := cmp.Or(x.r.URL.RawPath, x.r.URL.EscapedPath())
	segments := strings.Split(path, "/")
	var allowed []string
	var found *route
	for i := range a.routes {
		if candidate := &a.routes[i]; slices.EqualFunc(candidate.segments, segments, matches) {
			allowed = append(allowed, candidate.method)
			if x.r.Method == candidate.method || x.r.Method == http.MethodOptions {
				found = candidate
			}
		}
	}
	if len(allowed) == 0 {
		// The code not_found would tell a client with a wrong URL that its payment was never asked for.
		return nil, refuse(http.StatusNotFound, client.InvalidRequest, "path: %.200q is no route; see %s/openapi.json", path, root)
	}
	if found == nil || x.r.Method == http.MethodOptions {
		x.w.Header().Set("Allow", strings.Join(allowed, ", ")+", "+http.MethodOptions)
	}
	if found == nil {
		return nil, refuse(http.StatusMethodNotAllowed, client.InvalidRequest, "method: this path takes %s, not %.16s", strings.Join(allowed, " or "), x.r.Method)
	}
	x.notePath(found.segments, segments)
	return found, nil
}

// parameterIn returns the name in a segment such as "{id}".
func parameterIn(pattern string) (name string, is bool) {
	name, is = strings.CutPrefix(pattern, "{")
	return strings.TrimSuffix(name, "}"), is
}

func matches(pattern, segment string) bool {
	_, isParameter := parameterIn(pattern)
	return pattern == segment || (isParameter && segment != "")
}

func (x *exchange) notePath(patterns, segments []string) {
	x.target.Source = "the path"
	for i, pattern := range patterns {
		value, _ := url.PathUnescape(segments[i]) // the server has refused a path that cannot be
		switch name, isParameter := parameterIn(pattern); {
		case !isParameter:
		case name == chainParameter:
			x.target.Chain = value
		case name == senderParameter:
			x.target.Sender = value
		default:
			x.inPath = append(x.inPath, strictjson.Text{Name: name, Value: value})
		}
	}
}
