package simulation

import (
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// checker judges what the core stores and releases. It calls nothing of the core's, and goes by
// the ledger and by what callers asked for.
type checker struct {
	// announced holds the ids whose final event the stream has.
	announced                map[string]bool
	calledInvalid, fillAsked map[uint64]bool
	// excuses holds why a payment may run although its plan has been paid at another nonce.
	excuses map[payment]string
	// sighted holds all that reads have counted, whether or not their answers arrive.
	sighted []*sighting
	// deniedCount is the last count of the mirror that a consensus node has shown to be too high.
	deniedCount uint64
	// authorized holds the nonces at which a trace has shown an authorisation.
	authorized map[uint64]bool
}

func newChecker() checker {
	return checker{
		announced: map[string]bool{}, calledInvalid: map[uint64]bool{}, fillAsked: map[uint64]bool{},
		excuses: map[payment]string{}, authorized: map[uint64]bool{},
	}
}

func (w *world) checkChange(change storage.Change) {
	if len(change.Delete) > 0 {
		w.failf("nonce %d was deleted", change.Delete[0])
	}
	for _, entry := range change.Put {
		old := w.store.live[entry.Nonce]
		if old == nil {
			w.checkReservation(entry, change)
			old = &storage.Entry{Operation: storage.Operation{ID: entry.ID}, Slot: storage.Slot{State: storage.Reserved}}
			w.reach("state", string(storage.Reserved))
		}
		w.checkAttempts(old, entry)
		if entry.State != old.State {
			w.checkTransition(old, entry)
		}
		w.checkVerdict(old, entry)
	}
	for _, entry := range change.Finish {
		if stored := w.store.live[entry.Nonce]; stored == nil || stored.State != entry.State || !w.checker.announced[entry.ID] {
			w.failf("%s left live storage before its final state was stored and announced", entry.ID)
		}
	}
}

func (w *world) checkReservation(entry *storage.Entry, change storage.Change) {
	c := &w.store
	w.note("%s has nonce %d", entry.ID, entry.Nonce)
	if owner, taken := c.owners[entry.Nonce]; taken {
		w.failf("nonce %d was given to %s and to %s", entry.Nonce, owner, entry.ID)
	}
	if nonce, known := c.nonces[entry.ID]; known {
		w.failf("%s has the nonces %d and %d", entry.ID, nonce, entry.Nonce)
	}
	c.nonces[entry.ID], c.owners[entry.Nonce] = entry.Nonce, entry.ID
	p := w.callers.byID[entry.ID]
	if p != nil && p.naming == byIntent {
		w.checkNoRepeat(p, entry, change)
	}
	if p == nil || p.retryOf == "" {
		return
	}
	if rival, retried := c.retriedBy[p.retryOf]; retried {
		w.failf("%s has the retries %s and %s", p.retryOf, rival, p.id)
	}
	c.retriedBy[p.retryOf] = p.id
	nonce, known := c.nonces[p.retryOf]
	if e, final := w.finalUse(nonce); !known || !final || e.paid(w.callers.byID[p.retryOf]) {
		w.failf("%s retries %s, which has paid or still can", p.id, p.retryOf)
	}
}

// checkAttempts allows an operation its own payment under the approved ceiling, and a no-op only for a cause.
func (w *world) checkAttempts(old, entry *storage.Entry) {
	if old.ID != entry.ID || entry.Revision < old.Revision || len(entry.Attempts) < len(old.Attempts) {
		w.failf("nonce %d went from %s with %d attempts back to %s with %d", entry.Nonce, old.ID, len(old.Attempts), entry.ID, len(entry.Attempts))
	}
	p := w.callers.byID[entry.ID]
	for i, attempt := range entry.Attempts {
		if i < len(old.Attempts) {
			if attempt.Hash != old.Attempts[i].Hash {
				w.failf("%s forgot %s", entry.ID, w.byHash[old.Attempts[i].Hash])
			}
			continue
		}
		tx := w.byHash[attempt.Hash]
		w.note("%s stores %s", entry.ID, tx)
		switch {
		case tx.nonce != entry.Nonce || tx.tip > tx.feeCap:
			w.failf("%s, at nonce %d, has the attempt %s", entry.ID, entry.Nonce, tx)
		case attempt.Gas == 0:
			if e, final := w.finalUse(tx.nonce); !final || e.transaction != tx || (!tx.isFor(p) && !tx.isNoOp()) || w.rolledBackAt.IsZero() {
				w.failf("%s has adopted %s, which cannot be its own", entry.ID, tx)
			}
			w.reach("outcome", "a forgotten attempt was adopted")
		case !tx.isNoOp():
			if !tx.isFor(p) || (p.gas > 0 && tx.gas != p.gas) || tx.feeCap > p.approved {
				w.failf("%s has the attempt %s, which nobody approved", entry.ID, tx)
			}
		case tx.feeCap > cancelCeiling:
			w.failf("the no-op %s is above its ceiling", tx)
		case p != nil && p.signNow && entry.Attempts[0].Kind == storage.Cancel && w.clock().Sub(entry.CreatedAt) >= sender.SignPatience:
		case p != nil && !p.cancelAsked && !w.checker.calledInvalid[entry.Nonce] && (entry.Deadline.IsZero() || w.clock().Before(entry.Deadline)):
			w.failf("%s is being cancelled for no cause", entry.ID)
		}
	}
}

func (w *world) finalUse(nonce uint64) (execution, bool) {
	if nonce >= w.nonce() || w.executions[nonce].block >= w.finalBelow {
		return execution{}, false
	}
	return w.executions[nonce], true
}

// truth is the final state that an execution gives the operation that has its nonce.
func (w *world) truth(entry *storage.Entry, e execution) storage.State {
	switch {
	case entry.Attempt(e.hash) == nil && (e.origin != ours || w.struck&forgetting != 0):
		return storage.Displaced
	case e.isNoOp():
		return storage.Cancelled
	case e.result == wentThrough:
		return storage.Succeeded
	case e.result == reverted:
		return storage.Reverted
	}
	return storage.NoTransfer
}

var finalStates = []storage.State{storage.Succeeded, storage.Reverted, storage.Cancelled, storage.Displaced, storage.NoTransfer}

func (w *world) checkTransition(old, entry *storage.Entry) {
	w.note("%s, at nonce %d, is %s", entry.ID, entry.Nonce, entry.State)
	w.reach("state", string(entry.State))
	if slices.Contains(finalStates, old.State) {
		w.failf("%s was %s, and is %s", entry.ID, old.State, entry.State)
	}
	if old.State == storage.Included && entry.State == storage.Sent {
		w.reach("state", "reorged out")
	}
	if !slices.Contains(finalStates, entry.State) {
		return
	}
	e, final := w.finalUse(entry.Nonce)
	switch {
	case !final:
		w.failf("%s is %s, and no final block has used nonce %d", entry.ID, entry.State, entry.Nonce)
	case w.truth(entry, e) != entry.State:
		w.failf("%s is %s, and the chain says %s: it ran %s", entry.ID, entry.State, w.truth(entry, e), e.transaction)
	case entry.State == storage.Displaced && (entry.Taker.Hash != e.hash || entry.Receipt != nil):
		w.failf("%s names the wrong transaction, not %s", entry.ID, e.transaction)
	case entry.State != storage.Displaced && (entry.Receipt.Hash != e.hash || entry.Receipt.BlockHash != w.blocks[e.block]):
		w.failf("%s has a receipt that is not that of %s", entry.ID, e.transaction)
	}
	w.countOutcome(entry, e)
}

func (w *world) countOutcome(entry *storage.Entry, e execution) {
	if entry.State == storage.Cancelled {
		w.reach("cancelled", string(entry.Cancellation.Reason))
	}
	place := slices.IndexFunc(entry.Attempts, func(a storage.Attempt) bool { return a.Hash == e.hash })
	paid := place >= 0 && !e.isNoOp()
	for _, outcome := range []struct {
		name    string
		reached bool
	}{
		{"a bump was mined", paid && place > 0}, {"an earlier attempt was mined", place >= 0 && place < len(entry.Attempts)-1},
		{"a cancel lost the race", paid && entry.Cancellation != nil}, {"displaced by an authorisation", e.origin == authorization},
		{"a retry ran", paid && entry.RetryOf != ""}, {"a raised gas limit ran", paid && e.gas > entry.Attempts[0].Gas},
		{"a gap that the node counts over was filled", place > 0 && e.isNoOp() && entry.Attempts[0].Fees.Cap.Int64() == 1},
		{"paid by another transaction", place < 0 && entry.Verdict() == storage.Paid},
		{"a token returned false", e.result == returnedFalse && entry.Verdict() == storage.Never},
	} {
		if outcome.reached {
			w.reach("outcome", outcome.name)
		}
	}
}

func (w *world) checkExecution(e execution) {
	w.checkPaidOnce(e)
	w.checkBudgets(e)
	w.noteUnforeseen(e)
	if entry := w.store.at(e.nonce); entry != nil {
		w.checkVerdict(entry, entry)
	}
}

// checkEffects lets nothing leave that the store does not hold.
func (w *world) checkEffects(effects *sender.Effects) {
	w.checkDrafts(effects.Sign)
	for _, attempt := range effects.Broadcast {
		w.checkBroadcast(attempt)
	}
	for _, publish := range effects.Publish {
		for _, event := range publish.Events {
			w.checkShown(event)
		}
	}
	for _, reply := range effects.Replies {
		if reply.Entry != nil {
			w.checkShown(reply.Entry)
		}
	}
}

func (w *world) checkBroadcast(attempt storage.Attempt) {
	tx := w.byHash[attempt.Hash]
	entry := w.store.live[tx.nonce]
	if entry == nil || entry.Attempt(tx.hash) == nil {
		w.failf("%s was broadcast before it was stored", tx)
	}
	p, envelope := w.callers.byID[entry.ID], entry.Attempt(tx.hash).Envelope
	switch {
	case attempt.Envelope != nil && (envelope == nil || *envelope != *attempt.Envelope):
		w.failf("the envelope of %s was sent before it was stored", tx)
	case entry.Cancellation != nil && !tx.isNoOp():
		w.failf("%s was broadcast after its cancel", tx)
	case w.store.record.Paused && (p == nil && !w.checker.fillAsked[tx.nonce] || p != nil && !p.actAsked):
		w.failf("%s was broadcast during a pause", tx)
	}
}

func (w *world) checkShown(entry *storage.Entry) {
	stored := w.store.find(entry.ID)
	if stored == nil || stored.Nonce != entry.Nonce || stored.Revision < entry.Revision || slices.Contains(finalStates, entry.State) && stored.State != entry.State {
		w.failf("%s was shown as %s at revision %d before that was stored", entry.ID, entry.State, entry.Revision)
	}
}

func (w *world) checkAnswer(p *plan, entry *storage.Entry) {
	if w.callers.byID[entry.ID] != p || valueOf(entry.Intent) != p.value {
		w.failf("%s was answered with %s", p.id, entry.ID)
	}
}

// checkRetryRefusal allows one only if the original may have paid, or has another retry, which it must name.
func (w *world) checkRetryRefusal(p *plan, refusal *book.Refusal) {
	original, first := w.store.find(p.retryOf), w.store.retriedBy[p.retryOf]
	switch {
	case p.retryOf != "" && w.struck&forgetting != 0:
	case original != nil && original.Verdict() != storage.Never:
		w.reach("outcome", "the retry of what may have paid was refused")
	case first == "" || first == p.id || !strings.Contains(refusal.Message, `"`+first+`"`):
		w.failf("%s was refused: %s", p.id, refusal.Message)
	}
}
