package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const fees = `{"fees":[{"gas":1,"transaction_type":"ContractCall"},{"gas":71,"transaction_type":"EthereumTransaction"}]}`

func connect(t *testing.T, options Options) *Client {
	t.Helper()
	client, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func listen(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	return connect(t, Options{URL: listen(t, handler), RequestsPerSecond: 100_000})
}

func always(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestURLForms(t *testing.T) {
	for given, want := range map[string]string{
		"mirror.example":                     "https://mirror.example/api/v1",
		"mirror.example:8443/":               "https://mirror.example:8443/api/v1",
		"http://mirror.example/api/v1/":      "http://mirror.example/api/v1",
		"https://mirror.example/key?token=t": "https://mirror.example/key/api/v1?token=t",
	} {
		if got := connect(t, Options{URL: given}).base.String(); got != want {
			t.Errorf("%s became %s, want %s", given, got, want)
		}
	}
	for _, bad := range []Options{{}, {URL: "ftp://host/secret"}, {URL: "http://host:port/secret"}, {URL: "host", RequestsPerSecond: -1}} {
		if _, err := New(bad); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: %v", bad, err)
		}
	}
}

func TestErrorsHoldNoSecret(t *testing.T) {
	echo := listen(t, func(w http.ResponseWriter, r *http.Request) {
		always(400, fmt.Sprintf(`{"_status":{"messages":[{"message":"bad %s for %s"}]}}`, r.URL, r.Header.Get("x-api-key")))(w, r)
	})
	hangUp := listen(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for _, address := range []string{echo, hangUp} {
		client := connect(t, Options{URL: address + "/path-secret?key=query-secret", APIKey: "header-secret"})
		_, err := client.GasPrice(t.Context())
		if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), client.Host()) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	elsewhere := listen(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	client := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere, http.StatusFound) })
	if _, err := client.GasPrice(t.Context()); err == nil || !strings.Contains(err.Error(), "302") {
		t.Errorf("got %v", err)
	}
}

func TestRetries(t *testing.T) {
	for _, test := range []struct {
		name, retryAfter   string
		status             int
		failures, requests int32
		wantErr            bool
	}{
		{name: "429 passes", status: 429, failures: 2, requests: 3},
		{name: "503 passes", status: 503, failures: 1, requests: 2},
		{name: "429 persists", status: 429, failures: 99, requests: 1 + maxRetries, wantErr: true},
		{name: "Retry-After is past the timeout", status: 429, retryAfter: "60", failures: 1, requests: 1, wantErr: true},
		{name: "400 is final", status: 400, failures: 1, requests: 1, wantErr: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			price, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) > test.failures {
					always(200, fees)(w, r)
					return
				}
				w.Header().Set("Retry-After", test.retryAfter)
				always(test.status, "<html>a proxy's page</html>")(w, r)
			}).GasPrice(t.Context())
			if (err != nil) != test.wantErr || errors.Is(err, ErrNotFound) || err == nil && price != 71 || requests.Load() != test.requests {
				t.Errorf("got %d, %v after %d requests", price, err, requests.Load())
			}
		})
	}
}

func TestBudgetBoundsEverySecond(t *testing.T) {
	const perSecond = 20
	client := connect(t, Options{URL: listen(t, always(200, fees)), RequestsPerSecond: perSecond})
	start := time.Now()
	for range perSecond + 1 {
		if _, err := client.GasPrice(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if took := time.Since(start); took < 990*time.Millisecond {
		t.Errorf("%d requests took %s", perSecond+1, took)
	}
}

func TestSpentBudgetFailsAtOnce(t *testing.T) {
	client := connect(t, Options{URL: listen(t, always(200, fees)), RequestsPerSecond: 1})
	for range 20 {
		client.budget.Reserve()
	}
	if _, err := client.GasPrice(t.Context()); !errors.Is(err, errBudget) {
		t.Errorf("got %v", err)
	}
}

func TestTimeout(t *testing.T) {
	client := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	client.timeout = 50 * time.Millisecond
	if _, err := client.GasPrice(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestHugeReply(t *testing.T) {
	_, err := serve(t, always(200, fees+strings.Repeat(" ", maxReplyBytes))).GasPrice(t.Context())
	if !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestPagingKeepsHostPrefixAndFilters(t *testing.T) {
	elsewhere := listen(t, func(http.ResponseWriter, *http.Request) { t.Error("the link's host was trusted") })
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/prefix/api/v1/contracts/results" || r.FormValue("hbar") != "false" || r.Header.Get("x-api-key") != "key" {
			t.Errorf("asked for %s", r.URL)
		}
		always(200, map[string]string{
			"gte:0.000000001": `{"results":[{"nonce":1}],"links":{"next":"/api/v1/contracts/results?timestamp=gt:1"}}`,
			"gt:1":            `{"results":[{"nonce":2}],"links":{"next":"` + elsewhere + `/x?timestamp=gt:2"}}`,
			"gt:2":            `{"results":[],"links":{"next":null}}`,
		}[r.FormValue("timestamp")])(w, r)
	})
	results, err := connect(t, Options{URL: address + "/prefix", APIKey: "key"}).Results(t.Context(), 0, 9e9)
	if err != nil || len(results) != 2 || results[0].Nonce != 1 || results[1].Nonce != 2 {
		t.Errorf("got %+v, %v", results, err)
	}
}

func TestPageLimit(t *testing.T) {
	for _, pages := range []int32{maxPages, maxPages + 1} {
		var requests atomic.Int32
		nodes, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) > pages {
				always(200, `{"nodes":[],"links":{"next":null}}`)(w, r)
				return
			}
			always(200, `{"nodes":[{}],"links":{"next":"/api/v1/network/nodes?node.id=gt:1"}}`)(w, r)
		}).Nodes(t.Context())
		if pages == maxPages && len(nodes) != maxPages || pages > maxPages && (nodes != nil || !errors.Is(err, ErrTooLarge)) {
			t.Errorf("%d pages gave %d nodes, %v", pages, len(nodes), err)
		}
	}
}
