package rpcgate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	maxSubscriptions = 100
	// maxSocketCalls is how many of a connection's messages are in hand before the next is read.
	maxSocketCalls = 256
	// A connection that leaves this much unread is closed, since dropping a notification would go unnoticed.
	maxQueued, maxQueuedBytes = 10_000, maxBatchReplyBytes + maxBodyBytes

	pingInterval, socketPatience = 20 * time.Second, time.Minute
)

// socket is one WebSocket connection. Each message is served as an HTTP request's body would be.
type socket struct {
	session
	conn          *websocket.Conn
	feed          *feed
	mu            sync.Mutex
	subscriptions map[string]*listener
	// out ends with nil once the connection is to close. unread holds its bytes.
	out    [][]byte
	unread *holding
	wake   chan struct{}
	// end's cause is told to the wallet.
	end context.CancelCauseFunc
}

var errStopping = errors.New("the dispatcher is stopping")

func (g *gate) Drain(ctx context.Context) {
	for g.drain(); g.sockets.Load() > 0 && ctx.Err() == nil; {
		time.Sleep(5 * time.Millisecond)
	}
}

func (s *session) serveSocket(w http.ResponseWriter, r *http.Request) {
	s.sockets.Add(1)
	defer s.sockets.Add(-1)
	conn, err := (&websocket.Upgrader{CheckOrigin: s.Origins.Allow}).Upgrade(w, r, nil)
	if err != nil {
		return // the upgrader has answered
	}
	ctx, end := context.WithCancelCause(r.Context())
	c := &socket{session: *s, conn: conn, feed: s.feeds[s.chain.ID], subscriptions: map[string]*listener{}, unread: s.newHolding(), wake: make(chan struct{}, 1), end: end}
	c.idempotencyKey = "" // it would name every call of the connection
	var writing, calls sync.WaitGroup
	writing.Go(func() { c.write(ctx) })
	c.read(ctx, &calls)
	if s.draining.Err() != nil {
		calls.Wait()
		c.send(nil)
		writing.Wait()
	}
	end(nil)
	calls.Wait()
	writing.Wait()
	for _, l := range c.subscriptions {
		c.feed.remove(l)
	}
	c.unread.release()
}

func (c *socket) read(ctx context.Context, calls *sync.WaitGroup) {

	stayAlive := func(string) error {
		return cmp.Or(c.conn.SetReadDeadline(time.Now().Add(socketPatience)), c.draining.Err())
	}
	defer context.AfterFunc(c.draining, func() { _ = c.conn.NetConn().SetReadDeadline(time.Now()) })()
	for turns := make(chan struct{}, maxSocketCalls); ctx.Err() == nil; {
		if turns <- struct{}{}; stayAlive("") != nil {
			return
		}
		c.conn.SetPongHandler(stayAlive)
		_, message, err := c.conn.NextReader()
		if err != nil {
			return
		}
		c.conn.SetPongHandler(nil) // or a message that never ends would hold its bytes for good
		s := c.session
		s.authenticate() // the token may have been revoked since the connection opened
		s.held = s.newHolding()
		body, err := s.readBody(message, 0)
		if err != nil {
			s.held.release()
			if c.draining.Err() == nil {
				c.end(err)
			}
			return
		}
		calls.Go(func() {
			c.serveMessage(ctx, &s, body)
			<-turns
		})
	}
}

func (c *socket) write(ctx context.Context) {
	defer func() { _ = c.conn.Close() }()
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	for {
		kind, messages := websocket.PingMessage, [][]byte{{}}
		select {
		case <-ping.C:
		case <-c.wake:
			c.mu.Lock()
			kind = websocket.TextMessage
			messages = c.out
			c.out = nil
			c.mu.Unlock()
		case <-ctx.Done():
			_ = c.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseTryAgainLater, context.Cause(ctx).Error()), time.Now().Add(time.Second))
			return
		}
		for _, data := range messages {
			if data == nil { // all before it has been written
				c.end(errStopping)
				break
			}
			if c.conn.SetWriteDeadline(time.Now().Add(socketPatience)) != nil || c.conn.WriteMessage(kind, data) != nil {
				c.end(nil)
				return
			}
			c.unread.give(len(data))
		}
	}
}

// send never blocks.
func (c *socket) send(message []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.out) >= maxQueued || c.unread.bytes.Load()+int64(len(message)) > maxQueuedBytes || c.unread.take(len(message)) != nil {
		c.end(errorf(codeRefused, "too many messages are unread"))
		return
	}
	c.out = append(c.out, message)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *socket) serveMessage(ctx context.Context, s *session, body []byte) {
	var mu sync.Mutex
	var made []*listener
	reply := s.serve(ctx, body, func(ctx context.Context, method string, args params) (json.RawMessage, error) {
		switch method {
		case "eth_unsubscribe":
			id, err := arg[string](args, 0, "subscription id")
			return encode(c.unsubscribe(id)), err
		case "eth_subscribe":
			id, l, err := c.subscribe(ctx, args, !s.caller.IsAnonymous())
			if err != nil {
				return nil, err
			}
			mu.Lock()
			defer mu.Unlock()
			made = append(made, l)
			return encode(id), nil
		}
		return s.dispatch(ctx, method, args)
	})
	s.held.release() // the queue counts the reply
	if len(made) > 0 {
		c.feed.unmute(made, func() { c.send(reply) })
	} else if reply != nil {
		c.send(reply)
	}
}

func (c *socket) subscribe(ctx context.Context, args params, ofCaller bool) (id string, l *listener, err error) {
	id = "0x" + randomHex(idBytes)
	l = &listener{subscribed: true, muted: true, ofCaller: ofCaller, end: c.end, give: func(result json.RawMessage) bool {
		c.send(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":%q,"result":%s}}`, id, result))
		return true
	}}
	switch kind, err := arg[string](args, 0, "subscription"); {
	case err != nil:
		return "", nil, err
	case kind == "logs":
		wanted, err := parseCriteria(args, 1)
		if err != nil {
			return "", nil, err
		}
		l.criteria = &criteria{Address: wanted.Address, Topics: wanted.Topics}
	case kind != "newHeads":
		return "", nil, errorf(codeInvalidParams, "no %.50q subscription in eth namespace: there are newHeads and logs", kind)
	}
	c.mu.Lock()
	hasRoom := len(c.subscriptions) < maxSubscriptions
	if hasRoom {
		c.subscriptions[id] = l
	}
	c.mu.Unlock()
	if !hasRoom {
		return "", nil, errorf(codeRefused, "the connection is at its limit of %d subscriptions", maxSubscriptions)
	}
	if _, err = c.feed.add(ctx, l); err != nil {
		c.unsubscribe(id)
	}
	return id, l, err
}

func (c *socket) unsubscribe(id string) bool {
	c.mu.Lock()
	l := c.subscriptions[id]
	delete(c.subscriptions, id)
	c.mu.Unlock()
	c.feed.remove(l)
	return l != nil
}
