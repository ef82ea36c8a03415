package pause

import (
	"time"

	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/storage"
)

// mayBeAuthorizations is false for a nonce that is only pending, since no pool counts an authorisation.
func (u *Unknown) mayBeAuthorizations() bool {
	return u.isUnproved() && u.nonces.Below <= u.inquiry.mined && u.nonces.Below-u.nonces.From <= maxAuthorizations
}

// isUnproved reports whether the unknown nonces could have been used by something other than transactions.
func (u *Unknown) isUnproved() bool {
	return u.Exist() && !u.env.Traits.NoAuthorizations && !u.nonces.Proved
}

// mayTrace goes by the last count, so that one which was once too high does not keep an authorisation from being found.
func (u *Unknown) mayTrace() bool {
	if !u.isUnproved() {
		return false
	}
	explained := u.ExplainedBelow()
	return explained < u.inquiry.lastMined && u.inquiry.lastMined-explained <= maxAuthorizations
}

// PlanTrace asks what used the first unknown nonce, or returns nil.
// It searches no further back than the node's state reaches: a person can explain what is older.
func (u *Unknown) PlanTrace() *msg.FindTaker {
	q := &u.inquiry
	if !u.mayTrace() || !u.env.Reached(q.traceAt) {
		return nil
	}
	q.traces++
	q.traceAt = u.env.Now().Add(tracePause.After(q.traces))
	return &msg.FindTaker{Nonce: u.ExplainedBelow(), Since: u.env.Now()}
}

// Explain takes the uses of one block, in nonce order.
func (u *Unknown) Explain(uses []msg.Use) {
	for _, use := range uses {
		switch nonces, s := u.nonces, u.slots.At(use.Nonce); {
		case !u.mayTrace() || use.Nonce != u.ExplainedBelow() || u.slots.WithHash(use.Taker.Hash) != nil:
		// Its final receipt will make it the operation's own.
		case s != nil && u.MayBeForgottenAttempt(s, use):
		case !use.Taker.Authorization:
			nonces.Proved = true
			u.endInquiry()
			u.set(nonces)
		case use.Nonce+1 < nonces.Below:
			nonces.From = use.Nonce
			u.inquiry.traceAt = time.Time{}
			u.inquiry.traces = 0
			u.set(nonces)
			u.Settle(use.Nonce)
		default:
			u.counts.CountOutside(use.Nonce + 1)
			u.counts.Confirm(use.Nonce)
			u.set(storage.UnknownNonces{})
		}
	}
}

// PlanFinalCount asks a final block to confirm that the unknown nonces are gone, once reads have stopped showing them.
func (u *Unknown) PlanFinalCount() {
	e, q := u.env, &u.inquiry
	if u.Exist() && e.Head.Up && q.quietAt.Sub(q.seenAt) >= quietSpell && e.Reached(q.countAt) && q.counting.IsOpen(e.Now()) {
		q.counting.Start(e.Now())
		q.counts++
		q.countAt = e.Now().Add(countPause.After(q.counts))
		e.Out.CountFinal = true
	}
}

// FinalCounted lifts the pause if the final block agrees.
func (u *Unknown) FinalCounted(counted msg.FinalCounted) {
	q := &u.inquiry
	q.counting.Finish(u.env.Now(), counted.Fault != "")
	// The answer to an earlier inquiry finds counts at 0.
	asked := q.counts > 0 && q.quietAt.After(q.seenAt)
	if !u.Exist() || !asked || counted.Fault != "" || counted.Block < u.nonces.Block {
		return
	}
	// Only a reorg can undo a transaction that was found.
	undoable := !u.nonces.Proved || !u.env.Traits.NoReorgs
	if undoable && u.explains(u.ExplainedBelow(), counted.Count, counted.Pending) {
		u.dismiss()
	}
}
