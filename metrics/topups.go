package metrics

import (
	"cmp"
	"math/big"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// TopUp is a sender's refills.
type TopUp struct {
	// Funder is empty for a sender that has none.
	Funder string
	// Amount is nil unless one is on its way.
	Amount *big.Int
	// FailingSince is zero unless one that is due does not come.
	FailingSince time.Time
}

var (
	topUpAmount  = senderGauge("top_up_wei", "The top-up that is on its way from the funder, until it is final, or 0.", "funder")
	topUpFailing = senderGauge("top_up_failing_seconds", "How long a top-up that is due has not come, or 0.", "funder")
)

func (t TopUp) emit(out chan<- prometheus.Metric, own *series) {
	if t.Funder == "" {
		return
	}
	wei, _ := cmp.Or(t.Amount, new(big.Int)).Float64()
	out <- own.gauge(topUpAmount, wei, t.Funder)
	out <- own.gauge(topUpFailing, age(t.FailingSince).Seconds(), t.Funder)
}
