package sender

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

// outcomeOf is what a receipt proves of a transaction with that intent.
func outcomeOf(intent storage.Intent, receipt *storage.Receipt) storage.State {
	if receipt.Status != 1 {
		return storage.Reverted
	}
	_, paysTokens := tokenPayment(intent)
	if paysTokens && !slices.ContainsFunc(receipt.Logs, func(log storage.Log) bool {
		return log.Address == *intent.To && len(log.Topics) > 0 && log.Topics[0] == erc20.TransferTopic
	}) {
		return storage.NoTransfer
	}
	return storage.Succeeded
}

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
