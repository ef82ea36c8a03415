// Package link is the one way to a JSON-RPC provider.
//
// A hosted provider limits the calls in a batch and the calls in a second, bills each of them,
// and states neither limit. A Link queues every call, by lane, and merges them into requests.
// It learns both limits from refusals, and repeats only the calls that were turned away, after a
// pause or in a smaller batch. What the node itself has said about a call is never repeated.
//
// A URL often holds an API key, so errors name only its host.
package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/redact"
)

const (
	// requestTimeout bounds one request, and callTimeout a call with its wait and its repeats.
	requestTimeout = 10 * time.Second
	callTimeout    = 20 * time.Second
	// maxRequests bounds the requests in flight. Anonymous clients leave a quarter of them to configured senders.
	maxRequests          = 64
	maxAnonymousRequests = 48
	// maxRequestBytes is passed only by a request of a single call.
	maxRequestBytes = 1 << 20
	// maxReplyBytes holds the receipts of a block with tens of thousands of transactions.
	maxReplyBytes          = 128 << 20
	maxAnonymousReplyBytes = 16 << 20
)

// Config describes a provider.
type Config struct {
	// URL is http, https, ws or wss.
	URL string
	// MaxBatch is the most calls in one request, unless the provider takes fewer.
	MaxBatch int
	// CallsPerSecond is never passed. With 0 the provider's limit is learned.
	CallsPerSecond int
	// IsNodesWord reports whether an error is known to be the node's word on the call itself, whatever
	// its code and its HTTP status. A revert reason, for one, can hold the words of a rate limit.
	IsNodesWord func(*Error) bool
	// OnNotice is called for each notification of a subscription, and must not block.
	OnNotice func()
	// Transport replaces the network for HTTP, if it is set.
	Transport http.RoundTripper
}

// Link is safe for concurrent use. It keeps no goroutine while it has no call and no socket.
type Link struct {
	config Config
	// Host names the provider, and holds no secret.
	Host    string
	mask    redact.Mask
	carrier carrier
	sharing *sharing
	// open ends with Close.
	open  context.Context
	close context.CancelFunc

	mu sync.Mutex
	queue
	pace    pace
	batch   batchSize
	setback setback
	strange strangeWords
	// These count the requests in flight.
	running, forAnonymous int
	alarm                 *time.Timer
	alarmAt               time.Time
}

// carrier takes requests to the provider.
type carrier interface {
	exchange(ctx context.Context, calls []*entry) reply
	// session changes with each new socket. It is 0 while there is none, and for HTTP.
	session() uint64
	close()
}

// New makes no call.
func New(config Config) (*Link, error) {
	parsed, err := url.Parse(config.URL)
	if err != nil {
		return nil, errors.New("a provider's URL is malformed")
	}
	l := &Link{config: config, Host: parsed.Host, mask: redact.ForURL(parsed), pace: newPace(config.CallsPerSecond), batch: batchSize{most: config.MaxBatch}}
	l.sharing = newSharing(config.URL)
	l.open, l.close = context.WithCancel(context.Background())
	if l.carrier = newPoster(l); parsed.Scheme == "ws" || parsed.Scheme == "wss" {
		l.carrier = newSockets(l, parsed)
	}
	return l, nil
}

// Close ends the calls in flight, and the connections.
func (l *Link) Close() {
	l.close()
	l.carrier.close()
}

// Call is one JSON-RPC call. Do fills in the fields from Err on.
type Call struct {
	Method string
	// Bulky sends it in a request of its own, so that no other call waits for its large answer.
	Bulky bool
	// Rationed is for a method that a provider may limit on its own. A refusal of it is final, and slows no other call.
	Rationed bool
	// MaxAge lets an answer serve that was asked for, by any member, up to that long ago.
	MaxAge time.Duration
	params json.RawMessage
	decode func(json.RawMessage) error

	// Err is an *Error, or nil.
	Err error
	// Tried is false when the call never left.
	Tried bool
	// Unanswered is set when some try may have reached the node, and no answer came back.
	Unanswered bool
	// Age is how long before this call its answer was asked for.
	Age time.Duration
}

