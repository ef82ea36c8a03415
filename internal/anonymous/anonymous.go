// Package anonymous tells work for the public endpoint from work for configured senders, which
// must not wait behind it.
package anonymous

import (
	"context"
	"time"
)

// patience bounds the wait for a turn.
const patience = 10 * time.Second

type key struct{}

// Mark returns a context for an anonymous client's work.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Is reports whether the context was marked.
func Is(ctx context.Context) bool { return ctx.Value(key{}) != nil }

// Turns lets as many anonymous clients in at once as its capacity, in the order of their arrival, and all others at once.
type Turns chan struct{}

// Take reports whether the turn came in time. If it did, Release must follow.
func (t Turns) Take(ctx context.Context) bool {
	if !Is(ctx) {
		return true
	}
	select {
	case t <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return false
}

// Release takes the context that Take did.
func (t Turns) Release(ctx context.Context) {
	if Is(ctx) {
		<-t
	}
}
