package simulation

import (
	"slices"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// An operation that ends with no nonce has no proof on the chain. So the checker asks that nothing exists which could pay it.

// checkGivenBack frees the nonce of an operation that ends without it.
func (w *world) checkGivenBack(old, entry *storage.Entry) {
	w.note("%s gives back nonce %d", entry.ID, old.Nonce)
	p := w.callers.byID[entry.ID]
	if entry.State != storage.Cancelled || p == nil {
		w.failf("%s is %s, and has lost nonce %d", entry.ID, entry.State, old.Nonce)
	}
	p.gaveBack = append(p.gaveBack, old.Nonce)
	delete(w.store.nonces, entry.ID)
	if w.store.owners[old.Nonce] != entry.ID {
		w.reach("given back", "by a line")
		return
	}
	if w.reach("given back", "the highest nonce"); w.checker.gaveBackAt == w.now {
		w.reach("given back", "several at once")
	}
	w.checker.gaveBackAt = w.now
	delete(w.store.owners, old.Nonce)
}

// noteBriefNonce is for a new operation that has ended already. It may have had a nonce, and held funds, between two commits.
func (w *world) noteBriefNonce(entry *storage.Entry) {
	if entry.State == storage.Cancelled && !entry.HasNonce() && entry.Cancellation.Reason != storage.CancelDependency {
		w.checker.briefNonceAt = w.now
	}
}

// checkNoGap demands that the nonce which was given back is the next to be given, or has been.
func (w *world) checkNoGap(u update) {
	if nonce := u.old.Nonce; u.old.HasNonce() && !u.entry.HasNonce() && w.store.owners[nonce] == "" {
		if next := w.store.record.NextNonce; next > nonce && w.struck&(strangers|authorizations|forgetting|delays) == 0 {
			w.failf("%s gave back nonce %d, which leaves a gap before %d", u.entry.ID, nonce, next)
		}
	}
}

func (w *world) checkEndWithoutNonce(entry *storage.Entry) {
	reason, record := entry.Cancellation.Reason, w.store.record
	if !w.hasCause(entry) {
		w.failf("%s ended as %q for no cause: %s", entry.ID, reason, entry.Cancellation.Detail)
	}
	if entry.Verdict() != storage.Never {
		if w.store.suspects[entry.ID] == "" && w.struck&(strangers|forgetting|delays) == 0 {
			w.failf("%s ended with no nonce, and is doubted for no cause", entry.ID)
		}
		w.reach("ended with no nonce", "in doubt")
		return
	}
	w.reach("ended with no nonce", string(reason))
	signed := w.checker.signed[entry.ID]
	// One that was replaced as it waited was settled then.
	inDoubt := reason != storage.CancelReplaced && (w.store.suspects[entry.ID] != "" || record.Unknown.Below > 0 && !w.config.SharedKey)
	switch {
	case len(signed) == 0:
	case w.struck&forgetting == 0 || inDoubt:
		w.failf("the verdict on %s is never, with no proof, and %s can pay it or has", entry.ID, signed[0])
	default:
		w.reach("never, excused", "a store that had no sign of it had forgotten an attempt")
	}
}

func (w *world) hasCause(entry *storage.Entry) bool {
	p := w.callers.byID[entry.ID]
	switch entry.Cancellation.Reason {
	case storage.CancelRequested:
		return p.cancelAsked
	case storage.CancelDeadline:
		return !entry.Deadline.IsZero() && !w.clock().Before(entry.Deadline)
	case storage.CancelUnsigned:
		return p.signNow && w.clock().Sub(entry.CreatedAt) >= sender.SignPatience
	case storage.CancelInvalid:
		return p.revertedAt > 0 && w.now-p.revertedAt >= book.RevertPatience
	case storage.CancelDependency:
		return slices.ContainsFunc(p.afterIDs(), func(id string) bool {
			predecessor := w.store.find(id)
			return predecessor.State.Final() && predecessor.Verdict() != storage.Paid
		})
	case storage.CancelReplaced:
		next := w.store.find(entry.ReplacedBy)
		return next != nil && next.State.Final() && w.callers.byID[next.ID].replaces == p
	default:
		return false
	}
}
