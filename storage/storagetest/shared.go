package storagetest

import (
	"errors"
	"sync"

	"github.com/dispatcher/dispatcher/storage"
)

func aSuccessorSeesAllThatWasCommitted(f *fixture) {
	successor := f.elsewhere()
	claim, _ := f.claim(0)
	done, open := operation(0), operation(1)
	f.finish(claim, alice, done)
	f.commit(claim, storage.Change{Key: alice, Put: []*storage.Entry{open}})
	want := []storage.Live{{Key: alice, Entries: []*storage.Entry{open}}}

	loaded, err := successor.Load(f.Context(), 0)
	f.check(err)
	expectSame(f, loaded, want)
	f.commit(claim) // a load fences nobody
	next, live, err := successor.Claim(f.Context(), 0)
	f.check(err)
	expectSame(f, live, want)
	expectSame(f, []uint64{claim.Commits(), next.Commits()}, []uint64{3, 3})
	found, err := successor.FindByID(f.Context(), alice, done.ID)
	f.check(err)
	expectSame(f, found, done)
}

// aLostReplyLosesNothing allows the commit to succeed or to fail, but not to be made twice or by halves.
func aLostReplyLosesNothing(f *fixture) {
	if f.LoseReply == nil {
		f.Skip("the backend has no replies to lose")
	}
	claim, _ := f.claim(0)
	change := storage.Change{Key: alice, Sender: storage.Sender{NextNonce: 1}, Put: []*storage.Entry{operation(0)}}
	f.commit(claim, change)
	entry := operation(1)
	change.Sender.NextNonce, change.Put, entry.Caller = 2, []*storage.Entry{entry}, "its reply is lost"
	f.LoseReply([]byte(entry.Caller))
	if claim.Commit(f.Context(), []storage.Change{change}) != nil && claim.Commit(f.Context(), nil) == nil {
		f.Fatal("the claim went on after a commit whose outcome it did not know")
	}
	next, live := f.claim(0)
	expectSame(f, next.Commits(), 2)
	expectSame(f, live[0].Sender.NextNonce, 2)
	expectSame(f, live[0].Entries[1], entry)
}

func theManifestChangesAtomically(f *fixture) {
	const writers = 3
	first, err := f.store.Manifest(f.Context(), nil)
	f.check(err)
	var racing sync.WaitGroup
	failures := make([]error, writers)
	for i := range writers {
		store := f.elsewhere()
		racing.Go(func() { _, failures[i] = storage.BindChain(f.Context(), store, storage.Chain{ID: uint64(i)}) })
	}
	racing.Wait()
	f.check(errors.Join(failures...))
	refusal := errors.New("no")
	if _, err := f.store.Manifest(f.Context(), func(m *storage.Manifest) error {
		m.Chains = nil
		return refusal
	}); !errors.Is(err, refusal) {
		f.Fatalf("a change that refused gave %v", err)
	}
	last, err := f.store.Manifest(f.Context(), nil)
	f.check(err)
	expectSame(f, len(last.Chains), writers)
	expectSame(f, last.Epoch, first.Epoch)
}
