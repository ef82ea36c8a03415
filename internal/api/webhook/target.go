package webhook

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/dispatcher/dispatcher/internal/access"
)

const (
	postTimeout = 15 * time.Second
	// maxReply bounds a reply's headers, and what is read of its body so that the connection can be used again.
	maxReply = 64 << 10
	// maxRetryAfter keeps one mistaken header from outlasting the events.
	maxRetryAfter = time.Hour
)

// target is an endpoint's settings, as one configuration has them.
type target struct {
	access.Webhook
	digest [sha256.Size]byte
	// transport is used without a client, and so follows no redirect.
	transport *http.Transport
}

func newTarget(w access.Webhook) *target {
	settings, _ := json.Marshal(w) // these are plain data
	return &target{Webhook: w, digest: sha256.Sum256(settings), transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: w.TLS, DisableCompression: true, MaxResponseHeaderBytes: maxReply,
		// A connection that is being made outlives its post, and so needs limits of its own.
		DialContext: (&net.Dialer{Timeout: postTimeout}).DialContext, TLSHandshakeTimeout: postTimeout,
		MaxIdleConnsPerHost: maxPosts, IdleConnTimeout: 30 * time.Second,
	}}
}

func (t *target) takes(m *message) bool {
	return slices.Contains(t.States, m.State) || (m.Final && slices.Contains(t.States, access.FinalStates))
}

// failure is why a post did not succeed.
type failure struct {
	// words are all our own. A library's error can quote the host, the URL, or a reply that echoes them.
	words      string
	trouble    trouble
	retryAfter time.Duration
}

// post returns nil if the endpoint has taken the message.
func (t *target) post(ctx context.Context, m *message) *failure {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	var connected atomic.Bool
	request, err := t.request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), m)
	if err != nil {
		return &failure{words: "its URL or a secret cannot be used", trouble: unreachable}
	}
	response, err := t.transport.RoundTrip(request)
	switch {
	case err == nil:
	case !connected.Load():
		return &failure{words: whyUnreachable(err), trouble: unreachable}
	case ctx.Err() != nil:
		return &failure{words: fmt.Sprint("no reply within ", postTimeout), trouble: overloaded}
	default:
		return &failure{words: "the connection ended without a valid reply", trouble: overloaded}
	}
	// The status has said it all, so a body that is slow to come is not waited for.
	defer time.AfterFunc(time.Second, cancel).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, maxReply)
	_ = response.Body.Close()
	return judge(response)
}

// request is signed anew for each post, since receivers refuse an old timestamp.
func (t *target) request(ctx context.Context, m *message) (*http.Request, error) {
	id, now, body := m.id(), time.Now(), m.body()
	var signatures []string
	for _, secret := range t.Secrets {
		signer, err := standard.NewWebhook(secret.Reveal())
		if err != nil {
			return nil, err
		}
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		signatures = append(signatures, signature)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.URL.Reveal(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "dispatcher")
	request.Header.Set(standard.HeaderWebhookID, id)
	request.Header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standard.HeaderWebhookSignature, strings.Join(signatures, " "))
	return request, nil
}

func whyUnreachable(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host's name was not resolved"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate has expired, is for another name, or is from an unknown authority"
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "the connection was refused"
	}
	if failed, ok := errors.AsType[net.Error](err); ok && failed.Timeout() {
		return fmt.Sprint("no connection within ", postTimeout)
	}
	return "the connection or its TLS handshake failed"
}

func judge(response *http.Response) *failure {
	status := response.StatusCode
	f := &failure{words: fmt.Sprint("HTTP ", status), retryAfter: retryAfter(response.Header.Get("Retry-After"))}
	switch {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		f.words += ": redirects are not followed"
	case status == http.StatusTooManyRequests, status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		f.trouble = overloaded
	}
	return f
}

// retryAfter reads seconds or a date, and gives 0 for anything else.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(header); err == nil {
		return max(0, min(time.Until(at), maxRetryAfter))
	}
	return 0
}
