package actors

import (
	"errors"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/fxamacker/cbor/v2"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// A request fails with a *sender.Refusal, which changed nothing, or with one of these.
var (
	// ErrNoOwner means that no owner took the request, so it changed nothing.
	ErrNoOwner = errors.New("storage is not taking commits")
	// ErrUnknownOutcome means that the request may have been carried out, or may yet be.
	ErrUnknownOutcome = errors.New("the sender's owner did not answer in time, so the outcome is unknown")
)

// Stage is how far an operation must come before a request for it is answered.
type Stage uint8

// The stages of an operation.
const (
	StageReserved Stage = iota
	StageSent
	StageIncluded
	StageFinal
)

func (s Stage) reachedBy(state storage.State) bool {
	switch state {
	case storage.Reserved:
		return s == StageReserved
	case storage.Sent:
		return s <= StageSent
	case storage.Included:
		return s <= StageIncluded
	default:
		return true
	}
}

// Wait delays an answer until the operation reaches Stage. After Timeout it is answered as it stands.
type Wait struct {
	Stage   Stage
	Timeout time.Duration
}

// Location is where a transaction is held: in an entry, or among a wallet's dropped transactions.
type Location struct {
	Key   storage.Key
	Entry *storage.Entry
	Drop  *storage.Drop
}

// Page is part of a sender's operations, highest nonce first.
type Page struct {
	Entries []*storage.Entry
	More    bool
}

// PoolQuery selects signed transactions that are not yet included.
type PoolQuery struct {
	Chain uint64
	// From narrows the query to one address.
	From *common.Address
	// Senders are those whose operations count. All wallet transactions do.
	Senders []common.Address
	// CountOnly leaves Pool.Transactions empty.
	CountOnly bool
}

// Pool answers a PoolQuery.
type Pool struct {
	Pending, Queued int
	Transactions    []Pooled
}

// Pooled is the newest attempt of an entry. It is Queued when it lies beyond a gap.
type Pooled struct {
	From   common.Address
	Raw    []byte
	Queued bool
}

// Act is a deliberate change to one nonce. Exactly one of its first three fields is set.
type Act struct {
	// Cancel and Bump are ids.
	Cancel, Bump string
	// Fill is a nonce that no operation has.
	Fill *uint64
	// OnlyUnsigned leaves the operation to be cancelled alone if it has an attempt.
	OnlyUnsigned bool
	// MaxFeePerGas, when set, is the bumped operation's new ceiling.
	MaxFeePerGas *big.Int
}

type verb uint8

const (
	verbSubmit verb = iota + 1
	verbRelay
	verbCountPending
	verbGet
	verbLocate
	verbList
	verbStatus
	verbStatuses
	verbPool
	verbAct
	verbSetPaused
)

// request and response are what passes between a router and a member.
type request struct {
	Verb verb
	Key  storage.Key
	// Patience is the time left for the request, apart from its Wait.
	Patience    time.Duration
	Wait        Wait                `cbor:",omitzero"`
	Order       *sender.Order       `cbor:",omitempty"`
	Transaction *sender.Transaction `cbor:",omitempty"`
	ID          string              `cbor:",omitempty"`
	Hash        common.Hash         `cbor:",omitzero"`
	Query       *storage.Query      `cbor:",omitempty"`
	Pool        *PoolQuery          `cbor:",omitempty"`
	Act         *Act                `cbor:",omitempty"`
	Paused      bool                `cbor:",omitempty"`
	Wallets     bool                `cbor:",omitempty"`
}

type response struct {
	Refusal        *sender.Refusal `cbor:",omitempty"`
	NoOwner        bool            `cbor:",omitempty"`
	UnknownOutcome bool            `cbor:",omitempty"`

	Location Location        `cbor:",omitzero"`
	Page     Page            `cbor:",omitzero"`
	Statuses []sender.Status `cbor:",omitempty"`
	Pool     Pool            `cbor:",omitzero"`
	Nonce    uint64          `cbor:",omitempty"`
	Hold     time.Duration   `cbor:",omitempty"`
}

func forwardSubject(member string) string { return "dispatcher.forward." + member }

// The options are constants, so building the modes cannot fail.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)
