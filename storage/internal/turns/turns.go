// Package turns lets a few long tasks of a backend run at once, without the wait of the others passing for silence.
package turns

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const lookInterval = 250 * time.Millisecond

// Turns is a semaphore whose waiters count the steps of its holders as their own progress.
type Turns struct {
	held  chan struct{}
	steps atomic.Uint64
}

// New allows that many tasks at once.
func New(atOnce int) *Turns { return &Turns{held: make(chan struct{}, atOnce)} }

// Take runs the task in its turn, unless ctx ends first.
func (t *Turns) Take(ctx context.Context, task func() error) error {
	for seen := t.steps.Load(); ; {
		select {
		case t.held <- struct{}{}:
			defer func() { <-t.held }()
			return task()
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lookInterval):
		}
		if steps := t.steps.Load(); steps != seen {
			seen = steps
			storage.Progress(ctx)
		}
	}
}

// Step is storage.Progress for a task and for all that wait behind it.
func (t *Turns) Step(ctx context.Context) {
	t.steps.Add(1)
	storage.Progress(ctx)
}
