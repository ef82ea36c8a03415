package groups

import (
	"slices"
	"time"
)

type fault struct {
	name string
	// strike is given a sender that can be a member.
	strike func(w *world, n *node)
}

var faults = []fault{
	{"a takeover", func(w *world, n *node) { w.takeOver(pick(w, n, n, w.funder, w.group)) }},
	{"a signer is away", func(w *world, n *node) { pick(w, n, n, w.funder).unsigned = w.spellOf(15 * time.Second) }},
	{"blocks ignore a sender", func(w *world, n *node) { n.ignored = w.spellOf(20 * time.Second) }},
	{"a pause", func(w *world, n *node) { w.hold(pick(w, n, n, w.funder, w.group), 10*time.Second) }},
	{"every member is paused", func(w *world, _ *node) {
		for _, n := range w.members {
			w.hold(n, 15*time.Second)
		}
	}},
	{"an account is emptied", func(w *world, n *node) {
		n.adjust = pick(w, func(a *account) { a.coin = 0 }, func(a *account) { a.tokens = 0 })
	}},
	{"an account is filled", func(w *world, n *node) { pick(w, n, w.funder).refill() }},
	{"the pool forgets", func(_ *world, n *node) { clear(n.pool) }},
	{"gas is dear", func(w *world, _ *node) { w.dear = w.spellOf(15 * time.Second) }},
	{"the provider lags", func(w *world, _ *node) { w.lagging = w.spellOf(stormLength) }},
	{"the store is slow", func(w *world, _ *node) { w.slowStore = w.spellOf(10 * time.Second) }},
	{"a reorg", func(w *world, _ *node) {
		w.reorg()
	}},
	{"the members change", (*world).changeMembers},
}

// planFaults draws from a few kinds in each run, so that those meet often.
func (w *world) planFaults() {
	var kinds []fault
	for range 5 {
		kinds = append(kinds, pick(w, faults...))
	}
	for range 3 + w.random.IntN(8) {
		f := pick(w, kinds...)
		w.after(w.upTo(stormLength), func() {
			if n := pick(w, w.candidates()...); w.stormy && w.now >= w.settledAt {
				w.note("FAULT: %s (%s)", f.name, n)
				w.reach("fault", f.name)
				f.strike(w, n)
			}
		})
	}
	if w.chance(0.5) {
		w.after(stormLength/3+w.upTo(stormLength/2), func() { w.rollBack(pick(w, restored, restored, restored, putBack, putBack, wiped)) })
	}
}

// refill leaves the coin of a sender that has a funder to that.
func (n *node) refill() {
	n.adjust = func(a *account) {
		if a.tokens = plenty; n.rule == nil {
			a.coin = plenty
		}
	}
}

// changeMembers adds or removes a member, by a reload of the group's shard. A sender that leaves keeps its key.
func (w *world) changeMembers(n *node) {
	if i := slices.Index(w.members, n); i < 0 {
		w.members = append(w.members, n)
	} else if len(w.members) > 1 && !w.mustBeListed(n) {
		w.members = slices.Delete(w.members, i, i+1)
	}
	w.takeOver(w.group)
}
