package events

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

// slotless returns operations of which three share each microsecond.
func slotless(from, below int, state storage.State) (operations []*storage.Operation) {
	for i := from; i < below; i++ {
		e := entry(i, state)
		e.Slotless = &storage.Slotless{State: state, CreatedAt: time.UnixMicro(int64(i / 3)), Run: &e.Slot}
		operations = append(operations, &e.Operation)
	}
	return operations
}

func TestARebuildPublishesSlotlessOperationsAndNoMembersCopy(t *testing.T) {
	w := newWorld(t)
	store := &failing{Storage: memory.New(memory.Options{Shards: 1, Retention: time.Hour})}
	copies := []*storage.Entry{entry(0, storage.Succeeded), entry(1, storage.Included), entry(2, storage.Succeeded)}
	for _, e := range copies {
		e.ID, e.Link = storage.IDAtMember("hot", e.ID), &storage.Link{Group: "hot"}
	}
	copies[2].Outbox = []storage.Notice{{State: storage.Succeeded}}
	holder := entry(3, storage.Included)
	holder.Attempts = []storage.Attempt{{For: "a rival"}}
	claim, _, err := store.Claim(t.Context(), 0)
	check(t, err)
	check(t, claim.Commit(t.Context(), []storage.Change{
		{Key: alice, Sender: storage.Sender{NextNonce: 4}, Finish: copies[:1], Put: append(copies[1:], holder)},
		// Bob has given back his only nonce.
		{Key: bob, Sender: storage.Sender{HadSlotless: true}, PutSlotless: slotless(10, 11, storage.Cancelled), FinishSlotless: slotless(11, 12, storage.Cancelled)},
		{
			Key: storage.GroupKey(1, "hot"), Sender: storage.Sender{HadSlotless: true},
			PutSlotless: append(slotless(20, 21, storage.Included), slotless(21, 22, storage.Sent)...), FinishSlotless: slotless(102, 701, storage.Succeeded),
		},
	}))
	withAttempts := func(c *Config) {
		c.Render = func(_ storage.Key, e *storage.Entry) client.Operation {
			if len(e.Attempts) > 0 {
				return client.Operation{ID: fmt.Sprint(e.ID, " with a rival's attempt")}
			}
			return client.Operation{ID: e.ID}
		}
	}
	store.left.Store(2 + 4 + 4 + 2) // alice's, bob's, finding the group's steps, and its first step
	l := w.open(withAttempts)
	w.stream(l, "a")
	check(t, l.Start(t.Context(), store))
	eventually(t, "the rebuild is interrupted", func() bool { return w.logged("the store is down") })
	l.Close()
	if pages := l.tail.look().last; pages != 5 {
		t.Fatalf("the log has %d pages, want three of live operations, bob's and one step", pages)
	}

	l = w.open(withAttempts)
	s := w.stream(l, "a")
	follow(l, s)
	check(t, l.Start(t.Context(), store.Storage))
	eventually(t, "the rebuild has ended", func() bool { return w.logged("have been rebuilt") })
	w.expect(s, slices.Concat([]string{"3", "10", "20", "11"}, ids(102, 701)))
}
