package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Stream is a caller's NATS stream of events.
type Stream struct {
	Caller string
	// WaitingSince is zero while the stream has every event.
	WaitingSince time.Time
}

// Webhook is how one endpoint keeps up, whichever member serves it.
type Webhook struct {
	Caller, Name string
	LagSeconds   float64
	Retrying     int
}

// Posts counts this process's requests to one webhook.
type Posts struct {
	Caller, Name      string
	Delivered, Failed uint64
}

var (
	streamLag       = describe("stream_lag_seconds", "Age of the oldest event that a caller's NATS stream lacks, or 0.", "caller")
	webhookLag      = describe("webhook_lag_seconds", "Age of the oldest event that a webhook has not taken, or 0.", "caller", "webhook")
	webhookRetrying = describe("webhook_retrying", "Events that a webhook has failed to take, and that will be sent again.", "caller", "webhook")
	webhookPosts    = describe("webhook_posts_total", "Requests to a webhook, by whether it took the event.", "caller", "webhook", "result")
)

func (s Snapshot) emitReaders(out chan<- prometheus.Metric) {
	for _, stream := range s.Streams {
		out <- gauge(streamLag, max(0, age(stream.WaitingSince).Seconds()), stream.Caller)
	}
	for _, w := range s.Webhooks {
		out <- gauge(webhookLag, w.LagSeconds, w.Caller, w.Name)
		out <- gauge(webhookRetrying, float64(w.Retrying), w.Caller, w.Name)
	}
	for _, p := range s.Posts {
		out <- prometheus.MustNewConstMetric(webhookPosts, prometheus.CounterValue, float64(p.Delivered), p.Caller, p.Name, "delivered")
		out <- prometheus.MustNewConstMetric(webhookPosts, prometheus.CounterValue, float64(p.Failed), p.Caller, p.Name, "failed")
	}
}
