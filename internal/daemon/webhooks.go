package daemon

import (
	"context"
	"time"

	"github.com/dispatcher/dispatcher/metrics"
)

// lagTimeout keeps a scrape quick while NATS has no leader. The lags are then left out.
const lagTimeout = time.Second

// withReaders adds how the callers' webhooks and streams keep up.
func (a *callerAccounts) withReaders(s metrics.Snapshot) metrics.Snapshot {
	ctx, cancel := context.WithTimeout(context.Background(), lagTimeout)
	defer cancel()
	for _, lag := range a.log.StreamLags(ctx) {
		s.Streams = append(s.Streams, metrics.Stream(lag))
	}
	statuses, _ := a.webhooks.Statuses(ctx) // the couriers log a lasting failure
	for _, w := range statuses {
		s.Webhooks = append(s.Webhooks, metrics.Webhook{Caller: w.Caller, Name: w.Name, LagSeconds: w.LagSeconds, Retrying: w.Retrying})
	}
	for _, count := range a.webhooks.Counts() {
		s.Posts = append(s.Posts, metrics.Posts(count))
	}
	return s
}
