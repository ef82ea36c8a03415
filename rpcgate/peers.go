package rpcgate

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
)

const (
	// The subjects lie among those of forwarding, so the permissions for that cover them.
	noticeSubject, homeSubject = "dispatcher.forward.notices", "dispatcher.forward.filters-"

	homePatience = pollPatience + 2*time.Second
	// maxOrigins is how many runs of other members are told apart.
	maxOrigins = 256
)

// peers leads to the gates of the other members. It does nothing on a single node.
type peers struct {
	conn    *nats.Conn
	filters *filters
	hear    func(notice)

	// mu keeps notices in the order of their numbers.
	mu   sync.Mutex
	told uint64
	// heard holds the last number from each origin.
	heard *lru.Cache[string, uint64]
}

type numberedNotice struct {
	notice
	Origin string
	Number uint64
}

func newPeers(conn *nats.Conn, filters *filters, hear func(notice)) *peers {
	return &peers{conn: conn, filters: filters, hear: hear, heard: lru.NewCache[string, uint64](maxOrigins)}
}

// join subscribes for as long as the connection lasts.
func (p *peers) join() error {
	if p.conn == nil {
		return nil
	}
	_, notices := p.conn.Subscribe(noticeSubject, p.receive)
	// The entrances' limits on calls in hand bound these.
	_, requests := p.conn.Subscribe(homeSubject+p.filters.home, func(msg *nats.Msg) { go p.answer(msg) })
	return errors.Join(notices, requests)
}

// tell does not wait. A notice that is lost shows as a gap in the numbers.
func (p *peers) tell(n notice) {
	if p.conn == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.told++
	if data, err := cbor.Marshal(numberedNotice{n, p.filters.home, p.told}); err == nil {
		_ = p.conn.Publish(noticeSubject, data)
	}
}

func (p *peers) receive(msg *nats.Msg) {
	var n numberedNotice
	if cbor.Unmarshal(msg.Data, &n) != nil || n.Origin == p.filters.home {
		return
	}
	if last, known := p.heard.Get(n.Origin); known && n.Number != last+1 {
		p.filters.dropPending()
	}
	p.heard.Add(n.Origin, n.Number)
	p.hear(n.notice)
}

// ask finds nothing at a home that is gone.
func (p *peers) ask(ctx context.Context, home string, request filterRequest) (answer filterAnswer, err error) {
	if p.conn == nil {
		return answer, nil
	}
	request.Limit = min(request.Limit, int(p.conn.MaxPayload()/2))
	data, err := cbor.Marshal(request)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, homePatience)
	defer cancel()
	msg, err := p.conn.RequestWithContext(ctx, homeSubject+home, data)
	if errors.Is(err, nats.ErrNoResponders) {
		return answer, nil
	} else if err != nil {
		return answer, err
	}
	err = cbor.Unmarshal(msg.Data, &answer)
	return answer, err
}

func (p *peers) answer(msg *nats.Msg) {
	var request filterRequest
	if cbor.Unmarshal(msg.Data, &request) != nil {
		return
	}
	data, err := cbor.Marshal(p.filters.serve(context.Background(), request))
	// A change that no message can carry would hold the filter up for good. After any other failure the entrance asks again.
	if err == nil && errors.Is(msg.Respond(data), nats.ErrMaxPayload) {
		request.Verb = verbUninstall
		p.filters.serve(context.Background(), request)
	}
}
