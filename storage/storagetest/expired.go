package storagetest

import (
	"errors"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// expiring returns an operation whose retention ends after that time.
func expiring(nonce uint64, after time.Duration) *storage.Entry {
	entry := operation(nonce)
	entry.FinalAt = time.Now().UTC().Add(after - retention).Truncate(time.Microsecond)
	entry.CreatedAt = entry.FinalAt.Add(-time.Second)
	return entry
}

// awaitRetained calls meanwhile at least once.
func (f *fixture) awaitRetained(count int, meanwhile func()) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if meanwhile(); f.store.Retained() == count {
			return
		}
		if time.Now().After(deadline) {
			f.Fatalf("%d operations are retained, want %d", f.store.Retained(), count)
		}
	}
}

func (f *fixture) expectExpired(store storage.Storage, whole *storage.Entry) {
	f.Helper()
	found, err := store.FindByID(f.Context(), alice, whole.ID)
	f.check(err)
	want, err := storage.ExpiredEntry(whole.ID, storage.Shrink(alice, whole).Outcome)
	f.check(err)
	expectSame(f, found, want)
	other := whole.Intent
	other.Value = big.NewInt(5)
	expectSame(f, []string{found.DifferingField(whole.Intent), found.DifferingField(other)}, []string{"", "value"})

	retry, err := store.FindRetry(f.Context(), alice, whole.RetryOf)
	f.check(err)
	expectSame(f, retry.Nonce, whole.Nonce)
	if _, err := store.FindRetry(f.Context(), alice, whole.ID); !errors.Is(err, storage.ErrNotFound) {
		f.Fatalf("looking for the retry of an operation that has none gave %v", err)
	}
}

func (f *fixture) wholeFrom() time.Time {
	f.Helper()
	m, err := f.store.Manifest(f.Context(), nil)
	f.check(err)
	return m.WholeFrom
}

func finishedOperationsExpire(f *fixture) {
	claim, _ := f.claim(0)
	expectSame(f, f.wholeFrom(), time.Time{})
	old, young := expiring(0, 1500*time.Millisecond), operation(1)
	f.finish(claim, alice, old, young)
	f.awaitRetained(1, func() {})
	if kept := time.Since(old.FinalAt); kept < retention {
		f.Fatalf("an operation expired after %s", kept)
	}
	for range 2 {
		f.expectExpired(f.store, old)
		f.expectNotFound(aliceElsewhere, old)
		listed, err := f.store.List(f.Context(), alice, storage.Query{Limit: 9})
		f.check(err)
		expectSame(f, listed, []*storage.Entry{young})
		expectSame(f, f.wholeFrom(), old.FinalAt.Truncate(time.Second).Add(time.Second))
		f.reopen()
		f.claim(0)
	}
	expectSame(f, f.store.Retained(), 1)
	// A new process may find it whole once more.
	found, err := f.elsewhere().FindByID(f.Context(), alice, old.ID)
	f.check(err)
	expectSame(f, found.Receipt.Hash, old.Receipt.Hash)
}

// idsAreFoundThroughout has two processes shrink the same operations, in several rounds.
func idsAreFoundThroughout(f *fixture) {
	other := f.elsewhere()
	claim, _ := f.claim(0)
	var entries []*storage.Entry
	for nonce := range uint64(20) {
		entries = append(entries, expiring(nonce, time.Duration(nonce)*150*time.Millisecond))
	}
	f.finish(claim, alice, entries...)
	_, err := other.Load(f.Context(), 0)
	f.check(err)
	turn := 0
	f.awaitRetained(0, func() {
		turn++
		for _, store := range []storage.Storage{f.store, other} {
			entry := entries[turn%len(entries)]
			_, byID := store.FindByID(f.Context(), alice, entry.ID)
			_, asRetry := store.FindRetry(f.Context(), alice, entry.RetryOf)
			f.check(errors.Join(byID, asRetry))
		}
	})
	expectSame(f, len(f.shorts()), len(entries))
}

func (f *fixture) shorts() (all []storage.Short) {
	f.Helper()
	f.check(f.store.Shorts(f.Context(), func(shorts []storage.Short) error {
		all = append(all, shorts...)
		return nil
	}))
	return all
}

func shortRecordsAreCopied(f *fixture) {
	var shorts []storage.Short
	want := map[storage.IDDigest]storage.Short{}
	for nonce := range uint64(1200) {
		entry := operation(nonce)
		if nonce%2 == 1 {
			entry.RetryOf = ""
		}
		short := storage.Shrink(alice, entry)
		shorts, want[short.ID] = append(shorts, short), short
	}
	for range 2 {
		f.check(f.store.AddShorts(f.Context(), shorts))
	}
	stored := f.shorts()
	expectSame(f, len(stored), len(want))
	for _, short := range stored {
		expectSame(f, short, want[short.ID])
		delete(want, short.ID)
	}
	expectSame(f, f.store.Retained(), 0)
	found, err := f.store.FindByID(f.Context(), alice, operation(1199).ID)
	f.check(err)
	expectSame(f, found.Nonce, 1199)
}
