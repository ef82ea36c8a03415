package hedera

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatcher/dispatcher/internal/anonymous"
)

// longestPauseBeside is a configured sender's, over many turns in which ten others wait for the node.
func longestPauseBeside(t *testing.T, others func(context.Context) context.Context) (longest time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		var n node
		for range 50 {
			ctx, leave := context.WithCancel(t.Context())
			for range 10 {
				go n.awaitRoom(others(ctx))
			}
			synctest.Wait()
			start := time.Now()
			n.awaitRoom(ctx)
			longest = max(longest, time.Since(start))
			leave()
			synctest.Wait()
		}
	})
	return longest
}

func TestOnlyConfiguredSendersLengthenThePauseAtABusyNode(t *testing.T) {
	if longest := longestPauseBeside(t, anonymous.Mark); longest != busyPause {
		t.Errorf("beside wallets a sender paused for %s, want %s", longest, busyPause)
	}
	configured := func(ctx context.Context) context.Context { return ctx }
	if longest := longestPauseBeside(t, configured); longest < maxBusySpread/2 || longest > busyPause+maxBusySpread {
		t.Errorf("beside configured senders the longest pause was %s", longest)
	}
}
