package actors

import (
	"cmp"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// Meter is told what a member commits. Its methods must not block.
type Meter interface {
	CountAttempt(chain uint64, kind string)
	CountInclusion(chain uint64, age time.Duration)
	CountOutcome(chain uint64, state string, age time.Duration)
	CountCommit(took time.Duration)
	CountFailedCommit()
}

// measure compares committed changes with the view, before they are applied to it.
func (m *Member) measure(changes []storage.Change) {
	meter := m.config.Meter
	if meter == nil {
		return
	}
	for _, change := range changes {
		for _, entry := range change.Put {
			if !entry.IsOperation() {
				continue
			}
			before, chain := cmp.Or(m.view.entry(change.Key, entry.Nonce), &storage.Entry{}), change.Key.Chain
			for _, attempt := range entry.Attempts[min(len(before.Attempts), len(entry.Attempts)):] {
				meter.CountAttempt(chain, string(attempt.Kind))
			}
			if entry.Receipt != nil && before.Receipt == nil {
				meter.CountInclusion(chain, time.Since(entry.CreatedAt))
			}
			if entry.State.Final() && !before.State.Final() {
				meter.CountOutcome(chain, string(entry.State), entry.FinalAt.Sub(entry.CreatedAt))
			}
		}
	}
}

// Owned tells for each shard whether the member holds its claim.
func (m *Member) Owned() []bool {
	owned := make([]bool, len(m.shards))
	for i, s := range m.shards {
		owned[i] = s.serving() != nil
	}
	return owned
}

// Retained returns the operations that count towards the store's limit, and that limit.
func (m *Member) Retained() (count, limit int) {
	return m.config.Storage.Retained() + m.view.operationCount(), m.config.MaxRetained
}
