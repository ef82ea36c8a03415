package client

import "github.com/ethereum/go-ethereum/common"

// SearchRequest looks among all the caller's senders for an ID, or for the Hash of any attempt.
type SearchRequest struct {
	ID   string       `json:"id,omitempty"`
	Hash *common.Hash `json:"hash,omitempty"`
}

// EventPage holds events, oldest first, and the cursor that leads past them.
type EventPage struct {
	Events []Operation `json:"events"`
	Cursor string      `json:"cursor"`
}
