package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// maxStaleness is how long after its successor's claim an owner may still show an operation as it knew it.
const maxStaleness = time.Second

// handle is the member's host.Handler. A refusal travels as an answer, which keeps its code.
func (m *Member) handle(ctx context.Context, req host.Request[request]) (response, error) {
	answer, err := m.serve(ctx, req)
	if refusal, refused := errors.AsType[*book.Refusal](err); refused {
		return response{Refusal: refusal}, nil
	}
	return answer, err
}

// serve answers what needs no one claim, and hands the rest to the shard that the request names.
func (m *Member) serve(ctx context.Context, req host.Request[request]) (answer response, err error) {
	switch body := req.Body; {
	case body.Verb == 0 || body.Verb >= firstUnknownVerb:
		err = m.host.NotUnderstood(fmt.Errorf("unknown verb %d", body.Verb))
	case req.Key.Kind != storage.KindSender && req.Key.Kind != storage.KindGroup:
		err = m.host.NotUnderstood(fmt.Errorf("%s is no sender and no group", req.Key))
	case body.Verb == verbStatus:
		answer.Statuses, err = m.status(req.Key)
	case body.Verb == verbRead:
		answer.Read, err = m.readForAll(ctx, req.Key.Chain, *body.Question)
	case body.Verb == verbStatuses:
		answer.Statuses = oldestFirst(m.statuses(req.Shards), body.Wallets)
	case body.Verb == verbLocate:
		if answer.Location, err = m.locate(ctx, req.Key.Chain, body.Hash); err == nil && answer.Location == (Location{}) {
			err = m.checkOwned(req.Shards)
		}
	case body.Verb == verbPool:
		if err = m.checkOwned(req.Shards); err == nil {
			answer.Pool, err = m.pool(*body.Pool, req.Shards)
		}
	default:
		ownership, err := m.host.Addressed(req.Key, req.Token)
		if err != nil {
			return answer, err
		}
		return sendersOf(ownership).serveConfirmed(ctx, req)
	}
	return answer, err
}

func (m *Member) checkOwned(shards []int) error {
	if slices.ContainsFunc(shards, func(shard int) bool { return m.host.Owned(shard) == nil }) {
		return ErrNoOwner
	}
	return nil
}

// serveConfirmed gives no answer from the memory of a deposed owner. A refusal, or a word that
// something does not exist, could make a caller pay again, so the claim is proved after it.
func (s *shardSenders) serveConfirmed(ctx context.Context, req host.Request[request]) (response, error) {
	answer, err := s.serve(ctx, req)

	refusal, refused := errors.AsType[*book.Refusal](err)
	notFound := err == nil && req.Body.Verb == verbLocateFor && answer.Location == Location{}
	switch {
	// A wallet that is turned away for lack of room learns nothing that could be stale, and must not cost a commit.
	case refused && refusal.Code == book.BacklogFull && req.Body.Order == nil:
	case refused && refusal.Code != book.Unavailable, notFound:
		return answer, cmp.Or(s.ownership.Confirm(0), err)
	case err == nil && s.ownership.Confirm(maxStaleness) != nil:
		return answer, ErrUnknownOutcome
	}
	return answer, err
}

func (s *shardSenders) serve(ctx context.Context, req host.Request[request]) (answer response, err error) {
	m := s.member
	key := req.Key
	body := req.Body
	wait := Wait{body.Stage, req.Wait}
	asked := book.Request{Request: book.RequestID(m.lastRequest.Add(1)), Expires: time.Now().Add(req.Patience), Caller: body.Caller}
	var reply book.Reply
	if key.Kind == storage.KindGroup && body.Verb != verbGet && body.Verb != verbList {
		return s.serveGroup(ctx, key, asked, body, wait)
	}
	switch body.Verb {
	case verbSubmit:
		answer.Location.Entry, answer.Created, err = s.submit(ctx, key, asked, *body.Order, wait)
	case verbAct:
		answer.Location.Entry, err = s.act(ctx, key, asked, *body.Act)
	case verbSetPaused:
		if _, err = s.askConfigured(key, asked, sender.SetPaused{Request: asked, Paused: body.Paused}); err == nil {
			answer.Statuses, err = m.status(key)
		}
	case verbRelay:
		reply, err = s.relay(ctx, key, sender.Relay{Request: asked, Transaction: *body.Transaction})
		answer.Hold = reply.Hold
	case verbEarmark, verbSettle:
		err = s.sponsor(ctx, key, body)
	case verbCountPending:
		reply, err = s.ask(key, asked, sender.CountPending{Request: asked})
		answer.Nonce = reply.Nonce
	case verbGet:
		answer.Location.Entry, err = s.get(ctx, key, body.ID, wait.Stage.reachedBy, wait.Timeout)
	case verbLocateFor:
		if answer.Location, err = m.locate(ctx, key.Chain, body.Hash); answer.Location.Key != key {
			answer.Location = Location{}
		}
	case verbList:
		answer.Page, err = m.list(ctx, key, *body.Query)
	default:
		err = m.host.NotUnderstood(fmt.Errorf("unknown verb %d", body.Verb))
	}
	return answer, err
}

