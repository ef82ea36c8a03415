package simulation

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
)

// planOperator has an operator look at the status now and then. Some sleep through the storm.
func (w *world) planOperator() {
	attention := pick(w, 0, 0.2, 1, 1)
	w.every(2*time.Second, func() {
		switch status := w.status; {
		case w.paused.on():
			if !status.Paused {
				w.setPaused(true)
			}
		// The status has no balance until the chain has been read, and so names no nonce.
		case !status.Paused, status.Balance == nil && !w.isInnocent():
		// A sender whose key nobody else uses and whose store is whole must go on unaided.
		case w.isInnocent() && !w.store.record.Paused && !w.hidesGap() && !w.hidesUnknown():
		case w.isInnocent(), (!w.stormy || w.chance(attention)) && w.review(status):
			w.setPaused(false)
		}
	})
}

func (w *world) isInnocent() bool { return w.struck&(strangers|forgetting) == 0 }

// hidesGap is true when the node counts as pending the unsigned nonces before a bump or a cancel, so that no count can clear them.
func (w *world) hidesGap() bool {
	return w.countsOverGaps && w.store.signedBelow > w.pendingNonce()
}

// hidesUnknown is true when a lasting price keeps a cancel in the pool at an unknown nonce. No count can tell it from what was seen there.
func (w *world) hidesUnknown() bool {
	pooled := w.pooled[w.nonce()]
	return !w.stormy && w.feeSpike.on() && pooled != nil && pooled.isNoOp() && !w.pays(pooled) &&
		w.nonce() >= w.status.UnknownFrom && w.nonce() < w.status.UnknownBelow
}

func (w *world) setPaused(paused bool) {
	w.note("the operator sets paused to %t", paused)
	w.ask(func(r book.Request) sender.Event { return sender.SetPaused{Request: r, Paused: paused} }, func(book.Reply) {})
}

// review looks up the nonces that the status names, and marks the ids behind them as paid.
// It reports whether those can no longer be submitted, or signed for the first time.
func (w *world) review(status sender.Status) (safe bool) {
	for nonce := status.UnknownFrom; nonce < status.UnknownBelow; nonce++ {
		if p := w.planOf(w.useOf(nonce)); p != nil && !p.marked {
			w.note("%s is marked as paid", p.id)
			w.reach("pause", "an id was marked as paid")
			p.marked, p.markedAt = true, w.now
		}
	}
	safe = !slices.ContainsFunc(w.callers.plans, func(p *plan) bool { return p.marked && w.now-p.markedAt <= 2*patience })
	for _, entry := range w.store.unfinished() {
		p := w.callers.byID[entry.ID]
		if p == nil || !p.marked || len(entry.Own().Attempts) > 0 || entry.Cancellation != nil || entry.State.Final() {
			continue
		}
		if use := w.useOf(entry.Nonce); !entry.HasNonce() || use == nil || !use.isFor(p) {
			w.cancel(entry.ID)
			safe = false
		}
	}
	if safe && status.UnknownBelow > 0 {
		w.reach("pause", "resumed after a review")
		w.noteReview()
	}
	return safe
}
