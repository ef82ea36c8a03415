package webhook

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/events"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func settings(url string) access.Webhook {
	return access.Webhook{Name: "app", URL: access.NewSecret(url), Secrets: []access.Secret{access.NewSecret("whsec_c2VjcmV0")}, States: []string{access.FinalStates}}
}

func TestOnlyA2xxIsSuccessAndNoFailureQuotesTheEndpoint(t *testing.T) {
	t.Parallel()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", r.URL.Query().Get("after"))
		switch user, password, _ := r.BasicAuth(); r.URL.Path {
		case "/login":
			if user+password != "mesecret" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		case "/moved":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		case "/busy":
			w.WriteHeader(http.StatusTooManyRequests)
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		case "/headers":
			w.Header().Set("Long", strings.Repeat("x", 2*maxReply))
		case "/echo":
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = fmt.Fprint(conn, r.URL, "\r\n\r\n")
			_ = conn.Close()
		}
	})
	plain, secure, closed := httptest.NewServer(handler), httptest.NewTLSServer(handler), httptest.NewServer(handler)
	defer plain.Close()
	defer secure.Close()
	closed.Close()
	busy := func(wait time.Duration) *failure { return &failure{"HTTP 429", overloaded, wait} }
	broken := &failure{words: "the connection ended without a valid reply", trouble: overloaded}
	for url, want := range map[string]*failure{
		strings.Replace(plain.URL, "//", "//me:secret@", 1) + "/login": nil,

		plain.URL + "/endless":                         nil,
		plain.URL + "/login":                           {words: "HTTP 401"},
		plain.URL + "/moved":                           {words: "HTTP 307: redirects are not followed"},
		plain.URL + "/busy?after=7":                    busy(7 * time.Second),
		plain.URL + "/busy?after=-7":                   busy(0),
		plain.URL + "/busy?after=99999999999999999999": busy(maxRetryAfter),
		plain.URL + "/headers":                         broken,
		plain.URL + "/echo?secret":                     broken,
		secure.URL:                                     {words: whyUnreachable(&tls.CertificateVerificationError{}), trouble: unreachable},
		closed.URL + "/secret":                         {words: "the connection was refused", trouble: unreachable},

		plain.URL + "/busy?after=Fri,+01+Jan+2100+00:00:00+GMT": busy(maxRetryAfter),
	} {
		if got := newTarget(settings(url)).post(t.Context(), &message{}); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s gave %v, want %v", url, got, want)
		}
	}
	trusting := settings(secure.URL)
	trusting.TLS = secure.Client().Transport.(*http.Transport).TLSClientConfig
	if got := newTarget(trusting).post(t.Context(), &message{}); got != nil {
		t.Errorf("with its authority, the endpoint gave %v", got)
	}
}

// world is a real log with one endpoint, which refuses the ids that begin with "bad" until it is mended, and never answers "hang".
type world struct {
	*testing.T
	*Endpoints
	js     jetstream.JetStream
	mended atomic.Bool

	mu     sync.Mutex
	output bytes.Buffer
	// taken counts the posts of each operation, and ids has their webhook-ids.
	taken map[string]int
	ids   map[string]bool
}

func newWorld(t *testing.T, maxPages int64) *world {
	t.Parallel()
	server, err := natsd.Start(natsd.Config{StoreDir: t.TempDir(), Directory: access.NewDirectory(nil, nil, nil), Logger: slog.Default()})
	check(t, err)
	t.Cleanup(server.Close)
	conn, err := server.ConnectInternal()
	check(t, err)
	w := &world{T: t, taken: map[string]int{}, ids: map[string]bool{}}
	w.js, err = jetstream.New(conn)
	check(t, err)
	receiver := httptest.NewServer(w)
	t.Cleanup(receiver.Close)
	logger := slog.New(slog.NewTextHandler(w, nil))
	log, err := events.Open(t.Context(), events.Config{
		Conn: conn, Retention: time.Hour, MaxEvents: maxPages, Replicas: 1, Logger: logger,
		Render: func(_ storage.Key, e *storage.Entry) client.Operation {
			return client.Operation{ID: e.ID, State: client.StateSucceeded, Final: true}
		},
	})
	check(t, err)
	t.Cleanup(log.Close)
	callers := []*access.Caller{{Name: "shop", Senders: []common.Address{{1}}, Webhooks: []access.Webhook{settings(receiver.URL)}}}
	log.SetCallers(callers)
	check(t, log.Start(t.Context(), nil))
	w.Endpoints = New(log, logger)
	w.publish("early")
	check(t, w.Open(t.Context(), callers))
	w.Serve(callers)
	return w
}

