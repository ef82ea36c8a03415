package storagetest

import (
	"errors"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// running returns an operation that has been sent with that nonce. Its id and hashes follow from its number.
func running(number, nonce uint64) *storage.Entry {
	entry := operation(number)
	entry.Nonce = nonce
	entry.State = storage.Sent
	entry.Receipt = nil
	return entry
}

// withRun returns the operation as slotless, with a copy of its slot in that state.
func withRun(entry *storage.Entry, state storage.State) *storage.Operation {
	entry = entry.Clone()
	entry.State = state
	for i := range entry.Attempts {
		entry.Attempts[i].Raw = nil
	}
	entry.Slotless = &storage.Slotless{State: state, CreatedAt: entry.CreatedAt, Run: &entry.Slot}
	return &entry.Operation
}

// holding returns the operation with the attempts of its rival beside its own.
func holding(holder, rival *storage.Entry) *storage.Entry {
	holder = holder.Clone()
	for _, attempt := range rival.Attempts {
		attempt.For = rival.ID
		holder.Attempts = append(holder.Attempts, attempt)
	}
	return holder
}

func (f *fixture) expectLive(want ...storage.Live) {
	f.Helper()
	live, err := f.store.Load(f.Context(), 0)
	f.check(err)
	expectSame(f, sorted(live), want)
}

// expectFound looks for a finished operation of the key by its id and as a retry.
func (f *fixture) expectFound(key storage.Key, want *storage.Entry) {
	f.Helper()
	byID, err := f.store.FindByID(f.Context(), key, want.ID)
	f.check(err)
	asRetry, err := f.store.FindRetry(f.Context(), key, want.RetryOf)
	f.check(err)
	expectSame(f, []*storage.Entry{byID, asRetry}, []*storage.Entry{want, want})
}

func (f *fixture) expectHashesLeadTo(key storage.Key, want *storage.Entry) {
	f.Helper()
	for _, attempt := range want.Attempts {
		foundKey, found, err := f.store.FindByHash(f.Context(), key.Chain, attempt.Hash)
		f.check(err)
		expectSame(f, foundKey, key)
		expectSame(f, found, want)
	}
}

func (f *fixture) expectHashesUnknown(entry *storage.Entry) {
	f.Helper()
	for _, attempt := range entry.Attempts {
		if key, _, err := f.store.FindByHash(f.Context(), alice.Chain, attempt.Hash); !errors.Is(err, storage.ErrNotFound) {
			f.Fatalf("a hash of %q leads to %s, with the error %v", entry.ID, key, err)
		}
	}
}

// awaitOneShrunk looks for the short record first, since a count may be from before the last commit.
func (f *fixture) awaitOneShrunk(retained int) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); len(f.shorts()) == 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatal("no operation has expired")
		}
	}
	f.awaitRetained(retained, func() {})
}

// anOperationGivesUpItsSlot leaves one nonce free, and the others to a new operation, one that has waited, and a wallet.
func anOperationGivesUpItsSlot(f *fixture) {
	var reserved []*storage.Entry
	var cancelled []*storage.Operation
	for nonce := range uint64(4) {
		reserved = append(reserved, slotless(nonce, unfinished).InSlot(nonce))
		cancelled = append(cancelled, slotless(nonce, storage.Cancelled))
	}
	waited := slotless(11, unfinished)
	claim, _ := f.claim(0)
	f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, Put: reserved, PutSlotless: []*storage.Operation{waited}})

	next := []*storage.Entry{running(10, 0), waited.InSlot(1), {Slot: running(12, 2).Slot}}
	f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, Put: next, Delete: []uint64{3}, PutSlotless: cancelled})
	f.reopen()
	claim, _ = f.claim(0)
	f.expectLive(storage.Live{Key: alice, Sender: hadSlotless, Entries: next, Slotless: cancelled})

	next = append(next, running(13, 3))
	f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, Put: next[3:], FinishSlotless: cancelled})
	f.expectLive(storage.Live{Key: alice, Sender: hadSlotless, Entries: next})
	for _, operation := range cancelled {
		f.expectFound(alice, operation.AsEntry())
	}
	expectSame(f, len(f.list(alice, storage.Query{Limit: 9})), 0)
}

