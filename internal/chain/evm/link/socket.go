package link

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

// sockets carries requests over WebSockets. Each call is a message of its own, which costs no
// more than a batch and meets no limit on batches.
type sockets struct {
	*Link
	url    string
	header http.Header
	// Anonymous clients have a socket of their own, so that their large answers hold up no sender.
	own, public redialer
	sessions    atomic.Uint64
}

// redialer holds one socket after another.
type redialer struct {
	// dialing has room for the one request that may dial.
	dialing chan struct{}
	current atomic.Pointer[socket]
}

// socket is one connection, with the calls that wait on it.
type socket struct {
	conn    *websocket.Conn
	session uint64
	writing sync.Mutex
	// ended closes once why is set.
	ended chan struct{}
	why   error

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan<- numbered
	// unnamed is the last error that named no call, at unnamedAt. It explains calls that then get no answer.
	unnamed   *Error
	unnamedAt time.Time
}

type numbered struct {
	id uint64
	answer
}

func newSockets(l *Link, parsed *url.URL) *sockets {
	bare := *parsed
	bare.User = nil
	s := &sockets{Link: l, url: bare.String(), header: http.Header{}}
	s.own.dialing, s.public.dialing = make(chan struct{}, 1), make(chan struct{}, 1)
	if user := parsed.User; user != nil {
		password, _ := user.Password()
		s.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	return s
}

func (r *redialer) live() *socket {
	c := r.current.Load()
	if c == nil {
		return nil
	}
	select {
	case <-c.ended:
		return nil
	default:
		return c
	}
}

func (s *sockets) session() uint64 {
	if c := s.own.live(); c != nil {
		return c.session
	}
	return 0
}

func (s *sockets) close() {
	for _, r := range []*redialer{&s.own, &s.public} {
		if c := r.live(); c != nil {
			_ = c.conn.Close() // its reader reports the end
		}
	}
}

// connect returns the live socket, or else the reply that all the calls get.
func (s *sockets) connect(ctx context.Context, r *redialer, calls []*entry) (*socket, reply) {
	select {
	case r.dialing <- struct{}{}:
		defer func() { <-r.dialing }()
	case <-ctx.Done():
		return nil, failedWhole(len(calls), s.undelivered(ctx.Err()))
	}
	if c := r.live(); c != nil {
		return c, reply{}
	}
	conn, response, err := websocket.DefaultDialer.DialContext(ctx, s.url, s.header)
	if response != nil {
		defer func() { _ = response.Body.Close() }()
	}
	if err != nil && response != nil {
		body, _ := io.ReadAll(response.Body) // the dialer keeps the first KiB
		refused := failedWhole(len(calls), s.notRPC(response.StatusCode, body))
		refused.retryAfter = retryAfter(response.Header)
		return nil, refused
	}
	if err != nil {
		return nil, failedWhole(len(calls), s.undelivered(err))
	}
	conn.SetReadLimit(replyLimit(calls))
	c := &socket{conn: conn, session: s.sessions.Add(1), ended: make(chan struct{}), waiting: map[uint64]chan<- numbered{}}
	r.current.Store(c)
	go s.listen(c, replyLimit(calls))
	return c, reply{}
}

func (s *sockets) listen(c *socket, limit int64) {
	defer close(c.ended)
	defer func() { _ = c.conn.Close() }()
	for s.open.Err() == nil {
		_, data, err := c.conn.ReadMessage()
		if errors.Is(err, websocket.ErrReadLimit) {
			err = &http.MaxBytesError{Limit: limit}
		}
		if c.why = err; err != nil {
			return
		}
		var m message
		switch {
		case json.Unmarshal(data, &m) != nil:
			c.deliver(numbered{0, answer{err: s.notRPC(0, data)}})
		case m.Method != "":
			s.config.OnNotice()
		default:
			c.deliver(numbered{m.id(), s.read(m, 0)})
		}
	}
	c.why = s.open.Err()
}

func (c *socket) deliver(got numbered) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if waiter := c.waiting[got.id]; waiter != nil {
		delete(c.waiting, got.id)
		waiter <- got
	} else if got.id == 0 && got.err != nil {
		c.unnamed, c.unnamedAt = got.err, time.Now()
	}
}

func (s *sockets) exchange(ctx context.Context, calls []*entry) reply {
	r := &s.own
	if calls[0].job.lane == anonymousWork {
		r = &s.public
	}
	c, refused := s.connect(ctx, r, calls)
	if c == nil {
		return refused
	}
	began, arrivals := time.Now(), make(chan numbered, len(calls))
	first := c.expect(len(calls), arrivals)
	got, err := reply{answers: make([]answer, len(calls))}, c.write(first, calls)
	for left := len(calls); left > 0 && (err == nil || len(arrivals) > 0); {
		select {
		case a := <-arrivals:
			got.answers[a.id-first] = a.answer
			left--
		case <-c.ended:
			err = c.why
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		s.giveUp(c, first, got, began, err)
	}
	// A socket that has gone silent shows in no other way. An anonymous client who hangs up proves nothing.
	if err != nil && !errors.Is(err, context.Canceled) {
		_ = c.conn.Close()
	}
	return got
}

// expect numbers that many calls, and returns the first id.
func (c *socket) expect(calls int, arrivals chan<- numbered) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := c.lastID + 1
	for range calls {
		c.lastID++
		c.waiting[c.lastID] = arrivals
	}
	return first
}

func (c *socket) write(first uint64, calls []*entry) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	err := c.conn.SetWriteDeadline(time.Now().Add(requestTimeout))
	for i := 0; i < len(calls) && err == nil; i++ {
		err = c.conn.WriteMessage(websocket.TextMessage, appendCall(nil, first+uint64(i), calls[i]))
	}
	return err
}

// giveUp fails the calls that have no answer.
func (s *sockets) giveUp(c *socket, first uint64, got reply, began time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	failure := s.undelivered(err)
	if c.unnamedAt.After(began) {
		failure.Message = c.unnamed.Message
	}
	for i, a := range got.answers {
		if delete(c.waiting, first+uint64(i)); a.result == nil && a.err == nil {
			got.answers[i].err = failure
		}
	}
}
