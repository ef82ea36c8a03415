// Package slots holds a sender's live entries by nonce, with the indexes that spare every step a scan of the backlog.
//
// Every change of an entry goes through the Table. So the indexes stay true, the book hears of
// it, and it is part of the next commit. The laws:
//   - A nonce has at most one slot.
//   - Only an open slot gets an attempt, and an operation never loses one.
//   - A slot passes only to another operation of the same line, with all its attempts.
//   - A slot moves between sent and included until it is final, and then never again.
//   - An operation leaves only when it is final, or with nothing signed. A wallet's transaction may be removed at any time.
package slots

import (
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// maxHeldBytes bounds what entries that are not final keep in memory: see Slot.weight.
	maxHeldBytes = 128 << 20
	// leastUnfinal is how many entries may wait for finality, unless the backlog's limit is higher.
	leastUnfinal = 100_000
)

// Table is one sender's slots.
type Table struct {
	// Open holds the slots that are in no block, Unsigned those of them with no attempt, and Taken those with a Taker.
	Open, Unsigned, Taken Queue
	// Included holds those that wait to be final.
	Included Queue
	// ToSign holds the operations that are signed whatever the window: replacements, SignNow, and what someone asked for.
	ToSign Work
	// ToSend holds the slots whose newest attempt is due for a broadcast.
	ToSend Work
	// ToEstimate holds the operations whose gas is to be estimated again.
	ToEstimate Work

	env          *env.Env
	book         *book.Book
	byNonce      map[uint64]*Slot
	byHash       map[common.Hash]*Slot
	bytes        int
	signedBelow  uint64
	includedAt   time.Time
	kindsOfNotes int

	// What the next commit will store.
	dirty    map[uint64]struct{}
	finished []*storage.Entry
}

// New returns a table of the stored entries, and adds their operations to the book.
func New(e *env.Env, b *book.Book, stored []*storage.Entry) *Table {
	t := &Table{
		Open: newQueue(), Unsigned: newQueue(), Taken: newQueue(), Included: newQueue(),
		ToSign: Work{newQueue()}, ToSend: Work{newQueue()}, ToEstimate: Work{newQueue()},
		env: e, book: b, byNonce: map[uint64]*Slot{}, byHash: map[common.Hash]*Slot{}, dirty: map[uint64]struct{}{},
	}
	for _, entry := range stored {
		t.load(book.NewLive(entry))
	}
	return t
}

// Len counts the slots.
func (t *Table) Len() int { return len(t.byNonce) }

// At returns the slot of that nonce, or nil.
func (t *Table) At(nonce uint64) *Slot { return t.byNonce[nonce] }

// WithHash returns the slot that has that attempt, or nil.
func (t *Table) WithHash(hash common.Hash) *Slot { return t.byHash[hash] }

// Awaiting returns the slot that waits for that transaction to be included, or nil.
func (t *Table) Awaiting(hash common.Hash) *Slot {
	if s := t.byHash[hash]; s != nil && s.State == storage.Sent && s.Newest().Hash == hash {
		return s
	}
	return nil
}

// CountIn counts the slots from start up to end, by the shorter of two walks.
func (t *Table) CountIn(start, end uint64) (count uint64) {
	if end-start <= uint64(len(t.byNonce)) {
		for nonce := start; nonce < end; nonce++ {
			if t.byNonce[nonce] != nil {
				count++
			}
		}
		return count
	}
	for nonce := range t.byNonce {
		if start <= nonce && nonce < end {
			count++
		}
	}
	return count
}

// SignedBelow is one past the highest nonce of an operation that has had an attempt in this table.
func (t *Table) SignedBelow() uint64 { return t.signedBelow }

// IncludedAt is when an open slot last got its receipt, or zero.
func (t *Table) IncludedAt() time.Time { return t.includedAt }

// HasBytes reports whether that many more fit in memory.
func (t *Table) HasBytes(size int) bool { return t.bytes+size <= maxHeldBytes }

// CheckRoom refuses one more slot of that size.
func (t *Table) CheckRoom(size int) *book.Refusal {
	backlog := t.env.Config.MaxBacklog
	switch unfinal := max(backlog, leastUnfinal); {
	case t.Open.Len() >= backlog:
		return book.Refusef(book.BacklogFull, "the sender's backlog is at its limit of %d", backlog)
	case t.Len()-t.Open.Len() >= unfinal:
		return book.Refusef(book.BacklogFull, "the sender is at its limit of %d that are included and wait to be final", unfinal)
	case !t.HasBytes(size):
		return book.Refusef(book.BacklogFull, "the sender is at its limit of %d MiB for the data, signed copies and logs of all that is not final", maxHeldBytes>>20)
	}
	return nil
}

// HasFinished reports whether the next commit will finish an operation.
func (t *Table) HasFinished() bool { return len(t.finished) > 0 }

// TakeChanges fills in the entries' part of a commit, and reports whether there is any.
func (t *Table) TakeChanges(change *storage.Change) bool {
	change.Finish = t.finished
	t.finished = nil
	if len(t.dirty) == 0 {
		return len(change.Finish) > 0
	}
	for _, nonce := range slices.Sorted(maps.Keys(t.dirty)) {
		if s := t.byNonce[nonce]; s != nil {
			change.Put = append(change.Put, s.Share())
		} else {
			change.Delete = append(change.Delete, nonce)
		}
	}
	t.dirty = map[uint64]struct{}{}
	return true
}

func (t *Table) load(entry *book.Live) *Slot {
	book.Assert(t.byNonce[entry.Nonce] == nil, "a nonce has one slot")
	s := &Slot{Live: entry, nonce: entry.Nonce}
	t.byNonce[s.nonce] = s
	for _, attempt := range s.Attempts {
		t.byHash[attempt.Hash] = s
	}
	if s.IsOperation() && t.book.Find(s.ID) != entry { // one that has waited is there already
		t.book.Add(entry)
	}
	t.file(s, true)
	return s
}

func (t *Table) unload(s *Slot) {
	t.file(s, false)
	delete(t.byNonce, s.nonce)
	for _, attempt := range s.Attempts {
		delete(t.byHash, attempt.Hash)
	}
}

// file adds the slot to the queues of its state, or takes it out of them.
func (t *Table) file(s *Slot, member bool) {
	t.bytes -= s.weighed
	s.weighed = 0
	if member {
		s.weighed = s.weight()
	}
	t.bytes += s.weighed
	switch s.State {
	case storage.Reserved:
		t.Unsigned.set(s, member)
	case storage.Sent:
		t.ToSend.set(s, member)
	case storage.Included:
		t.Included.set(s, member)
	default:
	}
	if s.IsOperation() && len(s.Attempts) > 0 {
		t.signedBelow = max(t.signedBelow, s.nonce+1)
	}
	if !s.IsOpen() {
		return
	}
	t.Open.set(s, member)
	if s.Taker != nil {
		t.Taken.set(s, member)
	}
	if !member {
		t.ToSign.Remove(s)
		t.ToEstimate.Remove(s)
	}
}
