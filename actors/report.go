package actors

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// Meter is told what a member commits. Its methods must not block.
type Meter interface {
	CountAttempt(chain uint64, kind string)
	CountInclusion(chain uint64, age time.Duration)
	CountOutcome(chain uint64, state string, age time.Duration)
	CountSlotlessOutcome(chain uint64, state string)
	CountCommit(took time.Duration)
	CountFailedCommit()
}

// report compares committed changes with the view, before they are applied to it.
func (m *Member) report(changes []storage.Change) {
	for _, change := range changes {
		for _, entry := range change.Put {
			if !entry.IsOperation() {
				continue
			}
			before := cmp.Or(m.view.Entry(change.Key, entry.Nonce), &storage.Entry{})
			if m.config.Meter != nil {
				count(m.config.Meter, change.Key.Chain, before, entry)
			}
			m.logChange(change.Key, before, entry)
		}
		for _, operation := range change.PutSlotless {
			// A member counts the operations of a group that have reached it.
			if operation.Slotless.State.Final() && operation.Assignment == nil {
				m.reportEnd(change.Key, operation.AsEntry())
			}
		}
	}
}

// reportEnd is for an operation that is final without a slot.
func (m *Member) reportEnd(key storage.Key, entry *storage.Entry) {
	if before, _ := m.view.Operation(key, entry.ID, StageReserved.reachedBy); before != nil && before.State.Final() {
		return
	}
	if m.config.Meter != nil {
		m.config.Meter.CountSlotlessOutcome(key.Chain, string(entry.State))
	}
	if entry.Message != nil {
		return // one line for each would flood the log of a key that signs orders
	}
	m.config.Logger.Info("an operation has changed", "chain", key.Chain, "sender", strings.ToLower(key.Label()), "id", entry.ID, "state", entry.State)
}

func count(meter Meter, chain uint64, before, after *storage.Entry) {
	for _, attempt := range after.Attempts[min(len(before.Attempts), len(after.Attempts)):] {
		meter.CountAttempt(chain, string(attempt.Kind))
	}
	if after.Receipt != nil && before.Receipt == nil {
		meter.CountInclusion(chain, time.Since(after.NonceSince()))
	}
	if after.State.Final() && !before.State.Final() {
		meter.CountOutcome(chain, string(after.State), after.FinalAt.Sub(after.NonceSince()))
	}
}

// logChange keeps the usual course of an operation at the debug level.
func (m *Member) logChange(key storage.Key, before, after *storage.Entry) {
	signed := len(after.Attempts) > len(before.Attempts)
	replaced := signed && len(after.Attempts) > 1
	reorged := before.Receipt != nil && after.Receipt == nil
	failed := after.State.Final() && after.State != storage.Succeeded
	level := slog.LevelDebug
	if replaced || reorged || failed {
		level = slog.LevelInfo
	}
	if (after.State == before.State && !signed) || !m.config.Logger.Enabled(context.Background(), level) {
		return
	}
	log := m.config.Logger.With("chain", key.Chain, "sender", key.Address, "id", after.ID, "nonce", after.Nonce, "state", after.State)
	if signed {
		attempt := after.Attempts[len(after.Attempts)-1]
		log = log.With("attempt", attempt.Kind, "hash", attempt.Hash)
	}
	log.Log(context.Background(), level, "an operation has changed")
}

// Owned tells for each shard whether the member holds its claim.
func (m *Member) Owned() []bool {
	owned := make([]bool, m.host.Shards())
	for shard := range owned {
		owned[shard] = m.host.Serving(shard) != nil
	}
	return owned
}

// Retained returns the operations that count towards the store's limit, and that limit.
func (m *Member) Retained() (count, limit int) {
	return m.config.Storage.Retained() + m.view.OperationCount(), m.config.MaxRetained
}