// aSlotChangesHandsInALine has the older operation mined after all. The loser outlives it in the store.
func aSlotChangesHandsInALine(f *fixture) {
	older, newer := running(1, 7), running(2, 7)
	older.ReplacedBy, newer.Replaces = newer.ID, older.ID
	claim, _ := f.claim(0)
	f.commit(claim, storage.Change{Key: alice, Put: []*storage.Entry{older}})
	for _, turn := range [][2]*storage.Entry{{newer, older}, {older, newer}, {newer, older}, {older, newer}} {
		holder, rival := []*storage.Entry{holding(turn[0], turn[1])}, []*storage.Operation{withRun(turn[1], storage.Sent)}
		f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, Put: holder, PutSlotless: rival})
		f.expectLive(storage.Live{Key: alice, Sender: hadSlotless, Entries: holder, Slotless: rival})
	}

	winner, loser := operation(1), withRun(newer, storage.Cancelled)
	winner.Nonce, winner.ReplacedBy, loser.Superseded = 7, newer.ID, true
	winner.FinalAt = expiring(0, 0).FinalAt
	f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, Put: []*storage.Entry{winner}, PutSlotless: []*storage.Operation{loser}})
	f.expectHashesUnknown(newer)
	f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, Finish: []*storage.Entry{winner}, FinishSlotless: []*storage.Operation{loser}})
	f.awaitOneShrunk(1)
	for range 2 {
		f.expectLive(storage.Live{Key: alice, Sender: hadSlotless})
		f.expectExpired(f.store, winner)
		f.expectHashesUnknown(winner)
		f.expectFound(alice, loser.AsEntry())
		f.expectHashesLeadTo(alice, loser.AsEntry())
		expectSame(f, f.list(alice, storage.Query{Slotless: true, State: storage.Cancelled, Limit: 9}), []*storage.Entry{loser.AsEntry()})
		expectSame(f, len(f.list(alice, storage.Query{Limit: 9})), 0)
		f.reopen()
		f.claim(0)
	}
}

// throughGroup returns an operation with a longest id and every tie, as its member has it and as its group does.
func throughGroup(key storage.Key, number uint64) (*storage.Entry, *storage.Operation) {
	member := operation(number)
	member.ID = strings.Repeat("𝄞", 127) + string(rune('a'+number))
	own := withRun(member, storage.Succeeded)
	own.After, own.Replaces, own.Superseded, own.Doubted = []string{"a", "b"}, "older", true, true
	own.Assignment = &storage.Assignment{Sender: alice.Address, Generation: number + 1, Seen: 4}

	member.Link = &storage.Link{Group: key.Name, Generation: number + 1, After: own.After, Replaces: own.Replaces, RetryOf: own.RetryOf}
	member.ID, member.RetryOf = storage.IDAtMember(key.Name, own.ID), ""
	return member, own
}

