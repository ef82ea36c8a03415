package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// checker judges what the core stores and releases. It calls nothing of the core's, and goes by
// the ledger and by what callers asked for.
type checker struct {
	// announced holds the ids whose final event the stream has.
	announced map[string]bool
	// calledInvalid holds the ids of which a node has called an attempt invalid.
	calledInvalid map[string]bool
	fillAsked     map[uint64]bool
	// signed holds the payments that any store has had for an id.
	signed map[string][]*transaction
	// gaveBackAt is when an operation last gave back its nonce, and briefNonceAt when one may have that no commit showed with it.
	gaveBackAt, briefNonceAt time.Duration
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
		announced: map[string]bool{}, calledInvalid: map[string]bool{}, signed: map[string][]*transaction{}, fillAsked: map[uint64]bool{},
		excuses: map[payment]string{}, authorized: map[uint64]bool{},
	}
}

// checkChange judges a change by what the store holds before it.
func (w *world) checkChange(change storage.Change, updates []update) {
	for _, u := range updates {
		switch {
		case u.getsNonce():
			w.checkReservation(u.entry, change)
		case u.old.HasNonce() && !u.entry.HasNonce():
			w.checkGivenBack(u.old, u.entry)
		case u.old.Nonce != u.entry.Nonce:
			w.failf("%s has the nonces %d and %d", u.entry.ID, u.old.Nonce, u.entry.Nonce)
		}
		if u.isNew {
			w.checkTies(u.entry)
			w.noteBriefNonce(u.entry)
		}
		w.checkAttempts(u.old, u.entry)
	}
	for _, nonce := range change.Delete {
		if owner := w.store.owners[nonce]; owner != "" {
			w.failf("nonce %d was deleted, which %s has", nonce, owner)
		}
	}
	for _, entry := range change.Put {
		w.checkSlot(entry)
	}
	for _, entry := range change.Finished() {
		if stored := w.store.find(entry.ID); stored == nil || stored.State != entry.State || stored.HasSlot() != entry.HasSlot() || !w.checker.announced[entry.ID] {
			w.failf("%s left live storage before its final state was stored and announced", entry.ID)
		}
	}
}

// checkOutcomes judges a change once it is stored, since an outcome may rest on another that came with it.
func (w *world) checkOutcomes(updates []update) {
	var admitted *storage.Entry
	for _, u := range updates {
		w.checkNoGap(u)
		if u.isNew {
			w.checkRetry(u.entry) // its original can become final in the same commit
		}
		if u.getsNonce() {
			w.checkReleased(u.entry)
			admitted = u.entry
		}
		if u.entry.State != u.old.State {
			w.checkTransition(u.old, u.entry)
		}
		w.checkVerdict(u.old, u.entry)
	}
	if admitted != nil {
		w.checkCovered(admitted)
	}
}

func (w *world) checkReservation(entry *storage.Entry, change storage.Change) {
	c, p := &w.store, w.callers.byID[entry.ID]
	w.note("%s has nonce %d", entry.ID, entry.Nonce)
	w.reach("state", string(storage.Reserved))
	if owner, taken := c.owners[entry.Nonce]; taken && (p == nil || p.naming != byID || !p.isRivalOf(w.callers.byID[owner])) {
		w.failf("nonce %d was given to %s and to %s", entry.Nonce, owner, entry.ID)
	}
	c.nonces[entry.ID], c.owners[entry.Nonce] = entry.Nonce, entry.ID
	if p != nil && p.naming == byIntent {
		w.checkNoRepeat(p, entry, change)
	}
}

// checkSlot lets an open slot lose no attempt, whichever of a line has it: any of them may be mined.
func (w *world) checkSlot(entry *storage.Entry) {
	if old := w.store.live[entry.Nonce]; old != nil && !entry.State.Final() {
		for _, attempt := range old.Attempts {
			if entry.Attempt(attempt.Hash) == nil {
				w.failf("nonce %d forgot %s", entry.Nonce, w.byHash[attempt.Hash])
			}
		}
	}
}

// checkRetry allows one retry of an operation, once the chain shows that neither it nor another of its line has paid.
func (w *world) checkRetry(entry *storage.Entry) {
	c, p := &w.store, w.callers.byID[entry.ID]
	if p == nil || p.retryOf == "" {
		return
	}
	if rival, retried := c.retriedBy[p.retryOf]; retried {
		w.failf("the line of %s has the retries %s and %s", p.retryOf, rival, p.id)
	}
	for _, other := range w.lineOf(p.retryOf) {
		c.retriedBy[other.ID] = p.id
	}
	if c.find(p.retryOf) == nil {
		w.failf("%s retries %s, which is not known", p.id, p.retryOf)
	}
	for _, other := range w.lineOf(p.retryOf) {
		e, final := w.finalUse(other.Nonce)
		if !other.State.Final() || other.HasNonce() && (!final || e.paid(w.callers.byID[other.ID])) {
			w.failf("%s retries %s, and %s has paid or still can", p.id, p.retryOf, other.ID)
		}
	}
}

