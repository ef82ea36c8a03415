package storage

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// slowestTransfer, in bytes a second, is what a step that cannot show its progress is held to.
const slowestTransfer = 1 << 20

// ErrSilent means that a backend has shown no progress for too long.
var ErrSilent = errors.New("the store has gone silent")

type watchKey struct{}

type watch struct {
	timer    *time.Timer
	patience time.Duration
}

// Patiently runs work under a context that ends once a backend has shown no progress for that long.
// A deadline would fail every try of a claim or a commit that is merely large.
func Patiently(ctx context.Context, patience time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(patience, func() { cancel(ErrSilent) })
	defer timer.Stop()
	err := work(context.WithValue(ctx, watchKey{}, watch{timer, patience}))
	if err != nil && errors.Is(context.Cause(ctx), ErrSilent) {
		return fmt.Errorf("%w: %w", ErrSilent, err)
	}
	return err
}

// Progress tells Patiently that a backend has done a part of the work. A repeat of a request is none.
func Progress(ctx context.Context) { Expect(ctx, 0) }

// Expect is Progress before a step of that many bytes that shows none of its own.
func Expect(ctx context.Context, bytes int) {
	if w, watched := ctx.Value(watchKey{}).(watch); watched {
		w.timer.Reset(w.patience + TransferTime(bytes))
	}
}

// TransferTime is the time that a step of that many bytes is allowed for its size.
func TransferTime(bytes int) time.Duration {
	return time.Duration(bytes) * (time.Second / slowestTransfer)
}
