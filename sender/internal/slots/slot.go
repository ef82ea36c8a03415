package slots

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// MaxAttempts bounds the fee bumps of an operation and the replacements of a wallet transaction.
	MaxAttempts = 32
	// maxCancelAttempts are allowed beyond those, so that an operation can always be cancelled.
	maxCancelAttempts = 16
)

// Slot is one nonce with its live entry. Rooms read the entry, and change it only through the Table.
type Slot struct {
	*book.Live
	// nonce repeats the entry's, so that a queue compares slots without loading their entries.
	nonce uint64
	// weighed is what the slot has added to the table's bytes.
	weighed int
	// bumpAsked is set from a bump that someone asked for until a node takes it.
	bumpAsked bool
	notes     []any
}

// Notes is what one room knows about each slot and need not store. With a T of its own,
// a room keeps others from writing it, and it goes when the slot does.
type Notes[T any] struct {
	table *Table
	index int
}

// NewNotes must be called before any room uses its notes.
func NewNotes[T any](t *Table) Notes[T] {
	t.kindsOfNotes++
	return Notes[T]{t, t.kindsOfNotes - 1}
}

// Of returns the slot's note, which begins as the zero T.
func (n Notes[T]) Of(s *Slot) *T {
	if s.notes == nil {
		s.notes = make([]any, n.table.kindsOfNotes)
	}
	note, made := s.notes[n.index].(*T)
	if !made {
		note = new(T)
		s.notes[n.index] = note
	}
	return note
}

// Newest needs a slot with an attempt.
func (s *Slot) Newest() *storage.Attempt { return &s.Attempts[len(s.Attempts)-1] }

// Hashes lists the attempts' hashes, oldest first.
func (s *Slot) Hashes() []common.Hash {
	hashes := make([]common.Hash, len(s.Attempts))
	for i := range s.Attempts {
		hashes[i] = s.Attempts[i].Hash
	}
	return hashes
}

// IsFiller reports whether the slot's operation exists only to use its nonce.
func (s *Slot) IsFiller() bool { return strings.HasPrefix(s.ID, book.FillerPrefix) }

// AwaitsNoOp reports whether the slot is being cancelled, and has no attempt for that yet.
func (s *Slot) AwaitsNoOp() bool {
	return s.Cancellation != nil && (len(s.Attempts) == 0 || s.Newest().Kind != storage.Cancel)
}

// IsUnsigned reports whether nothing was signed for the slot's own operation. Those that it replaces may have attempts.
func (s *Slot) IsUnsigned() bool {
	return !slices.ContainsFunc(s.Attempts, func(a storage.Attempt) bool { return a.For == "" })
}

// AwaitsSuccessor reports whether the newest attempt is no longer wanted: a no-op, or a replacement's first attempt, is to follow it.
func (s *Slot) AwaitsSuccessor() bool {
	return s.AwaitsNoOp() || (len(s.Attempts) > 0 && s.Newest().For != "")
}

// IsDeliberate reports whether someone asked for the slot's next step, which may then pass a pause and outbid an outsider.
func (s *Slot) IsDeliberate() bool {
	return s.bumpAsked || (s.Cancellation != nil && (s.Cancellation.Reason == storage.CancelRequested || s.WasAskedToCancel()))
}

// AskBump makes the slot's next attempt deliberate.
func (s *Slot) AskBump() { s.bumpAsked = true }

// EndBump is for a bump that a node has taken.
func (s *Slot) EndBump() { s.bumpAsked = false }

// AttemptLimit is the most attempts that the slot may have.
func (s *Slot) AttemptLimit() int {
	if s.Cancellation != nil {
		return MaxAttempts + maxCancelAttempts
	}
	return MaxAttempts
}

// CostAt is the balance that an operation's newest attempt needs at that price of gas.
func (s *Slot) CostAt(price *big.Int) *big.Int {
	cost := book.GasCost(cmp.Or(s.Newest().Gas, s.Gas), price)
	if s.Newest().Kind == storage.Cancel {
		return cost
	}
	return cost.Add(cost, s.Intent.Value)
}

// DescribeLimit says what keeps the slot from offering more than it does.
func (s *Slot) DescribeLimit(ceiling *big.Int) string {
	if len(s.Attempts) >= s.AttemptLimit() {
		return fmt.Sprintf("the last of %d attempts offers %s", len(s.Attempts), amount.Gwei(s.Newest().Fees.Cap))
	}
	return "the ceiling is " + amount.Gwei(ceiling)
}

// NoOp is the intent of a transaction that only uses a nonce of that sender.
func NoOp(self common.Address) storage.Intent {
	return storage.Intent{To: &self, Value: new(big.Int)}
}

// weight is the memory that grows with the slot's data: its call data, the signed copy in each attempt, and its receipt's logs.
func (s *Slot) weight() int {
	size := len(s.Intent.Data) * (1 + max(1, len(s.Attempts)))
	if !s.IsOperation() {
		for _, attempt := range s.Attempts {
			size += len(attempt.Raw)
		}
	}
	if s.Receipt != nil {
		for _, log := range s.Receipt.Logs {
			size += len(log.Data) + len(log.Topics)*common.HashLength
		}
	}
	return size
}
