package retry

import (
	"math"
	"testing"
	"time"
)

func TestAPauseGrowsUpToItsLongest(t *testing.T) {
	doubling := Schedule{First: time.Second, Longest: 5 * time.Second}
	for failures, want := range map[int]time.Duration{0: 0, 1: time.Second, 3: 4 * time.Second, 4: 5 * time.Second, math.MaxInt: 5 * time.Second} {
		if got := doubling.After(failures); got != want {
			t.Errorf("after %d failures the pause is %s, want %s", failures, got, want)
		}
	}
	if got := (Schedule{First: time.Minute, Longest: time.Second}).After(1); got != time.Second {
		t.Errorf("a first pause above the longest is %s", got)
	}
}
