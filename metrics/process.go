package metrics

import (
	"math/big"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Snapshot is a process at the time of a scrape.
type Snapshot struct {
	Senders []Sender
	Groups  []Group
	Chains  []Chain
	// Owned has an element for every shard.
	Owned []bool
	// Members counts those that are heard, this one included, and Differing those whose configuration departs from most.
	Members, Differing    int
	Retained, MaxRetained int

	Streams  []Stream
	Webhooks []Webhook
	Posts    []Posts
}

// Chain is the way to one chain.
type Chain struct {
	ID        uint64
	Providers []Provider
	// MirrorAt is the end of the newest block of Hedera's mirror. It is zero elsewhere, and PayerBalance nil.
	MirrorAt     time.Time
	PayerBalance *big.Int
	// PayerBudgetUsed is for the fullest of this member's shares, from 0 to 1.
	PayerBudgetUsed float64
}

// Provider is a JSON-RPC provider, a mirror or a consensus node. Its name is unique on its chain, and holds no secret.
type Provider struct {
	Name string
	Up   bool
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("dispatcher_"+name, help, labels, nil)
}

var (
	providerUp   = describe("provider_up", "1 while a provider, mirror or consensus node answers and keeps up.", "chain", "provider")
	mirrorLag    = describe("mirror_lag_seconds", "Age of the newest block of Hedera's mirror.", "chain")
	payerBalance = describe("payer_balance_wei", "The balance of Hedera's payer when it was last read.", "chain")
	payerBudget  = describe("payer_budget_used_ratio", "How much wallets have spent of the fullest share of the payer's budget on this member.", "chain")
	poolWallets  = describe("pool_wallets", "Wallets that have a transaction in the pool.", "chain")
	shardOwned   = describe("shard_owned", "1 while this member holds the shard's claim.", "shard")
	members      = describe("members", "Members that this one hears, itself included.")
	differing    = describe("members_differing", "Members whose configuration departs from that of most.")
	retained     = describe("retained_operations", "Operations in the store, as they count towards the limit.")
	maxRetained  = describe("max_retained_operations", "The limit at which new ids are refused.")
)

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (s Snapshot) emitProcess(out chan<- prometheus.Metric) {
	for _, c := range s.Chains {
		chain := chainLabel(c.ID)
		for _, p := range c.Providers {
			out <- gauge(providerUp, oneIf(p.Up), chain, p.Name)
		}
		if !c.MirrorAt.IsZero() {
			out <- gauge(mirrorLag, max(0, age(c.MirrorAt).Seconds()), chain)
		}
		if c.PayerBalance != nil {
			wei, _ := c.PayerBalance.Float64()
			out <- gauge(payerBalance, wei, chain)
			out <- gauge(payerBudget, c.PayerBudgetUsed, chain)
		}
	}
	for shard, owned := range s.Owned {
		out <- gauge(shardOwned, oneIf(owned), strconv.Itoa(shard))
	}
	out <- gauge(members, float64(s.Members))
	out <- gauge(differing, float64(s.Differing))
	out <- gauge(retained, float64(s.Retained))
	out <- gauge(maxRetained, float64(s.MaxRetained))
}
