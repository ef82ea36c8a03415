package bench

import (
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// BenchmarkKMS fails if one sender, whose every signature takes 30 ms, confirms fewer than 300 a second.
func BenchmarkKMS(b *testing.B) {
	for _, cloud := range []h.Cloud{h.AWS, h.GCP} {
		repeat(b, string(cloud), func(b *testing.B) result {
			chain, key := finalizingGeth(b), devnet.Key(h.SenderIndex)
			service := h.NewKMS(b, cloud, key)
			service.Latency = 30 * time.Millisecond
			d := h.Configure(b, h.OnDefaults(chain.ID, chain.URL)).WithKMS(service).Start()
			r := measure(b, chain, d)
			if r.perSecond < 300 {
				b.Errorf("%.0f confirmed a second", r.perSecond)
			}
			return r
		})
	}
}
