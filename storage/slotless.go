package storage

import (
	"cmp"
	"encoding/binary"
	"time"
)

// Slotless is how far an operation has come while it has no slot. It is one of these:
//
//   - Waiting: it owns its id but no nonce, so it holds up no other. It is given a slot, or ends as Cancelled.
//   - One of a line, whose nonce is in the slot of another.
//   - A group's. Its member has the slot.
//   - The record of a Message.
//
// Copies of an operation share this value: replace it, and do not modify it.
type Slotless struct {
	State     State     `cbor:"1,keyasint"`
	CreatedAt time.Time `cbor:"2,keyasint"`
	// Run is set once the operation has a nonce. It is a copy of its part of the slot, without signed bytes.
	Run *Slot `cbor:"3,keyasint,omitempty"`
}

// HasSlot is false for an operation that is stored by its id alone.
func (o *Operation) HasSlot() bool { return o.Slotless == nil }

// HasNonce is false while the Nonce of the operation's entry is 0, and means nothing.
func (o *Operation) HasNonce() bool { return o.HasSlot() || o.Slotless.Run != nil }

// AsEntry is a slotless operation as lookups return it. The entry repeats its State, CreatedAt
// and Run, so that its verdict and its age are read like those of any other.
func (o *Operation) AsEntry() *Entry {
	entry := &Entry{Operation: *o}
	if run := o.Slotless.Run; run != nil {
		entry.Slot = *run
	}
	entry.State = o.Slotless.State
	entry.CreatedAt = o.Slotless.CreatedAt
	return entry
}

// InSlot is the entry that gives a waiting operation that nonce, once it is in a Change's Put.
func (o *Operation) InSlot(nonce uint64) *Entry {
	entry := o.AsEntry().Clone()
	entry.Slotless = nil
	entry.Nonce = nonce
	entry.State = Reserved
	return entry
}

// Position orders the slotless operations of one key, as nonces order the others: by the microsecond of
// creation, which is the finest that every backend keeps, and then by the bytes of the id.
type Position struct {
	CreatedAt time.Time
	ID        string
}

// Position is that of a slotless operation.
func (o *Operation) Position() Position { return Position{o.Slotless.CreatedAt, o.ID} }

// AppendBytes appends bytes that sort as positions do. Stored data depends on the result.
func (p Position) AppendBytes(data []byte) []byte {
	const signBit = 1 << 63 // with it flipped, a time before 1970 sorts first
	return append(binary.BigEndian.AppendUint64(data, uint64(p.CreatedAt.UnixMicro())^signBit), p.ID...)
}

// Compare is negative if p is the earlier.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.CreatedAt.UnixMicro(), other.CreatedAt.UnixMicro()), cmp.Compare(p.ID, other.ID))
}

// CompareAge orders slotless operations, oldest first.
func CompareAge(a, b *Operation) int { return a.Position().Compare(b.Position()) }
