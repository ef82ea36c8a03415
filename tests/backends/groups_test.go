package backends

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/daemon/backup"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// busy is a store that changes after each load.
type busy struct {
	storage.Storage
	change func()
}

func (b busy) Load(ctx context.Context, shard int) ([]storage.Live, error) {
	defer b.change()
	return b.Storage.Load(ctx, shard)
}

func commitEach(t *testing.T, store storage.Storage, changes ...storage.Change) {
	for _, change := range changes {
		claim, _, err := store.Claim(t.Context(), change.Key.Shard(store.Shards()))
		h.Check(t, err)
		h.Check(t, claim.Commit(t.Context(), []storage.Change{change}))
	}
}

// paidThrough returns the changes of a group and of its member for the payment of that generation.
func paidThrough(group storage.Key, generation uint64, finalAt time.Time) []storage.Change {
	run := paid(int(generation))
	run.Nonce, run.FinalAt, run.Attempts = generation-1, finalAt, nil
	own := run.Operation
	own.Slotless, own.Assignment = &storage.Slotless{State: run.State, Run: &run.Slot}, &storage.Assignment{Sender: payee.Address, Generation: generation}
	run.ID, run.Link = storage.IDAtMember(group.Name, run.ID), &storage.Link{Group: group.Name, Generation: generation}
	return []storage.Change{
		{Key: group, Sender: storage.Sender{HadSlotless: true, Generation: generation}, FinishSlotless: []*storage.Operation{&own}},
		{Key: payee, Sender: storage.Sender{NextNonce: generation, Sources: []storage.Source{{Name: group.Name, Taken: generation}}}, Finish: []*storage.Entry{run}},
	}
}

func TestABackupHasNoGroupAheadOfItsMemberAndNoIDTwice(t *testing.T) {
	t.Parallel()
	group := storage.GroupKey(payee.Chain, "hot")
	for i := 0; group.Shard(migratedShards) <= payee.Shard(migratedShards); i++ {
		group.Name = fmt.Sprint("hot-", i)
	}
	payments := func(retention time.Duration) storage.Storage {
		source, generation := memory.New(memory.Options{Shards: migratedShards, Retention: retention}), uint64(0)
		return busy{source, func() {
			generation++
			commitEach(t, source, paidThrough(group, generation, time.Now())...)
		}}
	}
	store := restored(t, backUp(t, payments(time.Hour)), 3)
	keys := contents(t, store)
	known, taken := keys[group.String()].Sender.Generation, keys[payee.String()].Sender.Sources[0].Taken
	if known == 0 || known > taken {
		t.Fatalf("the group has come to %d, and its member to %d", known, taken)
	}
	expectJSON(t, len(h.Must(store.List(t.Context(), group, storage.Query{Slotless: true, Limit: 999}))(t)), int(known))
	expectJSON(t, len(h.Must(store.List(t.Context(), payee, storage.Query{Limit: 999}))(t)), int(taken))
	expectWords(t, fmt.Sprint(backup.Write(t.Context(), payments(0), new(bytes.Buffer))), "longer than storage.retention")

	// The operation gives up its slot and finishes between the backup's load of it and its listing.
	source, reserved, loads := memory.New(memory.Options{Shards: 1, Retention: time.Hour}), paid(0), 0
	reserved.State = storage.Reserved
	cancelled := []*storage.Operation{new(reserved.Operation)}
	cancelled[0].Slotless = &storage.Slotless{State: storage.Cancelled}
	commitEach(t, source, storage.Change{Key: payee, Sender: storage.Sender{NextNonce: reserved.Nonce + 1, HadSlotless: true}, Put: []*storage.Entry{reserved}})
	file := backUp(t, busy{source, func() {
		if loads++; loads == 2 {
			commitEach(t, source, storage.Change{Key: payee, Sender: storage.Sender{HadSlotless: true}, Delete: []uint64{reserved.Nonce}, FinishSlotless: cancelled})
		}
	}})
	expectWords(t, h.Must(backup.Verify(bytes.NewReader(file)))(t).String(), " 0 finished operations and 1 unfinished")
}
