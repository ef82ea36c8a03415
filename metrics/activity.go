package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// activity counts what this process commits. Summed over a cluster, each change counts once.
// It has no sender label: a histogram for each of a thousand senders would swamp Prometheus.
type activity struct {
	fallbacks, outcomes, attempts *prometheus.CounterVec
	toInclusion, toFinality       *prometheus.HistogramVec
	commits                       prometheus.Histogram
	failedCommits                 prometheus.Counter
}

func newActivity(chains []uint64) activity {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "dispatcher_" + name, Help: help}, labels)
	}
	wait := func(name, help string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "dispatcher_" + name, Help: help, Buckets: []float64{0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600},
		}, []string{"chain"})
	}
	a := activity{
		fallbacks:   counter("pool_fallbacks_total", "Wallet transactions relayed unrecorded because the pool did not answer.", "chain"),
		outcomes:    counter("outcomes_total", "Operations that became final.", "chain", "state"),
		attempts:    counter("attempts_total", "Transactions signed for operations: originals, bumps and the no-ops of cancels.", "chain", "kind"),
		toInclusion: wait("time_to_inclusion_seconds", "From an operation's reservation until its receipt was seen. A reorg makes it count again."),
		toFinality:  wait("time_to_finality_seconds", "From an operation's reservation until it became final."),
		commits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "dispatcher_commit_duration_seconds", Help: "Commits that the store acknowledged.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}),
		failedCommits: counter("commit_failures_total", "Commits that failed for another cause than a change of owner.").WithLabelValues(),
	}
	// A counter that first appears at 1 shows no increase.
	for _, id := range chains {
		chain := chainLabel(id)
		a.fallbacks.WithLabelValues(chain)
		a.toInclusion.WithLabelValues(chain)
		a.toFinality.WithLabelValues(chain)
		for _, state := range []string{"succeeded", "reverted", "cancelled", "displaced", "no_transfer", "signed"} {
			a.outcomes.WithLabelValues(chain, state)
		}
		for _, kind := range []string{"original", "bump", "cancel"} {
			a.attempts.WithLabelValues(chain, kind)
		}
	}
	return a
}

func (a activity) collectors() []prometheus.Collector {
	return []prometheus.Collector{a.fallbacks, a.outcomes, a.attempts, a.toInclusion, a.toFinality, a.commits, a.failedCommits}
}

// CountFallback counts a wallet transaction that bypassed the pool.
func (m *Metrics) CountFallback(chain uint64) { m.fallbacks.WithLabelValues(chainLabel(chain)).Inc() }

// CountAttempt counts an operation's attempt that was stored.
func (m *Metrics) CountAttempt(chain uint64, kind string) {
	m.attempts.WithLabelValues(chainLabel(chain), kind).Inc()
}

// CountInclusion takes the age of an operation that has got a receipt.
func (m *Metrics) CountInclusion(chain uint64, age time.Duration) {
	m.toInclusion.WithLabelValues(chainLabel(chain)).Observe(age.Seconds())
}

// CountOutcome takes the state and the age of an operation that has become final.
func (m *Metrics) CountOutcome(chain uint64, state string, age time.Duration) {
	m.outcomes.WithLabelValues(chainLabel(chain), state).Inc()
	m.toFinality.WithLabelValues(chainLabel(chain)).Observe(age.Seconds())
}

// CountSlotlessOutcome is for an operation that ended with no transaction of its own, so its age says nothing of the chain.
func (m *Metrics) CountSlotlessOutcome(chain uint64, state string) {
	m.outcomes.WithLabelValues(chainLabel(chain), state).Inc()
}

// CountCommit takes the time that a commit took.
func (m *Metrics) CountCommit(took time.Duration) { m.commits.Observe(took.Seconds()) }

// CountFailedCommit counts a commit that the store failed.
func (m *Metrics) CountFailedCommit() { m.failedCommits.Inc() }
