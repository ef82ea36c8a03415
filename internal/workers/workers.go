// Package workers runs short tasks on goroutines that have run others. A new goroutine has to grow its
// stack by copying, which took a tenth of the process's CPU time.
package workers

import "sync/atomic"

// maxIdle bounds the goroutines that are kept. The collector shrinks their stacks while they wait.
const maxIdle = 1024

var (
	tasks = make(chan func())
	idle  atomic.Int32
)

// Go is the go statement. It never waits, and sets no limit.
func Go(task func()) {
	select {
	case tasks <- task:
	default:
		go work(task)
	}
}

func work(task func()) {
	for task(); idle.Add(1) <= maxIdle; task() {
		task = <-tasks
		idle.Add(-1)
	}
	idle.Add(-1)
}
