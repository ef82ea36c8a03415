package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// ties are what a plan has to do with earlier ones.
type ties struct {
	after         []*plan
	afterIncluded bool
	// needsThem makes its call revert until its predecessors have paid, and isDoomed for good.
	needsThem, isDoomed bool
	// revertedAt is when a try at its release first reverted.
	revertedAt time.Duration

	replaces *plan
	// first is the plan that its line begins with, which may be itself.
	first *plan
}

func (p *plan) isTied() bool { return len(p.after) > 0 || p.replaces != nil }

func (p *plan) isRivalOf(other *plan) bool {
	return other != nil && other != p && other.first == p.first
}

func (p *plan) afterIDs() (ids []string) {
	for _, predecessor := range p.after {
		ids = append(ids, predecessor.id)
	}
	slices.Sort(ids)
	return ids
}

// allowsGas lets a replacement have a little more than was given, by which it differs from others with its intent.
func (p *plan) allowsGas(gas uint64) bool {
	const longestLine = 16
	return p.gas == 0 || gas == p.gas || p.replaces != nil && p.isShared && gas > p.gas && gas < p.gas+longestLine
}

// tie makes a new plan depend on some of the latest, or replace one of them.
func (w *world) tie(p *plan, earlier []*plan) {
	latest := earlier[max(0, len(earlier)-pick(w, 1, 1, 4)):]
	p.signNow = false // a wallet gives no ties
	if w.chance(0.5) {
		p.replaces = pick(w, latest...)
		if p.first = p.replaces.first; w.chance(0.3) {
			p.deed, p.caller, p.gas = p.replaces.deed, p.replaces.caller, p.replaces.gas
			p.isShared = true
		}
		return
	}
	for _, predecessor := range latest {
		if len(p.after) == 0 || w.chance(0.6) {
			p.after = append(p.after, predecessor)
		}
	}
	if p.afterIncluded, p.needsThem, p.isDoomed = w.chance(0.4), w.chance(0.5), w.chance(0.05); p.needsThem || p.isDoomed {
		p.gas = 0
	}
}

func (w *world) tiesExist(p *plan) bool {
	isUnknown := func(other *plan) bool { return other != nil && w.store.find(other.id) == nil }
	return !isUnknown(p.replaces) && !slices.ContainsFunc(p.after, isUnknown)
}

// succeededBelow reports whether one of the first blocks has the plan go through.
func (w *world) succeededBelow(p *plan, blocks int) bool {
	return slices.ContainsFunc(w.executions[:w.nonceBelow(blocks)], func(e execution) bool { return e.isFor(p) && e.result == wentThrough })
}

// wouldRevert is how the plan's call fares after the first blocks. A replacement with the same intent makes the same call.
func (w *world) wouldRevert(p *plan, blocks int) bool {
	p = w.callers.plans[p.value/w.unit-1]
	return p.isDoomed || p.needsThem && slices.ContainsFunc(p.after, func(predecessor *plan) bool { return !w.succeededBelow(predecessor, blocks) })
}

// lineOf lists the stored operations that workers have asked to replace one another, with that one among them.
func (w *world) lineOf(id string) (line []*storage.Entry) {
	entry, p := w.store.find(id), w.callers.byID[id]
	if entry == nil {
		return nil
	}
	for _, other := range w.callers.plans {
		if other.isRivalOf(p) {
			if rival := w.store.find(other.id); rival != nil {
				line = append(line, rival)
			}
		}
	}
	return append(line, entry)
}

// sharers lists the operations that have the nonce.
func (w *world) sharers(nonce uint64) []*storage.Entry {
	return slices.DeleteFunc(w.lineOf(w.store.owners[nonce]), func(entry *storage.Entry) bool { return !entry.HasNonce() })
}

func (w *world) anotherOfLine(entry *storage.Entry, verdict storage.Verdict) bool {
	return slices.ContainsFunc(w.lineOf(entry.ID), func(other *storage.Entry) bool { return other.ID != entry.ID && other.Verdict() == verdict })
}

