// Package metrics holds the dispatcher's Prometheus collectors.
package metrics

import (
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// wallets is the sender label under which all wallet addresses of a chain are folded,
// so that anonymous clients cannot add series.
const wallets = "wallets"

// reasons are all given a series, so that a query sees 0 rather than nothing.
var reasons = []string{
	"insufficient_funds", "fee_ceiling", "signer", "provider", "storage", "payer_funds",
	"throttled", "foreign_pending", "nonce_gap", "nonce_unexplained", "paused",
}

// Sender is one configured sender, or one wallet, at the time of a scrape.
type Sender struct {
	Chain   uint64
	Address string
	Wallet  bool
	Backlog int
	// FirstUnresolvedNonce is the next nonce when there is no backlog.
	FirstUnresolvedNonce uint64
	// PendingSince and UnfinalizedSince are zero when nothing waits.
	PendingSince     time.Time
	UnfinalizedSince time.Time
	// Blocked is a reason, or empty.
	Blocked string
	// BlockingID and BlockingHash hold the first unresolved nonce. Either may be empty.
	BlockingID, BlockingHash string
	OutsideNonces            uint64
	// UnknownNonces counts those that pause the sender.
	UnknownNonces uint64
	// Balance and Needed are nil when they are not known.
	Balance, Needed *big.Int
	Waiting         Waiting
	TopUp           TopUp
}

// Metrics is a prometheus.Collector.
type Metrics struct {
	chains   []uint64
	snapshot func() Snapshot
	activity
}

func senderGauge(name, help string, labels ...string) *prometheus.Desc {
	return describe(name, help, append([]string{"chain", "sender"}, labels...)...)
}

var (
	pendingAge     = senderGauge("oldest_pending_age_seconds", "Age of the first transaction that is not included, or 0.")
	unfinalizedAge = senderGauge("oldest_unfinalized_age_seconds", "Age of the first transaction that is not final, or 0.")
	unresolved     = senderGauge("first_unresolved_nonce", "Lowest nonce that is not included, or the next nonce when there is no backlog.")
	backlog        = senderGauge("backlog", "Transactions that are not included.")
	blocked        = senderGauge("blocked", "1 while the sender cannot move for this reason. For wallets, how many cannot.", "reason")
	blocking       = senderGauge("blocking_operation", "1 for the operation that holds the first unresolved nonce, only while the sender is blocked.", "id", "hash")
	outside        = senderGauge("outside_nonces_total", "Nonces that another user of the sender's key has taken.")
	balance        = senderGauge("balance_wei", "The sender's balance when it was last read.")
	needed         = senderGauge("needed_wei", "The coin that the sender's whole backlog can cost at the going price.")
	unknown        = senderGauge("unknown_nonces", "Nonces that the chain shows in use and the store does not know, while they pause the sender.")
	senderWaiting  = describeWaiting(senderGauge)
)

// New returns a collector that takes a snapshot at each scrape.
func New(chains []uint64, snapshot func() Snapshot) *Metrics {
	return &Metrics{chains: chains, snapshot: snapshot, activity: newActivity(chains)}
}

func chainLabel(chain uint64) string { return strconv.FormatUint(chain, 10) }

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range slices.Concat(senderWaiting.descs(), groupWaiting.descs(), []*prometheus.Desc{
		pendingAge, unfinalizedAge, unresolved, backlog, blocked, blocking, outside, balance, needed, unknown,
		providerUp, mirrorLag, payerBalance, payerBudget, poolWallets, shardOwned, members, differing, retained, maxRetained,
		streamLag, webhookLag, webhookRetrying, webhookPosts, groupMember, groupUsable, groupBlocked, groupLost, topUpAmount, topUpFailing,
	}) {
		descs <- desc
	}
	for _, collector := range m.collectors() {
		collector.Describe(descs)
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	snapshot := m.snapshot()
	snapshot.emitProcess(out)
	snapshot.emitReaders(out)
	for _, group := range snapshot.Groups {
		group.emit(out)
	}
	folded := map[uint64]*series{}
	for _, chain := range m.chains {
		folded[chain] = newSeries(chain, wallets)
	}
	for _, sender := range snapshot.Senders {
		if sender.Wallet {
			if all := folded[sender.Chain]; all != nil {
				all.add(sender)
			}
			continue
		}
		sender.emit(out)
	}
	for _, all := range folded {
		all.emit(out)
		out <- gauge(poolWallets, float64(all.active), all.chain)
	}
	for _, collector := range m.collectors() {
		collector.Collect(out)
	}
}

func (s Sender) emit(out chan<- prometheus.Metric) {
	own := newSeries(s.Chain, s.Address)
	own.add(s)
	own.emit(out)
	out <- own.gauge(unresolved, float64(s.FirstUnresolvedNonce))
	out <- prometheus.MustNewConstMetric(outside, prometheus.CounterValue, float64(s.OutsideNonces), own.chain, own.sender)
	// A series for every operation that is briefly first would swamp Prometheus.
	if s.Blocked != "" && s.Backlog > 0 {
		out <- own.gauge(blocking, 1, s.BlockingID, s.BlockingHash)
	}
	out <- own.gauge(unknown, float64(s.UnknownNonces))
	for desc, amount := range map[*prometheus.Desc]*big.Int{balance: s.Balance, needed: s.Needed} {
		if amount != nil {
			wei, _ := amount.Float64()
			out <- own.gauge(desc, wei)
		}
	}
	senderWaiting.emit(out, s.Waiting, own.chain, own.sender)
	s.TopUp.emit(out, own)
}

// series holds the gauges that still mean something when senders are added together.
type series struct {
	chain, sender              string
	backlog, active            int
	pendingAge, unfinalizedAge time.Duration
	blocked                    map[string]int
}

func newSeries(chain uint64, sender string) *series {
	return &series{chain: chainLabel(chain), sender: sender, blocked: map[string]int{}}
}

func (s *series) add(sender Sender) {
	s.backlog, s.active = s.backlog+sender.Backlog, s.active+min(sender.Backlog, 1)
	s.pendingAge = max(s.pendingAge, age(sender.PendingSince))
	s.unfinalizedAge = max(s.unfinalizedAge, age(sender.UnfinalizedSince))
	s.blocked[sender.Blocked]++
}

func age(since time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return time.Since(since)
}

func (s *series) gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return gauge(desc, value, append([]string{s.chain, s.sender}, labels...)...)
}

func (s *series) emit(out chan<- prometheus.Metric) {
	out <- s.gauge(backlog, float64(s.backlog))
	out <- s.gauge(pendingAge, s.pendingAge.Seconds())
	out <- s.gauge(unfinalizedAge, s.unfinalizedAge.Seconds())
	for _, reason := range reasons {
		out <- s.gauge(blocked, float64(s.blocked[reason]), reason)
	}
}
