// Package live holds a shard's live senders in memory, for backends that rebuild them from changes.
package live

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// Table is the result of applying changes in order.
type Table map[storage.Key]*sender

type sender struct {
	record   storage.Sender
	entries  map[uint64]*storage.Entry
	slotless map[string]*storage.Operation
	payer    storage.PayerShare
}

// Apply makes the change, and removes a key that is left with nothing.
func (t Table) Apply(change storage.Change) {
	s := t[change.Key]
	if s == nil {
		s = &sender{entries: map[uint64]*storage.Entry{}}
		t[change.Key] = s
	}
	s.record = change.Sender
	s.payer = change.Payer
	for _, entry := range change.Put {
		s.entries[entry.Nonce] = entry
		delete(s.slotless, entry.ID)
	}
	for _, nonce := range change.Delete {
		delete(s.entries, nonce)
	}
	for _, entry := range change.Finish {
		delete(s.entries, entry.Nonce)
	}
	if s.slotless == nil && len(change.PutSlotless) > 0 {
		s.slotless = map[string]*storage.Operation{}
	}
	for _, operation := range change.PutSlotless {
		s.slotless[operation.ID] = operation
	}
	for _, operation := range change.FinishSlotless {
		delete(s.slotless, operation.ID)
	}
	if s.record.IsZero() && s.payer.IsZero() && len(s.entries)+len(s.slotless) == 0 {
		delete(t, change.Key)
	}
}

// Senders lists the table's contents.
func (t Table) Senders() []storage.Live {
	senders := make([]storage.Live, 0, len(t))
	for key, s := range t {
		entries := slices.SortedFunc(maps.Values(s.entries), func(a, b *storage.Entry) int {
			return cmp.Compare(a.Nonce, b.Nonce)
		})
		slotless := slices.SortedFunc(maps.Values(s.slotless), storage.CompareAge)
		senders = append(senders, storage.Live{Key: key, Sender: s.record, Entries: entries, Slotless: slotless, Payer: s.payer})
	}
	return senders
}

// Pick loads the shards of those senders, and returns the ones that are stored.
func Pick(ctx context.Context, keys []storage.Key, shards int, load func(context.Context, int) ([]storage.Live, error)) (map[storage.Key]storage.Live, error) {
	wanted, needed := map[storage.Key]bool{}, map[int]bool{}
	for _, key := range keys {
		wanted[key], needed[key.Shard(shards)] = true, true
	}
	picked := map[storage.Key]storage.Live{}
	for shard := range needed {
		senders, err := load(ctx, shard)
		if err != nil {
			return nil, err
		}
		for _, sender := range senders {
			if wanted[sender.Key] {
				picked[sender.Key] = sender
			}
		}
	}
	return picked, nil
}
