package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// drainTime is how long a sender may take to drain, or to settle on a true reason.
	drainTime = 6 * time.Minute
	// steadyTime is how long a reason must stay true to count.
	steadyTime = 15 * time.Second
	// maxRounds bounds the reasons that one run may name, one after another.
	maxRounds = 40
)

// calm ends the faults but for one that may last. Each time that the sender names a true
// reason, its cause is removed as an operator would, and the sender must go on unaided.
func (w *world) calm() {
	w.stormy = false
	w.note("THE STORM IS OVER")
	w.topUp(plenty)
	for range maxRounds {
		trueSince := w.now
		settled := w.runUntil(drainTime, func() bool {
			if !w.reasonIsTrue() && !w.holdIsTrue() {
				trueSince = w.now
			}
			return w.isDrained() || w.now-trueSince >= steadyTime
		})
		switch {
		case !settled:
			w.failf("the sender neither drains nor names a true reason: %s", w.describe())
		case w.isDrained():
			w.checkDrained()
			return
		}
		w.reach("confirmed reason", cmp.Or(string(w.status.Blocked), "held"))
		w.remedy()
	}
	w.failf("the sender never stops naming reasons: %s", w.describe())
}

func (w *world) describe() string {
	s := w.status
	return fmt.Sprintf("a backlog of %d from %s at nonce %d, with the chain at %d, is blocked by %q (%s); %d wait, and %d are held (%s)",
		s.Backlog, s.BlockingID, s.FirstUnresolved, w.nonce(), s.Blocked, s.BlockedDetail, s.Waiting.Count, s.Waiting.Held, s.Waiting.Why)
}

func (w *world) remedy() {
	if mend := w.callers.mend; mend != nil {
		w.callers.mend = nil
		mend()
		return
	}
	first := w.firstOpen(false)
	switch reason := w.status.Blocked; {
	// What is in the way is a cheap attempt of our own, or one that the store has forgotten.
	case reason == sender.BlockedByFeeCeiling, reason == sender.BlockedByForeignPending && w.pooled[w.nonce()].origin == ours:
		if first.Nonce == w.nonce() && w.callers.byID[first.ID] != nil {
			w.cancel(first.ID)
		} else {
			w.fill(w.nonce())
		}
	case reason == sender.BlockedByNonceGap:
		for nonce := w.nonce(); nonce < first.Nonce; nonce++ {
			w.fill(nonce)
		}
	default:
		w.failf("the cause of %s should be gone", reason)
	}
}

// isLost reports whether a nonce went to something that leaves nothing to find, so that its operation must stay open.
func (w *world) isLost(nonce uint64) bool {
	e, final := w.finalUse(nonce)
	return final && e.origin == creation
}

// canLearn reports whether the true count can be had, which on Hedera the payer pays for.
func (w *world) canLearn() bool { return !w.providerDown.on() && !w.payerEmpty.on() }

func (w *world) isDrained() bool {
	if w.callers.unanswered > 0 || w.machine == nil {
		return false
	}
	if (w.status.Paused || w.store.record.Unknown.Below > 0) && !w.paused.on() && w.canLearn() {
		return false
	}
	for nonce := range w.store.live {
		if !w.isLost(nonce) {
			return false
		}
	}
	for id := range w.store.slotless {
		if !w.staysOpen(id) {
			return false
		}
	}
	return w.status.Backlog == 0 || w.status.Blocked == sender.BlockedByUnexplainedNonce
}

// staysOpen reports whether an operation's end depends on a nonce that is lost.
func (w *world) staysOpen(id string) bool {
	switch entry := w.store.find(id); {
	case entry == nil || entry.State.Final():
		return false
	case entry.HasNonce():
		return w.isLost(entry.Nonce)
	case entry.ReplacedBy != "":
		return w.staysOpen(entry.ReplacedBy)
	case entry.Cancellation != nil:
		return false
	}
	// What stays open holds its part of a budget.
	return slices.ContainsFunc(w.callers.byID[id].afterIDs(), w.staysOpen) ||
		strings.Contains(w.status.Waiting.Why, "budgets:") && w.mayLast(&book.Refusal{Code: book.PolicyDenied})
}

// holdIsTrue checks the status of waiting work that is refused a nonce.
func (w *world) holdIsTrue() bool {
	why := w.status.Waiting.Why
	return w.status.Waiting.Held > 0 && (w.drained.on() && strings.Contains(why, "funds") || w.feeSpike.on() && strings.Contains(why, "max_fee_per_gas"))
}

func (w *world) checkDrained() {
	if w.status.Backlog > 0 {
		w.reach("confirmed reason", string(w.status.Blocked))
	}
	for _, id := range slices.Sorted(maps.Keys(w.store.nonces)) {
		if w.store.finished[id] == nil && !w.isLost(w.store.nonces[id]) {
			w.failf("%s was lost", id)
		}
	}
	for _, entry := range w.store.unfinished() {
		if p := w.callers.byID[entry.ID]; p != nil && entry.State == storage.Waiting && w.status.Waiting.Count == 0 {
			w.failf("%s waits, and the status does not count it", entry.ID)
		}
	}
}

func (w *world) newest(entry *storage.Entry) *transaction {
	if len(entry.Attempts) == 0 {
		return nil
	}
	return w.byHash[entry.Attempts[len(entry.Attempts)-1].Hash]
}

// firstOpen is the first operation that is not included.
func (w *world) firstOpen(orLost bool) (first *storage.Entry) {
	for nonce, entry := range w.store.live {
		if (entry.State == storage.Reserved || entry.State == storage.Sent) && (orLost || !w.isLost(nonce)) && (first == nil || nonce < first.Nonce) {
			first = entry
		}
	}
	return first
}

// reasonIsTrue checks the sender's status against the world.
func (w *world) reasonIsTrue() bool {
	switch w.status.Blocked {
	case sender.BlockedByPause:
		return w.paused.on() || !w.canLearn()
	case sender.BlockedByProvider:
		return w.providerDown.on()
	default:
	}
	named, first := w.firstOpen(true), w.firstOpen(false)
	if first == nil || w.status.FirstUnresolved != named.Nonce || w.status.BlockingID != named.ID || !w.status.PendingSince.Equal(named.NonceSince()) ||
		w.newest(named) != w.byHash[w.status.BlockingHash] {
		return false
	}
	newest, pooled := w.newest(first), w.pooled[w.nonce()]
	switch w.status.Blocked {
	case sender.BlockedBySigner:
		return w.signerDown.on()
	case sender.BlockedByPayerFunds:
		return w.payerEmpty.on()
	case sender.BlockedByFunds:
		return newest != nil && !w.affordable(newest)
	case sender.BlockedByFeeCeiling:
		// A balance that was short can have left a cheap attempt in the pool, with no room under the ceiling to replace it.
		return newest != nil && (w.feeSpike.on() && !w.pays(newest) || pooled != nil && w.store.knows(pooled) && !w.pays(pooled) && (w.feeSpike.on() || w.endowment != plenty))
	case sender.BlockedByForeignPending:
		return pooled != nil && !w.store.knows(pooled) && (pooled == w.squatter() || !w.pays(pooled) || !w.affordable(pooled))
	case sender.BlockedByNonceGap:
		// A narrow gap is the sender's own to fill.
		const widestFilled = 16
		return first.Nonce > w.pendingNonce()+widestFilled
	default:
		return false
	}
}
