package book

import (
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dispatcher/dispatcher/storage"
)

// FillerPrefix begins the id of an operation that exists only to use a nonce.
const FillerPrefix = storage.OwnPrefix + "fill-"

const (
	// MaxIDLength is in characters.
	MaxIDLength      = 128
	maxMetadataBytes = 1 << 10
	// MaxAfter is the most predecessors of one operation.
	MaxAfter = 32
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

	Speed storage.Speed `cbor:",omitempty"`
	// After is sorted, and has no id twice.
	After         []string `cbor:",omitempty"`
	AfterIncluded bool     `cbor:",omitempty"`
	Replaces      string   `cbor:",omitempty"`

	// Link makes the order an offer. A Trial is judged as one, and answered with a draft: nothing is stored.
	Link  *storage.Link `cbor:",omitempty"`
	Trial bool          `cbor:",omitempty"`
	// Estimated is set when an offer's Gas is what its trial found. HeldPerGas is the price that its group's budgets hold.
	Estimated  bool     `cbor:",omitempty"`
	HeldPerGas *big.Int `cbor:",omitempty"`

	// Message makes the order one for the record of a signature.
	Message *storage.Message `cbor:",omitempty"`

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
	case !mayBeID(o.RetryOf):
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
	return o.validateTies()
}

func mayBeID(text string) bool {
	return utf8.RuneCountInString(text) <= MaxIDLength && !strings.ContainsRune(text, 0)
}

func (o Order) validateTies() *Refusal {
	switch {
	case len(o.After) > MaxAfter:
		return Refusef(InvalidRequest, "after: has %d ids, limit %d", len(o.After), MaxAfter)
	case slices.ContainsFunc(o.After, func(id string) bool { return id == "" || !mayBeID(id) }):
		return Refusef(InvalidRequest, "after: holds something that is not an id")
	case slices.Contains(o.After, o.ID):
		return Refusef(InvalidRequest, "after: holds the operation's own id")
	case !mayBeID(o.Replaces):
		return Refusef(InvalidRequest, "replaces: is not an id")
	case o.Replaces == o.ID:
		return Refusef(InvalidRequest, "replaces: is the operation's own id; a replacement needs a new one")
	case o.Replaces != "" && len(o.After) > 0:
		return Refusef(InvalidRequest, "replaces: takes a nonce now, and after waits without one; give only one of them")
	}
	return nil
}

// Ties lists the ids in After and Replaces.
func (o Order) Ties() []string {
	if o.Replaces != "" {
		return []string{o.Replaces}
	}
	return o.After
}
