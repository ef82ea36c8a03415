package groups

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// patience is the forwarder's. An owner counts it from a request's arrival, so it is no defence against one that comes late.
const patience = 12 * time.Second

const noAnswer = "the outcome is unknown"

// asker waits for a machine's reply. It hears nil if there will be none.
type asker struct {
	request book.RequestID
	hear    func(*book.Reply)
}

func succeeded(reply *book.Reply) bool { return reply != nil && reply.Refusal == nil }

// ask takes a request to a node's owner. build runs on its arrival, and may return nil to drop it.
func (w *world) ask(to *node, build func(book.Request) book.Event, hear func(*book.Reply)) {
	w.askDespite(w.drawMishap(w.mishapRate), to, build, hear)
}

// askDespite is heard at most once. A request names the claim that it is meant for, but its
// own process can be frozen before it leaves, and it then names the claim of that later time.
func (w *world) askDespite(m mishap, to *node, build func(book.Request) book.Event, hear func(*book.Reply)) {
	claim, era, frozen, heard := to.claim, w.era, m != none && w.chance(0.5), false
	hearOnce := func(reply *book.Reply) {
		if !heard && w.era == era {
			heard = true
			hear(reply)
		}
	}
	giveUp := func() { w.after(w.upTo(pick(w, time.Second, time.Second, patience)), func() { hearOnce(nil) }) }
	if m == lost || m == late {
		giveUp()
	}
	w.carry(m, func() {
		var event book.Event
		w.lastRequest++
		if to.isOwned() && (to.claim == claim || frozen) {
			event = build(book.Request{Request: w.lastRequest, Expires: w.clock().Add(patience), Caller: caller})
		}
		if event == nil {
			giveUp()
			return
		}
		to.askers = append(to.askers, asker{w.lastRequest, func(reply *book.Reply) {
			if reply == nil || w.drawMishap(w.mishapRate) != none {
				giveUp()
			} else {
				hearOnce(reply)
			}
		}})
		w.step(to, event)
	})
}

func (w *world) answerAskers(n *node, replies []book.Reply) {
	for _, reply := range replies {
		i := slices.IndexFunc(n.askers, func(a asker) bool { return a.request == reply.Request })
		if i < 0 {
			w.failf("%s has replied twice, or to a request that nobody made", n)
		}
		hear := n.askers[i].hear
		n.askers = slices.Delete(n.askers, i, i+1)
		hear(&reply)
	}
}

// onTheWire is an operation as it leaves its owner.
func onTheWire(entry *storage.Entry) *storage.Entry {
	bare := entry.Own().Clone()
	bare.Outbox = nil
	for i := range bare.Attempts {
		bare.Attempts[i].Raw = nil
	}
	return bare
}
