package actors

import (
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Router forwards requests to the owner of their sender, and repeats them while there is none.
// No repeat pays twice.
type Router struct{ member *Member }

// Members describes the cluster as this member sees it.
func (r *Router) Members() []MemberStatus { return r.member.host.Cluster().Members() }

// Submit makes an operation, or returns the one that has the order's id.
func (r *Router) Submit(ctx context.Context, key storage.Key, order book.Order, wait Wait) (_ *storage.Entry, created bool, err error) {
	until := time.Now().Add(wait.Timeout)
	answer, err := r.forward(ctx, key, request{Verb: verbSubmit, Order: &order}, wait)
	if err != nil {
		return nil, false, err
	}
	return r.await(ctx, key, answer.Location.Entry, wait.Stage, until), answer.Created, nil
}

// Act cancels, bumps or fills, and returns the operation.
func (r *Router) Act(ctx context.Context, key storage.Key, act Act, wait Wait) (*storage.Entry, error) {
	answer, err := r.forward(ctx, key, request{Verb: verbAct, Act: &act, Caller: act.Caller}, Wait{})
	if err != nil {
		return nil, err
	}
	return r.await(ctx, key, answer.Location.Entry, wait.Stage, time.Now().Add(wait.Timeout)), nil
}

// SetPaused pauses or resumes a configured sender, and returns its status.
func (r *Router) SetPaused(ctx context.Context, key storage.Key, paused bool, caller string) (Status, error) {
	answer, err := r.forward(ctx, key, request{Verb: verbSetPaused, Paused: paused, Caller: caller}, Wait{})
	if err != nil {
		return Status{}, err
	}
	return answer.Statuses[0], nil
}

// Get returns the operation with that id.
func (r *Router) Get(ctx context.Context, key storage.Key, id string, wait Wait) (*storage.Entry, error) {
	answer, err := r.forward(ctx, key, request{Verb: verbGet, ID: id}, wait)
	return answer.Location.Entry, err
}

// Locate finds what holds a transaction, or returns the zero Location. Of the entry's
// attempts, only that one keeps its signed bytes.
func (r *Router) Locate(ctx context.Context, chain uint64, hash common.Hash) (Location, error) {
	answer, err := r.gather(ctx, chain, request{Verb: verbLocate, Hash: hash})
	return answer.Location, err
}

// LocateFor is Locate for one sender's transaction. Its zero Location is proved by the store.
func (r *Router) LocateFor(ctx context.Context, key storage.Key, hash common.Hash) (Location, error) {
	answer, err := r.forward(ctx, key, request{Verb: verbLocateFor, Hash: hash}, Wait{})
	return answer.Location, err
}

// List returns a page of the operations of a sender or a group. Large operations make it shorter than the query's limit.
func (r *Router) List(ctx context.Context, key storage.Key, query storage.Query) (Page, error) {
	answer, err := r.forward(ctx, key, request{Verb: verbList, Query: &query}, Wait{})
	return answer.Page, err
}

// Status describes a configured sender or an active wallet.
func (r *Router) Status(ctx context.Context, key storage.Key) (Status, error) {
	answer, err := r.forward(ctx, key, request{Verb: verbStatus}, Wait{})
	if err != nil {
		return Status{}, err
	}
	return answer.Statuses[0], nil
}

// MayHaveOperations is false once the owner has said that it knows the address as a wallet, or not at all.
func (r *Router) MayHaveOperations(ctx context.Context, key storage.Key) bool {
	status, err := r.Status(ctx, key)
	if refusal, ok := errors.AsType[*book.Refusal](err); ok {
		return refusal.Code != book.UnknownSender
	}
	return err != nil || !status.IsWallet()
}

// Statuses describes the configured senders and groups, oldest backlog first. With wallets it adds
// the 1,000 wallets that have the oldest backlogs.
func (r *Router) Statuses(ctx context.Context, wallets bool) ([]Status, error) {
	answer, err := r.gather(ctx, 0, request{Verb: verbStatuses, Wallets: wallets})
	return oldestFirst(answer.Statuses, wallets), err
}

// Relay records and sends a wallet transaction, and returns how long to keep the answer from the wallet.
func (r *Router) Relay(ctx context.Context, key storage.Key, tx sender.Transaction) (hold time.Duration, err error) {
	answer, err := r.forward(ctx, key, request{Verb: verbRelay, Transaction: &tx}, Wait{})
	return answer.Hold, err
}

// CountPending returns the sender's next usable nonce.
func (r *Router) CountPending(ctx context.Context, key storage.Key) (uint64, error) {
	answer, err := r.forward(ctx, key, request{Verb: verbCountPending}, Wait{})
	return answer.Nonce, err
}

// Pool lists or counts the transactions that wait for inclusion.
func (r *Router) Pool(ctx context.Context, query PoolQuery) (Pool, error) {
	answer, err := r.gather(ctx, query.Chain, request{Verb: verbPool, Pool: &query})
	return answer.Pool, err
}

// await goes on with a wait that a takeover has cut short. The operation exists, so a failed wait is no refusal.
func (r *Router) await(ctx context.Context, key storage.Key, entry *storage.Entry, stage Stage, until time.Time) *storage.Entry {
	if left := time.Until(until); left > 0 && !stage.reachedBy(entry) {
		if later, err := r.Get(ctx, key, entry.ID, Wait{stage, left}); err == nil {
			return later
		}
	}
	return entry
}

// forward asks the sender's owner.
func (r *Router) forward(ctx context.Context, key storage.Key, req request, wait Wait) (response, error) {
	req.Stage = wait.Stage
	answer, repeated, err := r.member.forwarder.Forward(ctx, host.Request[request]{Key: key, Wait: wait.Timeout, EvenUnowned: req.Verb == verbStatus, Body: req})
	switch {
	case err != nil:
		return response{}, asFailure(err)
	case answer.Refusal == nil:
		return answer, nil
	// This try changed nothing, but an earlier one may have. A submit's other refusals come
	// after its id was looked up, and so speak for every try. An act has no id of its own.
	case repeated && (answer.Refusal.Code == book.Unavailable || req.Verb == verbAct):
		return response{}, ErrUnknownOutcome
	}
	return response{}, answer.Refusal
}

// gather asks every member about its shards, and merges the answers. A location ends it early.
func (r *Router) gather(ctx context.Context, chain uint64, req request) (merged response, err error) {
	located := func(part response) bool { return part.Location != Location{} }
	parts, err := r.member.forwarder.Gather(ctx, host.Request[request]{Key: storage.Key{Chain: chain}, Body: req}, located)
	if err != nil {
		return response{}, asFailure(err)
	}
	for _, part := range parts {
		if part.Refusal != nil {
			return response{}, part.Refusal
		}
		merged.Location = part.Location
		merged.Statuses = append(merged.Statuses, part.Statuses...)
		merged.Pool.Pending += part.Pool.Pending
		merged.Pool.Queued += part.Pool.Queued
		merged.Pool.Transactions = append(merged.Pool.Transactions, part.Pool.Transactions...)
	}
	return merged, nil
}

// asFailure makes a refusal of a request that its owner has declined.
func asFailure(err error) error {
	if _, declined := errors.AsType[host.DeclinedError](err); declined {
		return asRefusal(err)
	}
	return err
}
