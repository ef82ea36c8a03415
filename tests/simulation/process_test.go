package simulation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// process is the driver of the machine. A crash loses all of it.
type process struct {
	machine *sender.Machine
	// committing is the change on its way to the store.
	committing *storage.Change
	status     sender.Status
	// watched is how many blocks its watcher has read.
	watched int
}

type store struct {
	record   storage.Sender
	live     map[uint64]*storage.Entry
	finished map[string]*storage.Entry
	// retries is keyed by the id that a finished operation retried.
	retries map[string]*storage.Entry
}

func newStore() store {
	return store{live: map[uint64]*storage.Entry{}, finished: map[string]*storage.Entry{}, retries: map[string]*storage.Entry{}}
}

func (w *world) start() {
	stored := storage.Live{Key: w.config.Key, Sender: w.store.record}
	for _, nonce := range slices.Sorted(maps.Keys(w.store.live)) {
		stored.Entries = append(stored.Entries, w.store.live[nonce].Clone())
	}
	w.process = process{watched: len(w.blocks)}
	w.machine, w.status = sender.New(w.config, stored)
	w.step(w.head())
}

func (w *world) crash() {
	how := "between commits"
	if change := w.committing; change != nil {
		if how = pick(w, "the commit landed", "the commit was lost"); how == "the commit landed" {
			w.apply(*change)
		} else if w.chance(0.5) {
			w.archive(change.Finish) // a backend may let these be found all the same
		}
	}
	w.reach("crash", how)
	w.note("CRASH: %s", how)
	w.process = process{}
	w.after(w.upTo(pick(w, time.Second, time.Second, 15*time.Second)), w.start)
}

func (w *world) step(event sender.Event) {
	if w.machine == nil {
		return
	}
	w.machine.Step(w.clock(), event)
	w.advance()
	if w.stormy && w.chance(w.crashRate) {
		w.crash()
	}
}

func (w *world) advance() {
	if w.committing != nil {
		return
	}
	machine := w.machine
	change, mustCommit := machine.Ready(w.clock())
	if !mustCommit {
		w.perform(machine.Committed())
		return
	}
	w.committing = new(change)
	latency := 5 * time.Millisecond
	if w.slowStore.on() {
		latency = 3 * time.Second
	}
	w.after(w.upTo(latency), func() {
		if w.machine == machine {
			w.apply(*w.committing)
			w.committing = nil
			w.perform(machine.Committed())
			w.advance()
		}
	})
}

func (w *world) apply(change storage.Change) {
	w.checkChange(change)
	w.store.record = change.Sender
	for _, entry := range change.Put {
		w.store.live[entry.Nonce] = entry.Clone()
	}
	for _, entry := range change.Finish {
		delete(w.store.live, entry.Nonce)
	}
	w.archive(change.Finish)
}

func (w *world) archive(entries []*storage.Entry) {
	for _, entry := range entries {
		w.store.finished[entry.ID] = entry.Clone()
		if entry.RetryOf != "" {
			w.store.retries[entry.RetryOf] = w.store.finished[entry.ID]
		}
	}
}

// effect is carried out even if its process has died since. Only the answer is then lost.
func (w *world) effect(carryOut func() sender.Event) {
	machine := w.machine
	w.post(func() { w.answer(machine, carryOut()) })
}

func (w *world) answer(machine *sender.Machine, event sender.Event) {
	w.post(func() {
		if w.machine == machine {
			w.step(event)
		}
	})
}

func (w *world) perform(effects sender.Effects) {
	w.checkEffects(&effects)
	if status := effects.Status; status.Blocked != w.status.Blocked {
		w.note("blocked: %q %s", status.Blocked, status.BlockedDetail)
		if status.Blocked != "" {
			w.reach("blocked", string(status.Blocked))
		}
	}
	w.status = effects.Status
	for _, reply := range effects.Replies {
		w.hear(reply)
	}
	for _, vet := range effects.Vet {
		if vet.Order.Gas == 0 {
			w.answer(w.machine, sender.Estimating{Ticket: vet.Ticket, ID: vet.Order.ID})
		}
		w.effect(func() sender.Event {
			order := vet.Order
			return sender.Vetted{
				Ticket: vet.Ticket, ID: order.ID, Gas: cmp.Or(order.Gas, w.estimate()),
				Finished: w.store.finished[order.ID], Original: w.store.finished[order.RetryOf], Retry: w.store.retries[order.RetryOf],
			}
		})
	}
	if drafts := effects.Sign; len(drafts) > 0 {
		w.effect(func() sender.Event { return w.sign(drafts) })
	}
	if events := effects.Publish; len(events) > 0 {
		w.effect(func() sender.Event { return w.publish(events) })
	}
	w.performOnChain(effects)
}

func (w *world) sign(drafts []sender.Draft) (signed sender.Signed) {
	if w.signerDown.on() {
		return sender.Signed{Fault: "the signer is away"}
	}
	for _, draft := range drafts {
		tx := w.intern(fields{
			nonce: draft.Nonce, to: *draft.Intent.To, value: draft.Intent.Value.Int64(), gas: draft.Gas, feeCap: draft.Fees.Cap.Int64(), tip: draft.Fees.Tip.Int64(),
		})
		signed.Signatures = append(signed.Signatures, sender.Signature{Draft: draft, Hash: tx.hash, Raw: tx.hash[:]})
	}
	return signed
}

func (w *world) publish(events []*storage.Entry) sender.Published {
	if w.streamDown.on() {
		return sender.Published{Events: events, Fault: "the stream is away"}
	}
	for _, event := range events {
		if event.State.Final() && !w.checker.announced[event.ID] {
			w.checker.announced[event.ID] = true
			w.maybeRetry(event)
		}
	}
	return sender.Published{Events: events}
}
