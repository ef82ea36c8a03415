package gather

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatWaitsIsMergedAndASlowBatchHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		flushed, release := make(chan []int, 10), make(chan struct{})
		q := &Queue[int]{MaxSize: 2, MaxRunning: 2, Flush: func(items []int) {
			flushed <- items
			<-release
		}}
		gone, leave := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{t.Context(), t.Context(), gone, t.Context(), t.Context()} {
			go func() {
				if err := q.Do(ctx, i, 1); (err != nil) != (ctx == gone) {
					t.Errorf("item %d got %v", i, err)
				}
			}()
			synctest.Wait()
		}
		leave()
		expect := func(want string) {
			t.Helper()
			synctest.Wait()
			var got [][]int
			for len(flushed) > 0 {
				got = append(got, <-flushed)
			}
			if fmt.Sprint(got) != want {
				t.Fatalf("flushed %v, want %s", got, want)
			}
		}
		expect("[[0]]")
		time.Sleep(linger) // of the bubble's own clock
		expect("[[1 3]]")
		close(release)
		expect("[[4]]")
	})
}
