package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	// meetingRounds outlast a peer's probe that times out.
	meetingRounds = 10
)

var errNewEpoch = errors.New("the store has lost commits, so its shards are loaded anew")

// CheckManifest refuses a store that a member of that cluster must not use. The cluster is
// empty for a store that only one cluster can reach.
func CheckManifest(m storage.Manifest, cluster string) error {
	switch {
	case cluster != "" && m.Cluster != "" && m.Cluster != cluster:
		return fmt.Errorf("the store belongs to another cluster, %s: join its members through [cluster] or nats.url, or use another store. "+
			"If none of them runs any more, set storage.cluster_id = %[1]q", m.Cluster)
	case !m.Restoring.IsZero():
		return errors.New("a restore into this store has not finished: run `dispatcher restore` again")
	}
	return nil
}

// readManifest also records a rollback that the manifest itself shows, or that the caller has
// found in the epoch lostIn. The change is atomic, so a stale read cannot raise a false alarm.
func (m *Member) readManifest(ctx context.Context, lostIn time.Time) (storage.Manifest, error) {
	seen, marked := m.witness.seen(), false
	manifest, err := m.config.Storage.Manifest(ctx, func(manifest *storage.Manifest) error {
		if err := CheckManifest(*manifest, m.config.Cluster); err != nil {
			return err
		}
		if !manifest.Current() {
			return errors.New("the store has gone back to a copy of an earlier format: stop every member, run `dispatcher restore --in-place`, and start them")
		}
		if m.config.Cluster != "" {
			manifest.Cluster = m.config.Cluster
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
	return manifest, m.witness.adopt(manifest.Epoch, manifest.RolledBack)
}

// join makes the member one that takes shards.
func (m *Member) join(ctx context.Context) error {
	if m.config.Clustered {
		if err := m.meetPeers(ctx); err != nil {
			return err
		}
	}
	// The peers' epoch is needed to judge the manifest, and their counts need the manifest's epoch.
	m.roster.hearAgain()
	manifest, err := m.readManifest(ctx, time.Time{})
	if err != nil {
		return err
	}
	m.roster.hearAgain()
	m.roster.update(func(self *heartbeat) { self.Standing, self.StoreEpoch = serving, manifest.Epoch })
	return nil
}

// meetPeers refuses a store that is not theirs, since it would not know their ids. On a shared
// store, epochs differ only until each member has read it again.
func (m *Member) meetPeers(ctx context.Context) error {
	for round := 1; ; round++ {
		manifest, err := m.config.Storage.Manifest(ctx, nil)
		if err != nil {
			return err
		}
		m.roster.update(func(self *heartbeat) { self.StoreEpoch = manifest.Epoch })
		if err := m.roster.listen(ctx); err != nil {
			return err
		}
		switch peer := m.roster.seniorOnAnotherStore(); {
		case peer == "":
			return nil
		case round == meetingRounds:
			return fmt.Errorf("member %q uses another store: give every member the same storage.backend, and a storage.url of the same server and database", peer)
		}
	}
}

// watchStorage lets the member step aside while only it cannot use the store.
func (m *Member) watchStorage(ctx context.Context) {
	var downSince, asideUntil time.Time
	for pause(ctx, probeInterval, nil); ctx.Err() == nil; pause(ctx, probeInterval, nil) {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		started := time.Now()
		manifest, err := m.readManifest(probe, time.Time{})
		cancel()
		up := err == nil && !slices.ContainsFunc(m.shards, func(s *shard) bool { return s.failing.Load() })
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
			switch self.StorageUp = up; {
			case self.Standing == serving && stepAside:
				m.config.Logger.Warn("this member gives up its shards, because only others can use the store", "error", err)
				self.Standing = aside
			case self.Standing == aside && up && time.Now().After(asideUntil):
				self.Standing = serving
			}
		})
	}
}

// pause waits for the time to pass, for ctx to end, or for the channel to close.
func pause(ctx context.Context, d time.Duration, closed <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-closed:
	}
}