// NewCall returns a call whose answer is decoded into result. The arguments must be plain data.
func NewCall[T any](result *T, method string, args ...any) Call {
	params, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		panic("link: an argument of " + method + " is not plain data")
	}
	return Call{Method: method, params: params, decode: func(answer json.RawMessage) error { return json.Unmarshal(answer, result) }}
}

type standbyKey struct{}

// WithStandby marks calls that another provider can take. They fail at once where others would wait out a pause.
func WithStandby(ctx context.Context) context.Context {
	return context.WithValue(ctx, standbyKey{}, true)
}

// Do makes the calls, sets the outcome of each, and returns the first error among them. Calls that
// fit into one request, as Width tells, share one unless the provider turns it away or the reader answers some.
func (l *Link) Do(ctx context.Context, lane Lane, calls []Call) error {
	// At the reader, an anonymous client's call would escape its limits.
	if slices.ContainsFunc(calls, func(c Call) bool { return c.MaxAge > 0 }) && !anonymous.Is(ctx) && l.IsShared() {
		return l.doShared(ctx, lane, calls)
	}
	return l.doAlone(ctx, lane, calls)
}

func (l *Link) doAlone(ctx context.Context, lane Lane, calls []Call) (first error) {
	if len(calls) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	j := newJob(ctx, lane, calls)
	l.mu.Lock()
	l.add(j)
	l.dismissIfHopeless(j, time.Now())
	l.dispatch()
	l.mu.Unlock()
	select {
	case <-j.done:
	case <-ctx.Done():
		l.mu.Lock()
		l.abandon(j, l.whyLate(j))
		l.mu.Unlock()
	}
	for i := range calls {
		c, e := &calls[i], &j.entries[i]
		c.Tried, c.Unanswered, c.Err = e.tries > 0, e.unanswered, nil
		if e.err != nil {
			c.Err = e.err
		} else if err := c.decode(e.result); err != nil {
			c.Err = l.failure(Trouble, "its answer to %s cannot be read: %s", c.Method, err)
		}
		first = cmp.Or(first, c.Err)
	}
	return first
}

// One is Do for a single call.
func (l *Link) One(ctx context.Context, lane Lane, call Call) error {
	return l.Do(ctx, lane, []Call{call})
}

// whyLate needs l.mu. It explains a call whose caller stopped waiting.
func (l *Link) whyLate(j *job) *Error {
	switch {
	case l.setback.failures > 0:
		return l.setback.cause
	case l.pace.isHolding(time.Now()):
		return l.failure(Busy, "it takes about %.0f calls a second, and more are waiting", l.pace.rate())
	case anonymous.Is(j.ctx) && l.forAnonymous == maxAnonymousRequests:
		return l.failure(Busy, "it is at its limit of %d calls at once for wallets", maxAnonymousRequests)
	}
	return l.failure(Trouble, "it did not answer in time")
}

// Limits is what a link has learned of its provider.
type Limits struct {
	// Batch is the most calls that are put into one request.
	Batch int
	// CallsPerSecond is 0 while no limit is known.
	CallsPerSecond float64
	// Width is the most calls that can leave together now.
	Width int
	// Saturated is set while calls wait for the rate limit.
	Saturated bool
	// Failing is set while the provider fails, or has asked for a pause too long to wait for.
	Failing bool
	// Outages counts the times that it has failed. What answers at its URL after one may be another chain.
	Outages uint64
	// Session changes with each new socket, whose subscriptions are then gone. It is 0 while there is none.
	Session uint64
}

// Limits makes no call.
func (l *Link) Limits() Limits {
	session := l.carrier.session()
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	return Limits{
		Batch: l.batch.safe(), CallsPerSecond: l.pace.rate(), Width: min(l.batch.safe(), l.pace.burst()), Saturated: l.waiting > 0 && l.pace.isHolding(now),
		Failing: l.setback.isFailing(now), Outages: l.setback.outages, Session: session,
	}
}
