package storage

import "time"

// Query selects finished operations. Those with a slot and those without have no common order, so a query
// is for one of the two. Otherwise its zero values select everything.
type Query struct {
	State State
	// Since is the earliest creation time, and Until the first one excluded.
	Since, Until time.Time
	// Limit is the most operations to return. It must be positive.
	Limit int

	// Below, when set, excludes that nonce and all higher ones. It is ignored with Slotless.
	Below *uint64

	// Slotless selects the operations that have no slot, in place of those that have one.
	Slotless bool
	// Before, when set, excludes that position and all later ones. It is ignored without Slotless.
	Before *Position
}

// After is the query for the page that follows the one which ended with last.
func (q Query) After(last *Entry) Query {
	if last.HasSlot() {
		q.Below = new(last.Nonce)
	} else {
		q.Before = new(last.Position())
	}
	return q
}

// Matches reports whether the query selects an operation with a slot that has these properties.
func (q Query) Matches(nonce uint64, state State, createdAt time.Time) bool {
	return !q.Slotless && (q.Below == nil || nonce < *q.Below) && q.MatchesFilters(state, createdAt)
}

// MatchesSlotless reports whether the query selects that slotless operation.
func (q Query) MatchesSlotless(o *Operation) bool {
	return q.Slotless && (q.Before == nil || o.Position().Compare(*q.Before) < 0) && q.MatchesFilters(o.Slotless.State, o.Slotless.CreatedAt)
}

// MatchesFilters tests State, Since and Until alone, for a backend whose index has applied the rest.
func (q Query) MatchesFilters(state State, createdAt time.Time) bool {
	return (q.State == "" || q.State == state) &&
		!createdAt.Before(q.Since) &&
		(q.Until.IsZero() || createdAt.Before(q.Until))
}
