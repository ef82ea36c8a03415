package bench

import (
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var webhookSeconds = flag.Int("webhook-seconds", 20, "the length of BenchmarkWebhooks")

// BenchmarkWebhooks has 1,000 payments a second posted to one local endpoint, which checks each signature.
// The delay is from an operation's final_at, which is just before its commit, to the post's arrival.
func BenchmarkWebhooks(b *testing.B) {
	const perSecond = 1000
	repeat(b, fmt.Sprint("rate=", perSecond), func(b *testing.B) result {
		var mu sync.Mutex
		var delays []time.Duration
		var first, last time.Time
		seen, count := map[string]bool{}, perSecond**webhookSeconds
		receiver := h.NewReceiver(b, func(post h.Post) int {
			mu.Lock()
			defer mu.Unlock()
			if !seen[post.ID] {
				seen[post.ID] = true
				delays = append(delays, post.At.Sub(post.Data.FinalAt))
				if last = post.At; first.IsZero() {
					first = last
				}
			}
			return 204
		})
		b.Setenv("WEBHOOK_SECRET", receiver.Secret)
		o := startOnStub(b, 4, fmt.Sprintf("[[callers.webhooks]]\nurl = %q\nsecret = \"env:WEBHOOK_SECRET\"", receiver.URL))
		r := timed(b, count, []*h.Dispatcher{o.d}, func() {
			paced(b, perSecond, count, func(i int) error { return o.submitOne(b.Context(), i) })
			o.settle(b)
			h.Eventually(b, "every webhook has come", func() bool {
				mu.Lock()
				defer mu.Unlock()
				return len(seen) == count
			})
		})
		b.ReportMetric(float64(count)/last.Sub(first).Seconds(), "webhooks/s")
		reportTimes(b, delays)
		return r
	})
}