// checkAttempts allows an operation its own payment under the approved ceiling, and a no-op only for a cause.
func (w *world) checkAttempts(old, entry *storage.Entry) {
	if entry.Revision < old.Revision || len(entry.Attempts) < len(old.Attempts) {
		w.failf("%s went from revision %d with %d attempts back to %d with %d", entry.ID, old.Revision, len(old.Attempts), entry.Revision, len(entry.Attempts))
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
		if other := w.store.signedFor[tx]; other != "" {
			w.failf("%s is an attempt of both %s and %s", tx, other, entry.ID)
		}
		if w.store.signedFor[tx] = entry.ID; !tx.isNoOp() {
			w.checker.signed[entry.ID] = append(w.checker.signed[entry.ID], tx)
		}
		switch {
		case tx.nonce != entry.Nonce || tx.tip > tx.feeCap:
			w.failf("%s, at nonce %d, has the attempt %s", entry.ID, entry.Nonce, tx)
		case attempt.Gas == 0:
			if e, final := w.finalUse(tx.nonce); !final || e.transaction != tx || (!tx.isFor(p) && !tx.isNoOp()) || w.rolledBackAt.IsZero() {
				w.failf("%s has adopted %s, which cannot be its own", entry.ID, tx)
			}
			w.reach("outcome", "a forgotten attempt was adopted")
		case !tx.isNoOp():
			if !tx.isFor(p) || !p.allowsGas(tx.gas) || tx.feeCap > p.approved {
				w.failf("%s has the attempt %s, which nobody approved", entry.ID, tx)
			}
		case tx.feeCap > cancelCeiling:
			w.failf("the no-op %s is above its ceiling", tx)
		case p != nil && p.signNow && entry.Attempts[0].Kind == storage.Cancel && w.clock().Sub(entry.CreatedAt) >= sender.SignPatience:
		case p != nil && !p.cancelAsked && !w.checker.calledInvalid[entry.ID] && (entry.Deadline.IsZero() || w.clock().Before(entry.Deadline)):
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
	case w.lostToRival(entry, e):
		return storage.Cancelled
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
	if !entry.HasNonce() {
		w.checkEndWithoutNonce(entry)
		return
	}
	e, final := w.finalUse(entry.Nonce)
	switch {
	case !final:
		w.failf("%s is %s, and no final block has used nonce %d", entry.ID, entry.State, entry.Nonce)
	case w.truth(entry, e) != entry.State:
		w.failf("%s is %s, and the chain says %s: it ran %s", entry.ID, entry.State, w.truth(entry, e), e.transaction)
	case w.lostToRival(entry, e):
		w.checkLoser(entry, e)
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
		{"a dependent ran", paid && len(entry.After) > 0}, {"a replacement ran", paid && entry.Replaces != ""},
		{"a replaced one ran", paid && entry.ReplacedBy != ""}, {"a line was displaced", entry.State == storage.Displaced && !entry.HasSlot()},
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
	w.checkPredecessorsRan(e)
	w.checkOneOfLineRuns(e)
	for _, entry := range w.sharers(e.nonce) {
		w.checkVerdict(entry, entry)
	}
	if p := w.planOf(e.transaction); p != nil {
		if entry := w.store.find(p.id); entry != nil {
			w.checkVerdict(entry, entry)
		}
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
	case w.store.signedFor[tx] != entry.ID:
		w.failf("%s was broadcast after it was replaced", tx)
	case entry.Cancellation != nil && !tx.isNoOp():
		w.failf("%s was broadcast after its cancel", tx)
	case w.store.record.Paused && (p == nil && !w.checker.fillAsked[tx.nonce] || p != nil && !p.actAsked):
		w.failf("%s was broadcast during a pause", tx)
	}
}

func (w *world) checkShown(entry *storage.Entry) {
	stored := w.store.find(entry.ID)
	// It may since have got its nonce, or given it back.
	movedOn := stored != nil && stored.Revision > entry.Revision && stored.HasNonce() != entry.HasNonce()
	if stored == nil || !movedOn && (stored.Nonce != entry.Nonce || stored.HasNonce() != entry.HasNonce()) || stored.Revision < entry.Revision ||
		slices.Contains(finalStates, entry.State) && stored.State != entry.State {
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
	case slices.ContainsFunc(w.lineOf(p.retryOf), func(other *storage.Entry) bool { return other.Verdict() != storage.Never }):
		w.reach("outcome", "the retry of a loser was refused")
	case first == "" || first == p.id || !strings.Contains(refusal.Message, `"`+first+`"`):
		w.failf("%s was refused: %s", p.id, refusal.Message)
	}
}
