package harness

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

// Plan is how a hosted provider behaves. The zero plan passes everything on at once.
type Plan struct {
	// A request takes between these two, half on its way in and half on its way out.
	MinLatency, MaxLatency time.Duration

	// Rate is the calls a second, each entry of a batch counted. A bucket holds one second's worth, unless the
	// limit is by FixedWindow. A request that does not fit is refused whole, unless OverRate's shape is ErrorEach.
	Rate        int
	FixedWindow bool
	OverRate    Denial

	// Batch is the most calls in a request.
	Batch     int
	OverBatch Denial
	// Shuffle runs and answers a batch's entries in any order.
	Shuffle bool

	// Closed turns every request away: an outage, or a refused key.
	Closed *Denial
	// ErrorsAs400 gives a response that holds an error the status 400.
	ErrorsAs400 bool
	// Missing lists methods that do not exist.
	Missing []string

	// LagShare of the requests reach a node that is LagBlocks behind. It answers for a later
	// block with LagRefusal, or if that is left out as geth does.
	LagShare   float64
	LagBlocks  uint64
	LagRefusal Answer
	// States is how many of the newest blocks have their state. With 0 all do.
	States uint64
	// Busy is how many strangers' transactions each block seems to hold.
	Busy int

	// Tamper sees the calls that the limits let through. The node is then asked one call at a time.
	Tamper Tamper
}

// Distant is a plan with a hosted provider's usual latency, and no limits.
func Distant() Plan {
	return Plan{MinLatency: 80 * time.Millisecond, MaxLatency: 200 * time.Millisecond}
}

// Hosted is a provider in front of a node. As an http.RoundTripper it needs no
// socket and starts no goroutine, so it also works in a synctest bubble.
type Hosted struct {
	// URL and SocketURL are set by Listen.
	URL, SocketURL string

	backend Backend

	mu        sync.Mutex
	plan      Plan
	random    *rand.Rand
	allowance allowance
	bill      Bill
}

// NewHosted returns a provider whose latencies, shuffles and lagging requests follow from the seed.
func NewHosted(backend Backend, seed uint64, plan Plan) *Hosted {
	return &Hosted{backend: backend, plan: plan, random: rand.New(rand.NewPCG(seed, 0))}
}

// Host starts a provider on a loopback port.
func Host(t testing.TB, backend Backend, plan Plan) *Hosted {
	return NewHosted(backend, 1, plan).Listen(t)
}

// Listen serves HTTP and WebSocket until the test ends.
func (p *Hosted) Listen(t testing.TB) *Hosted {
	server := httptest.NewUnstartedServer(p)
	// The server does not track sockets, so they end with this context.
	server.Config.BaseContext = func(net.Listener) context.Context { return t.Context() }
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.URL, p.SocketURL = server.URL, "ws"+strings.TrimPrefix(server.URL, "http")
	return p
}

// Change applies to requests that arrive later.
func (p *Hosted) Change(change func(*Plan)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.plan)
}

// SetClosed turns every request away, or with nil serves again.
func (p *Hosted) SetClosed(denial *Denial) { p.Change(func(plan *Plan) { plan.Closed = denial }) }

// SetTamper applies to later calls. With nil the provider is honest again.
func (p *Hosted) SetTamper(tamper Tamper) { p.Change(func(plan *Plan) { plan.Tamper = tamper }) }

// RoundTrip serves the request in the caller's goroutine.
func (p *Hosted) RoundTrip(r *http.Request) (*http.Response, error) {
	defer func() { _ = r.Body.Close() }()
	recorder := httptest.NewRecorder()
	p.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func (p *Hosted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if websocket.IsWebSocketUpgrade(r) {
		p.serveSocket(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body) // a part of a body does not parse
	p.serve(r.Context(), body, nil).write(w)
}

func (r reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	if r.plain {
		w.Header().Set("Content-Type", "text/plain")
	}
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(r.retryAfter.Seconds())))
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // the client may have gone
}

// admission is what the provider decides when a request arrives.
type admission struct {
	plan    Plan
	lagging bool
	// The first served calls are run, and denial answers the rest.
	served int
	denial Denial
}

