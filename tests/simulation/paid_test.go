package simulation

import (
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// payment is a deed at two nonces, the lower one first.
type payment struct {
	deed      *deed
	low, high uint64
}

// noteFirstSignature decides, as a plan is first signed for a nonce, whether it may also be paid at each other nonce that it has had.
func (w *world) noteFirstSignature(p *plan, nonce uint64) {
	for _, other := range p.nonces {
		isIt := func(tx *transaction) bool { return tx.nonce == other && tx.isFor(p) }
		excuse := ""
		switch {
		case other == nonce:
		case p.naming != byID && slices.Contains(p.gaveBack, other):
			excuse = "a call with no id came again after a stranger had repeated one that ended unsigned"
		case w.callers.byID[w.store.owners[other]] == p:
			// checkNoRepeat has judged the second operation.
			if p.naming == byIntent {
				excuse = "a call with no id came again after the window"
			}
		case w.struck&forgetting == 0:
		case w.config.SharedKey:
			excuse = "a shared key's store forgot it"
		case slices.ContainsFunc(w.store.reviewed, isIt):
		case other < w.store.acceptedBelow:
			excuse = "a resume accepted its nonce, and the operator had not seen it there"
		case !slices.ContainsFunc(w.store.sightings, func(s *sighting) bool { return isIt(s.transaction) && w.stands(s) }):
			excuse = "the store forgot it, and no read had shown it"
		}
		if excuse != "" {
			w.checker.excuses[payment{p.deed, min(nonce, other), max(nonce, other)}] = excuse
		}
	}
	if !slices.Contains(p.nonces, nonce) {
		p.nonces = append(p.nonces, nonce)
	}
}

// checkPaidOnce is the chain's own view of a double payment.
func (w *world) checkPaidOnce(e execution) {
	p := w.planOf(e.transaction)
	if !e.paid(p) {
		return
	}
	for _, first := range w.executions[:e.nonce] {
		if !first.paid(p) {
			continue
		}
		excuse := w.checker.excuses[payment{p.deed, first.nonce, e.nonce}]
		if excuse == "" {
			w.failf("%s was paid at nonces %d and %d", p.id, first.nonce, e.nonce)
		}
		w.reach("paid twice, excused", excuse)
	}
}

// checkVerdict holds a verdict to what has the operation's nonce. An operation that we never signed is cancelled before
// its nonce is used, so that verdict yields to the same payment by a stranger or a forgotten store, and to nothing else.
func (w *world) checkVerdict(old, entry *storage.Entry) {
	p, was, verdict := w.callers.byID[entry.ID], old.Verdict(), entry.Verdict()
	if p == nil {
		return
	}
	yields := entry.Cancellation != nil && entry.Cancellation.Reason == storage.CancelUnsigned && !old.State.Final() &&
		slices.ContainsFunc(w.wild, func(tx *transaction) bool {
			return tx.nonce == entry.Nonce && tx.isFor(p) && old.Attempt(tx.hash) == nil
		})
	e, final := w.finalUse(entry.Nonce)
	switch {
	case was != storage.Open && verdict != was && !yields:
		w.failf("the verdict on %s was %s, and is %s", entry.ID, was, verdict)
	case verdict == storage.Paid && (!entry.HasNonce() || !final || !e.paid(p)):
		w.failf("the verdict on %s is paid, and no final block has paid it", entry.ID)
	case verdict == storage.Paid && w.anotherOfLine(entry, storage.Paid):
		w.failf("the verdict on %s is paid, and on another of its line too", entry.ID)
	case verdict != storage.Never:
	case w.store.suspects[entry.ID] == storage.Waiting && entry.ReplacedBy == "" && slices.ContainsFunc(w.checker.signed[entry.ID], w.hasPaid):
		w.failf("the verdict on %s is never, and it was paid by a store that is known to be lost", entry.ID)
	case !entry.HasNonce() || entry.Nonce >= w.nonce() || !w.executions[entry.Nonce].paid(p):
	// Of several with one intent, one has the credit.
	case entry.Attempt(w.executions[entry.Nonce].hash) == nil && (w.anotherOfLine(entry, storage.Paid) || w.anotherOfLine(entry, storage.Open)) && p.isShared:
		w.reach("outcome", "one of two with the same intent ran")
	case !yields || entry.State.Final():
		w.failf("the verdict on %s is never, and %s has paid it", entry.ID, w.executions[entry.Nonce].transaction)
	}
}

func (w *world) hasPaid(tx *transaction) bool {
	return tx.nonce < w.nonce() && w.executions[tx.nonce].transaction == tx && w.executions[tx.nonce].moved != assets{}
}
