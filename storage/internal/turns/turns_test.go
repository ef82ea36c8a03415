package turns

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

func TestAWaiterIsAsPatientAsTheHolderIsBusy(t *testing.T) {
	const patience = 15 * time.Second
	for stepEvery, want := range map[time.Duration]error{time.Second: nil, time.Minute: storage.ErrSilent} {
		synctest.Test(t, func(t *testing.T) {
			turns := New(1)
			held := make(chan error)
			go func() {
				held <- turns.Take(t.Context(), func() error {
					for range 100 {
						time.Sleep(stepEvery)
						turns.Step(t.Context())
					}
					return nil
				})
			}()
			synctest.Wait()
			err := storage.Patiently(t.Context(), patience, func(ctx context.Context) error { return turns.Take(ctx, ctx.Err) })
			if err = errors.Join(err, <-held); !errors.Is(err, want) {
				t.Errorf("with a step every %s, got %v, want %v", stepEvery, err, want)
			}
		})
	}
}
