package actors

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/workers"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	// patience is how long a request is tried, unless its context ends sooner. It outlasts JetStream's longest election.
	patience   = 12 * time.Second
	retryPause = 50 * time.Millisecond
	// replyGrace lets the owner's own timeout arrive before the router's.
	replyGrace = time.Second
)

// forward sends a request to its sender's owner.
func (r *Router) forward(ctx context.Context, req request) (response, error) {
	return r.persist(ctx, req, func(req request, layout *layout) (response, error) {
		route := layout.places[req.Key.Shard(len(layout.places))].route
		if req.Tenure = route.token; route.token == 0 && req.Verb != verbStatus {
			return response{NoOwner: true}, nil
		}
		return r.try(ctx, route, req)
	})
}

// gather asks every member about its shards, and merges the answers. A location ends it early.
func (r *Router) gather(ctx context.Context, req request) (response, error) {
	return r.persist(ctx, req, func(req request, layout *layout) (merged response, err error) {
		shards := map[string][]int{}
		for shard, p := range layout.places {
			shards[p.instance] = append(shards[p.instance], shard)
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		type result struct {
			response
			error
		}
		results := make(chan result, len(shards))
		for _, owned := range shards {
			part := req
			part.Shards = owned
			go func() {
				answer, err := r.try(ctx, layout.places[owned[0]].route, part)
				results <- result{answer, err}
			}()
		}
		for range shards {
			part := <-results
			if part.Location != (Location{}) {
				return part.response, nil
			}
			merged.add(part.response)
			err = errors.Join(err, part.error)
		}
		return merged, err
	})
}

// persist repeats a request through takeovers.
func (r *Router) persist(ctx context.Context, req request, try func(request, *layout) (response, error)) (response, error) {
	deadline, waitEnd, failure := time.Now().Add(patience), time.Now().Add(req.Wait.Timeout), ErrNoOwner
	for {
		if end, ok := ctx.Deadline(); ok && end.Before(deadline) {
			deadline = end.Add(-min(replyGrace, time.Until(end)/2))
		}
		req.Patience, req.Wait.Timeout = time.Until(deadline), max(0, time.Until(waitEnd))
		if req.Patience <= 0 || ctx.Err() != nil {
			return response{}, failure
		}
		layout, began := r.roster.layout.Load(), time.Now()
		answer, err := try(req, layout)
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
		deadline = deadline.Add(min(time.Since(began), req.Wait.Timeout)) // waiting on purpose costs no patience
		pause(ctx, retryPause, layout.outdated)
	}
}

func (r *Router) try(ctx context.Context, route *route, req request) (answer response, err error) {
	if route.instance == r.member.instance {
		return r.tryOwn(ctx, route, req)
	}
	data, err := encoding.Marshal(req)
	if err != nil {
		return response{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, req.Patience+req.Wait.Timeout+replyGrace)
	defer cancel()
	defer context.AfterFunc(route.valid, cancel)()
	msg, err := r.conn.RequestWithContext(ctx, forwardSubject(route.instance), data)
	if err != nil {
		return response{}, err
	}
	err = decoding.Unmarshal(msg.Data, &answer)
	return answer, err
}

// tryOwn stops waiting when a forwarded request would. The request stays counted until its actor has answered.
func (r *Router) tryOwn(ctx context.Context, route *route, req request) (response, error) {
	answers := make(chan response, 1)
	workers.Go(func() { answers <- r.member.serveOwn(ctx, req) })
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
	case <-route.valid.Done():
	}
	return response{}, ErrUnknownOutcome
}
