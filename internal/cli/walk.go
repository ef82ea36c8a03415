package cli

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dispatcher/dispatcher/client"
)

// lister is the part of client.Sender that a walk uses.
type lister interface {
	Get(context.Context, client.GetRequest) (client.Operation, error)
	List(context.Context, client.ListRequest) (client.Page, error)
}

// walk visits a sender's operations, newest first. Visit reports whether the operation counts towards the limit.
func (c ListCommand) walk(ctx context.Context, sender lister, limit int, visit func(client.Operation) bool) error {
	const pageSize = 1000
	for request := (client.ListRequest{State: client.State(c.State), Since: c.Since.time, Until: c.Until.time}); limit > 0; {
		request.Limit = min(limit, pageSize)
		listing, cancel := context.WithTimeout(ctx, remoteTimeout)
		page, err := sender.List(listing, request)
		cancel()
		for _, operation := range page.Operations {
			if visit(operation) {
				limit--
			}
		}
		if request.Cursor = page.Cursor; err != nil || page.Cursor == "" {
			return err
		}
	}
	return nil
}

// walkWhole is a walk that neither misses nor repeats an operation which gets a nonce, or gives one back, between two pages.
// Those that no page showed come last.
func (c ListCommand) walkWhole(ctx context.Context, sender lister, limit int, visit func(client.Operation) bool) error {
	shown := map[string]bool{} // has only those that may move
	for _, state := range []client.State{client.StateWaiting, client.StateReserved} {
		movable := ListCommand{State: string(state), Since: c.Since, Until: c.Until}
		if err := movable.walk(ctx, sender, math.MaxInt, func(o client.Operation) bool {
			shown[o.ID] = false
			return true
		}); err != nil {
			return err
		}
	}
	visitOnce := func(o client.Operation) bool {
		if again, mayMove := shown[o.ID]; again {
			return false
		} else if mayMove || o.Nonce == nil && !o.Final {
			shown[o.ID] = true
		}
		counts := visit(o)
		if counts {
			limit--
		}
		return counts
	}
	if err := c.walk(ctx, sender, limit, visitOnce); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(shown)) {
		if shown[id] || limit <= 0 {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, remoteTimeout)
		o, err := sender.Get(asking, client.GetRequest{ID: id})
		if cancel(); err != nil {
			return fmt.Errorf("reading %q: %w", id, err)
		}
		if c.State == "" || c.State == string(o.State) {
			visitOnce(o)
		}
	}
	return nil
}
