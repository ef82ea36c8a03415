package storagetest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// unfinished stands for any state of a slotless operation that is not final.
const unfinished storage.State = "waiting"

var hadSlotless = storage.Sender{HadSlotless: true}

// slotless returns an operation that was created that many seconds after the epoch.
func slotless(number uint64, state storage.State) *storage.Operation {
	entry := operation(number)
	entry.Slotless = &storage.Slotless{State: state, CreatedAt: entry.CreatedAt}
	return &entry.Operation
}

// finishSlotless commits the operations as final, and then as finished.
func (f *fixture) finishSlotless(claim storage.Claim, key storage.Key, operations ...*storage.Operation) {
	f.Helper()
	f.commit(claim, storage.Change{Key: key, Sender: hadSlotless, PutSlotless: operations})
	f.commit(claim, storage.Change{Key: key, Sender: hadSlotless, FinishSlotless: operations})
}

func (f *fixture) list(key storage.Key, query storage.Query) []*storage.Entry {
	f.Helper()
	entries, err := f.store.List(f.Context(), key, query)
	f.check(err)
	return append([]*storage.Entry{}, entries...)
}

func anOperationIsGivenASlotLater(f *fixture) {
	first, second, third, replaced := slotless(1, unfinished), slotless(2, unfinished), slotless(3, unfinished), slotless(2, unfinished)
	replaced.Revision++
	atZero := operation(0)
	claim, _ := f.claim(0)
	f.commit(claim,
		storage.Change{Key: alice, Sender: hadSlotless, Put: []*storage.Entry{atZero}, PutSlotless: []*storage.Operation{third, first, second}},
		storage.Change{Key: group, Sender: hadSlotless, PutSlotless: []*storage.Operation{first}})
	f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, PutSlotless: []*storage.Operation{replaced}})
	want := []storage.Live{
		{Key: alice, Sender: hadSlotless, Entries: []*storage.Entry{atZero}, Slotless: []*storage.Operation{first, replaced, third}},
		{Key: group, Sender: hadSlotless, Slotless: []*storage.Operation{first}},
	}
	f.reopen()
	deposed, live := f.claim(0)
	expectSame(f, live, want)

	given := replaced.InSlot(1)
	given.Attempts = operation(1).Attempts
	expectSame(f, given.CreatedAt, replaced.Slotless.CreatedAt)
	release := storage.Change{Key: alice, Sender: storage.Sender{HadSlotless: true, NextNonce: 2}, Put: []*storage.Entry{given}}
	claim, _ = f.claim(0)
	if err := deposed.Commit(f.Context(), []storage.Change{release}); !errors.Is(err, storage.ErrFenced) {
		f.Fatalf("a deposed owner's commit gave %v, want ErrFenced", err)
	}
	live, err := f.store.Load(f.Context(), 0)
	f.check(err)
	expectSame(f, sorted(live), want)

	f.commit(claim, release)
	want[0] = storage.Live{Key: alice, Sender: release.Sender, Entries: append(want[0].Entries, given), Slotless: []*storage.Operation{first, third}}
	f.reopen()
	claim, live = f.claim(0)
	expectSame(f, live, want)

	given = given.Clone()
	given.State = storage.Reverted
	f.finish(claim, alice, given)
	expectSame(f, f.list(alice, storage.Query{Limit: 9}), []*storage.Entry{given})
	expectSame(f, len(f.list(alice, storage.Query{Limit: 9, Slotless: true})), 0)
	// The record is zero by now, and the slotless operations alone keep the sender.
	f.commit(claim, storage.Change{Key: alice, Delete: []uint64{0}})
	_, live = f.claim(0)
	expectSame(f, live[0], storage.Live{Key: alice, Slotless: want[0].Slotless})
}

