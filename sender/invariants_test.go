package sender

import (
	"cmp"
	"maps"
	"math/big"
	"reflect"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// private reads a field that a room keeps to itself.
func private(room any, name string) reflect.Value {
	return reflect.ValueOf(room).Elem().FieldByName(name)
}

// checkTable checks that the rooms' indexes agree with the slots.
func checkTable(t failer, m *Machine) {
	var all []*slots.Slot
	operations, attempts, bytes := 0, 0, 0
	// A second book is given the operations as they stand, so its sums have no history.
	recount := book.New(&book.Turn{}, book.Config{Address: m.env.Config.Key.Address}, storage.Live{})
	for _, key := range private(m.book, "byID").MapKeys() {
		if op := m.book.Find(key.String()); !op.HasSlot() {
			operations++
			recount.Add(book.NewLive(op.Entry))
			if op.HasNonce() && op.IsOpen() && !slices.Contains(m.slots.Rivals(m.slots.At(op.Nonce)), op) {
				t.Fatalf("operation %s has nonce %d, and is not in the line of its slot", op.ID, op.Nonce)
			}
		}
	}
	for _, key := range private(m.slots, "byNonce").MapKeys() {
		nonce := key.Uint()
		s := m.slots.At(nonce)
		all = append(all, s)
		if s.Nonce != nonce || (s.State == storage.Reserved) != (len(s.Attempts) == 0) || s.IsOpen() != (s.Receipt == nil) {
			t.Fatalf("slot %d is %+v", nonce, s.Entry)
		}
		if s.IsOperation() {
			if operations++; m.book.Find(s.ID) != s.Live || nonce >= m.counts.View().Given {
				t.Fatalf("operation %s is not in the book, or lies beyond the next nonce", s.ID)
			}
			recount.Add(book.NewLive(s.Entry))
		}
		for _, attempt := range s.Attempts {
			if attempts++; m.slots.WithHash(attempt.Hash) != s {
				t.Fatalf("an attempt of nonce %d is not indexed", nonce)
			}
		}
		bytes += int(private(s, "weighed").Int())
	}
	if operations != m.book.Len() || attempts != private(m.slots, "byHash").Len() || bytes != int(private(m.slots, "bytes").Int()) {
		t.Fatalf("the indexes hold more than the slots")
	}
	if owed, summed := recount.Balances().Needed(big.NewInt(1)), m.book.Balances().Needed(big.NewInt(1)); owed.Cmp(summed) != 0 {
		t.Fatalf("the open operations owe %s, and the sums say %s", owed, summed)
	}
	if waiting, counted := recount.Waiting().Count, m.book.Waiting().Count; waiting != counted {
		t.Fatalf("%d operations wait, and the book counts %d", waiting, counted)
	}
	unpublished := func(b *book.Book) (count int64) {
		for _, box := range private(b, "outboxes").Seq2() {
			count += box.Elem().FieldByName("queue").Elem().FieldByName("length").Int()
		}
		return count
	}
	if unpublished(recount) != unpublished(m.book) {
		t.Fatalf("%d operations have events to publish, and the book counts %d", unpublished(recount), unpublished(m.book))
	}
	checkQueues(t, m.slots, all)
	awaited := 0
	for _, s := range all {
		if s.State == storage.Sent && m.wallets.Awaits(s.Newest().Hash) {
			awaited++
		}
	}
	if awaited != private(m.wallets, "relays").Len() {
		t.Fatalf("a wallet waits on a transaction that will not be broadcast")
	}
}

func checkQueues(t failer, table *slots.Table, all []*slots.Slot) {
	for _, index := range []struct {
		name     string
		queue    slots.Queue
		belongs  func(*slots.Slot) bool
		complete bool
	}{
		{"Open", table.Open, (*slots.Slot).IsOpen, true},
		{"Unsigned", table.Unsigned, func(s *slots.Slot) bool { return s.State == storage.Reserved }, true},
		{"Included", table.Included, func(s *slots.Slot) bool { return s.State == storage.Included }, true},
		{"ToSend", table.ToSend.Queue, func(s *slots.Slot) bool { return s.State == storage.Sent }, false},
		{"ToSign", table.ToSign.Queue, (*slots.Slot).IsOpen, false},
	} {
		for s := range index.queue.All {
			if table.At(s.Nonce) != s || !index.belongs(s) {
				t.Fatalf("queue %s holds nonce %d", index.name, s.Nonce)
			}
		}
		for _, s := range all {
			if index.complete && index.belongs(s) && !index.queue.Has(s) {
				t.Fatalf("queue %s lacks nonce %d", index.name, s.Nonce)
			}
		}
	}
}

// checkPut checks what is about to be stored against what was, and against the chain.
func (w *world) checkPut(old, entry *storage.Entry) {
	if entry.State.Final() {
		proof := w.chain.inclusions(func(tx modelTx, _ uint64) bool { return entry.Attempt(tx.hash) != nil })
		if len(proof) != 1 || !proof[0].Final || proof[0].Receipt.BlockHash != entry.Receipt.BlockHash ||
			(proof[0].Receipt.Status == 1) != (entry.State != storage.Reverted) {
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
	for _, attempt := range entry.Own().Attempts {
		tx, value := w.chain.signed[attempt.Hash], entry.Intent.Value.Int64()
		if attempt.Kind == storage.Cancel && entry.Cancellation != nil {
			value = 0
		}
		if tx.nonce != entry.Nonce || tx.value != value || tx.price > cmp.Or(entry.MaxFeePerGas, w.config.MaxFeePerGas).Int64() {
			w.t.Fatalf("%s has the attempt %+v", entry.ID, tx)
		}
	}
	if old == nil {
		return
	}
	// Only a replacement takes over a slot, and only when it is final does that lose the attempts of the other.
	if old.ID == entry.Replaces || old.Replaces == entry.ID {
		for _, attempt := range old.Attempts {
			if entry.Attempt(attempt.Hash) == nil && !entry.State.Final() {
				w.t.Fatalf("%s forgot an attempt of %s", entry.ID, old.ID)
			}
		}
		return
	}
	if old.ID != entry.ID || old.State.Final() && old.State != entry.State || entry.Revision < old.Revision {
		w.t.Fatalf("%+v became %+v", old, entry)
	}
	for _, attempt := range old.Attempts {
		if entry.Attempt(attempt.Hash) == nil && (attempt.For == "" || !entry.State.Final()) {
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
	var shown []*storage.Entry
	for _, publish := range effects.Publish {
		shown = append(shown, publish.Events...)
	}
	for _, reply := range effects.Replies {
		if _, again := w.replies[reply.Request]; again {
			w.t.Fatalf("request %d was answered twice", reply.Request)
		}
		switch request := w.requests[reply.Request].(type) {
		case book.Submit:
			stored := w.stored(request.Order.ID)
			sameIntent := stored != nil && stored.Intent.Value.Cmp(request.Order.Intent.Value) == 0
			if reply.Refusal == nil && !sameIntent || reply.Refusal != nil && reply.Refusal.Code == book.IntentMismatch && (stored == nil || sameIntent) {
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
		stored := w.stored(entry.ID)
		// It may since have got its nonce, or given it back.
		movedOn := stored != nil && stored.Revision > entry.Revision && stored.HasNonce() != entry.HasNonce()
		if stored == nil || stored.Nonce != entry.Nonce && !movedOn || stored.Revision < entry.Revision {
			w.t.Fatalf("%+v was shown while the store holds %+v", entry, stored)
		}
		if inBlock := entry.State == storage.Included || entry.State.Final() && entry.HasSlot(); inBlock != (entry.Receipt != nil) {
			w.t.Fatalf("%s was shown as %s with the receipt %v", entry.ID, entry.State, entry.Receipt)
		}
	}
}

func (w *world) holds(hash common.Hash) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w.live)), func(entry *storage.Entry) bool { return entry.Attempt(hash) != nil })
}
