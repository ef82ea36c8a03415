package actors

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const maxListedWallets = 1000

// Statuses are answered with or without a claim, so that an outage of the store can be seen.

func (m *Member) describe(status sender.Status) Status {
	if shard := m.host.ShardOf(status.Key); m.host.Serving(shard) == nil {
		status.BlockedSince = m.host.UnservedSince(shard)
		status.Obstacle = sender.Obstacle{}
		status.Blocked = sender.BlockedByStorage
		status.BlockedDetail = ErrNoOwner.Error()
	}
	return Status{Status: status, Owner: m.config.Name}
}

func (m *Member) status(key storage.Key) ([]Status, error) {
	status, ok := m.view.Status(key)
	switch {
	case ok:
	case m.setup.Load().isConfigured(key):
		status = sender.Status{Key: key, HoldsKey: true}
	case m.host.Owned(m.host.ShardOf(key)) == nil:
		return nil, ErrNoOwner
	default:
		return nil, &book.Refusal{Code: book.UnknownSender, Message: fmt.Sprintf(
			"sender: %s has nothing stored, and is not configured on chain %d at its owner, member %q", key.Label(), key.Chain, m.config.Name)}
	}
	described := m.describe(status)
	record := m.view.Record(key)
	described.Pauses = record.Pauses
	described.Sources = record.Sources
	return []Status{described}, nil
}

func (m *Member) statuses(shards []int) (statuses []Status) {
	for _, status := range m.view.Statuses() {
		if slices.Contains(shards, m.host.ShardOf(status.Key)) {
			statuses = append(statuses, m.describe(status))
		}
	}
	for _, shard := range shards {
		for _, key := range m.setup.Load().configured[shard] {
			if _, loaded := m.view.Status(key); !loaded {
				statuses = append(statuses, m.describe(sender.Status{Key: key, HoldsKey: true}))
			}
		}
	}
	return statuses
}

func oldestFirst(statuses []Status, withWallets bool) (listed []Status) {
	slices.SortFunc(statuses, func(a, b Status) int {
		return cmp.Or(
			cmp.Compare(min(b.Backlog, 1), min(a.Backlog, 1)),
			a.PendingSince.Compare(b.PendingSince),
			cmp.Compare(a.Key.Chain, b.Key.Chain),
			a.Key.Address.Cmp(b.Key.Address),
			cmp.Compare(a.Key.Name, b.Key.Name),
		)
	})
	wallets := 0
	for _, status := range statuses {
		if status.IsWallet() {
			if !withWallets || status.Backlog == 0 || wallets == maxListedWallets {
				continue
			}
			wallets++
		}
		listed = append(listed, status)
	}
	return listed
}
