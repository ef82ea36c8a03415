package simulation

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// replacementRule is what a node demands of a second transaction for a nonce.
type replacementRule string

const (
	tenPercent     replacementRule = "10%"
	thirtyPercent  replacementRule = "30%"
	effectivePrice replacementRule = "10% of the effective price"
)

type mempool struct {
	pooled map[uint64]*transaction
	rule   replacementRule
	// countsOverGaps is Besu's way: the pending count follows the highest nonce in the pool.
	countsOverGaps bool
}

// objection is why no node of any kind would run the transaction now.
func (w *world) objection(tx *transaction) sender.Outcome {
	switch {
	case tx.gas < w.leastGas():
		return sender.Invalid
	case tx.nonce < w.nonce():
		return sender.NonceUsed
	case !w.affordable(tx):
		return sender.InsufficientFunds
	}
	return sender.Accepted
}

// offer hands a transaction to an honest EVM node.
func (w *world) offer(tx *transaction) sender.Outcome {
	if objection := w.objection(tx); objection != sender.Accepted {
		return objection
	}
	if w.kind == withSequencer {
		return w.sequence(tx)
	}
	switch old := w.pooled[tx.nonce]; {
	case old == tx:
		return sender.AlreadyKnown
	case old != nil && !w.replaces(tx, old):
		return sender.ReplacementUnderpriced
	case old == nil && (w.delegated.on() && tx.nonce > w.nonce() || w.crowded.on() && tx.nonce > w.nonce()+1):
		return sender.PoolFull
	}
	w.pooled[tx.nonce] = tx
	return sender.Accepted
}

func (w *world) replaces(tx, old *transaction) bool {
	percent := int64(110)
	switch base := w.baseFee(); w.rule {
	case effectivePrice:
		return min(tx.feeCap, base+tx.tip)*100 >= min(old.feeCap, base+old.tip)*percent
	case thirtyPercent:
		percent = 130
	case tenPercent:
	}
	return tx.feeCap*100 >= old.feeCap*percent && tx.tip*100 >= old.tip*percent && tx.tip > old.tip
}

func (w *world) pays(tx *transaction) bool {
	return min(tx.feeCap, w.baseFee()+tx.tip) >= w.baseFee()+w.goingTip()
}

func (w *world) mineFromPool() {
	for tx := w.pooled[w.nonce()]; tx != nil && w.pays(tx) && w.objection(tx) == sender.Accepted && tx != w.squatter(); tx = w.pooled[w.nonce()] {
		delete(w.pooled, tx.nonce)
		w.execute(tx)
	}
}

func (w *world) pendingNonce() uint64 {
	nonce := w.nonce()
	for w.pooled[nonce] != nil {
		nonce++
	}
	return nonce
}

func (w *world) sequence(tx *transaction) sender.Outcome {
	switch {
	case w.halted.on():
		return sender.Unknown
	case tx.feeCap < w.baseFee():
		return sender.Underpriced
	case tx.nonce > w.nonce():
		return sender.NonceGap
	}
	w.execute(tx)
	return sender.Accepted
}

// consensus is Hedera's: envelopes are handled in the order in which they were admitted.
type consensus struct {
	receipts map[string]sender.Outcome
	wrapped  int
	// lastHandled keeps that order.
	lastHandled time.Duration
}

func (w *world) wrap(wrap sender.Wrap) sender.Wrapped {
	wrapped := sender.Wrapped{Wrap: wrap}
	for range wrap.Hashes {
		w.wrapped++
		wrapped.Envelopes = append(wrapped.Envelopes, storage.Envelope{ID: fmt.Sprint(w.wrapped), Node: "0.0.3"})
	}
	return wrapped
}

// admit is a node's door, which knows nothing of the sender.
func (w *world) admit(tx *transaction, id string) sender.Outcome {
	_, seen := w.receipts[id]
	switch {
	case seen:
		return sender.AlreadyKnown
	case w.crowded.on():
		return sender.PoolFull
	case tx.gas < w.leastGas():
		return sender.Invalid
	case w.payerEmpty.on():
		return sender.PayerFunds
	}
	w.receipts[id] = sender.Accepted
	if w.losingSends.on() {
		if w.chance(0.3) {
			w.after(w.upTo(time.Minute), func() { w.handle(tx, id) }) // it was only slow
		}
		return sender.Accepted
	}
	w.lastHandled = max(w.lastHandled, w.now+time.Second)
	w.after(w.lastHandled-w.now, func() { w.handle(tx, id) })
	return sender.Accepted
}

func (w *world) handle(tx *transaction, id string) {
	outcome := w.objection(tx)
	switch {
	case w.halted.on():
		outcome = sender.PoolFull
	case tx.nonce != w.nonce():
		outcome = sender.NonceUsed
	case outcome != sender.Accepted:
	case tx.feeCap < w.baseFee():
		outcome = sender.Underpriced
	default:
		w.execute(tx)
		outcome = sender.Executed
	}
	w.receipts[id] = outcome
}

func (w *world) follow(attempts []storage.Attempt) (followed sender.ConsensusAnswered) {
	for _, attempt := range attempts {
		outcome, known := w.receipts[attempt.Envelope.ID]
		if !known {
			outcome = sender.Accepted
		}
		if outcome == sender.Invalid {
			w.checker.calledInvalid[w.store.signedFor[w.byHash[attempt.Hash]]] = true
		}
		followed.Responses = append(followed.Responses, sender.Response{Hash: attempt.Hash, Envelope: attempt.Envelope.ID, Outcome: outcome, Message: "a receipt"})
		if outcome == sender.Accepted {
			break
		}
	}
	return followed
}
