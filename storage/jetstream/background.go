package jetstream

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	// failurePause spaces Pebble's repeats of a failed flush or compaction, which have no pause of their own.
	failurePause = 200 * time.Millisecond
	// failureMemory is how long after a failure the work counts as failing, since its success is not reported.
	failureMemory = 5 * failurePause
)

// background follows the index's flushes and compactions. While they fail, as on a full disk,
// Pebble would block a writer, with no way to give up.
type background struct {
	log  *slog.Logger
	last atomic.Pointer[backgroundFailure]
}

type backgroundFailure struct {
	err error
	at  time.Time
}

func (b *background) noteFailure(err error) {
	if b.failure() == nil {
		b.log.Error("the index cannot be written, and tries again until it can", "error", err)
	}
	b.last.Store(&backgroundFailure{err, time.Now()})
	time.Sleep(failurePause)
}

func (b *background) failure() error {
	if last := b.last.Load(); last != nil && time.Since(last.at) < failureMemory {
		return fmt.Errorf("writing the index: %w", last.err)
	}
	return nil
}

// await waits for a flush, unless it fails.
func (b *background) await(flushed <-chan struct{}) error {
	for {
		select {
		case <-flushed:
			return nil
		case <-time.After(failurePause):
		}
		if err := b.failure(); err != nil {
			return err
		}
	}
}
