// Package nats is the entrance for services: a micro service, and the event stream.
package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/internal/workers"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	apiVersion = "1.0.0"
	// maxRequests bounds each caller's requests in hand, those that wait included.
	maxRequests = 10_000
	// maxRequestBytes holds the largest call data as hex.
	maxRequestBytes = 512 << 10
)

// API answers requests on any number of connections.
type API struct {
	Router     *actors.Router
	Directory  *access.Directory
	ChainKinds map[uint64]string
	Chains     map[uint64]Reader
	// Retention is how long ids last.
	Retention time.Duration
	Logger    *slog.Logger

	inFlight atomic.Int64
	// ofCaller holds an *atomic.Int64 for each caller's name.
	ofCaller sync.Map
	services []micro.Service
	conns    []*nats.Conn
}

// call is a request whose token has been checked.
type call struct {
	caller  *access.Caller
	subject string
	body    []byte
}

type handler func(context.Context, call) ([]byte, error)

// Serve adds the service to the connection. Requests end with ctx, and the service with the connection.
func (a *API) Serve(ctx context.Context, conn *nats.Conn) error {
	service, err := micro.AddService(conn, micro.Config{
		Name: "dispatcher", Version: apiVersion, Description: "Owns the nonces of its senders",
	})
	if err != nil {
		return err
	}
	a.services, a.conns = append(a.services, service), append(a.conns, conn)
	for _, endpoint := range []struct {
		name, subject string
		handle        handler
	}{
		{"submit", "*.*.submit", asJSON(a.submit)},
		{"get", "*.*.get", asJSON(a.get)},
		{"estimate", "*.*.estimate", asJSON(a.estimate)},
		{"list", "*.*.list", asJSON(a.list)},
		{"status", "*.*.status", asJSON(a.status)},
		{"cancel", "*.*.cancel", asJSON(a.cancel)},
		{"bump", "*.*.bump", asJSON(a.bump)},
		{"pause", "*.*.pause", asJSON(a.setPaused(true))},
		{"resume", "*.*.resume", asJSON(a.setPaused(false))},
		{"senders", "senders", asJSON(a.senders)},
	} {
		accept := micro.HandlerFunc(func(request micro.Request) { a.accept(ctx, conn, request, endpoint.handle) })
		if err := service.AddEndpoint(endpoint.name, accept, micro.WithEndpointSubject("dispatcher.v1."+endpoint.subject)); err != nil {
			return err
		}
	}
	return conn.Flush()
}

// Drain stops taking requests, and lets those in hand be answered. It calls end for any that go on waiting,
// whose callers are then told to ask again.
func (a *API) Drain(end context.CancelFunc) {
	const patience, poll = 100 * time.Millisecond, 5 * time.Millisecond
	for _, service := range a.services {
		_ = service.Stop() // it fails only with the connection, which stops it too
	}
	for range 2 {
		for _, conn := range a.conns {
			_ = conn.FlushTimeout(patience)
		}
		for until := time.Now().Add(patience); a.inFlight.Load() > 0 && time.Now().Before(until); {
			time.Sleep(poll)
		}
		end()
	}
}

func asJSON[Reply any](verb func(context.Context, call) (Reply, error)) handler {
	return func(ctx context.Context, c call) ([]byte, error) {
		reply, err := verb(ctx, c)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	}
}

// accept replies on the connection, since micro's own replies are not safe once its handler has returned.
func (a *API) accept(ctx context.Context, conn *nats.Conn, request micro.Request, handle handler) {
	replyTo := request.Reply()
	// Our connection may publish where the caller may not.
	if strings.HasPrefix(replyTo, "$") || strings.HasPrefix(replyTo, "dispatcher.") {
		return
	}
	c := call{subject: request.Subject(), body: request.Data()}
	var err error
	if c.caller, err = a.authenticate(request.Headers()); err == nil && len(c.body) > maxRequestBytes {
		err = refusef(client.InvalidRequest, "the request has %d bytes, limit %d", len(c.body), maxRequestBytes)
	}
	if err != nil {
		a.reply(conn, replyTo, nil, err)
		return
	}
	counter, known := a.ofCaller.Load(c.caller.Name)
	if !known {
		counter, _ = a.ofCaller.LoadOrStore(c.caller.Name, new(atomic.Int64))
	}
	own := counter.(*atomic.Int64)
	if own.Add(1) > maxRequests {
		own.Add(-1)
		a.reply(conn, replyTo, nil, refusef(client.Unavailable, "the caller is at its limit of %d requests at once", maxRequests))
		return
	}
	a.inFlight.Add(1)
	workers.Go(func() {
		defer a.inFlight.Add(-1)
		defer own.Add(-1)
		body, err := a.guarded(ctx, c, handle)
		a.reply(conn, replyTo, body, err)
	})
}

