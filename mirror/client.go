// Package mirror is a typed client of the Hedera Mirror Node's REST API.
//
// A request has 10 seconds, which include its wait for the request budget and up to three
// retries after HTTP 429, 502, 503 or 504. A reply may be 16 MiB long, and a list 100 pages
// of 100 rows and 64 MiB in all. No error holds a credential, or anything of the URL but its host.
//
// A field that the mirror gives as null is left at its zero value.
package mirror

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
)

const (
	// publicRate is what Hedera's own mirrors, under publicDomain, allow one IP address in a second.
	publicRate   = 50
	publicDomain = ".mirrornode.hedera.com"
	// maxYielding bounds the yielding requests under way, and so the connections that they can take from a mirror.
	maxYielding    = 256
	requestTimeout = 10 * time.Second
	maxReplyBytes  = 16 << 20
	maxRetries     = 3
	firstBackoff   = 200 * time.Millisecond
	apiPath        = "/api/v1"
)

// Options says which mirror to read, and how fast.
type Options struct {
	// URL is the mirror's address. It is https if it has no scheme, and api/v1 is appended unless present.
	URL string
	// Web3URL, if set, takes the place of URL for simulated calls.
	Web3URL string
	// APIKey is sent as the x-api-key header, and AuthHeader as Authorization, to both addresses.
	APIKey, AuthHeader string
	// RequestsPerSecond bounds the requests in any one second, retries included.
	// Zero means 50 at Hedera's public mirrors, and no bound at any other.
	RequestsPerSecond int
}

// Client reads one mirror. It is safe for concurrent use.
type Client struct {
	base               *url.URL
	apiKey, authHeader string
	http               *http.Client
	// budget is nil where there is no bound.
	budget  *rate.Limiter
	timeout time.Duration
	secrets *strings.Replacer
	yields  func(context.Context) bool
	// turn is held by the one yielding request that waits for the budget, and a place in yielding by each that is under way.
	turn, yielding chan struct{}
	// web3 simulates calls. It is the client itself unless they have an address of their own.
	web3 *Client
}

// New checks the options. It makes no request.
func New(options Options) (*Client, error) {
	if options.RequestsPerSecond < 0 {
		return nil, errors.New("mirror: requests per second must not be negative")
	}
	c, err := newClient(options.URL, options)
	if err != nil || options.Web3URL == "" {
		return c, err
	}
	if c.web3, err = newClient(options.Web3URL, options); err != nil {
		return nil, err
	}
	if c.budget != nil && c.web3.budget != nil {
		c.web3.budget, c.web3.turn = c.budget, c.turn
	}
	return c, nil
}

func newClient(address string, options Options) (*Client, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "https://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("mirror: the URL must be http or https and name a host")
	}
	prefix := strings.TrimSuffix(strings.TrimRight(base.Path, "/"), apiPath)
	base.Path, base.RawPath = prefix+apiPath, ""
	c := &Client{
		base: base, apiKey: options.APIKey, authHeader: options.AuthHeader, timeout: requestTimeout,
		turn: make(chan struct{}, 1), yielding: make(chan struct{}, maxYielding),
		budget: newBudget(base.Hostname(), options.RequestsPerSecond), secrets: redactor(base, prefix, options),
		http: &http.Client{
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
				MaxIdleConnsPerHost: maxYielding, IdleConnTimeout: time.Minute,
			},
			// A redirect would take the credentials to another host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	c.web3 = c
	return c, nil
}

func newBudget(host string, perSecond int) *rate.Limiter {
	if perSecond == 0 {
		if !strings.HasSuffix(strings.ToLower(strings.TrimSuffix(host, ".")), publicDomain) {
			return nil
		}
		perSecond = publicRate
	}
	// The burst is taken out of the rate, or a second that began with one would exceed the budget.
	burst := max(1, perSecond/10)
	return rate.NewLimiter(rate.Limit(perSecond-burst+1), burst)
}