// checkTies judges a new operation.
func (w *world) checkTies(entry *storage.Entry) {
	p := w.callers.byID[entry.ID]
	switch {
	case p == nil:
	case entry.Speed != p.speed:
		w.failf("%s has the speed %q, and not %q", entry.ID, entry.Speed, p.speed)
	case p.replaces != nil:
		old := w.store.find(p.replaces.id)
		if old == nil {
			return // it came with this change
		}
		if old.ReplacedBy != "" || old.Cancellation != nil || old.State.Final() {
			w.failf("%s replaces %s, which is %s, replaced by %q and cancelled for %v", entry.ID, old.ID, old.State, old.ReplacedBy, old.Cancellation)
		}
		if w.reach("replaced", string(old.Own().State)); old.Replaces != "" {
			w.reach("replaced", "a replacement")
		}
	}
}

// checkReleased gives a dependent its nonce only once the chain has had each predecessor succeed: in a final block, unless any will do.
func (w *world) checkReleased(entry *storage.Entry) {
	p := w.callers.byID[entry.ID]
	if p == nil || len(p.after) == 0 {
		return
	}
	for _, predecessor := range p.after {
		if !w.succeededBelow(predecessor, w.finalBelow) && (!p.afterIncluded || !predecessor.wentThrough) {
			w.failf("%s has nonce %d before %s has succeeded", entry.ID, entry.Nonce, predecessor.id)
		}
		if len(predecessor.after) > 0 {
			w.reach("released", "after one that had waited")
		}
	}
	for _, how := range []struct {
		name    string
		reached bool
	}{{"after one", len(p.after) == 1}, {"after several", len(p.after) > 1}, {"after an inclusion", p.afterIncluded}, {"a call that reverted before", p.revertedAt > 0}} {
		if how.reached {
			w.reach("released", how.name)
		}
	}
}

// checkPredecessorsRan is the chain's own view of an order. Only a reorg excuses, and only for one that was to trust an inclusion.
func (w *world) checkPredecessorsRan(e execution) {
	p := w.planOf(e.transaction)
	if p == nil || e.origin != ours || !slices.Contains(w.checker.signed[p.id], e.transaction) {
		return
	}
	for _, predecessor := range p.after {
		if !w.succeededBelow(predecessor, e.block+1) && (!p.afterIncluded || !predecessor.undone) && (!p.isShared || w.struck&forgetting == 0) {
			w.failf("%s ran, and %s has not succeeded", p.id, predecessor.id)
		}
	}
}

// checkOneOfLineRuns is the chain's own view of a replacement. A store can answer only for what it has not forgotten.
func (w *world) checkOneOfLineRuns(e execution) {
	p := w.planOf(e.transaction)
	if p == nil || p.naming != byID || !w.store.knows(e.transaction) {
		return
	}
	for _, earlier := range w.executions[:e.nonce] {
		if other := w.planOf(earlier.transaction); other != nil && other.first == p.first && w.store.knows(earlier.transaction) {
			w.failf("both %s and %s ran, which are of one line", earlier.transaction, e.transaction)
		}
	}
}

func (w *world) lostToRival(entry *storage.Entry, e execution) bool {
	winner := w.store.signedFor[e.transaction]
	return winner != "" && winner != entry.ID
}

// checkLoser demands a cancellation that says what happened, and no receipt.
func (w *world) checkLoser(entry *storage.Entry, e execution) {
	p := w.callers.byID[entry.ID]
	switch reason := entry.Cancellation.Reason; {
	case entry.Receipt != nil || entry.Taker != nil:
		w.failf("%s lost to %s, and shows a receipt or a taker", entry.ID, e.transaction)
	case (reason == storage.CancelReplaced) != (entry.ReplacedBy != ""), reason == storage.CancelTooLate && p.replaces == nil:
		w.failf("%s lost to %s, and gives the reason %q", entry.ID, e.transaction, reason)
	}
}

// checkReplacementRefusal allows one only for a cause. A provider that is wrong about the count gives one too.
func (w *world) checkReplacementRefusal(p *plan, refusal *book.Refusal) {
	old := w.store.find(p.replaces.id)
	switch {
	case refusal.Code == book.InvalidRequest:
		if strings.Contains(refusal.Message, "its replacement must offer") {
			w.reach("replaced", "refused as too cheap")
		}
	case old != nil && (old.ReplacedBy != "" || old.Cancellation != nil || old.HasNonce() && old.Nonce < w.nonce()):
		w.reach("replaced", "refused as too late")
	case w.struck&(delays|forgetting) == 0:
		w.failf("%s was refused: %s", p.id, refusal.Message)
	}
}
