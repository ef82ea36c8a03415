// Package book keeps operations by their ids: it makes one id one action, and holds retries, repeats,
// waiting work, budgets, funds and the event outbox. It has no I/O, goroutines, clocks or randomness.
//
// A book does not run operations. Its host does, and tells it how far each has come. A sender is a host
// that gives operations slots, and a group one that assigns them to senders. Until then they wait here.
// The host stores the book's changes in the same commit as its own, and releases the book's effects after it.
//
// The laws:
//   - An id has at most one live operation and at most one admission, and only an admission makes a caller's id live.
//   - An operation has at most one retry, and only once it will never be paid.
//   - An operation is released only once all its predecessors have succeeded, and has at most one replacement.
//   - An offer that was refused for good is never taken, nor is an earlier one of its source.
//   - What budgets hold and what operations owe are sums over the live operations, and never negative.
//   - A final operation never moves again, and leaves only when all its events are published.
package book

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/google/btree"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// Config is what a book knows about the account that pays.
type Config struct {
	// Address is zero for a group.
	Address common.Address
	// Coin names amounts in messages.
	Coin amount.Coin
}

// owner is the word for whose book it is.
func (c Config) owner() string {
	if c.Address == (common.Address{}) {
		return "group"
	}
	return "sender"
}

// Live is an entry that is copied before it is changed, once it has been handed out.
// Others read it, and only a Book changes it.
type Live struct {
	*storage.Entry
	shared bool
	// release is set once the book has tried to release the operation.
	release *release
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

// WasAskedToCancel reports whether the audit trail holds a cancel.
func (l *Live) WasAskedToCancel() bool {
	return slices.ContainsFunc(l.Acts, func(act storage.Act) bool { return act.Kind == storage.ActCancel })
}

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
	// outboxes is keyed by the group that events go to, or for the event log by "".
	outboxes map[string]*outbox
	waiting  waiting
	sources  []storage.Source
	// messages counts the live operations that are records of messages.
	messages int

	recents  recents
	budgets  budgets
	balances Balances

	// What the next commit will store of slotless operations.
	changed     map[string]*Live
	finished    []*storage.Operation
	hadSlotless bool
}

const treeDegree = 16

// New returns a book that goes on from the stored record and its slotless operations. The host adds those with slots.
func New(turn *Turn, config Config, stored storage.Live) *Book {
	b := &Book{
		turn:    turn,
		byID:    map[string]*Live{},
		retries: map[string]*Live{},
		expiring: btree.NewG(treeDegree, func(a, b *Live) bool {
			return cmp.Or(a.Deadline.Compare(b.Deadline), inOrder(a, b)) < 0
		}),
		outboxes:    map[string]*outbox{},
		waiting:     newWaiting(config.Address),
		sources:     stored.Sender.Sources,
		budgets:     budgets{turn: turn, coin: config.Coin, owner: config.owner(), spent: stored.Sender.Spending, held: map[storage.Pot]*big.Int{}, parked: map[storage.Pot]*big.Int{}},
		changed:     map[string]*Live{},
		hadSlotless: stored.Sender.HadSlotless,
	}
	b.balances = newBalances(turn, config, b.Find)
	for _, operation := range stored.Slotless {
		b.Add(NewLive(operation.AsEntry()))
	}
	clear(b.changed)
	return b
}

// Find returns the live operation with that id, or nil.
func (b *Book) Find(id string) *Live { return b.byID[id] }

// Len counts the live operations.
func (b *Book) Len() int { return len(b.byID) }

// Balances is what the account has, beside what its operations owe.
func (b *Book) Balances() *Balances { return &b.balances }

// Save writes the book's part of the stored record.
func (b *Book) Save(record *storage.Sender) {
	record.Spending = b.budgets.spent
	record.Sources = b.sources
	record.HadSlotless = b.hadSlotless
}

