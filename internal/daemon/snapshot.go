package daemon

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/metrics"
)

// snapshot returns the member and its chains as the collector takes them.
func snapshot(member *actors.Member, chains []chain.Health) metrics.Snapshot {
	s := metrics.Snapshot{Owned: member.Owned()}
	s.Retained, s.MaxRetained = member.Retained()
	for _, status := range member.Statuses() {
		s.Senders = append(s.Senders, senderMetrics(status))
	}
	for _, health := range chains {
		s.Chains = append(s.Chains, metrics.Chain{
			ID: health.ID, Providers: namedProviders(health), MirrorAt: health.MirrorAt, PayerBalance: health.PayerBalance, PayerBudgetUsed: member.PayerBudgetUsed(health.ID),
		})
	}
	for _, m := range member.Router().Members() {
		if m.State != "silent" {
			s.Members++
		}
		s.Differing += min(len(m.Differs), 1)
	}
	return s
}

// namedProviders numbers the providers that share a host, since one repeated series fails the whole scrape.
func namedProviders(health chain.Health) (named []metrics.Provider) {
	seen := map[string]int{}
	for _, p := range health.Providers {
		if seen[p.Name]++; seen[p.Name] > 1 {
			p.Name = fmt.Sprintf("%s #%d", p.Name, seen[p.Name])
		}
		named = append(named, metrics.Provider(p))
	}
	return named
}

func senderMetrics(s actors.Status) metrics.Sender {
	sender := metrics.Sender{
		Chain: s.Key.Chain, Wallet: s.IsWallet(), Backlog: s.Backlog, FirstUnresolvedNonce: s.FirstUnresolved,
		PendingSince: s.PendingSince, UnfinalizedSince: s.UnfinalizedSince, Blocked: string(s.Blocked), Balance: s.Balance,
		BlockingID: s.BlockingID, OutsideNonces: s.OutsideNonces, UnknownNonces: s.UnknownBelow - s.UnknownFrom, Needed: s.Needed,
	}
	if s.BlockingHash != (common.Hash{}) {
		sender.BlockingHash = s.BlockingHash.Hex()
	}
	if !sender.Wallet {
		sender.Address = s.Key.Address.Hex()
	}
	if s.Backlog == 0 {
		sender.FirstUnresolvedNonce = s.NextNonce
	}
	return sender
}
