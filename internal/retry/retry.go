// Package retry spaces out the repeats of something that keeps failing.
package retry

import (
	"cmp"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Schedule is a pause that grows with each failure in a row. It has no state and no jitter,
// so the pure machines can use it too.
type Schedule struct {
	First, Longest time.Duration
	// Growth multiplies the pause at each further failure. It is 2 unless it is set.
	Growth float64
}

// After returns the pause that follows that many failures in a row, which is 0 for none.
func (s Schedule) After(failures int) (pause time.Duration) {
	pauses := backoff.ExponentialBackOff{InitialInterval: min(s.First, s.Longest), MaxInterval: s.Longest, Multiplier: cmp.Or(s.Growth, 2)}
	for ; failures > 0 && pause < s.Longest; failures-- {
		pause = pauses.NextBackOff()
	}
	return pause
}
