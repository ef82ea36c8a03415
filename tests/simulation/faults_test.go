package simulation

import (
	"slices"
	"time"
)

// condition counts the faults that keep something wrong.
type condition int

func (c condition) on() bool { return c > 0 }

type conditions struct {
	providerDown, lagging, uneven, miscounting, misjudging, losingSends, hidingReceipts condition
	feeSpike, tipSpike, drained, dearData, halted, delegated, crowded                   condition
	watcherLate, signerDown, streamDown, slowStore, payerEmpty, paused, squatting       condition

	spikeTo, countError int64
	// onStaleNode is set while a node that lags serves a call.
	onStaleNode bool
	staleShare  float64
	// squatted is the stranger's transaction that blocks pass by while squatting is on.
	squatted *transaction
}

func (c *conditions) squatter() *transaction {
	if c.squatting.on() {
		return c.squatted
	}
	return nil
}

// wasOn reports whether the condition has been on at any time since then.
func (w *world) wasOn(c *condition, since time.Duration) bool {
	ended, ever := w.endedAt[c]
	return c.on() || ever && ended >= since
}

// risk is a set of the kinds of fault that some laws excuse. Runs leave out some kinds, so that those laws apply in full.
type risk uint8

const (
	// delays keep the sender from learning the truth at once.
	delays risk = 1 << iota
	// costs change the price of gas, or the balance.
	costs
	authorizations
	strangers
	forgetting
)

// fault does its harm, and returns the condition that it keeps on for a while, if any.
type fault struct {
	name string
	// only lists the kinds of chain that have it, unless all do.
	only []chainKind
	// mayLast lets it outlive the storm, so that the sender has to name it.
	mayLast bool
	risk    risk
	strike  func(*world) *condition
}

var (
	onEVM     = []chainKind{withMempool, withSequencer}
	onMempool = []chainKind{withMempool}
	onHedera  = []chainKind{withEnvelopes}
)

func once(harm func(*world)) func(*world) *condition {
	return func(w *world) *condition {
		harm(w)
		return nil
	}
}

var faults = []fault{
	{"the provider is down", nil, true, delays, func(w *world) *condition { return &w.providerDown }},
	{"the provider lags", nil, false, delays, func(w *world) *condition { return &w.lagging }},
	{"some of the provider's nodes lag", nil, false, delays, func(w *world) *condition {
		w.staleShare = pick(w, 0.3, 0.8)
		return &w.uneven
	}},
	{"the watcher is late", nil, false, delays, func(w *world) *condition { return &w.watcherLate }},
	{"the provider miscounts", nil, false, delays, func(w *world) *condition {
		w.countError = pick[int64](w, -3, -1, 1, 2, 5, 40)
		return &w.miscounting
	}},
	{"the provider misjudges sends", nil, false, delays, func(w *world) *condition { return &w.misjudging }},
	{"the provider loses sends", nil, false, delays, func(w *world) *condition { return &w.losingSends }},
	{"the provider hides receipts", nil, false, delays, func(w *world) *condition { return &w.hidingReceipts }},
	{"the base fee spikes", nil, true, costs, func(w *world) *condition {
		w.spikeTo = pick[int64](w, 25, 100, 1500, 5000)
		return &w.feeSpike
	}},
	{"tips spike", onMempool, false, costs, func(w *world) *condition { return &w.tipSpike }},
	{"the balance is drained", nil, true, costs, func(w *world) *condition { return &w.drained }},
	{"a transfer needs more gas", nil, false, costs, func(w *world) *condition { return &w.dearData }},
	{"the chain halts", nil, false, delays, func(w *world) *condition { return &w.halted }},
	{"the sender is delegated", onMempool, true, 0, func(w *world) *condition { return &w.delegated }},
	{"the node is crowded", []chainKind{withMempool, withEnvelopes}, false, 0, func(w *world) *condition { return &w.crowded }},
	{"the signer is down", nil, true, 0, func(w *world) *condition { return &w.signerDown }},
	{"the event stream is down", nil, false, 0, func(w *world) *condition { return &w.streamDown }},
	{"the store is slow", nil, false, delays, func(w *world) *condition { return &w.slowStore }},
	{"the payer is empty", onHedera, true, delays, func(w *world) *condition { return &w.payerEmpty }},
	{"an operator pauses", nil, true, 0, func(w *world) *condition { return &w.paused }},
	{"a stranger's transaction sticks", onMempool, true, strangers, func(w *world) *condition {
		w.squatted = w.strangerSends(w.pendingNonce(), 900)
		return &w.squatting
	}},
	{"a stranger sends", nil, false, strangers, once(func(w *world) { w.strangerSends(w.pendingNonce(), pick[int64](w, 30, 300)) })},
	{"a stranger leaves a gap", onMempool, false, strangers, once(func(w *world) { w.strangerSends(w.pendingNonce()+3, 30) })},
	{"a stranger outbids", onMempool, false, strangers, once(func(w *world) { w.strangerSends(w.nonce(), 3000) })},
	{"a stranger sends our payment", nil, false, strangers, once((*world).strangerRepeats)},
	{"an authorisation takes a nonce", onEVM, false, authorizations, once(func(w *world) { w.takeNonce(authorization) })},
	{"delegated code takes a nonce", onMempool, false, strangers, once(func(w *world) { w.takeNonce(creation) })},
	{"the pool is emptied", onMempool, false, 0, once(func(w *world) { clear(w.pooled) })},
	{"receipts are purged", onHedera, false, 0, once(func(w *world) { clear(w.receipts) })},
	{"old bytes come back", nil, false, 0, once((*world).resurface)},
	{"a reorg", onEVM, false, delays, once((*world).reorg)},
	{"the store is restored", nil, false, forgetting, once(func(w *world) { w.putBack(w.backup, true) })},
	{"the store is copied back", nil, false, forgetting, once(func(w *world) { w.putBack(w.backup, false) })},
	{"the store is lost", nil, false, forgetting, once(func(w *world) { w.putBack(newStore(), false) })},
	{"a crash", nil, false, delays, once(func(w *world) {
		if w.machine != nil {
			w.crash()
		}
	})},
}

