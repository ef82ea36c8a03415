// Package book keeps operations by their ids: it makes one id one action, and holds retries, repeats,
// budgets, funds and the event outbox. It has no I/O, goroutines, clocks or randomness.
//
// A book does not run operations. Its host does, and tells it how far each has come. A sender is a host
// that gives each operation a slot at once, but the book also keeps slotless ones.
// The host stores the book's changes in the same commit as its own, and releases the book's effects after it.
//
// The laws:
//   - An id has at most one live operation and at most one admission, and only an admission makes a caller's id live.
//   - An operation has at most one retry, and only once it will never be paid.
//   - What budgets hold and what operations owe are sums over the live operations, and never negative.
//   - A final operation never moves again, and leaves only when all its events are published.
package book

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/google/btree"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// Config is what a book knows about the account that pays.
type Config struct {
	Address common.Address
	// Coin names amounts in messages.
	Coin amount.Coin
}

// Live is an entry that is copied before it is changed, once it has been handed out.
// Others read it, and only a Book changes it.
type Live struct {
	*storage.Entry
	shared bool
}

// NewLive takes an entry that others may hold too.
func NewLive(entry *storage.Entry) *Live { return &Live{Entry: entry, shared: true} }

// Share returns the entry as it stands. Later changes do not reach it.
func (l *Live) Share() *storage.Entry {
	l.shared = true
	return l.Entry
}

func (l *Live) own() {
	if l.shared {
		l.Entry = l.Clone()
		l.shared = false
	}
}

// IsOpen reports whether the entry has yet to be in a block.
func (l *Live) IsOpen() bool { return l.State != storage.Included && !l.State.Final() }

// inOrder sorts by nonce where there is one, so that a sender's events leave in the order of its slots.
func inOrder(a, b *Live) int {
	if a.Nonce != b.Nonce {
		return cmp.Compare(a.Nonce, b.Nonce)
	}
	return cmp.Compare(a.ID, b.ID)
}

// Book holds the live operations, with the indexes and sums that spare every step a scan of them.
type Book struct {
	turn *Turn
	byID map[string]*Live
	// retries is keyed by the id that an operation retries.
	retries map[string]*Live
	// expiring holds the open operations that a deadline may yet cancel, the earliest first.
	expiring *btree.BTreeG[*Live]
	// unpublished holds the operations with events in their outbox.
	unpublished *btree.BTreeG[*Live]
	publishing  Gate

	recents  recents
	budgets  budgets
	balances Balances
}

// New returns a book with no operations, which goes on from what its budgets have counted.
func New(turn *Turn, config Config, spent []storage.Spending) *Book {
	const degree = 16
	return &Book{
		turn:    turn,
		byID:    map[string]*Live{},
		retries: map[string]*Live{},
		expiring: btree.NewG(degree, func(a, b *Live) bool {
			return cmp.Or(a.Deadline.Compare(b.Deadline), inOrder(a, b)) < 0
		}),
		unpublished: btree.NewG(degree, func(a, b *Live) bool { return inOrder(a, b) < 0 }),
		budgets:     budgets{turn: turn, coin: config.Coin, spent: spent, held: map[storage.Pot]*big.Int{}},
		balances:    newBalances(turn, config),
	}
}

// Find returns the live operation with that id, or nil.
func (b *Book) Find(id string) *Live { return b.byID[id] }

// Len counts the live operations.
func (b *Book) Len() int { return len(b.byID) }

// Balances is what the account has, beside what its operations owe.
func (b *Book) Balances() *Balances { return &b.balances }

// Spending is the book's part of the stored record.
func (b *Book) Spending() []storage.Spending { return b.budgets.spent }

// Add takes an operation that was stored, that an admission has drafted, or that is the host's own.
func (b *Book) Add(op *Live) {
	Assert(op.ID != "" && b.byID[op.ID] == nil, "an id has one live operation")
	b.byID[op.ID] = op
	if op.RetryOf != "" {
		b.retries[op.RetryOf] = op
	}
	b.count(op, true)
}

// count adds an operation to the sums and queues that follow from its state, or takes it out of them.
func (b *Book) count(op *Live, member bool) {
	b.budgets.count(op.Entry, member)
	if len(op.Outbox) > 0 {
		file(b.unpublished, op, member)
	}
	if !op.IsOpen() {
		return
	}
	b.balances.owed.count(op.Entry, member)
	if !op.Deadline.IsZero() && op.Cancellation == nil {
		file(b.expiring, op, member)
	}
}

func file(queue *btree.BTreeG[*Live], op *Live, member bool) {
	if member {
		queue.ReplaceOrInsert(op)
	} else {
		queue.Delete(op)
	}
}

// update runs a change that may move the sums. A wallet's entry is in none.
func (b *Book) update(entry *Live, change func()) {
	entry.own()
	if !entry.IsOperation() {
		change()
		return
	}
	b.count(entry, false)
	change()
	b.count(entry, true)
}

// EditSlot lets the host change its half of an entry. A slotless operation is stored without that half, and so repeats its state.
func (b *Book) EditSlot(entry *Live, change func(*storage.Slot)) {
	Assert(!entry.State.Final(), "a final entry never moves")
	b.update(entry, func() {
		change(&entry.Slot)
		if !entry.HasSlot() {
			entry.Slotless = &storage.Slotless{State: entry.State, CreatedAt: entry.CreatedAt}
		}
	})
}

// Revise counts a change of the slot that callers can see.
func (b *Book) Revise(entry *Live) {
	entry.own()
	entry.Revision++
}

// Cancel records that the operation should not run.
func (b *Book) Cancel(op *Live, why storage.Cancellation) {
	b.update(op, func() { op.Cancellation = &why })
	op.Revision++
}

// RecordAct adds to the operation's audit trail.
func (b *Book) RecordAct(op *Live, act storage.Act) {
	op.own()
	act.At = b.turn.Stamp()
	act.Attempts = len(op.Attempts)
	op.Acts = append(slices.Clip(op.Acts), act)
	op.Revision++
}

// SetLimits changes the most that the operation can cost. A higher hold must have passed CheckHold.
func (b *Book) SetLimits(op *Live, gas uint64, maxFeePerGas *big.Int, hold *storage.Hold) {
	b.update(op, func() {
		op.Gas = gas
		op.MaxFeePerGas = maxFeePerGas
		op.Hold = hold
	})
}

// Overdue returns an open operation whose deadline has passed and that is not cancelled yet, or nil.
func (b *Book) Overdue() *Live {
	if op, found := b.expiring.Min(); found && b.turn.Reached(op.Deadline) {
		return op
	}
	return nil
}

// Close follows an operation's move to a final state: its budgets are charged what it did cost.
func (b *Book) Close(op *Live) {
	Assert(op.State.Final(), "only a final operation is charged")
	op.own()
	op.FinalAt = b.turn.Stamp()
	b.budgets.charge(op.Entry)
	b.ForgetIfUnpaid(op)
}
