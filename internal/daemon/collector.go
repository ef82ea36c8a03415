package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Go lets the heap double between collections, which is too seldom for a large backlog and too often for a small heap.
// So it may grow by collectorHeadroom instead, within these percentages of what is live.
const (
	collectorHeadroom               = 64 << 20
	leastHeapGrowth, mostHeapGrowth = 25, 150
)

// paceCollector leaves the collector to an operator who has set GOGC.
var paceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		repaceCollector(struct{}{})
	}
})

// repaceCollector runs again after each collection.
func repaceCollector(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	growth := 100 * collectorHeadroom / max(live[0].Value.Uint64(), 1)
	debug.SetGCPercent(int(min(max(growth, leastHeapGrowth), mostHeapGrowth)))
	runtime.AddCleanup(new(*int), repaceCollector, struct{}{})
}
