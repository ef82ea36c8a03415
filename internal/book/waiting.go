package book

import (
	"cmp"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/google/btree"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// maxWaitingBytes bounds the call data of waiting operations.
const maxWaitingBytes = 128 << 20

// waiting holds the operations that have no nonce. Each is in the queue of what it waits for, so that waiting costs no step.
type waiting struct {
	all   *btree.BTreeG[*Live]
	bytes int
	// dependents is keyed by a predecessor's id, and then by their own.
	dependents map[string]map[string]*Live
	// ready holds those that may be released, held those of them that were refused, and ending those that are cancelled.
	ready, held, ending *btree.BTreeG[*Live]
	// refused holds those that are held or being tried again, by their first refusal.
	refused *btree.BTreeG[*Live]
	// owed is what those that wait for no predecessor will need.
	owed owed
	pace pace
}

func byAge(a, b *Live) bool {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) < 0
}

// NewAgeQueue returns an empty set of operations, oldest first.
func NewAgeQueue() *btree.BTreeG[*Live] { return btree.NewG(treeDegree, byAge) }

func newWaiting(self common.Address) waiting {
	return waiting{
		all: NewAgeQueue(), ready: NewAgeQueue(), ending: NewAgeQueue(), dependents: map[string]map[string]*Live{}, owed: newOwed(self, nil),
		held: btree.NewG(treeDegree, func(a, b *Live) bool {
			return cmp.Or(a.release.retryAt.Compare(b.release.retryAt), cmp.Compare(a.ID, b.ID)) < 0
		}),
		refused: btree.NewG(treeDegree, func(a, b *Live) bool {
			return cmp.Or(a.release.heldSince.Compare(b.release.heldSince), cmp.Compare(a.ID, b.ID)) < 0
		}),
	}
}

func (w *waiting) count(op *Live, member bool) {
	file(w.all, op, member)
	if member {
		w.bytes += len(op.Intent.Data)
	} else {
		w.bytes -= len(op.Intent.Data)
	}
	switch {
	case op.Assignment != nil:
	case op.Cancellation != nil && op.Cancellation.Reason == storage.CancelReplaced: // it ends with its replacement
	case op.Cancellation != nil:
		file(w.ending, op, member)
	case len(op.Awaited) > 0:
		for _, id := range op.Awaited {
			w.fileDependent(id, op, member)
		}
	default:
		w.owed.count(op.Entry, member)
		if op.release == nil {
			file(w.ready, op, member)
		} else if !op.release.underWay {
			file(w.held, op, member)
		}
		if op.release != nil && op.release.refusals > 0 {
			file(w.refused, op, member)
		}
	}
}

func (w *waiting) fileDependent(predecessor string, op *Live, member bool) {
	dependents := w.dependents[predecessor]
	switch {
	case member && dependents == nil:
		w.dependents[predecessor] = map[string]*Live{op.ID: op}
	case member:
		dependents[op.ID] = op
	case len(dependents) == 1:
		delete(w.dependents, predecessor)
	default:
		delete(dependents, op.ID)
	}
}

// Waiting sums up the operations that have no nonce.
type Waiting struct {
	Count int
	// Since is the creation of the oldest.
	Since time.Time
	// Held counts those that wait for no predecessor and were refused a nonce. HeldSince is the first refusal among them, and Why the last.
	Held      int
	HeldSince time.Time
	Why       string
}

// Waiting describes the operations that have no nonce.
func (b *Book) Waiting() (shown Waiting) {
	w := &b.waiting
	if oldest, found := w.all.Min(); found {
		shown = Waiting{Count: w.all.Len(), Since: oldest.CreatedAt, Held: w.refused.Len()}
	}
	if longest, found := w.refused.Min(); found {
		shown.HeldSince = longest.release.heldSince
		shown.Why = w.pace.why
	}
	return shown
}

// CheckRoomToWait refuses one more waiting operation with that order.
func (b *Book) CheckRoomToWait(order Order, limit int) *Refusal {
	switch w := &b.waiting; {
	case w.all.Len() >= limit:
		return Refusef(BacklogFull, "the %s is at its limit of %d waiting operations", b.budgets.owner, limit)
	case w.bytes+len(order.Intent.Data) > maxWaitingBytes:
		return Refusef(BacklogFull, "the %s is at its limit of %d MiB for the data of waiting operations", b.budgets.owner, maxWaitingBytes>>20)
	}
	return nil
}

