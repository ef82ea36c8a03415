// Package metrics holds the dispatcher's Prometheus collectors.
package metrics

import (
	"math/big"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// wallets is the sender label under which all wallet addresses of a chain are folded,
// so that strangers cannot add series.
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
	// Balance is nil when it is not known.
	Balance *big.Int
}

// Metrics is a prometheus.Collector.
type Metrics struct {
	chains    []uint64
	senders   func() []Sender
	fallbacks *prometheus.CounterVec
}

func senderGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("dispatcher_"+name, help, append([]string{"chain", "sender"}, labels...), nil)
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
)

// New returns a collector that calls senders at each scrape.
func New(chains []uint64, senders func() []Sender) *Metrics {
	m := &Metrics{chains: chains, senders: senders, fallbacks: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "dispatcher_pool_fallbacks_total", Help: "Wallet transactions relayed unrecorded because the pool did not answer.",
	}, []string{"chain"})}
	for _, chain := range chains {
		m.fallbacks.WithLabelValues(chainLabel(chain))
	}
	return m
}

func chainLabel(chain uint64) string { return strconv.FormatUint(chain, 10) }

// CountFallback counts a wallet transaction that bypassed the pool.
func (m *Metrics) CountFallback(chain uint64) { m.fallbacks.WithLabelValues(chainLabel(chain)).Inc() }

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{pendingAge, unfinalizedAge, unresolved, backlog, blocked, blocking, outside, balance} {
		descs <- desc
	}
	m.fallbacks.Describe(descs)
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	folded := map[uint64]*series{}
	for _, chain := range m.chains {
		folded[chain] = newSeries(chain, wallets)
	}
	for _, sender := range m.senders() {
		if sender.Wallet {
			if all := folded[sender.Chain]; all != nil {
				all.add(sender)
			}
			continue
		}
		own := newSeries(sender.Chain, sender.Address)
		own.add(sender)
		own.emit(out)
		out <- own.gauge(unresolved, float64(sender.FirstUnresolvedNonce))
		out <- prometheus.MustNewConstMetric(outside, prometheus.CounterValue, float64(sender.OutsideNonces), own.chain, own.sender)
		// A series for every operation that is briefly first would swamp Prometheus.
		if sender.Blocked != "" && sender.Backlog > 0 {
			out <- own.gauge(blocking, 1, sender.BlockingID, sender.BlockingHash)
		}
		if sender.Balance != nil {
			wei, _ := sender.Balance.Float64()
			out <- own.gauge(balance, wei)
		}
	}
	for _, all := range folded {
		all.emit(out)
	}
	m.fallbacks.Collect(out)
}

// series holds the gauges that still mean something when senders are added together.
type series struct {
	chain, sender              string
	backlog                    int
	pendingAge, unfinalizedAge time.Duration
	blocked                    map[string]int
}

func newSeries(chain uint64, sender string) *series {
	return &series{chain: chainLabel(chain), sender: sender, blocked: map[string]int{}}
}

func (s *series) add(sender Sender) {
	s.backlog += sender.Backlog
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
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{s.chain, s.sender}, labels...)...)
}

func (s *series) emit(out chan<- prometheus.Metric) {
	out <- s.gauge(backlog, float64(s.backlog))
	out <- s.gauge(pendingAge, s.pendingAge.Seconds())
	out <- s.gauge(unfinalizedAge, s.unfinalizedAge.Seconds())
	for _, reason := range reasons {
		out <- s.gauge(blocked, float64(s.blocked[reason]), reason)
	}
}
