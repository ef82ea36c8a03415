package actors

import (
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// patience is how long a request is tried, unless its context ends sooner.
	patience   = 10 * time.Second
	retryPause = 50 * time.Millisecond
	// replyGrace lets the owner's own timeout arrive before the router's.
	replyGrace = time.Second
)

// Router forwards requests to the owner of their sender, and repeats them while there is none.
// No repeat pays twice.
type Router struct {
	conn   *nats.Conn
	member string
}

// NewRouter returns a router that reaches the named member over conn.
func NewRouter(conn *nats.Conn, member string) *Router { return &Router{conn, member} }

// Submit makes an operation, or returns the one that has the order's id.
func (r *Router) Submit(ctx context.Context, key storage.Key, order sender.Order, wait Wait) (*storage.Entry, error) {
	answer, err := r.forward(ctx, request{Verb: verbSubmit, Key: key, Order: &order, Wait: wait})
	return answer.Location.Entry, err
}

// Act cancels, bumps or fills, and returns the operation.
func (r *Router) Act(ctx context.Context, key storage.Key, act Act, wait Wait) (*storage.Entry, error) {
	answer, err := r.forward(ctx, request{Verb: verbAct, Key: key, Act: &act, Wait: wait})
	return answer.Location.Entry, err
}

// SetPaused pauses or resumes a configured sender, and returns its status.
func (r *Router) SetPaused(ctx context.Context, key storage.Key, paused bool) (sender.Status, error) {
	answer, err := r.forward(ctx, request{Verb: verbSetPaused, Key: key, Paused: paused})
	if err != nil {
		return sender.Status{}, err
	}
	return answer.Statuses[0], nil
}

// Get returns the operation with that id.
func (r *Router) Get(ctx context.Context, key storage.Key, id string, wait Wait) (*storage.Entry, error) {
	answer, err := r.forward(ctx, request{Verb: verbGet, Key: key, ID: id, Wait: wait})
	return answer.Location.Entry, err
}

// Locate finds what holds a transaction, or returns the zero Location. Of the entry's
// attempts, only that one keeps its signed bytes.
func (r *Router) Locate(ctx context.Context, chain uint64, hash common.Hash) (Location, error) {
	answer, err := r.forward(ctx, request{Verb: verbLocate, Key: storage.Key{Chain: chain}, Hash: hash})
	return answer.Location, err
}

// List returns a page of a sender's operations. Large operations make it shorter than the query's limit.
func (r *Router) List(ctx context.Context, key storage.Key, query storage.Query) (Page, error) {
	answer, err := r.forward(ctx, request{Verb: verbList, Key: key, Query: &query})
	return answer.Page, err
}

// Status describes a configured sender or an active wallet.
func (r *Router) Status(ctx context.Context, key storage.Key) (sender.Status, error) {
	answer, err := r.forward(ctx, request{Verb: verbStatus, Key: key})
	if err != nil {
		return sender.Status{}, err
	}
	return answer.Statuses[0], nil
}

// Statuses describes the configured senders, oldest backlog first. With wallets it adds
// the 1,000 wallets that have the oldest backlogs.
func (r *Router) Statuses(ctx context.Context, wallets bool) ([]sender.Status, error) {
	answer, err := r.forward(ctx, request{Verb: verbStatuses, Wallets: wallets})
	return answer.Statuses, err
}

// Relay records and sends a wallet transaction, and returns how long to keep the answer from the wallet.
func (r *Router) Relay(ctx context.Context, key storage.Key, tx sender.Transaction) (hold time.Duration, err error) {
	answer, err := r.forward(ctx, request{Verb: verbRelay, Key: key, Transaction: &tx})
	return answer.Hold, err
}

// CountPending returns the sender's next usable nonce.
func (r *Router) CountPending(ctx context.Context, key storage.Key) (uint64, error) {
	answer, err := r.forward(ctx, request{Verb: verbCountPending, Key: key})
	return answer.Nonce, err
}

// Pool lists or counts the transactions that wait for inclusion.
func (r *Router) Pool(ctx context.Context, query PoolQuery) (Pool, error) {
	answer, err := r.forward(ctx, request{Verb: verbPool, Pool: &query})
	return answer.Pool, err
}

func (r *Router) forward(ctx context.Context, req request) (response, error) {
	deadline := time.Now().Add(patience)
	if end, ok := ctx.Deadline(); ok && end.Before(deadline) {
		deadline = end.Add(-min(replyGrace, time.Until(end)/2))
	}
	failure := ErrNoOwner
	for {
		req.Patience = time.Until(deadline)
		if req.Patience <= 0 || ctx.Err() != nil {
			return response{}, failure
		}
		answer, err := r.try(ctx, req)
		switch {
		case errors.Is(err, nats.ErrNoResponders) || answer.NoOwner:
		case err != nil || answer.UnknownOutcome:
			failure = ErrUnknownOutcome
		case answer.Refusal == nil:
			return answer, nil
		case errors.Is(failure, ErrUnknownOutcome) && (answer.Refusal.Code == sender.Unavailable || req.Verb == verbAct):
			return response{}, failure // this try changed nothing, but an earlier one may have
		default:
			return response{}, answer.Refusal
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
}

func (r *Router) try(ctx context.Context, req request) (answer response, err error) {
	data, err := encoding.Marshal(req)
	if err != nil {
		return response{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, req.Patience+req.Wait.Timeout+replyGrace)
	defer cancel()
	msg, err := r.conn.RequestWithContext(ctx, forwardSubject(r.member), data)
	if err != nil {
		return response{}, err
	}
	err = decoding.Unmarshal(msg.Data, &answer)
	return answer, err
}
