package evm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/internal/gather"
	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/internal/stranger"
)

const (
	callTimeout = 10 * time.Second
	// maxReplyBytes holds the receipts of a block with tens of thousands of transactions.
	maxReplyBytes = 128 << 20
	// maxConnections bounds the calls in flight to one provider; others wait their turn.
	maxConnections = 64
	// Strangers' calls leave a quarter of the connections to the configured senders.
	maxStrangerCalls      = 48
	maxStrangerReplyBytes = 16 << 20
)

// provider is one JSON-RPC URL. A URL often holds an API key, so errors name only its host.
type provider struct {
	client    *rpc.Client
	transport *http.Transport
	host      string
	mask      redact.Mask
	strangers stranger.Turns
	batchSize int
	// sends and reads merge the calls of configured senders.
	sends, reads gather.Queue[[]call]
	// identified is cleared by any failure to get an answer: what answers next at that URL may be another chain.
	identified atomic.Bool
	health     health
}

// NodeError is a node's own refusal of a call, as opposed to a failure to get an answer.
type NodeError struct {
	Code    int
	Message string
	// Data is the hex that comes with a revert.
	Data string
}

func (e *NodeError) Error() string { return e.Message }

// ErrorCode implements rpc.Error.
func (e *NodeError) ErrorCode() int { return e.Code }

// ErrorData implements rpc.DataError.
func (e *NodeError) ErrorData() any { return e.Data }

func newProvider(rawURL string, batchSize int) (*provider, error) {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return nil, errors.New("a provider's URL is malformed")
	}
	p := &provider{host: parsed.Host, mask: redact.ForURL(parsed), strangers: make(stranger.Turns, maxStrangerCalls), batchSize: batchSize}
	for _, queue := range []*gather.Queue[[]call]{&p.sends, &p.reads} {
		queue.Flush, queue.MaxSize, queue.MaxRunning = p.flush, batchSize, maxConnections
	}
	p.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections,
	}
	p.client, err = rpc.DialOptions(context.Background(), rawURL, rpc.WithHTTPClient(&http.Client{Transport: p, Timeout: callTimeout}))
	return p, p.explain(err)
}

// RoundTrip limits the size of replies.
func (p *provider) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := p.transport.RoundTrip(request)
	limit := int64(maxReplyBytes)
	if stranger.Is(request.Context()) {
		limit = maxStrangerReplyBytes
	}
	if err != nil {
		return nil, err
	}
	if response.ContentLength > limit {
		return nil, errors.Join(&http.MaxBytesError{Limit: limit}, response.Body.Close())
	}
	response.Body = http.MaxBytesReader(nil, response.Body, limit)
	return response, err
}

// call is one JSON-RPC call. Its Error is set when it is done.
type call = rpc.BatchElem

func newCall[T any](result *T, method string, args ...any) call {
	return call{Method: method, Args: args, Result: result}
}

// one makes a single call.
func (p *provider) one(ctx context.Context, c call) error {
	return p.inTurn(ctx, func() error { return p.client.CallContext(ctx, c.Result, c.Method, c.Args...) })
}

func (p *provider) inTurn(ctx context.Context, request func() error) error {
	if !p.strangers.Take(ctx) {
		return fmt.Errorf("%s is at its limit of %d calls at once for wallets", p.host, maxStrangerCalls)
	}
	defer p.strangers.Release(ctx)
	return p.explain(request())
}

// each makes the calls in order, in batches, and sets each one's Error.
func (p *provider) each(ctx context.Context, calls []call) {
	var failure error
	for batch := range slices.Chunk(calls, p.batchSize) {
		if failure == nil && len(batch) == 1 {
			batch[0].Error = p.one(ctx, batch[0])
			if _, refused := errors.AsType[*NodeError](batch[0].Error); !refused {
				failure = batch[0].Error
			}
			continue
		}
		if failure == nil {
			failure = p.inTurn(ctx, func() error { return p.client.BatchCallContext(ctx, batch) })
		}
		for i := range batch {
			if batch[i].Error = p.explain(batch[i].Error); failure != nil {
				batch[i].Error = failure
			}
		}
	}
}

// merged is each, in one batch with other senders' calls where they fit. A sender's own stay in their order.
// Strangers' calls go alone, so that nobody waits for them.
func (p *provider) merged(ctx context.Context, queue *gather.Queue[[]call], calls []call, bytes int) {
	const maxMergedBytes = 4 << 10
	if stranger.Is(ctx) || len(calls) >= p.batchSize || bytes > maxMergedBytes {
		p.each(ctx, calls)
		return
	}
	// The batch may outlive this call, so it gets results of its own.
	own, results := slices.Clone(calls), make([]json.RawMessage, len(calls))
	for i := range own {
		own[i].Result = &results[i]
	}
	// The wait for a turn counts as part of the call, which leaves time for another provider.
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	gaveUp := queue.Do(ctx, own, len(own))
	for i := range calls {
		if gaveUp != nil {
			calls[i].Error = p.explain(gaveUp)
		} else if calls[i].Error = own[i].Error; own[i].Error == nil {
			calls[i].Error = p.explain(json.Unmarshal(results[i], calls[i].Result))
		}
	}
}

func (p *provider) flush(batch [][]call) {
	calls := slices.Concat(batch...)
	p.each(context.Background(), calls) // the HTTP client has a timeout
	for _, part := range batch {
		calls = calls[copy(part, calls):]
	}
}

// all makes the calls and returns the first error among them.
func (p *provider) all(ctx context.Context, calls ...call) error {
	p.each(ctx, calls)
	return firstError(calls)
}

func firstError(calls []call) error {
	for _, c := range calls {
		if c.Error != nil {
			return c.Error
		}
	}
	return nil
}

// explain returns a *NodeError for the node's own refusal. No error that it returns holds a secret.
func (p *provider) explain(err error) error {
	if err == nil {
		return nil
	}
	var refusal rpc.Error
	if errors.As(err, &refusal) {
		node := &NodeError{Code: refusal.ErrorCode(), Message: p.mask.Text(refusal.Error())}
		var withData rpc.DataError
		if errors.As(err, &withData) {
			data, _ := withData.ErrorData().(string)
			node.Data = p.mask.Secrets(data)
		}
		return node
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); !tooLarge && !errors.Is(err, context.Canceled) {
		p.identified.Store(false)
	}
	return p.mask.Failure(err)
}
