package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
)

// workers is how many senders are swept at once, and how many requests each has in hand where their order is of no account.
const workers = 64

// Run cancels the chosen operations. What it has done is stored, so a new plan goes on where it stopped.
// Progress is told of each operation, from several goroutines.
func (p *Plan) Run(ctx context.Context, progress func()) error {
	for _, wave := range p.waves() {
		if err := each(ctx, wave, func(ctx context.Context, it *item) error { return it.cancelIfWaiting(ctx, progress) }); err != nil {
			return err
		}
	}
	return each(ctx, p.lanes(), func(ctx context.Context, l lane) error {
		cancel := func(ctx context.Context, it *item) error {
			defer progress()
			return it.cancel(ctx)
		}
		rest := l.items
		for signed := false; len(l.items)-len(rest) < l.free && !signed; rest = rest[1:] {
			if err := cancel(ctx, rest[0]); err != nil {
				return err
			}
			signed = len(rest[0].Attempts) > 0
		}
		return each(ctx, rest, cancel)
	})
}

// cancelIfWaiting leaves one that has got a nonce since to its lane, where it has its turn.
func (it *item) cancelIfWaiting(ctx context.Context, progress func()) error {
	if err := it.refresh(ctx, "", 0); err != nil || it.Nonce != nil {
		return err
	}
	err := it.cancel(ctx)
	if it.Nonce == nil {
		progress()
	}
	return err
}

func (it *item) cancel(ctx context.Context) error {
	if !it.needsCancel() {
		return nil
	}
	asking, stop := context.WithTimeout(ctx, requestTimeout)
	defer stop()
	operation, err := it.source.Sender.Cancel(asking, client.CancelRequest{ID: it.ID})
	if errors.Is(err, client.Conflict) {
		if err := it.refresh(ctx, "", 0); err != nil || it.Final {
			return err
		}
	}
	if err != nil {
		return fmt.Errorf("cancelling %q: %w", it.ID, err)
	}
	it.Operation, it.asked = operation, true
	return nil
}

func (it *item) refresh(ctx context.Context, wait client.Wait, timeout time.Duration) error {
	ctx, stop := context.WithTimeout(ctx, requestTimeout+timeout)
	defer stop()
	operation, err := it.source.Sender.Get(ctx, client.GetRequest{ID: it.ID, Wait: wait, WaitTimeout: client.Duration(timeout)})
	if err != nil {
		return fmt.Errorf("reading %q: %w", it.ID, err)
	}
	it.Operation = operation
	return nil
}

// Settle reads again those that are not final. With a wait, they have the timeout between them to come that far.
func (p *Plan) Settle(ctx context.Context, wait client.Wait, timeout time.Duration) error {
	end := time.Now().Add(timeout)
	return each(ctx, p.newestFirst(), func(ctx context.Context, it *item) error {
		switch left := time.Until(end); {
		case it.Final:
			return nil
		case wait == "" || left <= 0:
			return it.refresh(ctx, "", 0)
		default:
			return it.refresh(ctx, wait, left)
		}
	})
}

// each starts in order, and stops at the first error.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		if running.Err() == nil {
			group.Go(func() error { return do(running, item) })
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
