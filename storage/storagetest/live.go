package storagetest

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

func entriesComeBackWhole(f *fixture) {
	claim, live := f.claim(0)
	expectSame(f, len(live), 0)
	record := storage.Sender{
		NextNonce: 4, Mark: 1, WrongCount: 2, MarkedAt: epoch, Settled: 3, Paused: true, OutsideNonces: 5, CountedBelow: 6,
		Rollback: storage.Rollback{Epoch: epoch, KnownBelow: 7, Resumed: true},
		Dropped:  []storage.Drop{{Hash: common.Hash{1}, Nonce: 2, Reason: "expired", Detail: "old", At: epoch}},
	}
	wallet := &storage.Entry{Slot: storage.Slot{Nonce: 1<<64 - 2, State: storage.Sent, CreatedAt: epoch, Attempts: operation(9).Attempts}}
	replaced, kept := operation(1), operation(3)
	replaced.Revision++
	f.commit(claim,
		storage.Change{Key: alice, Put: []*storage.Entry{kept, operation(2), operation(1)}},
		storage.Change{Key: aliceElsewhere, Put: []*storage.Entry{wallet}})
	f.commit(claim, storage.Change{Key: alice, Sender: record, Put: []*storage.Entry{replaced}, Delete: []uint64{2}})

	f.reopen()
	_, live = f.claim(0)
	expectSame(f, live, []storage.Live{
		{Key: alice, Sender: record, Entries: []*storage.Entry{replaced, kept}},
		{Key: aliceElsewhere, Entries: []*storage.Entry{wallet}},
	})
}

func emptySendersAreForgotten(f *fixture) {
	claim, _ := f.claim(0)
	f.commit(claim, storage.Change{Key: alice, Sender: storage.Sender{Mark: 1}, Put: []*storage.Entry{operation(0)}})
	f.commit(claim, storage.Change{Key: alice, Delete: []uint64{0}})
	_, live := f.claim(0)
	expectSame(f, len(live), 0)
}

func shardsAreIndependent(f *fixture) {
	expectSame(f, f.store.Shards(), 2)
	first, _ := f.claim(0)
	f.claim(1)
	f.commit(first, storage.Change{Key: alice, Sender: storage.Sender{NextNonce: 1}})
	_, live := f.claim(1)
	expectSame(f, len(live), 0)
}

func claimsFence(f *fixture) {
	for _, changes := range [][]storage.Change{nil, {{Key: alice, Put: []*storage.Entry{operation(0)}}}} {
		deposed, _ := f.claim(0)
		owner, _ := f.claim(0)
		if err := deposed.Commit(f.Context(), changes); !errors.Is(err, storage.ErrFenced) {
			f.Fatalf("a deposed owner's commit gave %v, want ErrFenced", err)
		}
		f.commit(owner)
		_, live := f.claim(0)
		expectSame(f, len(live), 0)
	}
}

// racingOwnersLoseNothing has owners take nonces as senders do, while they keep deposing each other.
func racingOwnersLoseNothing(f *fixture) {
	// Claims are counted, not commits: owners that never back off can starve each other for good.
	const owners, claimsEach, commitsEach = 3, 20, 3
	taken := make([][]uint64, owners)
	var racing sync.WaitGroup
	for owner := range owners {
		store := f.elsewhere()
		racing.Go(func() {
			for range claimsEach {
				claim, live, err := store.Claim(f.Context(), 0)
				var next uint64
				if len(live) > 0 {
					next = live[0].Sender.NextNonce
				}
				for end := next + commitsEach; err == nil && next < end; next++ {
					if err = claim.Commit(f.Context(), []storage.Change{{Key: alice, Sender: storage.Sender{NextNonce: next + 1}}}); err == nil {
						taken[owner] = append(taken[owner], next)
					}
				}
				if err != nil && !errors.Is(err, storage.ErrFenced) {
					f.Error(err)
					return
				}
			}
		})
	}
	racing.Wait()
	nonces := slices.Sorted(slices.Values(slices.Concat(taken...)))
	if len(nonces) < commitsEach {
		f.Fatalf("only %d commits succeeded, though the last claim was never deposed", len(nonces))
	}
	for i, nonce := range nonces {
		expectSame(f, nonce, uint64(i))
	}
}

func largeCommitsAreKept(f *fixture) {
	var entries []*storage.Entry
	for nonce := range uint64(24) {
		entries = append(entries, operation(nonce))
		entries[nonce].Intent.Data = bytes.Repeat([]byte{byte(nonce)}, 128<<10)
	}
	claim, _ := f.claim(0)
	f.commit(claim, storage.Change{Key: alice, Put: entries})
	f.commit(claim, storage.Change{Key: alice, Finish: entries[:12]})
	f.reopen()
	_, live := f.claim(0)
	expectSame(f, live, []storage.Live{{Key: alice, Entries: entries[12:]}})
	expectSame(f, f.store.Retained(), 12)
}

func chainsAreBoundOnce(f *fixture) {
	first, second := storage.Chain{ID: 1, Genesis: common.Hash{1}}, storage.Chain{ID: 2}
	for _, binding := range [][2]storage.Chain{{first, first}, {second, second}, {{ID: 1, Genesis: common.Hash{2}}, first}} {
		bound, err := storage.BindChain(f.Context(), f.store, binding[0])
		f.check(err)
		expectSame(f, bound, binding[1])
	}
	f.reopen()
	manifest, err := f.store.Manifest(f.Context(), nil)
	f.check(err)
	expectSame(f, manifest.Chains, []storage.Chain{first, second})
}