// aGroupsOperationIsItsOwn shares only its hashes with its member's, and they lead to the member's whichever expires first.
func aGroupsOperationIsItsOwn(f *fixture) {
	key := storage.GroupKey(alice.Chain, strings.Repeat("g", 64))
	groups := storage.Sender{HadSlotless: true, Generation: 2, Members: []storage.Member{{Address: alice.Address, Reviews: 1}}}
	members := storage.Sender{
		Reviews: 1, Sources: []storage.Source{{Name: key.Name, Refused: 1, Taken: 2}},
		TopUp: storage.TopUp{Number: 3, Funder: common.Address{0xf}, Amount: big.NewInt(4), Block: 5},
	}
	oldAtMember, old := throughGroup(key, 0)
	youngAtMember, young := throughGroup(key, 1)
	old.FinalAt = expiring(0, -time.Second).FinalAt
	entries, operations := []*storage.Entry{oldAtMember, youngAtMember}, []*storage.Operation{old, young}
	claim, _ := f.claim(0)
	f.commit(claim, storage.Change{Key: alice, Sender: members, Put: entries}, storage.Change{Key: key, Sender: groups, PutSlotless: operations})
	f.expectLive(storage.Live{Key: alice, Sender: members, Entries: entries}, storage.Live{Key: key, Sender: groups, Slotless: operations})

	f.commit(claim, storage.Change{Key: key, Sender: groups, FinishSlotless: operations[:1]})
	f.commit(claim, storage.Change{Key: alice, Sender: members, Finish: entries[:1]}, storage.Change{Key: key, Sender: groups, FinishSlotless: operations[1:]})
	f.expectHashesUnknown(youngAtMember)
	f.commit(claim, storage.Change{Key: alice, Sender: members, Finish: entries[1:]})
	f.awaitOneShrunk(3)
	f.reopen()
	f.claim(0)
	f.expectLive(storage.Live{Key: alice, Sender: members}, storage.Live{Key: key, Sender: groups})
	f.expectFound(key, young.AsEntry())
	expectSame(f, f.list(key, storage.Query{Slotless: true, State: storage.Succeeded, Limit: 9}), []*storage.Entry{young.AsEntry()})
	expectSame(f, f.list(alice, storage.Query{Limit: 9}), []*storage.Entry{youngAtMember, oldAtMember})
	for _, entry := range entries {
		f.expectHashesLeadTo(alice, entry)
		found, err := f.store.FindByID(f.Context(), alice, entry.ID)
		f.check(err)
		expectSame(f, found, entry)
	}

	short, elsewhere := storage.Shrink(key, old.AsEntry()), storage.GroupKey(key.Chain, "restored")
	expectSame(f, slices.CompactFunc(f.shorts(), func(a, b storage.Short) bool { return a.ID == b.ID }), []storage.Short{short})
	f.check(f.store.AddShorts(f.Context(), []storage.Short{storage.Shrink(elsewhere, old.AsEntry())}))
	f.expectTiesKept(key, old)
	f.expectTiesKept(elsewhere, old)
}

// expectTiesKept reads the short record of an operation of throughGroup.
func (f *fixture) expectTiesKept(key storage.Key, whole *storage.Operation) {
	f.Helper()
	byID, err := f.store.FindByID(f.Context(), key, whole.ID)
	f.check(err)
	asRetry, err := f.store.FindRetry(f.Context(), key, whole.RetryOf)
	f.check(err)
	for _, found := range []*storage.Entry{byID, asRetry} {
		expectSame(f, []bool{found.Expired != nil, !found.HasSlot(), found.HasNonce(), found.Superseded, found.Doubted}, slices.Repeat([]bool{true}, 5))
		expectSame(f, found.Assignment.Sender, alice.Address)
		expectSame(f, found.AsEntry().Receipt.Hash, whole.Slotless.Run.Receipt.Hash)
		differing := []string{found.DifferingTie(whole.After, whole.Replaces), found.DifferingTie(whole.After[:1], whole.Replaces), found.DifferingTie(whole.After, "")}
		expectSame(f, differing, []string{"", "after", "replaces"})
	}
}

// expiryGoesOnAfterARollback has the backend's expiry read the shards, which it does first in such a store.
func expiryGoesOnAfterARollback(f *fixture) {
	_, err := f.store.Manifest(f.Context(), func(m *storage.Manifest) error {
		m.MarkRolledBack(time.Time{})
		return nil
	})
	f.check(err)
	key := storage.GroupKey(alice.Chain, "hot")
	for _, change := range []storage.Change{
		{Key: key, Sender: storage.Sender{Generation: 2}},
		{Key: alice, Sender: storage.Sender{Sources: []storage.Source{{Name: key.Name, Taken: 2}}}, Finish: []*storage.Entry{expiring(0, 0)}},
	} {
		claim, _ := f.claim(change.Key.Shard(f.store.Shards()))
		f.commit(claim, change)
	}
	f.awaitOneShrunk(0)
}
