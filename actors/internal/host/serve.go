package host

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/actors/internal/wire"
	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/storage"
)

// maxRequests bounds the requests that a member has in hand, and so its actors' mailboxes.
const maxRequests = 20_000

var errTooManyRequests = fmt.Errorf("the dispatcher is at its limit of %d requests at once", maxRequests)

// Handler serves a request at the member that it was sent to. Any error but ErrUnknownOutcome promises that nothing has changed.
type Handler[Body, Answer any] func(ctx context.Context, req Request[Body]) (Answer, error)

// subjectOf is where an instance takes requests. Members of format 1 ask on another subject, and so find nobody:
// they would take a refusal for an empty answer.
func subjectOf(instance string) string { return "dispatcher.forward.requests-" + instance }

// NewForwarder serves requests until the host closes. A host has one, made before it starts.
func NewForwarder[Body, Answer any](h *Host, handle Handler[Body, Answer]) (*Forwarder[Body, Answer], error) {
	f := &Forwarder[Body, Answer]{host: h, handle: handle}
	subscription, err := h.config.Conn.Subscribe(subjectOf(h.cluster.Instance()), f.accept)
	if err != nil {
		return nil, err
	}
	h.Go(func() {
		<-h.running.Done()
		_ = subscription.Unsubscribe() // it fails only with the connection, which ends it too
	})
	return f, nil
}

// Addressed returns the ownership that a request with that key and token is meant for, or ErrNoOwner.
func (h *Host) Addressed(key storage.Key, token uint64) (*Ownership, error) {
	if o := h.Serving(h.ShardOf(key)); o != nil && o.token == token {
		return o, nil
	}
	return nil, ErrNoOwner
}

// NotUnderstood is the error for a request that holds something which this member does not know.
func (h *Host) NotUnderstood(reason error) error {
	return fmt.Errorf("member %q does not understand the request (%w), and has done nothing: it may run an older release, so finish the upgrade", h.config.Name, reason)
}

// admit runs the serving of one request, unless the member is full or closing.
func (f *Forwarder[Body, Answer]) admit(serve func()) error {
	if f.inFlight.Add(1) > maxRequests {
		f.inFlight.Add(-1)
		return errTooManyRequests
	}
	started := f.host.Go(func() {
		defer f.inFlight.Add(-1)
		serve()
	})
	if !started {
		f.inFlight.Add(-1)
		return ErrNoOwner
	}
	return nil
}

func (f *Forwarder[Body, Answer]) accept(msg *nats.Msg) {
	err := f.admit(func() {
		var req Request[Body]
		if err := wire.DecodeStrictly(msg.Data, &req); err != nil {
			f.respond(msg, failed[Answer](f.host.NotUnderstood(err)))
		} else {
			f.respond(msg, f.serve(f.host.running, req))
		}
	})
	if err != nil {
		f.respond(msg, failed[Answer](err))
	}
}

func (f *Forwarder[Body, Answer]) serve(ctx context.Context, req Request[Body]) (resp response[Answer]) {
	config := &f.host.config
	if level := min(f.host.cluster.StoreLevel(), config.Level); req.Level > level {
		return failed[Answer](fmt.Errorf("the request needs feature level %d, and member %q works at level %d: the level rises once every member runs a release that has it",
			req.Level, config.Name, level))
	}
	ctx, cancel := context.WithTimeout(ctx, req.Patience+req.Wait)
	defer cancel()
	defer func() {
		if r := recover(); r != nil {
			config.Logger.Error("a request panicked", "panic", redact.Panic(r), "stack", string(debug.Stack()))
			resp = response[Answer]{UnknownOutcome: true}
		}
	}()
	answer, err := f.handle(ctx, req)
	if err != nil {
		return failed[Answer](err)
	}
	return response[Answer]{Answer: answer}
}

func failed[Answer any](err error) response[Answer] {
	switch {
	case errors.Is(err, ErrNoOwner):
		return response[Answer]{NoOwner: true}
	case errors.Is(err, ErrUnknownOutcome):
		return response[Answer]{UnknownOutcome: true}
	}
	return response[Answer]{Declined: err.Error()}
}

func (f *Forwarder[Body, Answer]) respond(msg *nats.Msg, resp response[Answer]) {
	data, err := wire.Encode(resp)
	if err == nil {
		err = f.host.config.Conn.Publish(msg.Reply, data)
	}
	if errors.Is(err, nats.ErrMaxPayload) {
		f.respond(msg, failed[Answer](fmt.Errorf("the answer has %d bytes, more than the NATS server's max_payload: ask for less", len(data))))
	} else if err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
		f.host.config.Logger.Error("a forwarded request could not be answered", "error", err)
	}
}
