// Package storagetest checks a backend against the contract of package storage.
package storagetest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// Options is what a store must be made with.
type Options struct {
	Shards    int
	Retention time.Duration
}

// Backend makes an empty store.
type Backend func(t *testing.T, options Options) Subject

// Subject is a store to check. The suite closes what it opens.
type Subject struct {
	// Open opens the store. A durable backend must open its data anew at each call.
	Open func() storage.Storage
	// Elsewhere opens it as another process would, beside what is open. It is nil where none can.
	Elsewhere func() storage.Storage
	// LoseReply loses the server's reply to the next request that holds these bytes. It is nil where there is no network.
	LoseReply func(to []byte)
}

// Run checks the backend.
func Run(t *testing.T, backend Backend) {
	for name, test := range map[string]func(*fixture){
		"entries come back whole":               entriesComeBackWhole,
		"a sender with nothing is forgotten":    emptySendersAreForgotten,
		"each kind of key has its record":       eachKindOfKeyHasItsRecord,
		"an unlawful change is refused":         unlawfulChangesAreRefused,
		"shards are independent":                shardsAreIndependent,
		"a claim fences earlier ones":           claimsFence,
		"racing owners lose no commit":          racingOwnersLoseNothing,
		"a large commit is kept":                largeCommitsAreKept,
		"finished operations are found":         finishedOperationsAreFound,
		"finished operations are listed":        finishedOperationsAreListed,
		"finished operations expire, not early": finishedOperationsExpire,
		"an id is found while it shrinks":       idsAreFoundThroughout,
		"an operation is given a slot later":    anOperationIsGivenASlotLater,
		"an operation finishes without a slot":  anOperationFinishesWithoutASlot,
		"an operation gives up its slot":        anOperationGivesUpItsSlot,
		"a slot changes hands in a line":        aSlotChangesHandsInALine,
		"a group's operation is its own":        aGroupsOperationIsItsOwn,
		"expiry goes on after a rollback":       expiryGoesOnAfterARollback,
		"slotless operations are paged":         slotlessOperationsArePaged,
		"slotless operations expire":            slotlessOperationsExpire,
		"short records are copied":              shortRecordsAreCopied,
		"a successor sees all":                  aSuccessorSeesAllThatWasCommitted,
		"a lost reply loses nothing":            aLostReplyLosesNothing,
		"the manifest changes atomically":       theManifestChangesAtomically,
		"a name is bound for good":              namesAreBoundForGood,
		"a chain is bound once":                 chainsAreBoundOnce,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{T: t, Subject: backend(t, Options{Shards: 2, Retention: retention})}
			f.store = f.Open()
			t.Cleanup(func() { f.check(f.store.Close()) })
			test(f)
		})
	}
}

const retention = 10 * time.Second

var (
	alice          = storage.Key{Chain: 1, Address: common.Address{0xa}}
	aliceElsewhere = storage.Key{Chain: 2, Address: alice.Address}
	group          = storage.GroupKey(1, "pay: it's/ü%\x00")
	epoch          = time.Date(2026, 1, 5, 10, 0, 0, 123456000, time.UTC)
)

type fixture struct {
	*testing.T
	Subject
	store storage.Storage
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) reopen() {
	f.Helper()
	f.check(f.store.Close())
	f.store = f.Open()
}

func (f *fixture) elsewhere() storage.Storage {
	if f.Elsewhere == nil {
		return f.store
	}
	store := f.Elsewhere()
	f.Cleanup(func() { f.check(store.Close()) })
	return store
}

func (f *fixture) claim(shard int) (storage.Claim, []storage.Live) {
	f.Helper()
	claim, live, err := f.store.Claim(f.Context(), shard)
	f.check(err)
	return claim, sorted(live)
}

func sorted(live []storage.Live) []storage.Live {
	slices.SortFunc(live, func(a, b storage.Live) int {
		return cmp.Or(cmp.Compare(a.Key.Chain, b.Key.Chain), cmp.Compare(a.Key.Kind, b.Key.Kind))
	})
	return live
}

func (f *fixture) commit(claim storage.Claim, changes ...storage.Change) {
	f.Helper()
	f.check(claim.Commit(f.Context(), changes))
}