// YieldFor makes the requests whose context matches give way to the others, of which none then waits
// behind more than one of them. It must be called before the first request.
func (c *Client) YieldFor(matches func(context.Context) bool) {
	c.yields, c.web3.yields = matches, matches
}

func (c *Client) awaitBudget(ctx context.Context, yields bool) error {
	if c.budget == nil {
		return nil
	}
	if yields {
		select {
		case c.turn <- struct{}{}:
			defer func() { <-c.turn }()
		case <-ctx.Done():
			return errBudget
		}
	}
	if c.budget.Wait(ctx) != nil {
		return cmp.Or(ctx.Err(), errBudget)
	}
	return nil
}

// Host returns the mirror's host and port, which are safe to log.
func (c *Client) Host() string { return c.base.Host }

// Close releases idle connections.
func (c *Client) Close() {
	c.http.CloseIdleConnections()
	c.web3.http.CloseIdleConnections()
}

type reply struct {
	status     int
	body       []byte
	retryAfter time.Duration
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	answer, err := c.exchange(ctx, path, query, nil)
	if err != nil {
		var none T
		return none, err
	}
	return decode[T](c, answer)
}

func decode[T any](c *Client, answer reply) (T, error) {
	var value, none T
	if answer.status != http.StatusOK && answer.status != http.StatusPartialContent {
		return none, c.refusal(answer)
	}
	if err := json.Unmarshal(answer.body, &value); err != nil {
		return none, c.errorf("unreadable reply: %s", c.quote(err.Error()))
	}
	return value, nil
}

// exchange posts the body if there is one. Every request is a read, so any may be repeated.
func (c *Client) exchange(ctx context.Context, path string, query url.Values, body []byte) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	pauses := backoff.ExponentialBackOff{InitialInterval: firstBackoff, MaxInterval: requestTimeout, Multiplier: 2}
	for retry := 0; ; retry++ {
		answer, err := c.sendInTurn(ctx, path, query, body)
		pause := max(answer.retryAfter, pauses.NextBackOff())
		if err != nil || !transient(answer.status) || retry == maxRetries || time.Until(deadline) < pause {
			return answer, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return reply{}, c.errorf("%w", ctx.Err())
		}
	}
}

func transient(status int) bool {
	return status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

func (c *Client) sendInTurn(ctx context.Context, path string, query url.Values, body []byte) (reply, error) {
	yields := c.yields != nil && c.yields(ctx)
	if yields {
		select {
		case c.yielding <- struct{}{}:
			defer func() { <-c.yielding }()
		case <-ctx.Done():
			return reply{}, c.errorf("%w", errBudget)
		}
	}
	if err := c.awaitBudget(ctx, yields); err != nil {
		return reply{}, c.errorf("%w", err)
	}
	return c.send(ctx, path, query, body)
}

func (c *Client) send(ctx context.Context, path string, query url.Values, body []byte) (reply, error) {
	target := *c.base
	target.Path += "/" + path
	target.RawQuery = strings.Trim(c.base.RawQuery+"&"+query.Encode(), "&")
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return reply{}, c.transportError(ctx, err)
	}
	request.Header.Set("Accept", "application/json")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.apiKey != "" {
		request.Header.Set("x-api-key", c.apiKey)
	}
	if c.authHeader != "" {
		request.Header.Set("Authorization", c.authHeader)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return reply{}, c.transportError(ctx, err)
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	if err != nil {
		return reply{}, c.transportError(ctx, err)
	}
	if len(data) > maxReplyBytes {
		return reply{}, c.errorf("%w: a reply is over %d MiB", ErrTooLarge, maxReplyBytes>>20)
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return reply{status: response.StatusCode, body: data, retryAfter: time.Duration(seconds) * time.Second}, nil
}

func (c *Client) errorf(format string, args ...any) error {
	return fmt.Errorf("mirror %s: %w", c.Host(), fmt.Errorf(format, args...))
}
