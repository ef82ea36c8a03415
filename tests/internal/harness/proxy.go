package harness

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy stands between a dispatcher and a node, to count calls and to fail them.
type Proxy struct {
	URL string

	target   atomic.Pointer[url.URL]
	down     atomic.Bool
	tamper   atomic.Pointer[Tamper]
	inflated atomic.Pointer[inflation]

	mu     sync.Mutex
	bodies [][]byte
	trap   *trap
}

type trap struct {
	method   []byte
	deliver  bool
	sprung   func()
	released chan struct{}
}

// NewProxy starts a proxy for the chain.
func NewProxy(t testing.TB, chain *Chain) *Proxy {
	t.Helper()
	p := &Proxy{}
	p.Point(t, chain)
	forward := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL, r.Out.Host = p.target.Load(), "" },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || p.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		caught := p.record(body)
		if inflated := p.inflated.Load(); inflated != nil && bytes.Contains(body, inflated.method) {
			_, _ = w.Write(inflated.reply) // the dispatcher hangs up
			return
		}
		if tamper := p.tamper.Load(); tamper != nil {
			p.serveTampered(w, r, body, *tamper)
			return
		}
		if caught == nil {
			forward.ServeHTTP(w, r)
			return
		}
		if caught.deliver {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		caught.sprung()
		select {
		case <-r.Context().Done():
		case <-caught.released:
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.URL = server.URL
	return p
}

func (p *Proxy) record(body []byte) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bodies = append(p.bodies, body)
	if p.trap != nil && bytes.Contains(body, p.trap.method) {
		return p.trap
	}
	return nil
}

// Point sends later calls to another chain.
func (p *Proxy) Point(t testing.TB, chain *Chain) {
	t.Helper()
	p.target.Store(Must(url.Parse(chain.URL))(t))
}

type inflation struct{ method, reply []byte }

// Inflate answers a method with a result of that many bytes, and no length in advance.
func (p *Proxy) Inflate(method string, size int) {
	p.inflated.Store(&inflation{quoted(method), fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"result":"%s"}`, bytes.Repeat([]byte("0"), size))})
}

// SetDown makes every call fail, or work again.
func (p *Proxy) SetDown(down bool) { p.down.Store(down) }

// Hold leaves calls of the method unanswered until Release. With deliver, the node gets
// them all the same. The function that it returns reports whether a call has been held.
func (p *Proxy) Hold(method string, deliver bool) (held func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var sprung atomic.Bool
	p.trap = &trap{method: quoted(method), deliver: deliver, sprung: func() { sprung.Store(true) }, released: make(chan struct{})}
	return sprung.Load
}

// Release fails the calls that are held, and answers later ones again.
func (p *Proxy) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trap != nil {
		close(p.trap.released)
	}
	p.trap = nil
}

// Calls counts the calls of a method so far, each entry of a batch included.
func (p *Proxy) Calls(method string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := 0
	for _, body := range p.bodies {
		count += bytes.Count(body, quoted(method))
	}
	return count
}

func quoted(method string) []byte { return []byte(`"` + method + `"`) }
