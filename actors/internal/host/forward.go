package host

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/actors/internal/cluster"
	"github.com/dispatcher/dispatcher/actors/internal/wire"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// patience is how long a request is tried, unless its context ends sooner. It outlasts JetStream's longest election.
	patience   = 12 * time.Second
	retryPause = 50 * time.Millisecond
	// replyGrace lets the owner's own timeout arrive before the forwarder's.
	replyGrace = time.Second
)

// A request fails with one of these, or with a DeclinedError.
var (
	ErrNoOwner        = errors.New("no member can commit for the sender: storage is down, or its shard is changing hands")
	ErrUnknownOutcome = errors.New("the sender's owner did not answer in time, so the outcome is unknown")
)

// DeclinedError is an owner's reason for not serving a request, which has changed nothing.
type DeclinedError string

func (e DeclinedError) Error() string { return string(e) }

// Request is a Body on its way to an owner.
type Request[Body any] struct {
	Key storage.Key
	// Level is the highest level among the features that the body uses.
	Level int `cbor:",omitempty"`
	// Wait is how long the owner may keep its answer back on purpose.
	Wait time.Duration `cbor:",omitempty"`
	// EvenUnowned sends the request to the shard's home while the shard has no owner.
	EvenUnowned bool `cbor:"-"`
	Body        Body

	// The forwarder sets the rest.

	// Token names the claim that a request about one key is meant for. One about many keys names Shards.
	Token  uint64 `cbor:",omitempty"`
	Shards []int  `cbor:",omitempty"`
	// Patience is the time left for the request, apart from its Wait.
	Patience time.Duration
}

// response has an Answer only if no other field is set.
type response[Answer any] struct {
	NoOwner        bool   `cbor:",omitempty"`
	UnknownOutcome bool   `cbor:",omitempty"`
	Declined       string `cbor:",omitempty"`
	Answer         Answer
}

// failure returns the response's error, or nil.
func (r response[Answer]) failure() error {
	switch {
	case r.NoOwner:
		return ErrNoOwner
	case r.UnknownOutcome:
		return ErrUnknownOutcome
	case r.Declined != "":
		return DeclinedError(r.Declined)
	}
	return nil
}

// Forwarder takes requests to the owner of their shard, and serves those that come to this member. It repeats
// a request through takeovers, so serving one twice must do no harm. It keeps apart a failure that has
// changed nothing from ErrUnknownOutcome: once any try may have taken effect, no later one is reported as harmless.
type Forwarder[Body, Answer any] struct {
	host     *Host
	handle   Handler[Body, Answer]
	inFlight atomic.Int64
}

// Forward returns the answer of the key's owner. With repeated, an earlier try may have taken effect too.
func (f *Forwarder[Body, Answer]) Forward(ctx context.Context, req Request[Body]) (answer Answer, repeated bool, err error) {
	repeated, err = f.persist(ctx, req, func(req Request[Body], layout *cluster.Layout) (err error) {
		route := layout.Places[f.host.ShardOf(req.Key)].Route
		if route.Token == 0 && !req.EvenUnowned {
			return ErrNoOwner
		}
		req.Token = route.Token
		answer, err = f.try(ctx, route, req)
		return err
	})
	return answer, repeated, err
}

// Gather asks every member about its shards, and returns their answers. One that suffices is returned alone, and at once.
func (f *Forwarder[Body, Answer]) Gather(ctx context.Context, req Request[Body], suffices func(Answer) bool) (answers []Answer, err error) {
	_, err = f.persist(ctx, req, func(req Request[Body], layout *cluster.Layout) (err error) {
		answers, err = f.tryAll(ctx, req, layout, suffices)
		return err
	})
	return answers, err
}

