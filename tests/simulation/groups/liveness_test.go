package groups

import (
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const drainPatience = 6 * time.Minute

// calm ends the faults and fills the accounts. One signer may stay away, and must hold up only what needs it.
func (w *world) calm() {
	w.note("CALM")
	w.stormy = false
	if n := pick(w, w.members...); len(w.members) > 1 && w.chance(0.15) {
		w.note("the signer of %s is gone", n)
		n.signerGone = true
	}
	for _, n := range w.senders {
		n.refill()
	}
	for end := w.now + drainPatience; ; {
		w.runFor(blockTime)
		reasons, unexplained := w.explainRest()
		if unexplained == "" {
			for _, reason := range reasons {
				w.reach("true reason", reason)
			}
			return
		}
		if w.now > end {
			w.failf("the faults have stopped, and %s; the group shows %+v", unexplained, w.group.groupStatus)
		}
	}
}

// explainRest gives the reasons for what is left, or the first thing that has none.
func (w *world) explainRest() (reasons []string, unexplained string) {
	for _, n := range w.nodes {
		switch {
		case !n.isOwned() || n.awaitsResume() || len(n.askers) > 0:
			return nil, fmt.Sprint(n, " is away or paused, or owes a reply")
		case n == w.group:
		case n.signerGone && n.status.Blocked == sender.BlockedBySigner:
		case n.store.live() > 0 || n.status.Blocked != "":
			return nil, fmt.Sprintf("%s has not drained: %q %s", n, n.status.Blocked, n.status.BlockedDetail)
		case n.rule != nil && (w.latest(n).coin < lowMark || n.store.record.TopUp.Amount != nil):
			return nil, fmt.Sprintf("%s is not topped up: %+v", n, n.status.TopUp)
		}
	}
	if w.group.groupStatus.Blocked != "" {
		return nil, "the group is blocked"
	}
	for _, p := range w.plans {
		switch op := w.group.store.slotless[p.order.ID]; {
		case op != nil:
			reason := w.whyOpen(op)
			if reason == "" {
				return nil, "nothing explains " + describe(op.AsEntry())
			}
			reasons = append(reasons, reason)
		case (p.acknowledged || p.holder != nil) && w.group.store.finished[p.order.ID] == nil:
			return nil, fmt.Sprint("the group does not have ", p, ", which it has acknowledged or a member holds")
		}
	}
	return reasons, ""
}

// whyOpen returns a reason that a status or the operation shows and the model confirms, or nothing.
func (w *world) whyOpen(op *storage.Operation) string {
	isOpen := func(id string) bool { return w.group.store.slotless[id] != nil }
	home, held := w.senderAt(op.Home), w.group.groupStatus.Waiting.Why != ""
	if old := w.group.store.slotless[op.Replaces]; old != nil && old.Assignment != nil {
		home = w.senderAt(old.Assignment.Sender)
	}
	switch {
	case op.Slotless.State.Final():
	case op.HasNonce():
		if w.senderAt(op.Assignment.Sender).status.Blocked == sender.BlockedBySigner {
			return "its member's signer is gone"
		}
	case op.Assignment != nil:
	case op.Cancellation != nil:
		if isOpen(op.ReplacedBy) {
			return "its replacement is open"
		}
	case len(op.Awaited) > 0:
		if !slices.ContainsFunc(op.Awaited, func(id string) bool { return !isOpen(id) }) {
			return "a predecessor is open"
		}
	case home != nil && held && !slices.Contains(w.members, home):
		return "its only sender has left the group"
	case home != nil && held && home.status.Blocked == sender.BlockedBySigner:
		return "its only sender is blocked"
	}
	return ""
}
