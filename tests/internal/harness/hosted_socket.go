package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/gorilla/websocket"
)

// headPoll is how often a socket looks for a new block. The provider's own reads are not billed.
const headPoll = 50 * time.Millisecond

// socket is one WebSocket connection to a hosted provider.
type socket struct {
	provider *Hosted
	conn     *websocket.Conn

	mu            sync.Mutex
	subscriptions map[string]bool
	lastID        int
}

func isSubscription(call Call) bool {
	return call.Method == "eth_subscribe" || call.Method == "eth_unsubscribe"
}

func (p *Hosted) closed() *Denial {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.plan.Closed
}

// serveSocket answers requests side by side, so replies may pass each other. A provider that is closed drops its sockets.
func (p *Hosted) serveSocket(w http.ResponseWriter, r *http.Request) {
	if denial := p.closed(); denial != nil {
		denial.whole([]Call{{}}, false).write(w)
		return
	}
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	s := &socket{provider: p, conn: conn, subscriptions: map[string]bool{}}
	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	_, head, _ := s.latest(ctx).Block()
	work.Go(func() {
		s.announceHeads(ctx, head)
		_ = conn.Close()
	})
	for _, body, err := conn.ReadMessage(); err == nil; _, body, err = conn.ReadMessage() {
		work.Go(func() { s.answer(ctx, body) })
	}
}

func (s *socket) answer(ctx context.Context, body []byte) {
	r := s.provider.serve(ctx, body, s.subscribe)
	if r.plain { // a socket has no status, so that becomes the error's code
		calls, batch, _ := parseCalls(body)
		r = Denial{Shape: ErrorEach, Code: r.status, Words: string(r.body[:len(r.body)-1])}.whole(calls, batch)
	}
	s.send(r.body)
}

func (s *socket) send(message []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.conn.WriteMessage(websocket.TextMessage, message) // the reader sees a broken connection too
}

func (s *socket) subscribe(call Call, node func(Call) Answer) Answer {
	if !isSubscription(call) {
		return node(call)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if call.Method == "eth_unsubscribe" {
		defer delete(s.subscriptions, call.Param(0))
		return Result("%t", s.subscriptions[call.Param(0)])
	}
	if call.Param(0) != "newHeads" {
		return Failure(-32601, fmt.Sprintf("no %q subscription in eth namespace", call.Param(0)))
	}
	s.lastID++
	id := fmt.Sprintf("0x%032x", s.lastID)
	s.subscriptions[id] = true
	return Result("%q", id)
}

func (s *socket) subscribed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.subscriptions))
}

func (s *socket) latest(ctx context.Context) Answer {
	return askOne(ctx, s.provider.backend, NewCall("eth_getBlockByNumber", `"latest"`, "false"))
}

// announceHeads leaves out blocks that come faster than it looks, as nodes do when they import several at once.
func (s *socket) announceHeads(ctx context.Context, announced common.Hash) {
	for ; ctx.Err() == nil && s.provider.closed() == nil; time.Sleep(headPoll) {
		block := s.latest(ctx)
		var header map[string]json.RawMessage
		_, hash, found := block.Block()
		if !found || hash == announced || json.Unmarshal(block.Result, &header) != nil {
			continue
		}
		announced = hash
		delete(header, "transactions")
		pause(ctx, s.provider.latency()/2)
		for _, id := range s.subscribed() {
			s.provider.billNotification()
			s.send(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{"subscription":%q,"result":%s}}`, Notification, id, encode(header)))
		}
	}
}

func (p *Hosted) billNotification() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bill = append(p.bill, Billed{At: time.Now(), Method: Notification})
}
