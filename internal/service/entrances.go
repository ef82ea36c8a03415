package service

import (
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/book"
)

// What follows is shared by the entrances that carry the verbs, so that each refuses the same request in the same words.

const (
	// APIVersion is that of the verbs and their fields.
	APIVersion = "1.0.0"
	// MaxRequestBytes holds the largest call data as hex.
	MaxRequestBytes = 512 << 10
	// MaxIDLength is in characters.
	MaxIDLength = book.MaxIDLength
	// MaxAfter is the most ids in an operation's after.
	MaxAfter = book.MaxAfter
)

// Submitted is written as its Operation.
type Submitted struct {
	client.Operation
	// Created is set for the request that made the operation. If that one's answer is lost in a takeover, none has it.
	Created bool
}

// CheckSize refuses a body of that many bytes, if they are too many.
func CheckSize(bytes int64) error {
	if bytes > MaxRequestBytes {
		return Refusef(client.InvalidRequest, "the request has %d bytes, limit %d", bytes, MaxRequestBytes)
	}
	return nil
}

// RefuseToken is for a request that has shown no caller's token.
func RefuseToken(hasHeader bool) error {
	if hasHeader {
		return Refusef(client.Unauthorized, "Authorization: not `Bearer` and a caller's token")
	}
	return Refusef(client.Unauthorized, "Authorization: the header is missing; send `Authorization: Bearer <token>`")
}

// RefuseBusy is for a caller that has as many requests in hand as the entrance allows.
func RefuseBusy(limit int) error {
	return Refusef(client.Unavailable, "the caller is at its limit of %d requests at once", limit)
}
