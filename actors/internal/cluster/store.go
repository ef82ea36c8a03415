package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	probeInterval = time.Second
	probeTimeout  = 2 * time.Second
	// asideAfter is how long a member lacks the store, while another has it, before it gives up its shards.
	asideAfter = 3 * time.Second
	// asideForClaims is how long it stays aside when the store answers and yet cannot be claimed.
	asideForClaims = 30 * time.Second
)

// ErrNewEpoch means that the store was found to have lost commits since a shard was claimed.
var ErrNewEpoch = errors.New("the store has lost commits, so its shards are loaded anew")

// CheckManifest refuses a store that a member of that cluster and level must not use. The
// cluster's id is empty for a store that only one cluster can reach.
func CheckManifest(m storage.Manifest, clusterID string, level int) error {
	switch {
	case clusterID != "" && m.Cluster != "" && m.Cluster != clusterID:
		return fmt.Errorf("the store belongs to another cluster, %s: join its members through [cluster] or nats.url, or use another store. "+
			"If none of them runs any more, set storage.cluster_id = %[1]q", m.Cluster)
	case !m.Restoring.IsZero():
		return errors.New("a restore into this store has not finished: run `dispatcher restore` again")
	}
	return checkLevel(m, level)
}

// Claimed is a shard that this member may serve.
type Claimed struct {
	Claim  storage.Claim
	Stored []storage.Live
	// Manifest was read after the claim.
	Manifest storage.Manifest
}

// Claim fences the shard's earlier owners and loads it. If the shard has fewer commits than were
// acknowledged, it records a rollback in the manifest and returns ErrNewEpoch.
func (m *Membership) Claim(ctx context.Context, shard int) (Claimed, error) {
	// This first read keeps a member that may not use the store from deposing one that may.
	// It also gives a store that has come back empty the manifest without which it cannot be claimed.
	if _, err := m.readManifest(ctx, time.Time{}); err != nil {
		return Claimed{}, fmt.Errorf("loading shard %d: %w", shard, err)
	}
	seen := m.highWater.seen()
	claim, stored, err := m.config.Storage.Claim(ctx, shard)
	if err != nil {
		return Claimed{}, fmt.Errorf("loading shard %d: %w", shard, err)
	}
	var lostIn time.Time
	if claim.Commits() < seen.Commits[shard] {
		lostIn = seen.Epoch
	}
	// Safety rests on this second read: the level may have risen since the first, and newer records be among those loaded.
	manifest, err := m.readManifest(ctx, lostIn)
	if err != nil {
		return Claimed{}, err
	}
	if !manifest.Epoch.Equal(seen.Epoch) {
		return Claimed{}, ErrNewEpoch
	}
	return Claimed{claim, stored, manifest}, nil
}

// Epoch is the latest epoch of the store that this member knows of.
func (m *Membership) Epoch() time.Time { return m.highWater.seen().Epoch }

// NoteCommits raises a shard's high-water mark. It must come before anything that those commits allow.
func (m *Membership) NoteCommits(epoch time.Time, shard int, commits uint64) error {
	return m.highWater.note(epoch, shard, commits)
}

// readManifest also records a rollback that the manifest itself shows, or that the caller has
// found in the epoch lostIn. The change is atomic, so a stale read cannot raise a false alarm.
func (m *Membership) readManifest(ctx context.Context, lostIn time.Time) (storage.Manifest, error) {
	seen := m.highWater.seen()
	marked := false
	manifest, err := m.config.Storage.Manifest(ctx, func(manifest *storage.Manifest) error {
		m.roster.noteStoreLevel(manifest.Level)
		if err := CheckManifest(*manifest, m.config.ClusterID, m.config.Level); err != nil {
			return err
		}
		if !manifest.Current() {
			return errors.New("the store has gone back to a copy of an earlier format: stop every member, run `dispatcher restore --in-place`, and start them")
		}
		if m.config.ClusterID != "" {
			manifest.Cluster = m.config.ClusterID
		}
		if marked = seen.contradicts(*manifest) || manifest.Epoch.Equal(lostIn); marked {
			manifest.MarkRolledBack(seen.Epoch)
		}
		return nil
	})
	if err != nil {
		return manifest, err
	}
	if marked {
		m.config.Logger.Error("the store is empty, damaged or older than it was left: acknowledged records are missing, and a retry could pay again. " +
			"Every configured sender is paused until it is resumed")
	}
	return manifest, m.highWater.adopt(manifest.Epoch, manifest.RolledBack)
}

// WatchStore reads the manifest every second until ctx ends. It raises the store's level when that is due,
// and has the member step aside while only it cannot use the store.
func (m *Membership) WatchStore(ctx context.Context, claimsFail func() bool) {
	var downSince, asideUntil time.Time
	for Pause(ctx, probeInterval, nil); ctx.Err() == nil; Pause(ctx, probeInterval, nil) {
		started := time.Now()
		manifest, err := m.probe(ctx)
		up := err == nil && !claimsFail()
		if up {
			downSince = time.Time{}
		} else if downSince.IsZero() {
			downSince = started
		}
		stepAside := !up && time.Since(downSince) >= asideAfter && m.roster.peerHasStorage(asideAfter)
		if stepAside && err == nil {
			asideUntil = time.Now().Add(asideForClaims)
		}
		m.roster.update(func(self *heartbeat) {
			if err == nil {
				self.StoreEpoch = manifest.Epoch
			}
			self.StorageUp = up
			switch {
			case self.Standing == serving && stepAside:
				m.config.Logger.Warn("this member gives up its shards, because only others can use the store", "error", err)
				self.Standing = aside
			case self.Standing == aside && up && time.Now().After(asideUntil):
				self.Standing = serving
			}
		})
	}
}

func (m *Membership) probe(ctx context.Context) (storage.Manifest, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	manifest, err := m.readManifest(ctx, time.Time{})
	if err != nil {
		return manifest, err
	}
	return manifest, m.raiseLevel(ctx)
}
