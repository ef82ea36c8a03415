package link

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"
)

// longestRetryAfter bounds what a provider can ask, since one mistaken header would otherwise stop a chain.
const longestRetryAfter = time.Hour

// poster carries requests as HTTP POSTs.
type poster struct {
	*Link
	client *http.Client
}

func newPoster(l *Link) poster {
	transport := l.config.Transport
	if transport == nil {
		transport = &http.Transport{
			// The idle time outlasts the pause between an idle chain's reads, which keeps a handshake off the next payment.
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second,
			MaxConnsPerHost: maxRequests, MaxIdleConnsPerHost: maxRequests,
			// Without pings, one dead HTTP/2 connection would swallow every request until TCP gives up.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second, PingTimeout: 5 * time.Second},
		}
	}
	return poster{l, &http.Client{Transport: transport}}
}

func (poster) session() uint64 { return 0 }

func (p poster) close() { p.client.CloseIdleConnections() }

// exchange sends a single call bare, since some providers take no batch at all. A call's id is its place, from 1.
func (p poster) exchange(ctx context.Context, calls []*entry) reply {
	body := []byte("[")
	for i, e := range calls {
		body = append(appendCall(body, uint64(i+1), e), ',')
	}
	if body[len(body)-1] = ']'; len(calls) == 1 {
		body = body[1 : len(body)-1]
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.config.URL, bytes.NewReader(body))
	if err != nil {
		return failedWhole(len(calls), p.undelivered(err))
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	response, err := p.client.Do(request)
	if err != nil {
		return failedWhole(len(calls), p.undelivered(err))
	}
	defer func() { _ = response.Body.Close() }()
	limit := replyLimit(calls)
	if err = (&http.MaxBytesError{Limit: limit}); response.ContentLength <= limit {
		body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
	}
	if err != nil {
		return failedWhole(len(calls), p.undelivered(err))
	}
	got := p.parseReply(response.StatusCode, body, len(calls))
	got.retryAfter = retryAfter(response.Header)
	return got
}

// parseReply reads JSON-RPC under any status, and keeps whatever part of a batch was answered.
func (l *Link) parseReply(status int, body []byte, calls int) reply {
	messages := make([]message, 1)
	var err error
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err = json.Unmarshal(body, &messages)
	} else {
		err = json.Unmarshal(body, &messages[0])
	}
	switch {
	case err != nil || (len(messages) == 1 && messages[0].Result == nil && !messages[0].hasError()):
		return failedWhole(calls, l.notRPC(status, body))
	// Geth's error about a whole batch bears the first call's id.
	case len(messages) == 1 && messages[0].hasError():
		return failedWhole(calls, l.read(messages[0], status).err)
	}
	missing := l.failure(tooMany, "it left a call of a batch unanswered")
	got := reply{answers: failedWhole(calls, missing).answers}
	for _, m := range messages {
		if id := m.id(); id >= 1 && id <= uint64(calls) {
			got.answers[id-1] = l.read(m, status)
		} else if m.hasError() {
			*missing = *l.read(m, status).err
			missing.Kind = max(missing.Kind, Busy) // no refusal is put on a call that it does not name
		}
	}
	return got
}

// retryAfter reads seconds or a date.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	seconds, err := strconv.ParseFloat(text, 64)
	if at, notDate := http.ParseTime(text); notDate == nil {
		seconds, err = time.Until(at).Seconds(), nil
	}
	if err != nil || !(seconds > 0) {
		return 0
	}
	return time.Duration(min(seconds, longestRetryAfter.Seconds()) * float64(time.Second))
}