func (w *world) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	var body struct{ Data struct{ ID string } }
	data, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(data, &body)
	switch id := body.Data.ID; {
	case id == "hang":
		<-r.Context().Done()
	case strings.HasPrefix(id, "bad") && !w.mended.Load():
		reply.WriteHeader(http.StatusInternalServerError)
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.taken[id]++
		w.ids[r.Header.Get("Webhook-Id")] = true
	}
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.output.Write(line)
}

func (w *world) publish(ids ...string) { w.publishAs(common.Address{1}, ids...) }

func (w *world) publishAs(sender common.Address, ids ...string) {
	var entries []*storage.Entry
	for _, id := range ids {
		entries = append(entries, &storage.Entry{Operation: storage.Operation{ID: id}})
	}
	check(w.T, w.log.Publish(w.Context(), storage.Key{Chain: 1, Address: sender}, entries))
}

// expect waits until just those posts were taken, the ledger counts that many as retrying, and the words are in the log.
func (w *world) expect(taken string, retrying int, words string) (status client.Webhook) {
	w.Helper()
	eventually(w.T, fmt.Sprintf("%s is taken, %d are retrying and %q is logged", taken, retrying, words), func() bool {
		statuses, err := w.Statuses(w.Context())
		if err != nil {
			return false
		}
		status = statuses[0]
		w.mu.Lock()
		defer w.mu.Unlock()
		return fmt.Sprint(w.taken) == "map["+taken+"]" && len(w.ids) == len(w.taken) && status.Retrying == retrying && strings.Contains(w.output.String(), words)
	})
	return status
}

func TestRefusedAndHangingEventsHoldUpNoOtherAndAReplayBeginsAtItsTime(t *testing.T) {
	w := newWorld(t, 1000)
	for i := range 3 {
		var bad []string
		for j := range 50 {
			bad = append(bad, fmt.Sprint("bad", i, "-", j))
		}
		w.publish(bad...)
	}
	w.publish("hang", "a")
	between := time.Now()
	w.publishAs(common.Address{2}, "another's")
	w.publish("b")
	w.publish("b") // as a sender does after a crash
	if status := w.expect("a:1 b:2", 150, "a webhook failed"); status.LastError != "HTTP 500" || status.LagSeconds <= 0 || status.DeliveredAt.IsZero() {
		t.Errorf("the status is %+v", status)
	}
	check(t, w.Replay(t.Context(), "shop", "app", between))
	check(t, w.Replay(t.Context(), "shop", "app", time.Now()))
	w.expect("a:1 b:4", 150, "replayed")
	for _, since := range []time.Time{time.Now().Add(-61 * time.Minute), time.Now().Add(time.Hour)} {
		if err := w.Replay(t.Context(), "shop", "app", since); !errors.Is(err, client.InvalidRequest) {
			t.Errorf("a replay since %s gave %v", since, err)
		}
	}
}

func TestWhatTheLogDropsOrLosesIsReportedAndJamsNothing(t *testing.T) {
	w := newWorld(t, 3)
	began := time.Now()
	w.publish("bad1")
	w.expect("", 1, "")
	w.publish("a")
	w.expect("a:1", 1, "")
	w.publish("bad2")
	w.publish("b")
	w.expect("a:1 b:1", 1, `level=ERROR msg="a webhook fell behind`)
	if err := w.Replay(t.Context(), "shop", "app", began); !errors.Is(err, client.InvalidRequest) {
		t.Errorf("a replay of dropped events gave %v", err)
	}
	w.mended.Store(true)
	w.expect("a:1 b:1 bad2:1", 0, "")

	check(t, w.js.DeleteStream(t.Context(), "DISPATCHER_EVENT_LOG"))
	w.expect("a:1 b:1 bad2:1", 0, "begins again")
	w.publish("c")
	eventually(t, "nothing is owed", func() bool { return w.expect("a:1 b:1 bad2:1 c:1", 0, "").LagSeconds == 0 })
}