// finish commits the entries as final, and then as finished.
func (f *fixture) finish(claim storage.Claim, key storage.Key, entries ...*storage.Entry) {
	f.Helper()
	f.commit(claim, storage.Change{Key: key, Put: entries})
	f.commit(claim, storage.Change{Key: key, Finish: entries})
}

func (f *fixture) expectNotFound(key storage.Key, entry *storage.Entry) {
	f.Helper()
	_, byID := f.store.FindByID(f.Context(), key, entry.ID)
	_, _, byHash := f.store.FindByHash(f.Context(), key.Chain, entry.Attempts[0].Hash)
	_, asRetry := f.store.FindRetry(f.Context(), key, entry.RetryOf)
	if !errors.Is(byID, storage.ErrNotFound) || !errors.Is(byHash, storage.ErrNotFound) || !errors.Is(asRetry, storage.ErrNotFound) {
		f.Fatalf("looking for %q gave %v, %v and %v, want ErrNotFound", entry.ID, byID, byHash, asRetry)
	}
}

// expectSame compares by JSON, which sees through the inner form of times and big numbers.
func expectSame[T any](f *fixture, got, want T) {
	f.Helper()
	gotText, err := json.Marshal(got)
	f.check(err)
	wantText, err := json.Marshal(want)
	f.check(err)
	if string(gotText) != string(wantText) {
		f.Fatalf("got  %.2000s\nwant %.2000s", gotText, wantText)
	}
}

// operation returns a final operation with every field set.
func operation(nonce uint64) *storage.Entry {
	huge := new(big.Int).Lsh(big.NewInt(1), 255)
	hash := func(attempt int64) common.Hash { return common.BigToHash(big.NewInt(int64(nonce)<<8 + attempt)) }
	receipt := &storage.Receipt{
		Hash: hash(2), BlockNumber: 12, BlockHash: common.Hash{0xb}, BlockTime: epoch, Status: 1, GasUsed: 21000,
		EffectiveGasPrice: big.NewInt(7), Fee: huge, ContractAddress: &common.Address{0xc}, LogsTruncated: true, RevertReason: "n\x00", RevertData: []byte{4},
		Logs: []storage.Log{{Address: common.Address{0xd}, Topics: []common.Hash{{1}}, Data: []byte{2}, Index: 3}},
	}
	return &storage.Entry{
		Operation: storage.Operation{
			ID: fmt.Sprintf("it's.*.> ü\n%d", nonce), Caller: "payouts", Gas: 21000, Metadata: []byte(`{"a":1}`), MaxFeePerGas: huge, Revision: 4, // The zero address is not a deployment, a zero value is not a missing one, and a zero tip is not a legacy fee.
			Intent: storage.Intent{To: &common.Address{}, Value: new(big.Int), Data: []byte{0}}, Deadline: epoch.Add(time.Hour), RetryOf: fmt.Sprint("first try ", nonce), Cancellation: &storage.Cancellation{Reason: storage.CancelInvalid, Detail: "a\x00b"}, FinalAt: time.Now().UTC().Add(time.Hour).Truncate(time.Microsecond), Outbox: []storage.Notice{{Revision: 3, State: storage.Included, Receipt: receipt}},
		},
		Slot: storage.Slot{
			Nonce: nonce, State: storage.Succeeded, CreatedAt: epoch.Add(time.Duration(nonce) * time.Second), Receipt: receipt, Executed: true, Taker: &storage.Taker{Hash: hash(3), BlockNumber: 11, BlockHash: common.Hash{0xe}, Authorization: true, SameIntent: true}, Attempts: []storage.Attempt{
				{Hash: hash(1), Kind: storage.Original, CreatedAt: epoch, Fees: storage.Fees{Cap: big.NewInt(9), Tip: new(big.Int)}, Raw: []byte{1}, Gas: 22000},
				{Hash: hash(2), Kind: storage.Bump, CreatedAt: epoch, Fees: storage.Fees{Cap: huge}, Raw: []byte{2}, Envelope: &storage.Envelope{ID: "0.0.2@1.000000002", Node: "0.0.3", MaxFee: 3, Allowance: 4}},
			},
		},
	}
}
