package book

import (
	"fmt"
	"math/big"

	"github.com/dispatcher/dispatcher/storage"
)

// Code classifies a refusal. The values are the error codes of the NATS API.
type Code string

// The codes of a refusal.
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
	Unavailable    Code = "unavailable"
	Unfunded       Code = "insufficient_funds"
)

// Outcome classifies a node's answer to a transaction. A book only carries it, and its host names the values.
type Outcome uint8

// Refusal is a request's failure. It means that the request changed nothing.
type Refusal struct {
	Code    Code
	Message string
	// Outcome is set when a nonce or a transaction was refused as a node would refuse it.
	Outcome Outcome
	// RevertData is what a call returned when it reverted.
	RevertData []byte
	// Repeats is the id of the operation that an order without one of its own repeats.
	Repeats string `cbor:",omitempty"`
	// Passing is set when the cause is a price that may fall, or a lack of coin that a top-up on its way will end.
	Passing bool `cbor:",omitempty"`
	// Fenced is set when the sender does not have an offer's id, and has committed that it takes no offer up to this generation.
	Fenced uint64 `cbor:",omitempty"`
	// lack is the coin that is missing.
	lack *big.Int
}

func (r *Refusal) Error() string { return r.Message }

// Refusef makes a refusal.
func Refusef(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Expired refuses a request whose caller has stopped waiting.
func Expired() *Refusal { return Refusef(Unavailable, "the request timed out before it was admitted") }

// AlreadyFinal refuses an act on a final operation. The machine answers NotFound for one that
// has left it, and the driver, which can find it in the store, answers with this.
func AlreadyFinal(entry *storage.Entry) *Refusal {
	return Refusef(Conflict, "id: operation %q is %s, which is final", entry.ID, entry.State)
}
