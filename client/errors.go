package client

import "github.com/ethereum/go-ethereum/common/hexutil"

// Code classifies an error. It is itself an error, so errors.Is(err, client.IntentMismatch) works.
type Code string

// The error codes of the API.
const (
	InvalidRequest Code = "invalid_request"
	IntentMismatch Code = "intent_mismatch"
	WouldRevert    Code = "would_revert"
	PolicyDenied   Code = "policy_denied"
	UnknownSender  Code = "unknown_sender"
	NotFound       Code = "not_found"
	Conflict       Code = "conflict"
	BacklogFull    Code = "backlog_full"
	Paused         Code = "paused"
	Unauthorized   Code = "unauthorized"
	// InsufficientFunds means that the balance does not cover the operation beside those that are open.
	InsufficientFunds Code = "insufficient_funds"
	// Unavailable leaves the outcome open: send the same id again, to the same sender.
	Unavailable Code = "unavailable"
)

func (c Code) Error() string { return string(c) }

// Error is the dispatcher's refusal of a request.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Retryable is true when the same request may succeed later.
	Retryable bool `json:"retryable"`
	// RevertData is what a call that would revert has returned, and Revert is that decoded, where the error is known.
	RevertData hexutil.Bytes `json:"revert_data,omitempty"`
	Revert     *Revert       `json:"revert,omitempty"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

// ErrorReply is the body of a reply that has micro's error headers.
type ErrorReply struct {
	Error *Error `json:"error"`
}
