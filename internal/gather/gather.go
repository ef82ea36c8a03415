// Package gather merges what many goroutines hand in at about the same time, without delaying what comes alone.
//
// A write that syncs a disk costs about the same for one item as for hundreds. A timer that collects items would
// delay every one of them. Here an item that finds nothing under way is flushed at once, and those that arrive
// meanwhile make up the next batch, so batches grow with the load by themselves.
//
// The laws:
//
//  1. An item is flushed at most once, and batches begin in the order in which their items came.
//  2. At most MaxRunning batches are under way.
//  3. A batch is no larger than MaxSize, unless it is a single item.
package gather

import (
	"context"
	"sync"
	"time"
)

// linger is the longest that an item waits for a running batch to end, where MaxRunning allows another beside it.
const linger = 5 * time.Millisecond

// Queue makes the batches. It has one item for each goroutine that waits in Do, and so needs no limit of its own.
type Queue[T any] struct {
	// Flush handles a batch. It may write results into the items.
	Flush func([]T)
	// MaxSize bounds a batch of several items, and MaxRunning the batches at once.
	MaxSize, MaxRunning int

	mu      sync.Mutex
	waiting []*waiter[T]
	// running counts the batches under way.
	running int
	// lingering is set while the timer of startLater runs.
	lingering bool
}

type waiter[T any] struct {
	ctx  context.Context
	item T
	size int
	done chan struct{}
}

// Do returns once the item's batch has been flushed. After an error it may yet be, so the item must be left alone.
func (q *Queue[T]) Do(ctx context.Context, item T, size int) error {
	w := &waiter[T]{ctx, item, size, make(chan struct{})}
	q.mu.Lock()
	q.waiting = append(q.waiting, w)
	if q.running == 0 {
		q.start()
	}
	q.startLater()
	q.mu.Unlock()
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// start needs q.mu. It takes one batch, and leaves out the items whose context has ended.
func (q *Queue[T]) start() {
	var batch []*waiter[T]
	var items []T
	for size := 0; len(q.waiting) > 0 && (len(batch) == 0 || size+q.waiting[0].size <= q.MaxSize); q.waiting = q.waiting[1:] {
		if w := q.waiting[0]; w.ctx.Err() == nil {
			batch = append(batch, w)
			items = append(items, w.item)
			size += w.size
		}
		q.waiting[0] = nil
	}
	if len(batch) == 0 {
		return
	}
	q.running++
	if q.running > q.MaxRunning {
		panic("gather: more batches are under way than MaxRunning allows")
	}
	go func() {
		q.Flush(items)
		for _, w := range batch {
			close(w.done)
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		q.running--
		q.start()
	}()
}

// startLater needs q.mu. It keeps a slow batch from holding up the others.
func (q *Queue[T]) startLater() {
	if q.lingering || len(q.waiting) == 0 || q.running >= q.MaxRunning {
		return
	}
	q.lingering = true
	time.AfterFunc(linger, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.lingering = false
		for len(q.waiting) > 0 && q.running < q.MaxRunning {
			q.start()
		}
	})
}
