package groups

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// rollback is a way for a store to lose commits.
type rollback string

const (
	// restored is noticed, and each key comes back as of a time of its own.
	restored rollback = "a restore"
	// putBack and wiped are noticed only by the nonces that the chain shows.
	putBack rollback = "an unnoticed cut"
	wiped   rollback = "a lost store"
)

// downtime lets every provider show, and every block make final, what was sent before a rollback.
const downtime = (longestLag + 1) * blockTime

// aftermath is what a rollback has done to a family.
type aftermath struct {
	// forgotten is set when no store can tell that it is paid, or which operations it has. Only the operator can, who then strikes it off.
	forgotten, struckOff bool
	// revived is set when a member has got back an operation that it had since ended unsigned. Nothing on the chain shows that, so it may run.
	revived bool
}

// rollBack stops every process. What was sent has run by the next start or is gone: no design can know of a transaction that surfaces later.
func (w *world) rollBack(kind rollback) {
	w.reach("rollback", string(kind))
	for _, n := range w.nodes {
		w.depose(n, downtime+w.upTo(pick(w, time.Second, 5*time.Second)))
	}
	w.era++
	w.mine()
	w.settledAt, w.storm = w.now+downtime, w.now+downtime+patience+10*time.Second
	shared := w.drawCut()
	for _, n := range w.nodes {
		clear(n.pool)
		cut := shared
		switch {
		case kind == wiped:
			cut = 0
		case kind == restored && n == w.group && w.chance(0.4):
			cut = w.cutWithinFamily()
		case kind == restored && n.rule != nil && w.chance(0.3):
			cut = 0 // its funder then has numbers that it will give again
		case kind == restored:
			cut = pick(w, shared, w.now+1, w.drawCut())
		}
		w.note("ROLLBACK, %s: %s goes back to %s", kind, n, cut)
		n.store = n.store.asOf(cut)
	}
	if kind == restored {
		w.rolledBackAt = w.clock()
	}
	for _, n := range w.candidates() {
		if w.mustBeListed(n) && !slices.Contains(w.members, n) {
			w.members = append(w.members, n)
		}
		w.forgetTopUps(n)
		if n.rule != nil && w.chance(0.4) {
			n.adjust = func(a *account) { a.coin = 0 } // so that it needs its funder at the start
		}
	}
	w.forgetPlans()
	for _, p := range w.plans {
		for _, within := range []time.Duration{8 * time.Second, w.storm - w.settledAt} {
			w.after(downtime+w.upTo(within), func() { w.submit(p) })
		}
	}
}

// mustBeListed is for a member that the group's record has lost. A group can ask only the senders that its record or its configuration names.
func (w *world) mustBeListed(n *node) bool {
	return w.era > 0 && n.wasMember && !slices.ContainsFunc(w.group.store.record.Members, func(m storage.Member) bool { return m.Address == n.key.Address })
}

// drawCut prefers the moment after a recent commit, when another key has yet to hear of it.
func (w *world) drawCut() time.Duration {
	journal := pick(w, w.group, w.group, pick(w, w.senders...)).store.journal
	if len(journal) == 0 || w.chance(0.2) {
		return w.upTo(w.now)
	}
	return journal[len(journal)-1-w.random.IntN(min(len(journal), pick(w, 8, 64)))].at + 1
}

// cutWithinFamily leaves the group with an operation that has no nonce, although its retry or replacement has since got one.
func (w *world) cutWithinFamily() time.Duration {
	var cuts []time.Duration
	for _, p := range w.plans {
		if p.holder != nil && p.parent != nil && (p.parent.holder == nil || p.parent.vacated) {
			cuts = append(cuts, p.parent.storedAt+1)
		}
	}
	if len(cuts) == 0 {
		return w.drawCut()
	}
	return pick(w, cuts...)
}

// forgetPlans takes from the checker what the stores have lost, and no more.
func (w *world) forgetPlans() {
	known := func(p *plan) bool { return p.holder != nil || w.group.store.find(p.order.ID) != nil }
	for _, p := range w.plans { // a parent comes before its children
		var held *storage.Entry
		if p.holder != nil {
			held = p.holder.store.find(memberPrefix + p.order.ID)
		}
		own := w.group.store.find(p.order.ID)
		switch {
		case held == nil && p.holder != nil && own != nil && own.HasNonce():
			w.reach("rollback", "the group is ahead of a member")
		case held != nil && own == nil:
			w.reach("rollback", "the group is behind a member")
		}
		if held == nil {
			p.holder = nil
		} else if p.vacated && held.Cancellation == nil {
			p.family.revived = true
		}
		if (held == nil && p.ran != nil) || (held != nil && p.parent != nil && !known(p.parent)) {
			p.family.forgotten = true
		}
		p.acknowledged = p.acknowledged && known(p)
		p.created = p.created && known(p)
		p.budgeted = false
		if own == nil || !own.State.Final() {
			p.outcome, p.verdict = "", ""
		}
	}
}
