package storage

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/erc20"
)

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
	verdict := e.verdictOfSlot()
	if verdict == Never && e.Doubted {
		return Open
	}
	return verdict
}

func (e *Entry) verdictOfSlot() Verdict {
	switch e.State {
	case Succeeded:
		if !e.succeededUnlogged() {
			return Paid
		}
	case Reverted, Cancelled:
		return Never
	case NoTransfer:
		if e.Receipt.ReturnedFalse {
			return Never
		}
	case Displaced:
		return e.Taker.verdict()
	case Signed: // whoever has the signature may use it, or not
	case Waiting, Reserved, Sent, Included:
		// Only the request that created it gives this reason, and only while nothing was ever signed.
		if e.Cancellation != nil && e.Cancellation.Reason == CancelUnsigned && (e.Taker == nil || !e.Taker.SameIntent) {
			return Never
		}
	}
	return Open
}

// OutcomeOf is what a receipt proves of a transaction with that intent.
func (i Intent) OutcomeOf(receipt *Receipt) State {
	if receipt.Status != 1 {
		return Reverted
	}
	if payment, paysTokens := i.TokenPayment(); paysTokens && !slices.ContainsFunc(receipt.Logs, func(log Log) bool {
		// Some tokens log a Transfer of nothing when they refuse.
		movedNothing := payment.Amount.Sign() > 0 && len(log.Data) == common.HashLength && common.Hash(log.Data) == common.Hash{}
		return log.Address == *i.To && len(log.Topics) > 0 && log.Topics[0] == erc20.TransferTopic && !movedNothing
	}) {
		return NoTransfer
	}
	return Succeeded
}

// TokenPayment reads an intent that is a token's transfer or transferFrom.
func (i Intent) TokenPayment() (erc20.Payment, bool) {
	payment, ok := erc20.DecodePayment(i.Data)
	return payment, ok && i.To != nil && *i.To != common.Address{}
}

// succeededUnlogged is for format 1, which had no NoTransfer. A final state never changes, so only the verdict can say so.
func (e *Entry) succeededUnlogged() bool {
	if e.State != Succeeded || e.Receipt == nil {
		return false
	}
	return e.Receipt.Unlogged || e.Intent.OutcomeOf(e.Receipt) == NoTransfer
}

func (t *Taker) verdict() Verdict {
	switch {
	case t.SameIntent && t.Outcome == Succeeded:
		return Paid
	case t.mayHavePaid() || t.Doubted:
		return Open
	}
	return Never
}

func (t *Taker) mayHavePaid() bool { return t.SameIntent && t.Outcome != Reverted }

// PaidBy is someone else's transaction that took the operation's nonce with its intent, and is not known to have failed.
func (e *Entry) PaidBy() *common.Hash {
	if e.State != Displaced || !e.Taker.mayHavePaid() {
		return nil
	}
	return &e.Taker.Hash
}
