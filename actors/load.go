package actors

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/actors/internal/cluster"
	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// lostSendsSurface is how long after a rollback the chain is taken to show what was sent before it.
const lostSendsSurface = time.Hour

// loader implements host.Loader.
type loader struct{ *Member }

// Load returns a shard's senders, and what must be stored before they are served.
func (l loader) Load(ctx context.Context, ownership *host.Ownership, claimed cluster.Claimed) (host.Contents, []storage.Change, error) {
	if rewriter, ok := claimed.Claim.(Rewriter); ok {
		if err := rewriter.Rewrite(ctx); err != nil {
			return nil, nil, err
		}
	}
	s := &shardSenders{member: l.Member, ownership: ownership, setup: l.setup.Load(), shares: map[uint64]PayerShare{}}
	s.actors = host.NewActors[sender.Event, sender.Effects](ownership, s)
	s.groups = host.NewActors[group.Event, group.Effects](ownership, groupFactory{s})
	s.openShares(claimed.Stored)
	s.loaded = slices.DeleteFunc(claimed.Stored, func(live storage.Live) bool { return live.Key.Kind == storage.KindPayer })
	if err := s.checkChains(); err != nil {
		return nil, nil, err
	}
	s.addConfigured()
	var changes []storage.Change
	for i := range s.loaded {
		live := &s.loaded[i]
		marked := s.markRollback(live, claimed.Manifest)
		cleared := s.clearPool(live)
		if marked || len(cleared) > 0 {
			changes = append(changes, storage.Change{Key: live.Key, Sender: live.Sender, Delete: cleared})
		}
	}
	return s, changes, nil
}

// Forget drops the shard's senders from the view.
func (l loader) Forget(shard int) { l.replaceInView(shard, nil) }

func (m *Member) replaceInView(shard int, loaded []storage.Live) {
	m.view.Replace(func(key storage.Key) bool { return m.host.ShardOf(key) == shard }, loaded)
}

// openShares opens this shard's share of each Payer's budget. That of another shard count, after a restore, is ignored.
func (s *shardSenders) openShares(stored []storage.Live) {
	for id, chain := range s.setup.chains {
		if chain.Payer == nil {
			continue
		}
		share := storage.Live{Key: storage.PayerKey(id, s.ownership.Shard())}
		if i := slices.IndexFunc(stored, func(live storage.Live) bool { return live.Key == share.Key }); i >= 0 {
			share = stored[i]
		}
		s.shares[id] = chain.Payer.Open(share, s.member.host.Shards(), func() error { return s.ownership.Confirm(0) })
	}
}

// checkChains lets a member of a cluster lack a chain, as it may during a roll-out.
func (s *shardSenders) checkChains() error {
	for _, live := range s.loaded {
		if !s.member.config.Clustered && s.setup.chains[live.Key.Chain] == nil && (len(live.Slotless) > 0 || slices.ContainsFunc(live.Entries, (*storage.Entry).IsOperation)) {
			return fmt.Errorf("%s has unfinished operations on chain %d, which is not configured: put that chain back until they are final",
				live.Key.Label(), live.Key.Chain)
		}
	}
	return nil
}

// addConfigured adds the shard's configured senders and groups that have nothing stored.
func (s *shardSenders) addConfigured() {
	stored := map[storage.Key]bool{}
	for _, live := range s.loaded {
		stored[live.Key] = true
	}
	for _, key := range s.setup.configured[s.ownership.Shard()] {
		if !stored[key] {
			s.loaded = append(s.loaded, storage.Live{Key: key})
		}
	}
}

// markRollback pauses a configured sender or group once for each loss of commits, and reports whether its record has changed.
func (s *shardSenders) markRollback(live *storage.Live, manifest storage.Manifest) bool {
	record := &live.Sender
	if !manifest.RolledBack || !s.setup.isConfigured(live.Key) || record.Rollback.Epoch.Equal(manifest.Epoch) {
		return false
	}
	// A sender with no record may be new, or wholly lost. If it has paid anything, the chain soon shows nonces that pause it.
	shared := s.setup.chains[live.Key.Chain].Terms[live.Key.Address].SharedKey
	harmless := record.IsZero() && !shared && time.Since(manifest.Epoch) > lostSendsSurface
	record.Rollback = storage.Rollback{Epoch: manifest.Epoch, KnownBelow: record.NextNonce, Resumed: harmless}
	record.Paused = record.Paused || !harmless
	return true
}

// clearPool applies Config.ClearPool at a shard's first load, and returns the nonces that it has dropped.
func (s *shardSenders) clearPool(live *storage.Live) (cleared []uint64) {
	if !s.member.config.ClearPool || s.member.loadedOnce[s.ownership.Shard()].Load() {
		return nil
	}
	live.Entries = slices.DeleteFunc(live.Entries, func(entry *storage.Entry) bool {
		if !entry.IsOperation() {
			cleared = append(cleared, entry.Nonce)
		}
		return !entry.IsOperation()
	})
	return cleared
}
