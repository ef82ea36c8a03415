package spending

import (
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

func TestAnAmountLeavesTheWindowNeverEarlyAndAtMostOneSliceLate(t *testing.T) {
	random, now, s := rand.New(rand.NewPCG(1, 1)), time.Unix(1e9, 0), storage.Spending{Per: time.Hour}
	var times []time.Time
	within := func(window time.Duration) (count int64) {
		for _, at := range times {
			if now.Sub(at) < window {
				count++
			}
		}
		return count
	}
	for range 2000 {
		now = now.Add(time.Duration(random.Int64N(int64(30 * time.Second))))
		earlier, before := s, Total(s, now)
		s, times = Add(s, now, big.NewInt(1)), append(times, now)
		total := Total(s, now).Int64()
		if total < within(s.Per) || total > within(s.Per+s.Per/slicesPerWindow+time.Millisecond) || len(s.Slices) > slicesPerWindow+2 {
			t.Fatalf("%d slices count %d, and %d are in the window", len(s.Slices), total, within(s.Per))
		}
		if Total(earlier, now).Cmp(before) != 0 {
			t.Fatal("a record that may be on its way to the store was modified")
		}
	}
}
