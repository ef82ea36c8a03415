package expiry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/live"
)

// noteLearned lets expiry go on in that epoch, unless a sender has taken a generation that its group does not know.
// Senders are read first, so a group that is only busy never seems to be behind.
func noteLearned(ctx context.Context, store Store, epoch time.Time) error {
	taken, takers := map[storage.Key]uint64{}, map[storage.Key]storage.Key{}
	for shard := range store.Shards() {
		senders, err := store.Load(ctx, shard)
		if err != nil {
			return err
		}
		storage.Progress(ctx)
		for _, sender := range senders {
			for _, source := range sender.Sender.Sources {
				if group := storage.GroupKey(sender.Key.Chain, source.Name); source.Taken > taken[group] {
					taken[group] = source.Taken
					takers[group] = sender.Key
				}
			}
		}
	}
	groups, err := live.Pick(ctx, slices.Collect(maps.Keys(taken)), store.Shards(), store.Load)
	if err != nil {
		return err
	}
	for group, generation := range taken {
		if groups[group].Sender.Generation < generation {
			return fmt.Errorf("nothing expires until group %q of chain %d has learned its ids from %s: if this lasts, configure the group with that member",
				group.Name, group.Chain, takers[group].Label())
		}
	}
	_, err = store.Manifest(ctx, func(m *storage.Manifest) error {
		if m.Epoch.Equal(epoch) {
			m.Learned = epoch
		}
		return nil
	})
	return err
}
