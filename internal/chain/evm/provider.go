package evm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/rpc"
)

const (
	callTimeout = 10 * time.Second
	// maxReplyBytes holds the receipts of a block with tens of thousands of transactions.
	maxReplyBytes = 128 << 20
	// maxConnections bounds the calls in flight to one provider; others wait their turn.
	maxConnections = 64
	// minSecretLength keeps short path segments such as "v2" out of what is masked.
	minSecretLength = 8
)

// provider is one JSON-RPC URL. A URL often holds an API key, so errors name only its host.
type provider struct {
	client    *rpc.Client
	transport *http.Transport
	host      string
	mask      *strings.Replacer
	batchSize int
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
	p := &provider{host: parsed.Host, mask: secretMask(parsed), batchSize: batchSize}
	p.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections,
	}
	p.client, err = rpc.DialOptions(context.Background(), rawURL, rpc.WithHTTPClient(&http.Client{Transport: p, Timeout: callTimeout}))
	return p, p.explain(err)
}

func secretMask(u *url.URL) *strings.Replacer {
	password, _ := u.User.Password()
	secrets := append(strings.Split(u.Path, "/"), password, u.User.Username())
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minSecretLength {
			pairs = append(pairs, secret, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}

// RoundTrip limits the size of replies.
func (p *provider) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := p.transport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	}
	return response, err
}

// call is one JSON-RPC call. Its Error is set when it is done.
type call = rpc.BatchElem

func newCall[T any](result *T, method string, args ...any) call {
	return call{Method: method, Args: args, Result: result}
}

// one makes a single call.
func (p *provider) one(ctx context.Context, c call) error {
	return p.explain(p.client.CallContext(ctx, c.Result, c.Method, c.Args...))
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
			failure = p.explain(p.client.BatchCallContext(ctx, batch))
		}
		for i := range batch {
			if batch[i].Error = p.explain(batch[i].Error); failure != nil {
				batch[i].Error = failure
			}
		}
	}
}

// all makes the calls and returns the first error among them.
func (p *provider) all(ctx context.Context, calls ...call) error {
	p.each(ctx, calls)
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
		node := &NodeError{Code: refusal.ErrorCode(), Message: p.printable(refusal.Error())}
		var withData rpc.DataError
		if errors.As(err, &withData) {
			node.Data, _ = withData.ErrorData().(string)
		}
		return node
	}
	if !errors.Is(err, context.Canceled) {
		p.identified.Store(false)
	}
	if failed, ok := errors.AsType[rpc.HTTPError](err); ok {
		err = fmt.Errorf("HTTP %d", failed.StatusCode)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("%s: %s", p.host, p.printable(err.Error()))
}

// printable also cuts long texts, which may echo a signed transaction.
func (p *provider) printable(text string) string {
	const maxLength = 500
	text = longHex.ReplaceAllString(p.mask.Replace(text), "0x…")
	if len(text) > maxLength {
		text = strings.ToValidUTF8(text[:maxLength], "") + "…"
	}
	return text
}
