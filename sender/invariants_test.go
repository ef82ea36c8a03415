package sender

import (
	"cmp"
	"maps"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// checkTable checks that the machine's indexes agree with its slots.
func checkTable(t failer, m *Machine) {
	operations, attempts, bytes := 0, 0, 0
	for nonce, s := range m.slots {
		if s.Nonce != nonce || (s.State == storage.Reserved) != (len(s.Attempts) == 0) || s.isOpen() != (s.Receipt == nil) {
			t.Fatalf("slot %d is %+v", nonce, s.Entry)
		}
		if s.IsOperation() {
			if operations++; m.byID[s.ID] != s || nonce >= m.record.NextNonce {
				t.Fatalf("operation %s is not indexed, or lies beyond the next nonce", s.ID)
			}
		}
		for _, attempt := range s.Attempts {
			if attempts++; m.byHash[attempt.Hash] != s {
				t.Fatalf("an attempt of nonce %d is not indexed", nonce)
			}
		}
		bytes += s.weight()
	}
	if operations != len(m.byID) || attempts != len(m.byHash) || bytes != m.heldBytes {
		t.Fatalf("the indexes hold more than the slots")
	}
	open := newOwed(m.config.Key.Address)
	for s := range m.open.all {
		open.count(s.Entry, true)
	}
	if price := big.NewInt(1); open.of(coin, price).Cmp(m.owed.of(coin, price)) != 0 {
		t.Fatalf("the open operations owe %+v, and the sums say %+v", open, m.owed)
	}
	for _, index := range []struct {
		name     string
		queue    queue
		belongs  func(*slot) bool
		complete bool
	}{
		{"open", m.open, (*slot).isOpen, true},
		{"unsigned", m.unsigned, func(s *slot) bool { return s.State == storage.Reserved }, true},
		{"included", m.included, func(s *slot) bool { return s.State == storage.Included }, true},
		{"unpublished", m.unpublished, func(s *slot) bool { return len(s.Outbox) > 0 }, true},
		{"toSend", m.toSend, func(s *slot) bool { return s.State == storage.Sent }, false},
		{"toSign", m.toSign, (*slot).isOpen, false},
	} {
		for s := range index.queue.all {
			if m.slots[s.Nonce] != s || !index.belongs(s) {
				t.Fatalf("queue %s holds nonce %d", index.name, s.Nonce)
			}
		}
		for _, s := range m.slots {
			if index.complete && index.belongs(s) && !index.queue.tree.Has(s) {
				t.Fatalf("queue %s lacks nonce %d", index.name, s.Nonce)
			}
		}
	}
	for hash := range m.relays {
		if s := m.byHash[hash]; s == nil || s.State != storage.Sent || s.newest().Hash != hash {
			t.Fatalf("a wallet waits on a transaction that will not be broadcast")
		}
	}
}

// checkPut checks what is about to be stored against what was, and against the chain.
func (w *world) checkPut(old, entry *storage.Entry) {
	if entry.State.Final() {
		proof := w.chain.inclusions(func(tx modelTx, _ uint64) bool { return entry.Attempt(tx.hash) != nil })
		if len(proof) != 1 || !proof[0].Final || proof[0].Receipt.BlockHash != entry.Receipt.BlockHash ||
			(proof[0].Receipt.Status == 1) != (entry.State == storage.Succeeded) {
			w.t.Fatalf("nonce %d is %s, and the chain does not prove it", entry.Nonce, entry.State)
		}
	}
	if !entry.IsOperation() {
		return
	}
	if first, seen := w.nonces[entry.ID]; seen && first != entry.Nonce {
		w.t.Fatalf("%s has nonces %d and %d", entry.ID, first, entry.Nonce)
	}
	w.nonces[entry.ID] = entry.Nonce
	for _, attempt := range entry.Attempts {
		tx := w.chain.signed[attempt.Hash]
		if tx.nonce != entry.Nonce || tx.value != entry.Intent.Value.Int64() || tx.price > cmp.Or(entry.MaxFeePerGas, w.config.MaxFeePerGas).Int64() {
			w.t.Fatalf("%s has the attempt %+v", entry.ID, tx)
		}
	}
	if old == nil {
		return
	}
	if old.ID != entry.ID || old.State.Final() && old.State != entry.State || entry.Revision < old.Revision {
		w.t.Fatalf("%+v became %+v", old, entry)
	}
	for _, attempt := range old.Attempts {
		if entry.Attempt(attempt.Hash) == nil {
			w.t.Fatalf("%s forgot an attempt", entry.ID)
		}
	}
}

// checkEffects checks that nothing leaves that the store does not hold.
func (w *world) checkEffects(effects Effects) {
	for _, attempt := range effects.Broadcast {
		if !w.holds(attempt.Hash) || len(attempt.Raw) == 0 {
			w.t.Fatalf("nonce %d was broadcast before it was stored", w.chain.signed[attempt.Hash].nonce)
		}
	}
	shown := slices.Clone(effects.Publish)
	for _, reply := range effects.Replies {
		if _, again := w.replies[reply.Request]; again {
			w.t.Fatalf("request %d was answered twice", reply.Request)
		}
		switch request := w.requests[reply.Request].(type) {
		case Submit:
			stored := w.stored(request.Order.ID)
			sameIntent := stored != nil && stored.Intent.Value.Cmp(request.Order.Intent.Value) == 0
			if reply.Refusal == nil && !sameIntent || reply.Refusal != nil && reply.Refusal.Code == IntentMismatch && (stored == nil || sameIntent) {
				w.t.Fatalf("%+v got %+v while the store holds %+v", request.Order, reply, stored)
			}
			if reply.Entry != nil {
				shown = append(shown, reply.Entry)
			}
		case Relay:
			// It may have been settled in the same commit.
			if tx := request.Transaction; reply.Refusal == nil && !w.holds(tx.Hash) && tx.Nonce >= w.chain.everMined {
				w.t.Fatalf("a wallet got the hash of a transaction that is not stored")
			}
		}
	}
	for _, entry := range shown {
		if stored := w.stored(entry.ID); stored == nil || stored.Nonce != entry.Nonce || stored.Revision < entry.Revision {
			w.t.Fatalf("%+v was shown while the store holds %+v", entry, stored)
		}
		if inBlock := entry.State == storage.Included || entry.State.Final(); inBlock != (entry.Receipt != nil) {
			w.t.Fatalf("%s was shown as %s with the receipt %v", entry.ID, entry.State, entry.Receipt)
		}
	}
}

func (w *world) holds(hash common.Hash) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w.live)), func(entry *storage.Entry) bool { return entry.Attempt(hash) != nil })
}