// serve gives the calls that a socket answers itself to its tamper.
func (p *Hosted) serve(ctx context.Context, body []byte, socket Tamper) reply {
	calls, batch, err := parseCalls(body)
	if err != nil || len(calls) == 0 {
		return Denial{Status: http.StatusBadRequest, Code: -32700, Words: "parse error"}.whole(nil, true)
	}
	oneWay := p.latency() / 2
	pause(ctx, oneWay)
	defer pause(ctx, oneWay)

	a := p.admit(calls)
	if a.served == 0 {
		return a.denial.whole(calls, batch)
	}
	// A request that has arrived is run, whether or not its client still waits.
	answers := a.run(context.WithoutCancel(ctx), p.backend, calls[:a.served], socket)
	r := reply{status: http.StatusOK}
	for i, answer := range answers {
		if answers[i] = answer.to(calls[i]); answer.Error != nil && a.plan.ErrorsAs400 {
			r.status = http.StatusBadRequest
		}
	}
	for _, call := range calls[a.served:] {
		answers = append(answers, a.denial.answer(call))
		r.status, r.retryAfter = cmp.Or(a.denial.Status, r.status), a.denial.RetryAfter
	}
	if r.body = encode(answers); !batch {
		r.body = r.body[1 : len(r.body)-1]
	}
	return r
}

func (p *Hosted) latency() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.plan.MinLatency + time.Duration(p.random.Int64N(int64(max(p.plan.MaxLatency-p.plan.MinLatency, 0))+1))
}

// pause sleeps in steps, so that a client's timeout ends a long latency.
func pause(ctx context.Context, length time.Duration) {
	const step = 100 * time.Millisecond
	for ; length > 0 && ctx.Err() == nil; length -= step {
		time.Sleep(min(length, step))
	}
}

// admit bills the calls, and may shuffle them.
func (p *Hosted) admit(calls []Call) admission {
	p.mu.Lock()
	defer p.mu.Unlock()
	a, now := admission{plan: p.plan, lagging: p.random.Float64() < p.plan.LagShare}, time.Now()
	switch {
	case p.plan.Closed != nil:
		a.denial = *p.plan.Closed
	case p.plan.Batch > 0 && len(calls) > p.plan.Batch:
		a.denial = cmp.Or(p.plan.OverBatch, BaseBatchLimit)
	default:
		a.denial = cmp.Or(p.plan.OverRate, TooManyRequests)
		a.served = p.allowance.take(p.plan, now, len(calls), a.denial.Shape == ErrorEach)
	}
	if p.plan.Shuffle && a.served > 0 {
		p.random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	}
	for i, call := range calls {
		p.bill = append(p.bill, Billed{At: now, Method: call.Method, Refused: i >= a.served})
	}
	return a
}

func (a admission) run(ctx context.Context, backend Backend, calls []Call, socket Tamper) []Answer {
	node := newView(ctx, backend, a.plan, a.lagging)
	tamper := a.plan.Tamper
	if socket != nil && slices.ContainsFunc(calls, isSubscription) && !slices.Contains(a.plan.Missing, "eth_subscribe") {
		tamper = socket
	}
	if tamper == nil {
		return node.Answer(ctx, calls)
	}
	answers := make([]Answer, len(calls))
	for i, call := range calls {
		answers[i] = tamper(call, func(call Call) Answer { return askOne(ctx, node, call) })
	}
	return answers
}

// allowance is what a rate limit has counted.
type allowance struct {
	at   time.Time
	used float64
}

// take returns how many of the calls fit. Refused calls use nothing up.
func (l *allowance) take(plan Plan, now time.Time, calls int, partly bool) int {
	if plan.Rate == 0 {
		return calls
	}
	if !plan.FixedWindow {
		l.used = max(0, l.used-now.Sub(l.at).Seconds()*float64(plan.Rate))
	} else if now.Unix() != l.at.Unix() {
		l.used = 0
	}
	fitting := max(0, min(calls, int(float64(plan.Rate)-l.used)))
	if fitting < calls && !partly {
		fitting = 0
	}
	l.at, l.used = now, l.used+float64(fitting)
	return fitting
}
