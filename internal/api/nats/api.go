// Package nats is the entrance for services: the verbs of internal/service as a NATS micro service. It reads the
// token, the subject and the JSON body, and writes the reply. What a caller may do is the service's to say.
//
// The laws:
//  1. A request without a caller's token is answered before it takes any room.
//  2. Each caller's requests in hand are bounded apart from every other's.
//  3. No reply goes to a subject of the server's or the dispatcher's own.
package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/internal/strictjson"
	"github.com/dispatcher/dispatcher/internal/throttle"
	"github.com/dispatcher/dispatcher/internal/workers"
)

// maxRequests bounds each caller's requests in hand, those that wait included.
const maxRequests = 10_000

// API answers requests on any number of connections.
type API struct {
	Service *service.Service
	Logger  *slog.Logger

	inFlight  atomic.Int64
	ofCaller  throttle.InHand
	endpoints []micro.Service
	conns     []*nats.Conn
}

// message is a request whose token has been checked, and that is not yet decoded.
type message struct {
	caller  service.Caller
	subject string
	body    []byte
}

type handler func(context.Context, message) ([]byte, error)

// Serve adds the endpoints to the connection. Requests end with ctx, and the endpoints with the connection.
func (a *API) Serve(ctx context.Context, conn *nats.Conn) error {
	endpoints, err := micro.AddService(conn, micro.Config{
		Name: "dispatcher", Version: service.APIVersion, Description: "Owns the nonces of its senders",
	})
	if err != nil {
		return err
	}
	a.endpoints = append(a.endpoints, endpoints)
	a.conns = append(a.conns, conn)
	for _, endpoint := range []struct {
		name, subject string
		handle        handler
	}{
		{"submit", "*.*.submit", asJSON(a.Service.Submit)},
		{"get", "*.*.get", asJSON(a.Service.Get)},
		{"estimate", "*.*.estimate", asJSON(a.Service.Estimate)},
		{"sign", "*.*.sign", asJSON(a.Service.Sign)},
		{"list", "*.*.list", asJSON(a.Service.List)},
		{"status", "*.*.status", asJSON(a.Service.Status)},
		{"cancel", "*.*.cancel", asJSON(a.Service.Cancel)},
		{"bump", "*.*.bump", asJSON(a.Service.Bump)},
		{"pause", "*.*.pause", asJSON(a.Service.Pause)},
		{"resume", "*.*.resume", asJSON(a.Service.Resume)},
		{"senders", "senders", asJSON(a.Service.Senders)},
		{"operations", "operations", asJSON(a.Service.Operations)},
		{"token", "token", asJSON(a.Service.Token)},
		{"events", "events", asJSON(a.Service.Events)},
		{"webhooks", "webhooks", asJSON(a.Service.Webhooks)},
		{"replay", "webhooks.replay", asJSON(a.Service.Replay)},
	} {
		accept := micro.HandlerFunc(func(request micro.Request) { a.accept(ctx, conn, request, endpoint.handle) })
		if err := endpoints.AddEndpoint(endpoint.name, accept, micro.WithEndpointSubject("dispatcher.v1."+endpoint.subject)); err != nil {
			return err
		}
	}
	return conn.Flush()
}

// Drain stops taking requests, and lets those in hand be answered. It calls end for any that go on waiting,
// whose callers are then told to ask again.
func (a *API) Drain(end context.CancelFunc) {
	const patience, poll = 100 * time.Millisecond, 5 * time.Millisecond
	for _, endpoints := range a.endpoints {
		_ = endpoints.Stop() // it fails only with the connection, which stops it too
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

// asJSON puts a verb of the service between a JSON body and a JSON reply.
func asJSON[Body, Reply any](verb func(context.Context, service.Request[Body]) (Reply, error)) handler {
	return func(ctx context.Context, m message) ([]byte, error) {
		reply, err := verb(ctx, decode[Body](m))
		if err != nil {
			return nil, err
		}
		if self, ok := any(reply).(json.Marshaler); ok {
			return self.MarshalJSON() // json.Marshal would scan the result again
		}
		return json.Marshal(reply)
	}
}

func decode[Body any](m message) service.Request[Body] {
	request := service.Request[Body]{Caller: m.caller}
	// The subject of a sender or a group is dispatcher.v1.<chain>.<address or name>.<verb>.
	if tokens := strings.Split(m.subject, "."); len(tokens) == 5 {
		request.Target = service.Target{Chain: tokens[2], Sender: tokens[3], Source: "the subject"}
	}
	request.Body, request.Malformed = strictjson.Decode[Body](m.body)
	return request
}

// accept replies on the connection, since micro's own replies are not safe once its handler has returned.
func (a *API) accept(ctx context.Context, conn *nats.Conn, request micro.Request, handle handler) {
	replyTo := request.Reply()
	// Our connection may publish where the caller may not.
	if strings.HasPrefix(replyTo, "$") || strings.HasPrefix(replyTo, "dispatcher.") {
		return
	}
	m := message{subject: request.Subject(), body: request.Data()}
	var err error
	if m.caller, err = a.authenticate(request.Headers()); err == nil {
		err = service.CheckSize(int64(len(m.body)))
	}
	if err == nil && !a.ofCaller.Take(m.caller.Name(), maxRequests) {
		err = service.RefuseBusy(maxRequests)
	}
	if err != nil {
		a.reply(conn, replyTo, nil, err)
		return
	}
	a.inFlight.Add(1)
	workers.Go(func() {
		defer a.inFlight.Add(-1)
		defer a.ofCaller.Give(m.caller.Name())
		body, err := a.guarded(ctx, m, handle)
		a.reply(conn, replyTo, body, err)
	})
}

// guarded turns a panic into an error. It logs no value of the panic, which could hold the request.
func (a *API) guarded(ctx context.Context, m message, handle handler) (body []byte, err error) {
	defer func() {
		if r := recover(); r != nil {
			a.Logger.Error("a request panicked", "caller", m.caller.Name(), "panic", redact.Panic(r), "stack", string(debug.Stack()))
			err = errors.New("internal error")
		}
	}()
	return handle(ctx, m)
}

func (a *API) authenticate(headers micro.Headers) (service.Caller, error) {
	for name, values := range headers {
		// NATS keeps the case of header names, where HTTP clients' authors expect it not to matter.
		if strings.EqualFold(name, "Authorization") && len(values) > 0 {
			if caller := a.Service.Authenticate(service.BearerToken(values[0])); !caller.IsAnonymous() {
				return caller, nil
			}
			return service.Caller{}, service.RefuseToken(true)
		}
	}
	return service.Caller{}, service.RefuseToken(false)
}

func (a *API) reply(conn *nats.Conn, subject string, body []byte, failure error) {
	if subject == "" {
		return
	}
	msg := &nats.Msg{Subject: subject, Data: body}
	var err error
	if failure != nil {
		refusal := service.Classify(failure)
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
