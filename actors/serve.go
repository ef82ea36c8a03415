package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// maxRequests bounds the requests that a member has in hand, and so its actors' mailboxes.
const maxRequests = 20_000

func (m *Member) accept(running context.Context, msg *nats.Msg) {
	if m.inFlight.Add(1) > maxRequests {
		m.inFlight.Add(-1)
		m.respond(msg, response{}, fmt.Errorf("the dispatcher is at its limit of %d requests at once", maxRequests))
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

func (m *Member) respond(msg *nats.Msg, answer response, err error) {
	switch {
	case errors.Is(err, ErrNoOwner):
		answer = response{NoOwner: true}
	case errors.Is(err, ErrUnknownOutcome):
		answer = response{UnknownOutcome: true}
	case err != nil:
		answer = response{Refusal: asRefusal(err)}
	}
	data, err := encoding.Marshal(answer)
	if err == nil {
		err = msg.Respond(data)
	}
	if err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
		m.config.Logger.Error("a forwarded request could not be answered", "error", err)
	}
}

func (m *Member) serve(running context.Context, req request) (answer response, err error) {
	ctx, cancel := context.WithTimeout(running, req.Patience+req.Wait.Timeout)
	defer cancel()
	asked := sender.Request{Request: sender.RequestID(m.requests.Add(1)), Expires: time.Now().Add(req.Patience)}
	var reply sender.Reply
	switch req.Verb {
	case verbSubmit:
		answer.Location.Entry, err = m.operate(ctx, req, asked, sender.Submit{Request: asked, Order: *req.Order})
	case verbAct:
		answer.Location.Entry, err = m.act(ctx, req, asked)
	case verbSetPaused:
		if _, err = m.askConfigured(req.Key, asked, sender.SetPaused{Request: asked, Paused: req.Paused}); err == nil {
			answer.Statuses, err = m.status(req.Key)
		}
	case verbRelay:
		reply, err = m.ask(req.Key, asked, sender.Relay{Request: asked, Transaction: *req.Transaction})
		answer.Hold = reply.Hold
	case verbCountPending:
		reply, err = m.ask(req.Key, asked, sender.CountPending{Request: asked})
		answer.Nonce = reply.Nonce
	case verbGet:
		answer.Location.Entry, err = m.get(ctx, req.Key, req.ID, req.Wait)
	case verbLocate:
		answer.Location, err = m.locate(ctx, req.Key.Chain, req.Hash)
	case verbList:
		answer.Page, err = m.list(ctx, req.Key, *req.Query)
	case verbStatus:
		answer.Statuses, err = m.status(req.Key)
	case verbStatuses:
		answer.Statuses = m.oldestFirst(req.Wallets)
	case verbPool:
		answer.Pool, err = m.pool(*req.Pool)
	default:
		err = fmt.Errorf("the sender's owner does not know request type %d", req.Verb)
	}
	return answer, err
}

func (m *Member) act(ctx context.Context, req request, asked sender.Request) (*storage.Entry, error) {
	act := req.Act
	var event sender.Event = sender.Cancel{Request: asked, ID: act.Cancel, OnlyUnsigned: act.OnlyUnsigned}
	if act.Fill != nil {
		event = sender.Fill{Request: asked, Nonce: *act.Fill}
	} else if act.Bump != "" {
		event = sender.Bump{Request: asked, ID: act.Bump, MaxFeePerGas: act.MaxFeePerGas}
	}
	entry, err := m.operate(ctx, req, asked, event)
	if refusal, ok := errors.AsType[*sender.Refusal](err); ok && refusal.Code == sender.NotFound {
		if entry, err = m.finished(ctx, req.Key, cmp.Or(act.Cancel, act.Bump)); err == nil {
			return nil, sender.AlreadyFinal(entry)
		}
	}
	return entry, err
}

// operate makes a request that is answered with an operation, and then waits for that.
func (m *Member) operate(ctx context.Context, req request, asked sender.Request, event sender.Event) (*storage.Entry, error) {
	reply, err := m.askConfigured(req.Key, asked, event)
	if err != nil {
		return nil, err
	}
	if !req.Wait.Stage.reachedBy(reply.Entry.State) {
		// The operation exists, so a failed wait is no refusal.
		if entry, err := m.get(ctx, req.Key, reply.Entry.ID, req.Wait); err == nil {
			return entry, nil
		}
	}
	return withoutSignedBytes(reply.Entry, nil), nil
}

func (m *Member) askConfigured(key storage.Key, asked sender.Request, event sender.Event) (sender.Reply, error) {
	if chain := m.chains[key.Chain]; chain == nil || chain.signers[key.Address] == nil {
		return sender.Reply{}, unknownSender(key)
	}
	return m.ask(key, asked, event)
}

func (m *Member) ask(key storage.Key, asked sender.Request, event sender.Event) (sender.Reply, error) {
	if m.chains[key.Chain] == nil {
		return sender.Reply{}, unknownSender(key)
	}
	t := m.shardOf(key).serving()
	if t == nil {
		return sender.Reply{}, ErrNoOwner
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

func unknownSender(key storage.Key) error {
	return &sender.Refusal{Code: sender.UnknownSender, Message: fmt.Sprintf("sender: %s is not configured on chain %d", key.Address, key.Chain)}
}
