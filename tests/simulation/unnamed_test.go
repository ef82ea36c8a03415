package simulation

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// repeatWindow is short enough to pass within a storm.
const repeatWindow = 20 * time.Second

// naming is how the repeat of a call can be known.
type naming int

const (
	byID naming = iota
	byIntent
	byNonce
)

// makeUpID does what the JSON-RPC entrance does with a wallet library's call.
func (w *world) makeUpID(p *plan, order *book.Order) {
	order.ID, order.Unnamed = fmt.Sprint(p.id, "/", w.callers.requests), true
	w.callers.byID[order.ID] = p
	if p.naming == byIntent {
		order.RepeatWindow = repeatWindow
		return
	}
	if p.nonce == nil {
		p.nonce = new(w.status.NextNonce)
	}
	order.Nonce = p.nonce
}

// checkNoRepeat lets a call make a second operation only after the window, or if the first will never be paid.
func (w *world) checkNoRepeat(p *plan, entry *storage.Entry, change storage.Change) {
	for nonce := range entry.Nonce {
		if w.callers.byID[w.store.owners[nonce]] != p {
			continue
		}
		earlier := w.store.at(nonce)
		for _, put := range change.Put {
			if put.Nonce == nonce {
				earlier = put
			}
		}
		if entry.CreatedAt.Sub(earlier.CreatedAt) < repeatWindow && earlier.Verdict() != storage.Never {
			w.failf("%s repeats %s within the window", entry.ID, earlier.ID)
		}
	}
}

// checkRepeatRefusal demands that a repeat be named. A wallet that hears "nonce too low" pays again at the next one.
func (w *world) checkRepeatRefusal(p *plan, refusal *book.Refusal) {
	named := w.store.find(refusal.Repeats)
	switch {
	case named == nil && p.naming == byNonce:
		if entry := w.store.at(*p.nonce); refusal.Outcome == sender.NonceUsed && entry != nil && w.callers.byID[entry.ID] == p && entry.Verdict() != storage.Never {
			w.failf("the repeat of %s was refused with: %s", entry.ID, refusal.Message)
		}
	case named == nil || w.callers.byID[named.ID] != p:
		w.failf("%s was refused: %s", p.id, refusal.Message)
	case p.naming == byNonce:
		w.reach("repeat", "known by its nonce")
	case w.clock().Sub(named.CreatedAt) > repeatWindow+patience+time.Second:
		w.failf("%s was refused after the window: %s", p.id, refusal.Message)
	default:
		w.reach("repeat", "known by its intent")
	}
}
