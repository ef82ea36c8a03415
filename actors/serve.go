package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// maxRequests bounds the requests that a member has in hand, and so its actors' mailboxes.
	maxRequests = 20_000
	// maxStaleness is how long after its successor's claim an owner may still show an operation as it knew it.
	maxStaleness = time.Second
)

var errTooManyRequests = fmt.Errorf("the dispatcher is at its limit of %d requests at once", maxRequests)

// serveOwn is accept for a request from this member's own entrances, which needs no encoding.
func (m *Member) serveOwn(ctx context.Context, req request) response {
	defer m.inFlight.Add(-1)
	if m.inFlight.Add(1) > maxRequests {
		return conclude(response{}, errTooManyRequests)
	}
	if !m.tasks.enter() {
		return response{NoOwner: true}
	}
	defer m.tasks.running.Done()
	return conclude(m.serve(ctx, req))
}

func (m *Member) accept(running context.Context, msg *nats.Msg) {
	if m.inFlight.Add(1) > maxRequests {
		m.inFlight.Add(-1)
		m.respond(msg, response{}, errTooManyRequests)
		return
	}
	m.tasks.Go(func() {
		defer m.inFlight.Add(-1)
		var req request
		var answer response
		err := decoding.Unmarshal(msg.Data, &req)
		if err == nil {
			answer, err = m.serve(running, req)
		}
		m.respond(msg, answer, err)
	})
}

func conclude(answer response, err error) response {
	switch {
	case errors.Is(err, ErrNoOwner):
		answer = response{NoOwner: true}
	case errors.Is(err, ErrUnknownOutcome):
		answer = response{UnknownOutcome: true}
	case err != nil:
		answer = response{Refusal: asRefusal(err)}
	}
	return answer
}

func (m *Member) respond(msg *nats.Msg, answer response, err error) {
	data, err := encoding.Marshal(conclude(answer, err))
	if err == nil {
		err = msg.Respond(data)
	}
	if errors.Is(err, nats.ErrMaxPayload) {
		m.respond(msg, response{}, fmt.Errorf("the answer has %d bytes, more than the NATS server's max_payload: ask for less", len(data)))
	} else if err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
		m.config.Logger.Error("a forwarded request could not be answered", "error", err)
	}
}

func (m *Member) serve(ctx context.Context, req request) (answer response, err error) {
	ctx, cancel := context.WithTimeout(ctx, req.Patience+req.Wait.Timeout)
	defer cancel()
	defer func() {
		if r := recover(); r != nil {
			m.config.Logger.Error("a request panicked", "panic", redact.Panic(r), "stack", string(debug.Stack()))
			err = ErrUnknownOutcome
		}
	}()
	switch req.Verb {
	case verbStatus:
		answer.Statuses, err = m.status(req.Key)
	case verbStatuses:
		answer.Statuses = oldestFirst(m.statuses(req.Shards), req.Wallets)
	case verbLocate:
		if answer.Location, err = m.locate(ctx, req.Key.Chain, req.Hash); err == nil && answer.Location == (Location{}) {
			err = m.checkOwned(req.Shards)
		}
	case verbPool:
		if err = m.checkOwned(req.Shards); err == nil {
			answer.Pool, err = m.pool(*req.Pool, req.Shards)
		}
	default:
		t := m.shardOf(req.Key).serving()
		if t == nil || t.token != req.Tenure {
			return answer, ErrNoOwner
		}
		return t.serveConfirmed(ctx, req)
	}
	return answer, err
}

func (m *Member) checkOwned(shards []int) error {
	if slices.ContainsFunc(shards, func(shard int) bool { return m.shards[shard].tenure.Load() == nil }) {
		return ErrNoOwner
	}
	return nil
}

// serveConfirmed gives no answer from the memory of a deposed owner. A refusal, or a word that
// something does not exist, could make a caller pay again, so the claim is proved after it.
func (t *tenure) serveConfirmed(ctx context.Context, req request) (response, error) {
	answer, err := t.serve(ctx, req)

	refusal, refused := errors.AsType[*sender.Refusal](err)
	switch {
	// A wallet that is turned away for lack of room learns nothing that could be stale, and must not cost a commit.
	case refused && refusal.Code == sender.BacklogFull && req.Order == nil:
	case refused && refusal.Code != sender.Unavailable, err == nil && req.Verb == verbLocateFor && answer.Location == Location{}:
		return answer, cmp.Or(t.confirm(0), err)
	case err == nil && t.confirm(maxStaleness) != nil:
		return answer, ErrUnknownOutcome
	}
	return answer, err
}