func (w *world) planFaults() {
	spared := pick(w, 0, strangers, strangers|authorizations) | pick(w, 0, forgetting) | pick(w, 0, 0, costs) | pick(w, 0, 0, 0, 0, 0, delays)
	if spared&delays != 0 {
		w.lossRate, w.crashRate = 0, 0
	}
	possible := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.risk&spared != 0 || f.only != nil && !slices.Contains(f.only, w.kind) })
	// A run that repeats a few faults goes deeper than one that has a little of each.
	if w.chance(0.5) {
		w.random.Shuffle(len(possible), func(i, j int) { possible[i], possible[j] = possible[j], possible[i] })
		possible = possible[:min(5, len(possible))]
	}
	w.mayForget = slices.ContainsFunc(possible, func(f fault) bool { return f.risk == forgetting })
	for range leastFaults + w.random.IntN(25) {
		f, at := pick(w, possible...), w.upTo(stormLength-time.Second)
		length := min(w.upTo(pick(w, 5*time.Second, 40*time.Second)), stormLength-time.Second-at)
		w.after(at, func() { w.after(length, w.strike(f)) })
	}
	w.every(time.Second+w.upTo(stormLength/3), func() {
		if w.stormy {
			w.backup = w.store.clone()
		}
	})
	lasting := slices.DeleteFunc(possible, func(f fault) bool { return !f.mayLast })
	if len(lasting) > 0 && w.chance(0.3) {
		f := pick(w, lasting...)
		w.after(stormLength/2+w.upTo(stormLength/4), func() { w.callers.mend = w.strike(f) })
	}
}

// strike returns what ends the fault.
func (w *world) strike(f fault) (end func()) {
	w.struck |= f.risk
	w.reach("fault", f.name)
	w.note("FAULT: %s", f.name)
	kept := f.strike(w)
	if kept == nil {
		return func() {}
	}
	*kept++
	return func() {
		*kept--
		w.endedAt[kept] = w.now
		w.note("OVER: %s", f.name)
	}
}

func (w *world) strangerSends(nonce uint64, price int64) *transaction {
	tx := w.intern(fields{origin: stranger, nonce: nonce, gas: 50_000, to: recipient, value: 1, feeCap: price, tip: price / 2, serial: w.hashes})
	return w.release(tx)
}

// strangerRepeats is someone who speeds up the next payment by hand.
func (w *world) strangerRepeats() {
	line := w.sharers(w.nonce())
	if len(line) == 0 {
		return
	}
	if p := w.callers.byID[pick(w, line...).ID]; p != nil && !p.marked {
		w.noteFirstSignature(p, w.nonce())
		w.release(w.intern(fields{origin: stranger, nonce: w.nonce(), gas: 50_000, to: p.to, value: p.value, feeCap: 300, tip: 150, serial: w.hashes}))
	}
}

func (w *world) release(tx *transaction) *transaction {
	w.wild = append(w.wild, tx)
	w.sendElsewhere(tx)
	return tx
}

// sendElsewhere goes past the provider, as another relay or a peer would.
func (w *world) sendElsewhere(tx *transaction) {
	w.note("sent elsewhere: %s", tx)
	if w.kind == withEnvelopes {
		w.handle(tx, "elsewhere")
	} else {
		w.offer(tx)
	}
}

// takeNonce seals its block at once, since no pool would count that nonce.
func (w *world) takeNonce(by origin) {
	delete(w.pooled, w.nonce())
	w.execute(w.intern(fields{origin: by, nonce: w.nonce(), serial: w.hashes}))
	w.seal(w.now)
	w.watch()
}

// resurface lets a transaction that was replaced, evicted or cancelled be the one that the chain has.
func (w *world) resurface() {
	old := slices.DeleteFunc(slices.Clone(w.wild), func(tx *transaction) bool { return tx.nonce != w.nonce() })
	if len(old) > 0 {
		delete(w.pooled, w.nonce())
		w.sendElsewhere(pick(w, old...))
	}
}