// relay never refuses bytes that are stored already.
func (s *shardSenders) relay(ctx context.Context, key storage.Key, relay sender.Relay) (book.Reply, error) {
	m := s.member
	tx := relay.Transaction
	if _, stored := m.view.Holder(key.Chain, tx.Hash); !stored {
		defer m.view.ForgetExpected(tx.Hash)
		if err := cmp.Or(s.checkShare(ctx, key, tx.Raw), m.view.Expect(key, tx, m.config.MaxPooled)); err != nil {
			return book.Reply{}, err
		}
	}
	return s.ask(key, relay.Request, relay)
}

// submit applies the sender's own policy to an offer, which no service has seen. It takes one without
// the key too: the machine then commits a refusal, without which the offer's source could never go on.
func (s *shardSenders) submit(ctx context.Context, key storage.Key, asked book.Request, order book.Order, wait Wait) (_ *storage.Entry, created bool, err error) {
	ask := s.askConfigured
	if order.Link != nil {
		ask = s.ask
		if order.Denial == "" {
			s.member.config.Policy(key, &order)
		}
	}
	reply, err := ask(key, asked, book.Submit{Request: asked, Order: order})
	if err != nil {
		return nil, false, err
	}
	return s.awaitEntry(ctx, key, reply.Entry, wait.Stage.reachedBy, wait.Timeout), reply.Created, nil
}

func (s *shardSenders) act(ctx context.Context, key storage.Key, asked book.Request, act Act) (*storage.Entry, error) {
	var event sender.Event = sender.Cancel{Request: asked, ID: act.Cancel}
	if act.Fill != nil {
		event = sender.Fill{Request: asked, Nonce: *act.Fill}
	} else if act.Bump != "" {
		event = sender.Bump{Request: asked, ID: act.Bump, MaxFeePerGas: act.MaxFeePerGas, Budgets: act.Budgets}
	}
	reply, err := s.askConfigured(key, asked, event)
	if err != nil {
		return nil, s.explainMissing(ctx, key, act, err)
	}
	return withoutSignedBytes(reply.Entry, nil), nil
}

// explainMissing looks in the store for an id that the machine does not know, since the operation may have finished.
func (s *shardSenders) explainMissing(ctx context.Context, key storage.Key, act Act, err error) error {
	if refusal, ok := errors.AsType[*book.Refusal](err); !ok || refusal.Code != book.NotFound {
		return err
	}
	entry, err := s.member.finished(ctx, key, cmp.Or(act.Cancel, act.Bump))
	if err != nil {
		return err
	}
	return book.AlreadyFinal(entry)
}

// awaitEntry waits for an operation that a machine has answered with. That exists, so a failed wait is no refusal.
func (s *shardSenders) awaitEntry(ctx context.Context, key storage.Key, entry *storage.Entry, arrived func(*storage.Entry) bool, patience time.Duration) *storage.Entry {
	if entry = withoutSignedBytes(entry, nil); arrived(entry) {
		return entry
	}
	if later, err := s.get(ctx, key, entry.ID, arrived, patience); err == nil {
		return later
	}
	return entry
}

// askConfigured is for a sender that the entrance has in its configuration.
func (s *shardSenders) askConfigured(key storage.Key, asked book.Request, event sender.Event) (book.Reply, error) {
	if !s.setup.holdsKey(key) {
		return book.Reply{}, fmt.Errorf("the sender's owner, member %q, does not have its key in its configuration", s.member.config.Name)
	}
	return s.ask(key, asked, event)
}

// ask gives the machine of a sender or a group a request, and waits for its reply.
func (s *shardSenders) ask(key storage.Key, asked book.Request, event sender.Event) (book.Reply, error) {
	if s.setup.chains[key.Chain] == nil {
		return book.Reply{}, fmt.Errorf("the sender's owner, member %q, does not have chain %d in its configuration", s.member.config.Name, key.Chain)
	}
	replies := make(chan book.Reply, 1)
	var err error
	if awaited := (awaitedEvent{event, asked.Request, replies}); key.Kind == storage.KindGroup {
		err = s.groups.Ask(key, awaited)
	} else {
		err = s.actors.Ask(key, awaited)
	}
	if err != nil {
		return book.Reply{}, err
	}
	// The machine refuses an expired request at its next tick, which is worth waiting for.
	timeout := time.NewTimer(time.Until(asked.Expires) + 2*host.TickInterval)
	defer timeout.Stop()
	select {
	case reply := <-replies:
		if reply.Refusal != nil {
			return reply, reply.Refusal
		}
		return reply, nil
	case <-s.ownership.Context().Done():
	case <-timeout.C:
	}
	return book.Reply{}, ErrUnknownOutcome
}
