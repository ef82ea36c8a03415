package storage

import (
	"bytes"
	"encoding/binary"
	"time"
)

// Slotless is how far an operation has come while it has no slot. Such an operation owns its id but no nonce, so it
// holds up no other. It is either given a slot, which then carries its State and CreatedAt, or finishes without
// one. Nothing was signed for it, so the only final state that it can reach is Cancelled.
//
// Copies of an operation share this value: replace it, and do not modify it.
type Slotless struct {
	State     State     `cbor:"1,keyasint"`
	CreatedAt time.Time `cbor:"2,keyasint"`
}

// HasSlot is false for an operation that has no nonce. The Nonce of its entry is then 0, and means nothing.
func (o *Operation) HasSlot() bool { return o.Slotless == nil }

// AsEntry is a slotless operation as lookups return it. The entry repeats its State and CreatedAt,
// so that its verdict and its age are read like those of any other.
func (o *Operation) AsEntry() *Entry {
	return &Entry{Operation: *o, Slot: Slot{State: o.Slotless.State, CreatedAt: o.Slotless.CreatedAt}}
}

// InSlot is the entry that gives a slotless operation that nonce, once it is in a Change's Put.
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
	return bytes.Compare(p.AppendBytes(nil), other.AppendBytes(nil))
}

// CompareAge orders slotless operations, oldest first.
func CompareAge(a, b *Operation) int { return a.Position().Compare(b.Position()) }
