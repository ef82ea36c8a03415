package groups

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/sender"
)

// operator pauses and resumes, and after a rollback does what the statuses ask.
type operator struct {
	// resumeFrom is set by a review. The submits that were under way have expired by then.
	resumeFrom time.Duration
}

// hold pauses a node for a while.
func (w *world) hold(n *node, longest time.Duration) {
	n.held = w.spellOf(longest)
	w.setPaused(n, true)
}

func (w *world) setPaused(n *node, paused bool) {
	w.ask(n, func(r book.Request) book.Event {
		// A resume is the operator's word on what the status shows at that moment.
		if !paused && !w.mayResume() {
			return nil
		}
		w.note("%s is paused: %t", n, paused)
		if n == w.group {
			return group.SetPaused{Request: r, Paused: paused}
		}
		return sender.SetPaused{Request: r, Paused: paused}
	}, func(*book.Reply) {})
}

func (n *node) awaitsResume() bool {
	return n.isOwned() && (n.store.record.Paused || n.status.Paused)
}

func (w *world) operate() {
	if w.era > 0 && slices.ContainsFunc(w.nodes, (*node).awaitsResume) {
		w.review()
	}
	for _, n := range w.nodes {
		if n.awaitsResume() && !w.during(n.held) && w.mayResume() && w.chance(0.7) {
			w.setPaused(n, false)
		}
	}
	if w.group.groupStatus.Lost == 0 {
		return
	}
	for _, p := range w.plans {
		if op := w.group.store.slotless[p.order.ID]; op != nil && op.Assignment != nil && op.Assignment.Lost {
			w.reach("rollback", "a lost operation is cancelled")
			w.cancel(p)
		}
	}
}

// review checks the chain. Callers stop submitting what it has paid, and what the group could still give a nonce is cancelled.
func (w *world) review() {
	for _, p := range w.plans {
		if p.family.forgotten && !p.family.struckOff {
			p.family.struckOff, w.resumeFrom = true, w.now+patience
		}
		if w.needsCancel(p) {
			w.reach("rollback", "what was paid is cancelled")
			w.cancel(p)
		}
	}
}

func (w *world) needsCancel(p *plan) bool {
	op := w.group.store.slotless[p.order.ID]
	return p.family.forgotten && op != nil && !op.HasNonce() && op.Cancellation == nil
}

func (w *world) mayResume() bool {
	return w.now >= w.resumeFrom && !slices.ContainsFunc(w.plans, func(p *plan) bool { return p.family.forgotten != p.family.struckOff || w.needsCancel(p) })
}
