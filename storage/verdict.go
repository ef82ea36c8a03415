package storage

import "github.com/ethereum/go-ethereum/common"

// Verdict is what a caller may conclude of an operation. Once it is Paid or Never, it stays so.
type Verdict string

// The verdicts. In doubt it is Open, which a final operation can be too.
const (
	Paid  Verdict = "paid"
	Never Verdict = "never"
	Open  Verdict = "open"
)

// Verdict is the one judgement that every entrance reports, and on which a retry depends.
func (e *Entry) Verdict() Verdict {
	switch e.State {
	case Succeeded:
		return Paid
	case Reverted, Cancelled:
		return Never
	case NoTransfer:
		if e.Receipt.ReturnedFalse {
			return Never
		}
	case Displaced:
		return e.Taker.verdict()
	case Reserved, Sent, Included:
		// Only the request that created it gives this reason, and only while nothing was ever signed.
		if e.Cancellation != nil && e.Cancellation.Reason == CancelUnsigned && (e.Taker == nil || !e.Taker.SameIntent) {
			return Never
		}
	}
	return Open
}

func (t *Taker) verdict() Verdict {
	switch {
	case !t.SameIntent || t.Outcome == Reverted:
		return Never
	case t.Outcome == Succeeded:
		return Paid
	}
	return Open
}

// PaidBy is someone else's transaction that took the operation's nonce with its intent, and is not known to have failed.
func (e *Entry) PaidBy() *common.Hash {
	if e.State != Displaced || e.Taker.verdict() == Never {
		return nil
	}
	return &e.Taker.Hash
}
