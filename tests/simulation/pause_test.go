package simulation

import (
	"slices"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// checkNewWork judges a change as it is closed: by what was known before it, and by what is known after it if one event made it.
func (w *world) checkNewWork(change storage.Change) {
	alone, known := w.batchSteps == 1, w.store.knowledge
	w.committingLessons, w.lessons, w.batchSteps = w.lessons, nil, 0
	w.unreadSinceOutage = w.readAt < w.toldDownAt
	if w.status.Backlog > 0 {
		w.busyAt = w.now
	}
	if len(change.Put)+len(change.PutSlotless) == 0 {
		return
	}
	known.sightings = slices.Clone(known.sightings)
	for _, lesson := range w.committingLessons {
		lesson(&known)
	}
	standing := slices.IndexFunc(known.sightings, func(s *sighting) bool {
		// The change itself can adopt a forgotten attempt, by its final receipt.
		adopted := slices.ContainsFunc(change.Put, func(e *storage.Entry) bool { return e.State.Final() && e.Attempt(s.hash) != nil })
		return s.nonce >= known.acceptedBelow && w.stands(s) && !adopted && (alone || slices.Contains(w.store.sightings, s))
	})
	for _, u := range w.store.updates(change) {
		entry, p := u.entry, w.callers.byID[u.entry.ID]
		firstSigned := len(entry.Attempts) > 0 && len(u.old.Attempts) == 0 && entry.Attempts[0].Kind == storage.Original && entry.Attempts[0].Gas > 0
		if p == nil || (!u.getsNonce() && !firstSigned) {
			continue
		}
		switch asked := !u.getsNonce() && p.actAsked && len(entry.Acts) > 0; {
		case w.readAt == 0:
			w.failf("%s got a nonce or a signature before the account was read", entry.ID)
		case u.getsNonce() && max(w.readAt, w.busyAt, w.toldDownAt) < w.now-2*patience && !w.wasOn(&w.providerDown, w.now-2*patience):
			w.failf("%s got a nonce from an idle sender that had not read its count since %s", entry.ID, w.readAt)
		case standing >= 0 && !asked:
			w.failf("%s got a nonce or its first signature after a read had shown %s", entry.ID, known.sightings[standing].transaction)
		case firstSigned:
			w.noteFirstSignature(p, entry.Nonce)
		}
	}
}

// checkDrafts lets a payment be first signed after an outage only once the count has been read again, unless someone waits for its hash.
func (w *world) checkDrafts(drafts []sender.Draft) {
	for _, draft := range drafts {
		if p := w.callers.byID[draft.ID]; draft.Kind == storage.Original && !p.signNow && !p.actAsked && w.unreadSinceOutage {
			w.failf("%s is being signed after an outage, before the count was read again", p.id)
		}
	}
}

// checkPause holds a status to the sightings: while one stands the store keeps it, and a pause names it.
func (w *world) checkPause() {
	status := w.status
	for _, s := range w.store.sightings {
		switch {
		case !w.stands(s):
		case w.store.record.Unknown.Below == 0:
			w.failf("nothing pauses the sender for %s, which no final block has denied", s.transaction)
		case status.UnknownBelow > 0 && (s.nonce < status.UnknownFrom || s.nonce >= status.UnknownBelow):
			w.failf("the status names nonces from %d and below %d, and not %s", status.UnknownFrom, status.UnknownBelow, s.transaction)
		}
	}
	// A resume ends the wait for an innocent explanation, so that the operator sees what it would accept.
	if status.UnknownBelow > 0 && !w.store.record.Paused && (w.struck&(strangers|forgetting|delays) == 0 || w.config.SharedKey && w.rolledBackAt.IsZero()) {
		w.failf("the sender is paused for no cause: %s", status.BlockedDetail)
	}
}

// noteLift counts the unknown nonces that have ended without a resume.
func (w *world) noteLift() {
	if w.struck&(strangers|forgetting|delays) == 0 {
		w.reach("pause", "none for an authorisation")
	} else if w.status.Paused {
		w.reach("pause", "lifted unasked")
	}
}