func (f *Forwarder[Body, Answer]) tryAll(ctx context.Context, req Request[Body], layout *cluster.Layout, suffices func(Answer) bool) ([]Answer, error) {
	shards := map[string][]int{}
	for shard, place := range layout.Places {
		shards[place.Instance] = append(shards[place.Instance], shard)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		answer Answer
		err    error
	}
	results := make(chan result, len(shards))
	for _, owned := range shards {
		part := req
		part.Shards = owned
		go func() {
			answer, err := f.try(ctx, layout.Places[owned[0]].Route, part)
			results <- result{answer, err}
		}()
	}
	var answers []Answer
	var failures []error
	for range shards {
		switch part := <-results; {
		case part.err != nil:
			failures = append(failures, part.err)
		case suffices(part.answer):
			return []Answer{part.answer}, nil
		default:
			answers = append(answers, part.answer)
		}
	}
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
	}
	return answers, nil
}

// persist repeats a request until an owner answers or declines it, or its patience runs out.
func (f *Forwarder[Body, Answer]) persist(ctx context.Context, req Request[Body], try func(Request[Body], *cluster.Layout) error) (repeated bool, err error) {
	deadline := time.Now().Add(patience)
	waitEnd := time.Now().Add(req.Wait)
	// doubt is ErrUnknownOutcome once a try may have taken effect.
	var doubt error
	for {
		if end, ok := ctx.Deadline(); ok && end.Before(deadline) {
			deadline = end.Add(-min(replyGrace, time.Until(end)/2))
		}
		req.Patience = time.Until(deadline)
		req.Wait = max(0, time.Until(waitEnd))
		if req.Patience <= 0 || ctx.Err() != nil {
			return false, cmp.Or(doubt, ErrNoOwner)
		}
		layout := f.host.cluster.Layout()
		began := time.Now()
		switch err := try(req, layout); {
		case err == nil:
			return doubt != nil, nil
		case errors.Is(err, ErrNoOwner):
		case errors.Is(err, ErrUnknownOutcome):
			doubt = ErrUnknownOutcome
		default:
			declined, _ := errors.AsType[DeclinedError](err)
			return false, cmp.Or(doubt, error(declined))
		}
		deadline = deadline.Add(min(time.Since(began), req.Wait)) // waiting on purpose costs no patience
		cluster.Pause(ctx, retryPause, layout.Outdated)
	}
}

// try fails only with ErrNoOwner, ErrUnknownOutcome or a DeclinedError.
func (f *Forwarder[Body, Answer]) try(ctx context.Context, route *cluster.Route, req Request[Body]) (Answer, error) {
	var resp response[Answer]
	if route.Instance == f.host.cluster.Instance() {
		resp = f.askSelf(ctx, route, req)
	} else {
		resp = f.askPeer(ctx, route, req)
	}
	return resp.Answer, resp.failure()
}

func (f *Forwarder[Body, Answer]) askPeer(ctx context.Context, route *cluster.Route, req Request[Body]) (resp response[Answer]) {
	data, err := wire.Encode(req)
	if err != nil {
		return response[Answer]{Declined: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, req.Patience+req.Wait+replyGrace)
	defer cancel()
	defer context.AfterFunc(route.Valid, cancel)()
	msg, err := f.host.config.Conn.RequestWithContext(ctx, subjectOf(route.Instance), data)
	if errors.Is(err, nats.ErrNoResponders) {
		return response[Answer]{NoOwner: true}
	}
	if err != nil || wire.Decode(msg.Data, &resp) != nil {
		return response[Answer]{UnknownOutcome: true}
	}
	return resp
}

// askSelf needs no encoding. It stops waiting when askPeer would, and the request stays counted until it has been served.
func (f *Forwarder[Body, Answer]) askSelf(ctx context.Context, route *cluster.Route, req Request[Body]) response[Answer] {
	responses := make(chan response[Answer], 1)
	if err := f.admit(func() { responses <- f.serve(ctx, req) }); err != nil {
		return failed[Answer](err)
	}
	select {
	case resp := <-responses:
		return resp
	case <-ctx.Done():
	case <-route.Valid.Done():
	}
	return response[Answer]{UnknownOutcome: true}
}
