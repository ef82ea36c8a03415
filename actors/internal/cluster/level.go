package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// Levels let a release be rolled out one member at a time. A feature that an older member would get wrong
// has a level. Each member announces the highest that it understands, and the manifest holds the store's.
//
// The laws:
//
//  1. A feature is used only once the store's level has reached the feature's.
//  2. A member below the store's level neither joins nor claims, and is no shard's home.
//  3. The store's level only rises.
//
// Silence is no fence: a frozen member sends no heartbeat, and may wake at any time. So safety does not
// rest on who is heard. Newer records are written only after the level has risen, and under a claim that
// has fenced the shard's earlier owners. Whoever claims later reads the manifest after its claim, sees the
// level, and lets go of what it has loaded.
//
// Heartbeats only choose a good moment to raise the level: one at which that locks out nobody who is expected back.

// levelSteadyFor is how long a cluster must have been able to rise before it does. When all members
// start together, that gives an older one the time to be heard.
const levelSteadyFor = time.Minute

// ErrBelowLevel means that the store has features in use which this member does not understand.
var ErrBelowLevel = errors.New("this dispatcher is too old for the store")

func checkLevel(manifest storage.Manifest, level int) error {
	if level < manifest.Level {
		return fmt.Errorf("%w, which is at feature level %d while it has level %d: run the newer release that raised it", ErrBelowLevel, manifest.Level, level)
	}
	return nil
}

// StoreLevel is the store's level as this member last read it.
func (m *Membership) StoreLevel() int { return m.Layout().storeLevel }

// BelowLevel reports whether the store's level has risen past this member's.
func (m *Membership) BelowLevel() bool { return m.config.Level < m.StoreLevel() }

// raiseLevel raises the store's level to the one that all members have. A member that runs alone waits for nobody.
func (m *Membership) raiseLevel(ctx context.Context) error {
	level := m.config.Level
	if m.config.Clustered {
		level = m.roster.steadyLevel()
	}
	if level <= m.StoreLevel() {
		return nil
	}
	manifest, err := m.config.Storage.Manifest(ctx, func(manifest *storage.Manifest) error {
		manifest.Level = max(manifest.Level, level)
		return nil
	})
	if err != nil {
		return fmt.Errorf("raising the store's feature level: %w", err)
	}
	m.roster.noteStoreLevel(manifest.Level)
	m.config.Logger.Info("the store's feature level has risen, and older releases can no longer use it", "feature_level", manifest.Level)
	return nil
}

// commonLevel is the lowest level among the members, with those that have stopped or fallen silent lately.
// It is 0 while some shard has no owner that is heard, since an unknown member may then hold it. It needs r.mu.
func (r *roster) commonLevel(members []*heartbeat, places []Place) int {
	if slices.ContainsFunc(places, func(p Place) bool { return p.Token == 0 }) {
		return 0
	}
	level := r.self.Level
	for _, member := range members {
		level = min(level, member.Level)
	}
	for _, member := range r.absent {
		level = min(level, member.level)
	}
	return level
}

// noteCommonLevel needs r.mu.
func (r *roster) noteCommonLevel(level int) {
	if level != r.common {
		r.common = level
		r.commonSince = time.Now()
	}
}

// steadyLevel is the common level if that has stood for long enough, and otherwise 0.
func (r *roster) steadyLevel() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.commonSince) < levelSteadyFor {
		return 0
	}
	return r.common
}

// noteStoreLevel also takes a lower level than before: a store that has gone back admits older members again.
func (r *roster) noteStoreLevel(level int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if level != r.storeLevel {
		r.storeLevel = level
		r.replan()
	}
}
