package book

import (
	"math/big"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dispatcher/dispatcher/storage"
)

// FillerPrefix begins the id of an operation that exists only to use a nonce.
const FillerPrefix = "dispatcher/fill-"

const (
	// MaxIDLength is in characters.
	MaxIDLength      = 128
	maxMetadataBytes = 1 << 10
	// maxDataBytes leaves room for the other fields within the 128 KiB that nodes accept.
	maxDataBytes = 128<<10 - 512
)

// Order is an operation as a caller asks for it.
type Order struct {
	ID     string
	Caller string
	// Intent.Value must not be nil.
	Intent storage.Intent
	// Gas is estimated when it is 0.
	Gas          uint64
	MaxFeePerGas *big.Int
	Metadata     []byte
	// Deadline, when set, is when the operation is cancelled unless it has been included.
	Deadline time.Time
	RetryOf  string
	// Nonce, when set, must be the next one.
	Nonce *uint64
	// SignNow signs without waiting for the window, for callers that need a hash. If the order creates
	// an operation that is not signed within SignPatience, and nobody else has submitted it, that is cancelled.
	SignNow bool
	// Unnamed is set when the entrance has made up the id. An operation with the order's nonce and intent then refuses it.
	Unnamed bool `cbor:",omitempty"`
	// RepeatWindow, when set, is how long an operation of the same caller and intent refuses it.
	RepeatWindow time.Duration `cbor:",omitempty"`

	// Denial, when set, is why policy forbids the order. An id that is known is answered all the same.
	Denial string `cbor:",omitempty"`
	// Budgets are those of its caller and of its sender.
	Budgets []Budget `cbor:",omitempty"`
	// Tokens is the amount in a call that moves or approves an ERC-20 token.
	Tokens *big.Int `cbor:",omitempty"`
}

// Validate refuses an order that is wrong on any chain. Its message begins with the field.
func (o Order) Validate() *Refusal {
	switch length := utf8.RuneCountInString(o.ID); {
	case length < 1 || length > MaxIDLength:
		return Refusef(InvalidRequest, "id: must be 1 to %d characters, and has %d", MaxIDLength, length)
	// Decoders turn every broken character into U+FFFD, which would make two ids one.
	case strings.ContainsAny(o.ID, "\x00\uFFFD"):
		return Refusef(InvalidRequest, "id: holds a NUL or a broken character")
	case strings.HasPrefix(o.ID, FillerPrefix):
		return Refusef(InvalidRequest, "id: those that begin with %q are the dispatcher's own", FillerPrefix)
	case o.RetryOf == o.ID:
		return Refusef(InvalidRequest, "retry_of: is the operation's own id; a retry needs a new one")
	case utf8.RuneCountInString(o.RetryOf) > MaxIDLength || strings.ContainsRune(o.RetryOf, 0):
		return Refusef(InvalidRequest, "retry_of: is not an id")
	case o.Intent.To == nil && len(o.Intent.Data) == 0:
		return Refusef(InvalidRequest, "to: is required, unless data holds a contract to deploy")
	case len(o.Intent.Data) > maxDataBytes:
		return Refusef(InvalidRequest, "data: oversized data: %d bytes, limit %d", len(o.Intent.Data), maxDataBytes)
	case o.MaxFeePerGas != nil && o.MaxFeePerGas.Sign() == 0:
		return Refusef(InvalidRequest, "max_fee_per_gas: must be above 0; leave it out for the chain's ceiling")
	case len(o.Metadata) > maxMetadataBytes:
		return Refusef(InvalidRequest, "metadata: %d bytes, limit %d", len(o.Metadata), maxMetadataBytes)
	}
	return nil
}
