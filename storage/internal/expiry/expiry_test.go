package expiry

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

func TestNothingExpiresUntilGroupsHaveLearnedTheirIDs(t *testing.T) {
	ctx, store, group := t.Context(), memory.New(memory.Options{Shards: 4, Retention: time.Hour}), storage.GroupKey(1, "hot")
	change := func(change func(*storage.Manifest)) {
		if _, err := store.Manifest(ctx, func(m *storage.Manifest) error { change(m); return nil }); err != nil {
			t.Fatal(err)
		}
	}
	commit := func(key storage.Key, record storage.Sender) {
		claim, _, _ := store.Claim(ctx, key.Shard(4))
		if err := claim.Commit(ctx, []storage.Change{{Key: key, Sender: record}}); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(when string, expires bool, words string) {
		t.Helper()
		expired := false
		var err error
		for range 2 {
			err = runRound(ctx, store, time.Hour, func(context.Context, time.Time) error { expired = true; return nil })
		}
		if announced := Announce(ctx, store, []*storage.Entry{{}}) == nil; expired != expires || announced != expires || !strings.Contains(fmt.Sprint(err), words) {
			t.Fatalf("%s: expired is %t, announced is %t, and the error is %v", when, expired, announced, err)
		}
	}
	expect("in a new store", true, "<nil>")
	for generation := uint64(2); generation <= 4; generation += 2 {
		change(func(m *storage.Manifest) { m.MarkRolledBack(time.Time{}); m.Restoring = time.Now() })
		expect("during a restore", false, "<nil>")
		commit(storage.Key{Chain: 1}, storage.Sender{Sources: []storage.Source{{Name: "0x01", Refused: 9}, {Name: group.Name, Taken: generation}}})
		change(func(m *storage.Manifest) { m.Restoring = time.Time{} })
		expect("while the group is missing or behind", false, `group "hot"`)
		commit(group, storage.Sender{Generation: generation})
		expect("once it has learned", true, "<nil>")
	}
}
