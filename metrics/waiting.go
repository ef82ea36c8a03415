package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Waiting is the operations of a sender or a group that have no nonce.
type Waiting struct {
	// Held counts those that wait for no predecessor, and were refused a nonce.
	Count, Held int
	// Since and HeldSince are zero when there are none.
	Since, HeldSince time.Time
}

type waitingGauges struct{ count, age, held, heldAge *prometheus.Desc }

func describeWaiting(describe func(name, help string, labels ...string) *prometheus.Desc) waitingGauges {
	return waitingGauges{
		count:   describe("waiting_operations", "Operations that have no nonce. They are not in the backlog."),
		age:     describe("oldest_waiting_age_seconds", "Age of the oldest operation that has no nonce, or 0."),
		held:    describe("held_operations", "Waiting operations that wait for no predecessor, and were refused a nonce."),
		heldAge: describe("held_age_seconds", "How long an operation has been refused a nonce, or 0."),
	}
}

func (g waitingGauges) descs() []*prometheus.Desc {
	return []*prometheus.Desc{g.count, g.age, g.held, g.heldAge}
}

func (g waitingGauges) emit(out chan<- prometheus.Metric, w Waiting, labels ...string) {
	out <- gauge(g.count, float64(w.Count), labels...)
	out <- gauge(g.age, age(w.Since).Seconds(), labels...)
	out <- gauge(g.held, float64(w.Held), labels...)
	out <- gauge(g.heldAge, age(w.HeldSince).Seconds(), labels...)
}
