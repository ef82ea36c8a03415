package bench

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// BenchmarkStubEvents measures the delay from an operation's final_at to a live subscriber, with the CPU and disk for each.
// At the lowest rate every event has a block of its own, and so shares no write with another.
func BenchmarkStubEvents(b *testing.B) {
	const seconds = 15
	for _, perSecond := range []int{4, 40, 400} {
		repeat(b, fmt.Sprint("rate=", perSecond), func(b *testing.B) result {
			o, count := startOnStub(b, 1, ""), perSecond*seconds
			var mu sync.Mutex
			var delays []time.Duration
			h.Must(o.js.Conn().Subscribe("dispatcher.events.v1.>", func(msg *nats.Msg) {
				var event client.Operation
				if now := time.Now(); json.Unmarshal(msg.Data, &event) == nil && event.Final {
					mu.Lock()
					defer mu.Unlock()
					delays = append(delays, now.Sub(event.FinalAt))
				}
			}))(b)
			before := diskMB(o.d)
			r := timed(b, count, []*h.Dispatcher{o.d}, func() {
				paced(b, perSecond, count, func(i int) error { return o.submitOne(b.Context(), i) })
				o.settle(b)
			})
			b.ReportMetric((diskMB(o.d)-before)*1e6/float64(count), "disk-B/op")
			mu.Lock()
			defer mu.Unlock()
			reportTimes(b, delays)
			return r
		})
	}
}