func (a *API) guarded(ctx context.Context, c call, handle handler) (body []byte, err error) {
	defer func() {
		if r := recover(); r != nil {
			a.Logger.Error("a request panicked", "caller", c.caller.Name, "panic", redact.Panic(r), "stack", string(debug.Stack()))
			err = errors.New("internal error")
		}
	}()
	return handle(ctx, c)
}

func (a *API) authenticate(headers micro.Headers) (*access.Caller, error) {
	for name, values := range headers {
		// NATS keeps the case of header names, where HTTP clients' authors expect it not to matter.
		if strings.EqualFold(name, "Authorization") && len(values) > 0 {
			if caller := a.Directory.Caller(access.BearerToken(values[0])); caller != nil {
				return caller, nil
			}
			return nil, refusef(client.Unauthorized, "Authorization: not `Bearer` and a caller's token")
		}
	}
	return nil, refusef(client.Unauthorized, "Authorization: the header is missing; send `Authorization: Bearer <token>`")
}

func (a *API) reply(conn *nats.Conn, subject string, body []byte, failure error) {
	if subject == "" {
		return
	}
	msg := &nats.Msg{Subject: subject, Data: body}
	var err error
	if failure != nil {
		refusal := asError(failure)
		// A message can hold a caller's text or a contract's, and a header cannot.
		quoted := strconv.QuoteToASCII(refusal.Message)
		msg.Header = nats.Header{micro.ErrorCodeHeader: {string(refusal.Code)}, micro.ErrorHeader: {strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)}}
		msg.Data, err = json.Marshal(client.ErrorReply{Error: refusal})
	}
	if err == nil {
		err = conn.PublishMsg(msg)
	}
	if errors.Is(err, nats.ErrMaxPayload) && failure == nil {
		a.reply(conn, subject, nil, fmt.Errorf("the reply has %d bytes, more than the NATS server's max_payload", len(body)))
	} else if err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
		a.Logger.Warn("a reply could not be sent", "error", err)
	}
}

var retryable = []client.Code{client.Unavailable, client.BacklogFull, client.Paused, client.InsufficientFunds}

func refusef(code client.Code, format string, args ...any) *client.Error {
	return &client.Error{Code: code, Message: fmt.Sprintf(format, args...), Retryable: slices.Contains(retryable, code)}
}

func asError(err error) *client.Error {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal
	}
	if refusal, ok := errors.AsType[*sender.Refusal](err); ok {
		return refusef(client.Code(refusal.Code), "%s", refusal.Message)
	}
	return refusef(client.Unavailable, "%s; send the same request again", err)
}

// key reads the subject's chain and sender.
func (a *API) key(c call) (storage.Key, error) {
	tokens := strings.Split(c.subject, ".")
	chain, err := strconv.ParseUint(tokens[2], 10, 64)
	if err != nil {
		return storage.Key{}, refusef(client.InvalidRequest, "chain id: %.64q in the subject is not a decimal number", tokens[2])
	}
	address, err := client.ParseAddress(strings.ToLower(tokens[3]))
	if err != nil {
		return storage.Key{}, refusef(client.InvalidRequest, "sender: %.64q in the subject: %s", tokens[3], err)
	}
	if !a.Directory.HasChain(chain) {
		return storage.Key{}, refusef(client.UnknownSender, "chain id: chain %d is not configured", chain)
	}
	return storage.Key{Chain: chain, Address: common.Address(address)}, nil
}

// sender is key for a configured sender that the caller may see.
// It also passes one that has left the configuration with operations open, since those may still be paid.
func (a *API) sender(ctx context.Context, c call) (storage.Key, error) {
	key, err := a.key(c)
	switch {
	case err != nil:
	case !a.Directory.HoldsKey(key.Chain, key.Address) && !a.Router.MayHaveOperations(ctx, key):
		err = refusef(client.UnknownSender, "sender: %s is not configured on chain %d", key.Address, key.Chain)
	case !c.caller.Sees(key.Address):
		err = refusef(client.Unauthorized, "sender: caller %q has no access to %s", c.caller.Name, key.Address)
	}
	return key, err
}
