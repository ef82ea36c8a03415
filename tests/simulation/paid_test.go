package simulation

import (
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// payment is a plan at two nonces, the lower one first.
type payment struct {
	plan      *plan
	low, high uint64
}

// noteFirstSignature decides, as a plan is first signed for a nonce, whether it may also be paid at each other nonce that it has had.
func (w *world) noteFirstSignature(p *plan, nonce uint64) {
	for _, other := range p.nonces {
		isIt := func(tx *transaction) bool { return tx.nonce == other && tx.isFor(p) }
		excuse := ""
		switch {
		case other == nonce:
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
			w.checker.excuses[payment{p, min(nonce, other), max(nonce, other)}] = excuse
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
		excuse := w.checker.excuses[payment{p, first.nonce, e.nonce}]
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
	case verdict == storage.Paid && (!final || !e.paid(p)):
		w.failf("the verdict on %s is paid, and no final block has paid it", entry.ID)
	case verdict == storage.Never && entry.Nonce < w.nonce() && w.executions[entry.Nonce].paid(p) && (!yields || entry.State.Final()):
		w.failf("the verdict on %s is never, and %s has paid it", entry.ID, w.executions[entry.Nonce].transaction)
	}
}
