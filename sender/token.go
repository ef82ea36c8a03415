package sender

import (
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// awaitsReplay holds back the receipt of a token's transfer that logged nothing, until a replay has shown
// what it returned. That cannot wait for a retry, since nodes keep the state of few blocks.
func (m *Machine) awaitsReplay(s *slot, inclusion Inclusion) bool {
	receipt := inclusion.Receipt
	if inclusion.Replayed || !s.IsOperation() || len(receipt.Logs) > 0 || receipt.LogsTruncated || s.outcome(receipt) != storage.NoTransfer {
		return false
	}
	if s.searchAt = (time.Time{}); m.now.Sub(s.replayedAt) >= searchGrace {
		s.replayedAt = m.now
		m.effects.Replay = append(m.effects.Replay, Replay{Intent: s.Intent, Inclusion: inclusion})
	}
	return true
}
