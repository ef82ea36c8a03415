package actors

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

// claimPatience is how long the store may be silent. A claim that a dead connection swallows is
// given up early, and a slow server gets longer on later tries.
var claimPatience = retry.Schedule{First: 15 * time.Second, Longest: 2 * time.Minute}

// lostSendsSurface is how long after a rollback the chain is taken to show what was sent before it.
const lostSendsSurface = time.Hour

// claim fences the shard's earlier owners, and loads it for a tenure that lasts as long as ctx.
func (s *shard) claim(ctx context.Context, end context.CancelCauseFunc) (t *tenure, err error) {
	err = storage.Patiently(ctx, claimPatience.After(s.failures+1), func(claiming context.Context) error {
		t, err = s.load(ctx, claiming, end)
		return err
	})
	return t, err
}

// load does the work of claim. Its calls of the store end with claiming.
func (s *shard) load(ctx, claiming context.Context, end context.CancelCauseFunc) (*tenure, error) {
	m := s.member
	seen := m.witness.seen()
	claim, senders, err := m.config.Storage.Claim(claiming, s.number)
	if err != nil {
		// A store that has come back empty may need its manifest before it can be claimed.
		_, _ = m.readManifest(claiming, time.Time{})
		return nil, fmt.Errorf("loading shard %d: %w", s.number, err)
	}
	var lostIn time.Time
	if claim.Commits() < seen.Commits[s.number] {
		lostIn = seen.Epoch
	}
	manifest, err := m.readManifest(claiming, lostIn)
	if err != nil {
		return nil, err
	}
	if !manifest.Epoch.Equal(seen.Epoch) {
		return nil, errNewEpoch
	}
	if rewriter, ok := claim.(Rewriter); ok {
		if err := rewriter.Rewrite(claiming); err != nil {
			return nil, err
		}
	}
	t := newTenure(ctx, end, s, claim, manifest.Epoch, senders)
	if err := t.checkChains(); err != nil {
		return nil, err
	}
	t.openPurses()
	t.addConfigured()
	var changes []storage.Change
	for i := range t.loaded {
		if change, needed := s.prepare(t.setup, &t.loaded[i], manifest); needed {
			changes = append(changes, change)
		}
	}
	if len(changes) == 0 {
		return t, m.witness.note(t.epoch, s.number, claim.Commits())
	}
	return t, t.commit(claiming, changes)
}

// checkChains lets a member of a cluster lack a chain, as it may during a roll-out.
func (t *tenure) checkChains() error {
	for _, live := range t.loaded {
		if !t.member.config.Clustered && t.setup.chains[live.Key.Chain] == nil && slices.ContainsFunc(live.Entries, (*storage.Entry).IsOperation) {
			return fmt.Errorf("%s has unfinished operations on chain %d, which is not configured: put that chain back until they are final",
				live.Key.Address, live.Key.Chain)
		}
	}
	return nil
}

// addConfigured adds the shard's configured senders that have nothing stored.
func (t *tenure) addConfigured() {
	stored := map[storage.Key]bool{}
	for _, live := range t.loaded {
		stored[live.Key] = true
	}
	for _, key := range t.setup.configured[t.shard] {
		if !stored[key] {
			t.loaded = append(t.loaded, storage.Live{Key: key})
		}
	}
}

// prepare makes the changes to a sender that must be stored before it is served.
func (s *shard) prepare(setup *setup, live *storage.Live, manifest storage.Manifest) (change storage.Change, needed bool) {
	config, record := s.member.config, &live.Sender
	if manifest.RolledBack && setup.holdsKey(live.Key) && !record.Rollback.Epoch.Equal(manifest.Epoch) {
		// A sender with no record may be new, or wholly lost. If it has paid anything, the chain soon shows nonces that pause it.
		shared := setup.chains[live.Key.Chain].Terms[live.Key.Address].SharedKey
		harmless := record.IsZero() && !shared && time.Since(manifest.Epoch) > lostSendsSurface
		record.Rollback = storage.Rollback{Epoch: manifest.Epoch, KnownBelow: record.NextNonce, Resumed: harmless}
		record.Paused, needed = record.Paused || !harmless, true
	}
	change = storage.Change{Key: live.Key, Sender: *record}
	if config.ClearPool && !s.loadedOnce {
		live.Entries = slices.DeleteFunc(live.Entries, func(entry *storage.Entry) bool {
			if !entry.IsOperation() {
				change.Delete = append(change.Delete, entry.Nonce)
			}
			return !entry.IsOperation()
		})
	}
	return change, needed || len(change.Delete) > 0
}
