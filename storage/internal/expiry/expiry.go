// Package expiry runs a backend's removal of the operations whose retention has passed.
package expiry

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Start calls expire now and then, until stop.
func Start(retention time.Duration, log *slog.Logger, expire func(ctx context.Context, finalBefore time.Time) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(min(max(retention/10, 10*time.Millisecond), time.Minute))
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			// A call that a server never answers must not end expiry for good.
			round, end := context.WithTimeout(ctx, time.Minute)
			if err := expire(round, time.Now().Add(-retention)); err != nil && ctx.Err() == nil {
				log.Warn("old operations were not all expired", "error", err)
			}
			end()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