func (t *tenure) serve(ctx context.Context, req request) (answer response, err error) {
	m := t.member
	asked := sender.Request{Request: sender.RequestID(m.requests.Add(1)), Expires: time.Now().Add(req.Patience), Caller: req.Caller}
	var reply sender.Reply
	switch req.Verb {
	case verbSubmit:
		answer.Location.Entry, err = t.operate(ctx, req, asked, sender.Submit{Request: asked, Order: *req.Order})
	case verbAct:
		answer.Location.Entry, err = t.act(ctx, req, asked)
	case verbSetPaused:
		if _, err = t.requestOfConfigured(req.Key, asked, sender.SetPaused{Request: asked, Paused: req.Paused}); err == nil {
			answer.Statuses, err = m.status(req.Key)
		}
	case verbRelay:
		reply, err = t.relay(ctx, req.Key, sender.Relay{Request: asked, Transaction: *req.Transaction})
		answer.Hold = reply.Hold
	case verbSponsor, verbSettle:
		err = t.sponsor(ctx, req)
	case verbCountPending:
		reply, err = t.request(req.Key, asked, sender.CountPending{Request: asked})
		answer.Nonce = reply.Nonce
	case verbGet:
		answer.Location.Entry, err = m.get(ctx, t, req.Key, req.ID, req.Wait)
	case verbLocateFor:
		if answer.Location, err = m.locate(ctx, req.Key.Chain, req.Hash); answer.Location.Key != req.Key {
			answer.Location = Location{}
		}
	case verbList:
		answer.Page, err = m.list(ctx, req.Key, *req.Query)
	default:
		err = fmt.Errorf("the sender's owner does not know request type %d", req.Verb)
	}
	return answer, err
}

// relay never refuses bytes that are held.
func (t *tenure) relay(ctx context.Context, key storage.Key, relay sender.Relay) (sender.Reply, error) {
	view, tx := t.member.view, relay.Transaction
	if _, held := view.holder(key.Chain, tx.Hash); !held {
		defer view.forgetExpected(tx.Hash)
		if err := cmp.Or(t.checkPurse(ctx, key, tx.Raw), view.expect(key, tx, t.member.config.MaxPooled)); err != nil {
			return sender.Reply{}, err
		}
	}
	return t.request(key, relay.Request, relay)
}

func (t *tenure) act(ctx context.Context, req request, asked sender.Request) (*storage.Entry, error) {
	act := req.Act
	var event sender.Event = sender.Cancel{Request: asked, ID: act.Cancel}
	if act.Fill != nil {
		event = sender.Fill{Request: asked, Nonce: *act.Fill}
	} else if act.Bump != "" {
		event = sender.Bump{Request: asked, ID: act.Bump, MaxFeePerGas: act.MaxFeePerGas, Budgets: act.Budgets}
	}
	entry, err := t.operate(ctx, req, asked, event)
	if refusal, ok := errors.AsType[*sender.Refusal](err); ok && refusal.Code == sender.NotFound {
		if entry, err = t.member.finished(ctx, req.Key, cmp.Or(act.Cancel, act.Bump)); err == nil {
			return nil, sender.AlreadyFinal(entry)
		}
	}
	return entry, err
}

// operate makes a request that is answered with an operation, and then waits for that.
func (t *tenure) operate(ctx context.Context, req request, asked sender.Request, event sender.Event) (*storage.Entry, error) {
	reply, err := t.requestOfConfigured(req.Key, asked, event)
	if err != nil {
		return nil, err
	}
	if !req.Wait.Stage.reachedBy(reply.Entry) {
		// The operation exists, so a failed wait is no refusal.
		if entry, err := t.member.get(ctx, t, req.Key, reply.Entry.ID, req.Wait); err == nil {
			return entry, nil
		}
	}
	return withoutSignedBytes(reply.Entry, nil), nil
}

// requestOfConfigured is for a sender that the entrance has in its configuration.
func (t *tenure) requestOfConfigured(key storage.Key, asked sender.Request, event sender.Event) (sender.Reply, error) {
	if !t.setup.holdsKey(key) {
		return sender.Reply{}, fmt.Errorf("the sender's owner, member %q, does not have its key in its configuration", t.member.config.Name)
	}
	return t.request(key, asked, event)
}

func (t *tenure) request(key storage.Key, asked sender.Request, event sender.Event) (sender.Reply, error) {
	if t.setup.chains[key.Chain] == nil {
		return sender.Reply{}, fmt.Errorf("the sender's owner, member %q, does not have chain %d in its configuration", t.member.config.Name, key.Chain)
	}
	replies, err := t.ask(key, asked.Request, event)
	if err != nil {
		return sender.Reply{}, err
	}
	// The machine refuses an expired request at its next tick, which is worth waiting for.
	timeout := time.NewTimer(time.Until(asked.Expires) + 2*tickInterval)
	defer timeout.Stop()
	select {
	case reply := <-replies:
		if reply.Refusal != nil {
			return reply, reply.Refusal
		}
		return reply, nil
	case <-t.ctx.Done():
	case <-timeout.C:
	}
	return sender.Reply{}, ErrUnknownOutcome
}
