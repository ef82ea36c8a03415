// Package mirror is a typed client of the Hedera Mirror Node's REST API.
//
// A request has 10 seconds, which include its wait for the request budget and up to three
// retries after HTTP 429, 502, 503 or 504. A reply may be 16 MiB long, and a list 100 pages
// of 100 rows and 64 MiB in all. No error holds the API key, or anything of the URL but its host.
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
	// defaultRate is what the public mirrors allow one IP address in a second.
	defaultRate    = 50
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
	// APIKey is sent as the x-api-key header.
	APIKey string
	// RequestsPerSecond bounds the requests in any one second, retries included. Zero means 50.
	RequestsPerSecond int
}

// Client reads one mirror. It is safe for concurrent use.
type Client struct {
	base    *url.URL
	apiKey  string
	http    *http.Client
	budget  *rate.Limiter
	timeout time.Duration
	secrets *strings.Replacer
	yields  func(context.Context) bool
	// turn is held by the one yielding request that waits for the budget.
	turn chan struct{}
}

// New checks the options. It makes no request.
func New(options Options) (*Client, error) {
	address := strings.TrimSpace(options.URL)
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("mirror: the URL must be http or https and name a host")
	}
	if options.RequestsPerSecond < 0 {
		return nil, errors.New("mirror: requests per second must not be negative")
	}
	prefix := strings.TrimSuffix(strings.TrimRight(base.Path, "/"), apiPath)
	base.Path, base.RawPath = prefix+apiPath, ""

	perSecond := cmp.Or(options.RequestsPerSecond, defaultRate)
	// The burst is taken out of the rate, or a second that began with one would exceed the budget.
	burst := max(1, perSecond/10)
	return &Client{
		base: base, apiKey: options.APIKey, timeout: requestTimeout, turn: make(chan struct{}, 1),
		budget:  rate.NewLimiter(rate.Limit(perSecond-burst+1), burst),
		secrets: redactor(base, prefix, options.APIKey),
		http: &http.Client{
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
				MaxIdleConnsPerHost: defaultRate, IdleConnTimeout: time.Minute,
			},
			// A redirect would take the API key to another host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// YieldFor makes the requests whose context matches give way to the others, of which none then waits
// behind more than one of them. It must be called before the first request.
func (c *Client) YieldFor(matches func(context.Context) bool) { c.yields = matches }

func (c *Client) awaitBudget(ctx context.Context) error {
	if c.yields != nil && c.yields(ctx) {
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
func (c *Client) Close() { c.http.CloseIdleConnections() }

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
		if err := c.awaitBudget(ctx); err != nil {
			return reply{}, c.errorf("%w", err)
		}
		answer, err := c.send(ctx, path, query, body)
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