// TakeChanges fills in the slotless operations' part of a commit, and reports whether there is any.
func (b *Book) TakeChanges(change *storage.Change) bool {
	change.FinishSlotless = b.finished
	b.finished = nil
	if len(b.changed) == 0 {
		return len(change.FinishSlotless) > 0
	}
	for _, id := range slices.Sorted(maps.Keys(b.changed)) {
		if op := b.changed[id]; !op.HasSlot() {
			change.PutSlotless = append(change.PutSlotless, &op.Share().Operation)
		}
	}
	b.changed = map[string]*Live{}
	return len(change.PutSlotless)+len(change.FinishSlotless) > 0
}

// HasFinished reports whether the next commit will finish a slotless operation.
func (b *Book) HasFinished() bool { return len(b.finished) > 0 }

// touch includes a slotless operation in the next commit. The host does that for the others.
func (b *Book) touch(op *Live) {
	op.own()
	b.noteIfSlotless(op)
}

func (b *Book) noteIfSlotless(op *Live) {
	if !op.HasSlot() {
		b.changed[op.ID] = op
		b.hadSlotless = true
	}
}

// Add takes an operation that was stored, that an admission has drafted, or that is the host's own.
func (b *Book) Add(op *Live) {
	Assert(op.ID != "" && b.byID[op.ID] == nil, "an id has one live operation")
	b.byID[op.ID] = op
	if op.Message != nil {
		b.messages++
	}
	if op.RetryOf != "" {
		b.retries[op.RetryOf] = op
	}
	b.count(op, true)
	b.noteIfSlotless(op)
}

// count adds an operation to the sums and queues that follow from its state, or takes it out of them.
func (b *Book) count(op *Live, member bool) {
	b.budgets.count(op.Entry, member)
	if len(op.Outbox) > 0 {
		file(b.outboxOf(op).queue, op, member)
	}
	if !op.IsOpen() {
		return
	}
	switch {
	case op.HasSlot():
		b.balances.owed.count(op.Entry, member)
	case op.HasNonce():
		return // whoever has the slot pays for it, and minds the deadline
	default:
		b.waiting.count(op, member)
	}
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
	b.noteIfSlotless(entry)
}

// EditSlot lets the host change its half of an entry. A slotless operation is stored without that half, and so keeps a copy.
func (b *Book) EditSlot(entry *Live, change func(*storage.Slot)) {
	Assert(!entry.State.Final(), "a final entry never moves")
	b.update(entry, func() {
		change(&entry.Slot)
		if !entry.HasSlot() {
			entry.copySlot(entry.HasNonce())
		}
	})
}

// copySlot makes the operation slotless, with a copy of how far it has come.
func (l *Live) copySlot(hasNonce bool) {
	l.Slotless = &storage.Slotless{State: l.State, CreatedAt: l.CreatedAt}
	if hasNonce {
		l.Slotless.Run = new(l.Slot)
	}
}

// Revise counts a change of the slot that callers can see.
func (b *Book) Revise(entry *Live) {
	b.touch(entry)
	entry.Revision++
}

// Cancel records that the operation should not run.
func (b *Book) Cancel(op *Live, why storage.Cancellation) {
	b.update(op, func() { op.Cancellation = &why })
	op.Revision++
}

// MaxBumpActs bounds an operation's audit trail, and so the bumps that can be asked for.
const MaxBumpActs = 128

// RecordAct adds to the operation's audit trail.
func (b *Book) RecordAct(op *Live, act storage.Act) {
	b.touch(op)
	act.At = b.turn.Stamp()
	act.Attempts = len(op.Own().Attempts)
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

// Lateness is the cancellation of an operation that Overdue has returned.
func (l *Live) Lateness() storage.Cancellation {
	return storage.Cancellation{Reason: storage.CancelDeadline, Detail: "it was not included by " + l.Deadline.Format(time.RFC3339)}
}

// Close follows an operation's move to a final state: its budgets are charged what it did cost.
func (b *Book) Close(op *Live) {
	Assert(op.State.Final(), "only a final operation is charged")
	b.touch(op)
	op.FinalAt = b.turn.Stamp()
	b.budgets.charge(op.Entry)
	b.ForgetIfUnpaid(op)
	b.endReplaced(op)
}
