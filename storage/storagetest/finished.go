package storagetest

import "github.com/dispatcher/dispatcher/storage"

func finishedOperationsAreFound(f *fixture) {
	claim, _ := f.claim(0)
	entry := operation(5)
	f.commit(claim, storage.Change{Key: alice, Put: []*storage.Entry{entry}})
	f.expectNotFound(alice, entry)
	// An owner finishes an operation again when it cannot know that the first time counted.
	f.finish(claim, alice, entry)
	f.finish(claim, alice, entry)

	for range 2 {
		found, err := f.store.FindByID(f.Context(), alice, entry.ID)
		f.check(err)
		expectSame(f, found, entry)
		found, err = f.store.FindRetry(f.Context(), alice, entry.RetryOf)
		f.check(err)
		expectSame(f, found, entry)
		for _, attempt := range entry.Attempts {
			key, found, err := f.store.FindByHash(f.Context(), alice.Chain, attempt.Hash)
			f.check(err)
			expectSame(f, key, alice)
			expectSame(f, found, entry)
		}
		f.expectNotFound(aliceElsewhere, entry)
		expectSame(f, f.store.Retained(), 1)

		f.reopen()
		_, live := f.claim(0)
		expectSame(f, len(live), 0)
	}
}

func finishedOperationsAreListed(f *fixture) {
	claim, _ := f.claim(0)
	for _, nonce := range []uint64{2, 0, 256, 1, 3} {
		entry := operation(nonce)
		if nonce%2 == 1 {
			entry.State = storage.Reverted
		}
		f.finish(claim, alice, entry)
	}
	f.finish(claim, aliceElsewhere, operation(4))
	for _, test := range []struct {
		query storage.Query
		want  []uint64
	}{
		{storage.Query{Limit: 9}, []uint64{256, 3, 2, 1, 0}},
		{storage.Query{Limit: 2, Below: new(uint64(3))}, []uint64{2, 1}},
		{storage.Query{Limit: 9, Below: new(uint64(0))}, nil},
		{storage.Query{Limit: 2, State: storage.Reverted}, []uint64{3, 1}},
		{storage.Query{Limit: 9, Since: operation(1).CreatedAt, Until: operation(3).CreatedAt}, []uint64{2, 1}},
	} {
		entries, err := f.store.List(f.Context(), alice, test.query)
		f.check(err)
		var nonces []uint64
		for _, entry := range entries {
			nonces = append(nonces, entry.Nonce)
		}
		expectSame(f, nonces, test.want)
	}
}