// Lack is the coin that a refusal has found missing, with what waiting operations will need at that price. It is nil for other refusals.
func (b *Book) Lack(refusal *Refusal, price *big.Int) *big.Int {
	if refusal.lack == nil {
		return nil
	}
	lack := b.waiting.owed.of(coin, price)
	return lack.Add(lack, refusal.lack)
}

// GiveSlot gives a waiting operation its nonce.
func (b *Book) GiveSlot(op *Live, nonce uint64) {
	Assert(op.State == storage.Waiting && len(op.Awaited) == 0 && op.Cancellation == nil, "only an operation that is released gets a nonce")
	b.update(op, func() {
		op.Entry = op.InSlot(nonce)
		op.ReservedAt = b.turn.Stamp()
		op.Revision++
	})
}

// TakeSlot leaves a cancelled operation without its nonce, and ends it. Those that it replaces end with it.
func (b *Book) TakeSlot(op *Live) {
	Assert(len(op.Attempts) == 0 && op.Cancellation != nil, "only a nonce that nothing was signed for is given back")
	for _, sharer := range append(b.Rivals(op), op) {
		b.update(sharer, func() {
			sharer.Slot = storage.Slot{State: storage.Waiting, CreatedAt: sharer.CreatedAt}
			sharer.copySlot(false)
		})
	}
	b.End(op)
}

// End makes final an operation that is cancelled, and for which no slot will tell.
func (b *Book) End(op *Live) {
	Assert(!op.HasSlot() && op.Cancellation != nil, "only a cancelled operation with no slot ends without a proof")
	b.EditSlot(op, func(slot *storage.Slot) { slot.State = storage.Cancelled })
	b.Revise(op)
	b.Announce(op)
	b.Close(op)
}

// EndCancelled ends the waiting operations that are cancelled. The host must not call it while its store is in doubt.
func (b *Book) EndCancelled() {
	for op, found := b.waiting.ending.Min(); found; op, found = b.waiting.ending.Min() {
		b.End(op)
	}
}

// Doubt marks an operation that a store with later commits may have paid.
func (b *Book) Doubt(op *Live) {
	b.touch(op)
	op.Doubted = true
}

// DoubtWaiting is for a resume after the store was in doubt: the commits that it lost may have given any waiting operation a nonce.
func (b *Book) DoubtWaiting() {
	b.waiting.all.Ascend(func(op *Live) bool {
		b.Doubt(op)
		return true
	})
}

// CancelOnRequest records a caller's cancel of a slotless operation. It reports false for a repeat, and for one that is replaced.
func (b *Book) CancelOnRequest(op *Live, caller string) bool {
	if op.WasAskedToCancel() || (op.Cancellation != nil && op.Cancellation.Reason == storage.CancelReplaced) {
		return false
	}
	b.RecordAct(op, storage.Act{Kind: storage.ActCancel, Caller: caller})
	b.Cancel(op, storage.Cancellation{Reason: storage.CancelRequested})
	return true
}

// BumpWaiting raises the ceiling of an operation that has no nonce. Its budgets judge that when it is released.
func (b *Book) BumpWaiting(op *Live, caller string, ceiling *big.Int) *Refusal {
	switch {
	case ceiling == nil || op.MaxFeePerGas == nil || op.Cancellation != nil:
		return Refusef(Conflict, "id: operation %q is waiting, so it has no fees to raise, and no ceiling of its own that this raises", op.ID)
	case ceiling.Cmp(op.MaxFeePerGas) <= 0:
		return Refusef(InvalidRequest, "max_fee_per_gas: %s is not above the operation's ceiling of %s, which can only be raised", amount.Gwei(ceiling), amount.Gwei(op.MaxFeePerGas))
	case len(op.Acts) >= MaxBumpActs:
		return Refusef(Conflict, "id: operation %q is at its limit of %d requested bumps", op.ID, MaxBumpActs)
	}
	b.RecordAct(op, storage.Act{Kind: storage.ActBump, Caller: caller, MaxFeePerGas: ceiling})
	b.SetLimits(op, op.Gas, ceiling, op.Hold)
	return nil
}
