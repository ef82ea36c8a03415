package jetstream

import (
	"slices"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

// record is the body of a commit, or of a snapshot, which puts every live entry.
type record struct {
	Changes []change `cbor:"1,keyasint,omitempty"`
	// Archived is the last archive message that this shard relies on.
	Archived uint64 `cbor:"2,keyasint,omitempty"`
	Commits  uint64 `cbor:"3,keyasint,omitempty"`
}

// change is a storage.Change as the journal keeps it. What has finished is in the archive, so only its nonce or id is here.
type change struct {
	Key            storage.Key          `cbor:"1,keyasint"`
	Sender         storage.Sender       `cbor:"2,keyasint"`
	Put            []*storage.Entry     `cbor:"3,keyasint,omitempty"`
	Remove         []uint64             `cbor:"4,keyasint,omitempty"`
	Payer          storage.PayerShare   `cbor:"5,keyasint,omitzero"`
	PutSlotless    []*storage.Operation `cbor:"6,keyasint,omitempty"`
	RemoveSlotless []string             `cbor:"7,keyasint,omitempty"`
}

func journalled(ch storage.Change) change {
	kept := change{Key: ch.Key, Sender: ch.Sender, Put: ch.Put, Remove: slices.Clone(ch.Delete), Payer: ch.Payer, PutSlotless: ch.PutSlotless}
	for _, entry := range ch.Finish {
		kept.Remove = append(kept.Remove, entry.Nonce)
	}
	for _, operation := range ch.FinishSlotless {
		kept.RemoveSlotless = append(kept.RemoveSlotless, operation.ID)
	}
	return kept
}

// replayed has the same effect on the live state as the change that was journalled.
func (ch change) replayed() storage.Change {
	again := storage.Change{Key: ch.Key, Sender: ch.Sender, Put: ch.Put, Delete: ch.Remove, Payer: ch.Payer, PutSlotless: ch.PutSlotless}
	for _, id := range ch.RemoveSlotless {
		again.FinishSlotless = append(again.FinishSlotless, &storage.Operation{ID: id})
	}
	return again
}

// encode yields the bytes of codec.Encode(r) an entry at a time. Encoding a snapshot whole would take thrice its size in memory.
func (r record) encode(yield func([]byte) bool) {
	changes := r.Changes
	r.Changes = nil
	before, after := codec.Around(r, 1, len(changes))
	if !yield(before) {
		return
	}
	for _, ch := range changes {
		if !ch.encode(yield) {
			return
		}
	}
	yield(after)
}

func (ch change) encode(yield func([]byte) bool) bool {
	entries := ch.Put
	ch.Put = nil
	before, after := codec.Around(ch, 3, len(entries))
	if !yield(before) {
		return false
	}
	for _, entry := range entries {
		if !yield(codec.Encode(entry)) {
			return false
		}
	}
	return yield(after)
}
