package actors

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// AttemptNoter takes an operation's signed transaction. It must not block.
type AttemptNoter func(key storage.Key, hash common.Hash, raw []byte)

// OnAttempt has each attempt of an operation noted that this member stores from now on.
func (m *Member) OnAttempt(note AttemptNoter) { m.onAttempt.Store(&note) }

// announceAttempts takes changes that are committed, and not yet in the view.
func (m *Member) announceAttempts(changes []storage.Change) {
	note := m.onAttempt.Load()
	if note == nil {
		return
	}
	for _, change := range changes {
		for _, entry := range change.Put {
			if !entry.IsOperation() || entry.State != storage.Sent {
				continue
			}
			for _, attempt := range entry.Attempts {
				if _, known := m.view.Holder(change.Key.Chain, attempt.Hash); !known && attempt.Raw != nil {
					(*note)(change.Key, attempt.Hash, attempt.Raw)
				}
			}
		}
	}
}
