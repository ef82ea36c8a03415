package simulation

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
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
	witness
}

func (w *world) start() {
	w.prepare()
	w.process = process{watched: len(w.blocks)}
	w.machine, w.status = sender.New(w.config, w.store.load(w.config.Key))
	w.step(w.head())
}

func (w *world) crash() {
	how := "between commits"
	if change := w.committing; change != nil {
		if how = pick(w, "the commit landed", "the commit was lost"); how == "the commit landed" {
			w.apply(*change)
		} else if w.chance(0.5) {
			w.store.archive(change.Finished()) // a backend may let these be found all the same
		}
	}
	w.struck |= delays
	w.reach("crash", how)
	w.note("CRASH: %s", how)
	w.process = process{}
	w.after(w.upTo(pick(w, time.Second, time.Second, 15*time.Second)), w.start)
}

func (w *world) step(event sender.Event) {
	if w.machine == nil {
		return
	}
	w.machine.Step(w.clock(), w.overhear(event))
	w.advance()
	if w.stormy && w.chance(w.crashRate) {
		w.crash()
	}
}

func (w *world) advance() {
	if w.committing == nil {
		w.beginCommit()
	}
	if w.committing != nil {
		w.performVetting(sender.Effects{Vet: w.machine.EarlyVets()})
	}
}

func (w *world) beginCommit() {
	machine := w.machine
	change, mustCommit := machine.Ready(w.clock())
	w.checkNewWork(change)
	if !mustCommit {
		w.keepLessons()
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

// effect is carried out even if its process has died since. Only the answer is then lost.
func (w *world) effect(carryOut func() sender.Event) {
	machine := w.machine
	w.post(func() {
		w.chooseNode()
		w.answer(machine, carryOut())
		w.onStaleNode = false
	})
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
	if effects.Status.Waiting.Held > w.status.Waiting.Held {
		w.reach("released", "held back first")
		w.note("held: %s", effects.Status.Waiting.Why)
	}
	w.status = effects.Status
	w.checkPause()
	for _, reply := range effects.Replies {
		w.hear(reply)
	}
	w.performVetting(effects)
	if drafts := effects.Sign; len(drafts) > 0 {
		w.effect(func() sender.Event { return w.sign(drafts) })
	}
	for _, publish := range effects.Publish {
		w.effect(func() sender.Event { return w.publish(publish) })
	}
	w.performOnChain(effects)
}

func (w *world) sign(drafts []sender.Draft) (signed sender.Signed) {
	if w.signerDown.on() {
		return sender.Signed{Fault: "the signer is away"}
	}
	for _, draft := range drafts {
		contents := fields{
			nonce: draft.Nonce, to: *draft.Intent.To, value: valueOf(draft.Intent), gas: draft.Gas, feeCap: draft.Fees.Cap.Int64(), tip: draft.Fees.Tip.Int64(),
		}
		if w.signsAtRandom {
			contents.serial = w.hashes
		}
		tx := w.intern(contents)
		signed.Signatures = append(signed.Signatures, sender.Signature{Draft: draft, Hash: tx.hash, Raw: tx.hash[:]})
	}
	return signed
}

func (w *world) publish(publish book.Publish) book.Published {
	if w.streamDown.on() {
		return book.Published{Publish: publish, Fault: "the stream is away"}
	}
	for _, event := range publish.Events {
		if event.State.Final() && !w.checker.announced[event.ID] {
			w.checker.announced[event.ID] = true
			w.maybeRetry(event)
		}
	}
	return book.Published{Publish: publish}
}
