package slots

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// MaxLine is the most operations that share one nonce.
const MaxLine = 16

// Rivals lists the other operations that share the slot's nonce, in the order of their line.
func (t *Table) Rivals(s *Slot) []*book.Live { return t.book.Rivals(s.Live) }

// OwnerOf returns the operation that the slot's attempt would run.
func (t *Table) OwnerOf(s *Slot, hash common.Hash) *book.Live {
	if id := s.Attempt(hash).For; id != "" {
		return t.book.Find(id)
	}
	return s.Live
}

// Hand gives an open slot to that operation of its line, unless it has it.
func (t *Table) Hand(s *Slot, to *book.Live) {
	if to == s.Live {
		return
	}
	t.file(s, false)
	t.book.HandOver(s.Live, to)
	s.Live = to
	t.file(s, true)
	t.touch(s)
}

// HandBack gives a slot whose block is gone to the last of its line.
func (t *Table) HandBack(s *Slot) {
	if s.ReplacedBy != "" {
		rivals := t.Rivals(s)
		t.Hand(s, rivals[len(rivals)-1])
	}
}

// Part leaves a slot that is about to be final with the attempts of its own operation, and returns the rivals.
func (t *Table) Part(s *Slot) []*book.Live {
	rivals := t.Rivals(s)
	if len(rivals) == 0 {
		return nil
	}
	for _, attempt := range s.Attempts {
		if attempt.For != "" {
			delete(t.byHash, attempt.Hash)
		}
	}
	t.edit(s, func(slot *storage.Slot) {
		slot.Attempts = slices.DeleteFunc(slot.Attempts, func(a storage.Attempt) bool { return a.For != "" })
	})
	return rivals
}

// DistinctGas raises a limit, if an attempt with it and that intent could otherwise be the very transaction that it is to replace.
func (t *Table) DistinctGas(s *Slot, intent storage.Intent, gas uint64) uint64 {
	taken := map[uint64]bool{}
	for _, op := range append(t.Rivals(s), s.Live) {
		if op.Intent.DifferingField(intent) != "" {
			continue
		}
		taken[op.Gas] = true
		// An attempt keeps the limit that it was signed with.
		for _, attempt := range op.Own().Attempts {
			taken[attempt.Gas] = taken[attempt.Gas] || attempt.Kind != storage.Cancel
		}
	}
	for taken[gas] {
		gas++
	}
	return gas
}
