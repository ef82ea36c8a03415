package members

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// network stands for NATS. It is harsher: NATS keeps one sender's messages in order, and repeats none.
type network struct {
	w *world

	mu            sync.Mutex
	subscriptions []subscription
	inboxes       int
	// rewrite, when set, alters each forwarded request, as an entrance of a later release would.
	rewrite func([]byte) []byte
}

type subscription struct {
	subject string
	process *process
	handle  nats.MsgHandler
}

// drop ends the selected subscriptions.
func (n *network) drop(selected func(subscription) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.subscriptions = slices.DeleteFunc(n.subscriptions, selected)
}

// send reports whether anybody listens.
func (n *network) send(from *process, msg *nats.Msg) (heard bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.subscriptions {
		if s.subject != msg.Subject {
			continue
		}
		heard = true
		for _, delay := range n.fate(from, s.process) {
			time.AfterFunc(delay+from.frozenFor(), func() {
				time.Sleep(s.process.frozenFor())
				if !s.process.dead.Load() {
					s.handle(msg)
				}
			})
		}
	}
	return heard
}

// fate returns a delay for each copy of a message that arrives.
func (n *network) fate(from, to *process) []time.Duration {
	w := n.w
	usual := w.dice.upTo(3 * time.Millisecond)
	switch {
	case from.dead.Load():
		return nil
	case from == to:
	case to.node.suffers(deaf), from.node.suffers(partition), to.node.suffers(partition):
		return nil
	case !from.node.suffers(badLink) && !to.node.suffers(badLink):
	case w.dice.oneIn(4):
		w.count("a message is lost")
		return nil
	case w.dice.oneIn(3):
		w.count("a message is late")
		return []time.Duration{w.dice.upTo(8 * time.Second)}
	case w.dice.oneIn(2):
		w.count("a message is repeated")
		return []time.Duration{usual, w.dice.upTo(8 * time.Second)}
	}
	return []time.Duration{usual}
}

// link is one process's actors.Transport.
type link struct {
	*network
	process *process
}

func (l link) Subscribe(subject string, handle nats.MsgHandler) (*nats.Subscription, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscriptions = append(l.subscriptions, subscription{subject, l.process, handle})
	return &nats.Subscription{}, nil
}

func (l link) Publish(subject string, data []byte) error {
	l.send(l.process, &nats.Msg{Subject: subject, Data: data})
	return nil
}

func (l link) RequestWithContext(ctx context.Context, subject string, data []byte) (*nats.Msg, error) {
	l.mu.Lock()
	l.inboxes++
	inbox := fmt.Sprint("inbox.", l.inboxes)
	if l.rewrite != nil && strings.HasPrefix(subject, "dispatcher.forward.") {
		data = l.rewrite(data)
	}
	l.mu.Unlock()
	replies := make(chan *nats.Msg, 1)
	_, _ = l.Subscribe(inbox, func(msg *nats.Msg) {
		select {
		case replies <- msg:
		default:
		}
	})
	defer l.drop(func(s subscription) bool { return s.subject == inbox })
	if !l.send(l.process, &nats.Msg{Subject: subject, Reply: inbox, Data: data}) {
		return nil, nats.ErrNoResponders
	}
	select {
	case msg := <-replies:
		l.w.count("a request is forwarded")
		return msg, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (link) FlushTimeout(time.Duration) error { return nil }
func (link) IsConnected() bool                { return true }
func (link) MaxPayload() int64                { return 8 << 20 }
