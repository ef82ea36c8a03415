package http

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/events"
	"github.com/dispatcher/dispatcher/internal/service"
)

// These tests need minutes and thousands of requests, so they run on a made-up clock, with an event log in which nothing happens.
type quietLog struct{}

func (quietLog) Oldest(context.Context) (b events.Bookmark, err error) { return b, nil }
func (quietLog) Newest(context.Context) (b events.Bookmark, err error) { return b, nil }
func (quietLog) AwaitAfter(ctx context.Context, _ events.Bookmark)     { <-ctx.Done() }
func (quietLog) ReadAfter(context.Context, events.Bookmark) ([]events.Marked, error) {
	return nil, nil
}

// directory gives each caller its name as its token.
func directory(names ...string) *access.Directory {
	var callers []*access.Caller
	for _, name := range names {
		callers = append(callers, &access.Caller{Name: name, Role: access.Read, Tokens: []access.Digest{access.Hash(name)}})
	}
	return access.NewDirectory(callers, nil, nil)
}

func newHandler(callers *access.Directory) http.Handler {
	return New(Config{Service: service.New(service.Config{Directory: callers, Events: quietLog{}}), Logger: slog.Default()}).Before(nil)
}

func eventsRequest(ctx context.Context, token, query, accept string) *http.Request {
	request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/events"+query, nil)
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {accept}}
	return request
}

// pipes is a listener whose connections keep to the made-up clock.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestWaitsOutlastTheServersTimeoutsButNotTheirToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		callers, listener := directory("a"), make(pipes)
		server := &http.Server{Handler: newHandler(callers), ReadTimeout: 30 * time.Second, WriteTimeout: 2 * time.Minute}
		go func() { _ = server.Serve(listener) }()
		defer func() { _ = server.Close() }()
		expect := func(query, accept string, status int, lasts time.Duration) string {
			t.Helper()
			near, far := net.Pipe()
			listener <- far
			began := time.Now()
			_ = eventsRequest(t.Context(), "a", query, accept).Write(near) // the response shows a failure
			response, err := http.ReadResponse(bufio.NewReader(near), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = response.Body.Close() }()
			body, err := io.ReadAll(response.Body)
			if took := time.Since(began); err != nil || response.StatusCode != status || took != lasts {
				t.Fatalf("after %s got %d, %s and %v", took, response.StatusCode, body, err)
			}
			return string(body)
		}
		revokeSoon := func() {
			callers.Replace(directory("a"))
			time.AfterFunc(5*time.Minute+time.Millisecond, func() { callers.Replace(directory()) })
		}
		expect("?wait_timeout=10m", jsonType, http.StatusOK, 10*time.Minute)
		revokeSoon()
		expect("?wait_timeout=10m", jsonType, http.StatusUnauthorized, 5*time.Minute+time.Second)
		revokeSoon()
		stream := expect("", streamType, http.StatusOK, 5*time.Minute+time.Second)
		if strings.Count(stream, ": keep-alive\nid: ") != 21 || !strings.Contains(stream, "event: error\ndata: {\"error\":{\"code\":\"unauthorized\"") {
			t.Fatalf("the stream was %s", stream)
		}
	})
}

func TestACallerAtItsLimitHoldsUpNoOther(t *testing.T) {
	for _, limit := range []struct {
		accept        string
		count, status int
		words         string
	}{
		{jsonType, maxRequests, http.StatusServiceUnavailable, "limit of 2000 requests"},
		{streamType, maxStreams, http.StatusTooManyRequests, "limit of 100 event streams"},
	} {
		synctest.Test(t, func(t *testing.T) {
			handler := newHandler(directory("a", "b"))
			probe := func(token string) *httptest.ResponseRecorder {
				brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				answer := httptest.NewRecorder()
				handler.ServeHTTP(answer, eventsRequest(brief, token, "", limit.accept))
				return answer
			}
			held, leave := context.WithCancel(t.Context())
			for range limit.count {
				go handler.ServeHTTP(httptest.NewRecorder(), eventsRequest(held, "a", "?wait_timeout=1m", limit.accept))
			}
			synctest.Wait()
			refused, other := probe("a"), probe("b")
			leave()
			synctest.Wait()
			if later := probe("a"); refused.Code != limit.status || !strings.Contains(refused.Body.String(), limit.words) || other.Code != http.StatusOK || later.Code != http.StatusOK {
				t.Errorf("at the limit it got %d %s, another caller %d, and afterwards it got %d", refused.Code, refused.Body, other.Code, later.Code)
			}
		})
	}
}
