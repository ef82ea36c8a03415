package daemon

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/metrics"
)

// snapshot returns the member and its chains as the collector takes them.
func snapshot(member *actors.Member, directory *access.Directory, chains []chain.Health) metrics.Snapshot {
	s := metrics.Snapshot{Owned: member.Owned()}
	s.Retained, s.MaxRetained = member.Retained()
	for _, status := range member.Statuses() {
		switch {
		case !status.IsGroup():
			s.Senders = append(s.Senders, senderMetrics(status))
		// A group that has left the configuration would show as blocked for good, so it goes with its last open operation.
		case !status.IsWallet() || status.Lost > 0:
			s.Groups = append(s.Groups, groupMetrics(status, directory.Members(status.Key)))
		}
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
		Waiting: waitingMetrics(s),
	}
	if topUp := s.TopUp; topUp.Funder != (common.Address{}) {
		sender.TopUp = metrics.TopUp{Funder: topUp.Funder.Hex(), Amount: topUp.Amount, FailingSince: topUp.FaultSince}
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

func groupMetrics(s actors.Status, members []common.Address) metrics.Group {
	group := metrics.Group{Chain: s.Key.Chain, Name: s.Key.Name, Usable: s.Usable, Blocked: string(s.Blocked), Lost: s.Lost, Waiting: waitingMetrics(s)}
	for _, member := range members {
		group.Members = append(group.Members, member.Hex())
	}
	return group
}

func waitingMetrics(s actors.Status) metrics.Waiting {
	return metrics.Waiting{Count: s.Waiting.Count, Since: s.Waiting.Since, Held: s.Waiting.Held, HeldSince: s.Waiting.HeldSince}
}
