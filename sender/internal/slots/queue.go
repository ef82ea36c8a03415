package slots

import (
	"github.com/google/btree"

	"github.com/dispatcher/dispatcher/internal/book"
)

// Queue is a set of slots in nonce order, which only the table changes.
type Queue struct{ tree *btree.BTreeG[*Slot] }

func newQueue() Queue {
	return Queue{btree.NewG(16, func(a, b *Slot) bool { return a.nonce < b.nonce })}
}

func (q Queue) set(s *Slot, member bool) {
	if member {
		q.tree.ReplaceOrInsert(s)
	} else {
		q.tree.Delete(s)
	}
}

// Len counts the slots.
func (q Queue) Len() int { return q.tree.Len() }

// Has reports whether the slot's nonce is in the queue.
func (q Queue) Has(s *Slot) bool { return q.tree.Has(s) }

// First returns nil for an empty queue.
func (q Queue) First() *Slot {
	s, _ := q.tree.Min()
	return s
}

// Last returns nil for an empty queue.
func (q Queue) Last() *Slot {
	s, _ := q.tree.Max()
	return s
}

// All must not be used while the queue is modified.
func (q Queue) All(yield func(*Slot) bool) {
	if q.tree.Len() > 0 {
		q.tree.Ascend(yield)
	}
}

// From returns the first slot at or after that nonce, or nil.
func (q Queue) From(nonce uint64) (found *Slot) {
	q.tree.AscendGreaterOrEqual(&Slot{nonce: nonce}, func(s *Slot) bool {
		found = s
		return false
	})
	return found
}

// Below returns a copy, which may be used while the queue is modified.
func (q Queue) Below(end uint64) (below []*Slot) {
	for s := range q.All {
		if s.nonce >= end {
			break
		}
		below = append(below, s)
	}
	return below
}

// Work is a queue of open slots for which something is due. Rooms add and remove them.
type Work struct{ Queue }

// Add may be repeated.
func (w Work) Add(s *Slot) {
	book.Assert(s.IsOpen(), "work is due only for an open slot")
	w.set(s, true)
}

// Remove may be repeated.
func (w Work) Remove(s *Slot) { w.set(s, false) }