func anOperationFinishesWithoutASlot(f *fixture) {
	claim, _ := f.claim(0)
	done, atZero := slotless(5, storage.Cancelled), operation(0)
	f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, Put: []*storage.Entry{atZero}, PutSlotless: []*storage.Operation{done}})
	f.expectNotFound(alice, operation(5))
	f.finishSlotless(claim, alice, done)
	f.finishSlotless(claim, alice, done)
	for range 2 {
		found, err := f.store.FindByID(f.Context(), alice, done.ID)
		f.check(err)
		expectSame(f, found, done.AsEntry())
		expectSame(f, found.Verdict(), storage.Never)
		found, err = f.store.FindRetry(f.Context(), alice, done.RetryOf)
		f.check(err)
		expectSame(f, found, done.AsEntry())
		f.expectNotFound(group, operation(5))
		expectSame(f, f.store.Retained(), 1)

		f.reopen()
		_, live := f.claim(0)
		expectSame(f, live, []storage.Live{{Key: alice, Sender: hadSlotless, Entries: []*storage.Entry{atZero}}})
	}
}

func slotlessOperationsArePaged(f *fixture) {
	// Many share a microsecond, and their ids begin with each other.
	var operations []*storage.Operation
	for i, id := range []string{"z", "B", "a", "a b", "a!", "ab", "ü", "A", "b"} {
		operations = append(operations, slotless(uint64(i), storage.Cancelled))
		operations[i].ID = id
		operations[i].Slotless.CreatedAt = epoch.Add(time.Duration((i+5)/6) * time.Microsecond)
	}
	var newestFirst []*storage.Entry
	for _, operation := range slices.Backward(operations) {
		newestFirst = append(newestFirst, operation.AsEntry())
	}
	claim, _ := f.claim(0)
	atZero := operation(0)
	f.finish(claim, alice, atZero)
	f.finishSlotless(claim, alice, operations[4:]...)
	f.finishSlotless(claim, alice, operations[:4]...)
	f.finishSlotless(claim, group, operations[0])
	f.commit(claim, storage.Change{Key: alice, Sender: hadSlotless, PutSlotless: []*storage.Operation{slotless(20, unfinished)}})

	for _, limit := range []int{1, 4, 20} {
		var all []*storage.Entry
		query := storage.Query{Slotless: true, Limit: limit}
		for page := f.list(alice, query); len(page) > 0 && len(all) <= len(operations); page = f.list(alice, query) {
			expectSame(f, len(page), min(limit, len(operations)-len(all)))
			all = append(all, page...)
			query = query.After(page[len(page)-1])
		}
		expectSame(f, all, newestFirst)
	}
	middle := storage.Query{Slotless: true, Limit: 9, State: storage.Cancelled, Since: epoch.Add(time.Microsecond), Until: epoch.Add(2 * time.Microsecond)}
	expectSame(f, f.list(alice, middle), newestFirst[2:8])
	expectSame(f, len(f.list(alice, storage.Query{Slotless: true, Limit: 9, State: storage.Succeeded})), 0)
	expectSame(f, f.list(alice, storage.Query{Limit: 9}), []*storage.Entry{atZero})
	expectSame(f, f.list(group, storage.Query{Slotless: true, Limit: 9}), newestFirst[8:])
}

func slotlessOperationsExpire(f *fixture) {
	old, young := slotless(0, storage.Cancelled), slotless(1, storage.Cancelled)
	old.FinalAt = expiring(0, 500*time.Millisecond).FinalAt
	claim, _ := f.claim(0)
	f.finishSlotless(claim, group, old)
	f.finishSlotless(claim, alice, old, young)
	f.awaitRetained(1, func() {})
	for range 2 {
		f.expectExpired(f.store, old.AsEntry())
		for _, key := range []storage.Key{alice, group} {
			found, err := f.store.FindByID(f.Context(), key, old.ID)
			f.check(err)
			expectSame(f, fmt.Sprint(found.Expired != nil, found.HasSlot(), found.Verdict()), fmt.Sprint(true, false, storage.Never))
		}
		f.expectNotFound(storage.GroupKey(group.Chain, "another"), operation(0))
		expectSame(f, f.list(alice, storage.Query{Slotless: true, Limit: 9}), []*storage.Entry{young.AsEntry()})
		f.reopen()
		f.claim(0)
	}
}
