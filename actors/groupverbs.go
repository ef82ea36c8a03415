package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/storage"
)

// memberPatience is how long a group's reply waits for the member's part, so that it can show the nonce, or the no-op.
const memberPatience = 3 * time.Second

// serveGroup takes the verbs that need a group's machine.
func (s *shardSenders) serveGroup(ctx context.Context, key storage.Key, asked book.Request, body request, wait Wait) (answer response, err error) {
	switch {
	case body.Verb == verbSubmit:
		answer.Location.Entry, answer.Created, err = s.submitToGroup(ctx, key, asked, *body.Order, wait)
	case body.Verb == verbAct && body.Act.Cancel != "":
		answer.Location.Entry, err = s.cancelInGroup(ctx, key, asked, *body.Act)
	case body.Verb == verbAct && body.Act.Bump != "":
		answer.Location.Entry, err = s.bumpInGroup(ctx, key, asked, *body.Act)
	case body.Verb == verbSetPaused:
		if _, err = s.ask(key, asked, group.SetPaused{Request: asked, Paused: body.Paused}); err == nil {
			answer.Statuses, err = s.member.status(key)
		}
	case body.Verb == verbReport:
		_, err = s.ask(key, asked, group.Report{Request: asked, Sender: body.Member, Events: body.Events})
	default:
		err = s.member.host.NotUnderstood(fmt.Errorf("a group has no verb %d", body.Verb))
	}
	return answer, err
}

func (s *shardSenders) submitToGroup(ctx context.Context, key storage.Key, asked book.Request, order book.Order, wait Wait) (_ *storage.Entry, created bool, err error) {
	reply, err := s.ask(key, asked, book.Submit{Request: asked, Order: order})
	if err != nil {
		return nil, false, err
	}
	if wait.Stage != StageReserved {
		return s.awaitEntry(ctx, key, reply.Entry, wait.Stage.reachedBy, wait.Timeout), reply.Created, nil
	}
	answered := func(entry *storage.Entry) bool { return entry.State != storage.Waiting || entry.Assignment == nil }
	return s.awaitEntry(ctx, key, reply.Entry, answered, patienceOf(asked)), reply.Created, nil
}

// patienceOf ends before the request does.
func patienceOf(asked book.Request) time.Duration {
	return min(memberPatience, time.Until(asked.Expires)/2)
}

func (s *shardSenders) cancelInGroup(ctx context.Context, key storage.Key, asked book.Request, act Act) (*storage.Entry, error) {
	reply, err := s.ask(key, asked, group.Cancel{Request: asked, ID: act.Cancel})
	if err != nil {
		return nil, s.explainMissing(ctx, key, act, err)
	}
	heard := func(entry *storage.Entry) bool {
		return entry.State.Final() || entry.Assignment == nil || entry.Assignment.Cancel == nil
	}
	return s.awaitEntry(ctx, key, reply.Entry, heard, patienceOf(asked)), nil
}

// bumpInGroup has the group's budgets approve it, and then the member do it.
func (s *shardSenders) bumpInGroup(ctx context.Context, key storage.Key, asked book.Request, act Act) (*storage.Entry, error) {
	m := s.member
	reply, err := s.ask(key, asked, group.Bump{Request: asked, ID: act.Bump, MaxFeePerGas: act.MaxFeePerGas, Budgets: act.Budgets})
	if err != nil {
		return nil, s.explainMissing(ctx, key, act, err)
	}
	if !reply.Entry.HasNonce() {
		return withoutSignedBytes(reply.Entry, nil), nil
	}
	member, terms := storage.Key{Chain: key.Chain, Address: reply.Entry.Assignment.Sender}, book.Order{Link: &storage.Link{Group: key.Name}, Intent: reply.Entry.Intent}
	m.config.Policy(member, &terms)
	act.Bump = storage.IDAtMember(key.Name, act.Bump)
	act.Budgets = terms.Budgets
	bumped, err := m.Router().Act(ctx, member, act, Wait{})
	if refusal, refused := errors.AsType[*book.Refusal](err); refused {
		return nil, group.Reword(key.Name, refusal)
	} else if err != nil {
		return nil, err
	}
	// The bump is made, so a report that fails only leaves it out of the answer.
	_ = m.reportTo(ctx, key, member.Address, []*storage.Entry{bumped})
	return s.awaitEntry(ctx, key, reply.Entry, func(*storage.Entry) bool { return false }, 0), nil
}
