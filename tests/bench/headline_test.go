package bench

import (
	"testing"
	"time"
)

// BenchmarkHeadline gives the README's figures, all on default settings.
func BenchmarkHeadline(b *testing.B) {
	b.Run("peers", func(b *testing.B) { comparePeers(b, runLibrary("viem")) })
	b.Run("latency", BenchmarkSubmitLatency)
	b.Run("hosted", func(b *testing.B) {
		var table findings
		compareBursts(b, &table, time.Second)
		table.print(b)
	})
}
