package client

import "github.com/ethereum/go-ethereum/common"

// SearchRequest looks among all the caller's senders and groups for an ID, or for the Hash of any attempt.
type SearchRequest struct {
	ID   string       `json:"id,omitempty"`
	Hash *common.Hash `json:"hash,omitempty"`
}

// CursorNow leads to the events that are published from now on.
const CursorNow = "now"

// EventsRequest asks for the caller's events.
type EventsRequest struct {
	// Cursor comes from the previous page, or is CursorNow. With none the page begins at the oldest event that is kept.
	Cursor string `json:"cursor,omitempty"`
	// Limit is 100 by default, and at most 1,000.
	Limit int `json:"limit,omitempty"`
	// WaitTimeout is how long to wait for a first event.
	WaitTimeout Duration `json:"wait_timeout,omitempty"`
}

// EventPage holds events, oldest first, and the cursor that leads past them.
type EventPage struct {
	Events []Operation `json:"events"`
	Cursor string      `json:"cursor"`
	// More is set when the page was cut short, so that even an empty one does not mean that the caller has caught up.
	More bool `json:"more"`
}
