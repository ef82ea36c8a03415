package actors

import (
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// A request fails with a *book.Refusal, which changed nothing, or with one of these.
var (
	// ErrNoOwner means that no owner took the request, so it changed nothing.
	ErrNoOwner = host.ErrNoOwner
	// ErrUnknownOutcome means that the request may have been carried out, or may yet be.
	ErrUnknownOutcome = host.ErrUnknownOutcome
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

func (s Stage) reachedBy(entry *storage.Entry) bool {
	switch entry.State {
	case storage.Waiting:
		return s == StageReserved
	case storage.Reserved:
		// One that will never be signed has come as far as it will.
		return s == StageReserved || (s == StageSent && entry.Verdict() == storage.Never)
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

// Status is a sender or a group, as its owner sees it. A group HoldsKey while it is configured.
type Status struct {
	sender.Status
	Owner string
	// Pauses and Sources are set only in the status of a single sender or group.
	Pauses  []storage.Act    `cbor:",omitempty"`
	Sources []storage.Source `cbor:",omitempty"`
}

// IsWallet is false also for a sender with operations whose owner lacks its key.
func (s Status) IsWallet() bool { return !s.HoldsKey && s.Unfinished == 0 }

// IsGroup is true also of one that has left the configuration. Once that has no open operation, it IsWallet and has no backlog.
func (s Status) IsGroup() bool { return s.Key.Kind == storage.KindGroup }

// Page is part of the operations of a sender or a group, newest first. Those that have slots are in the order of their nonces.
type Page struct {
	Entries []*storage.Entry
	// Next is the query for the page that follows, or nil after the last.
	Next *storage.Query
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
	// MaxFeePerGas, when set, is the bumped operation's new ceiling.
	MaxFeePerGas *big.Int
	// Budgets bound a bump.
	Budgets []book.Budget
	// Caller is who asks.
	Caller string
}

// verb says what a request asks. Members of different releases exchange the numbers, so a new one goes last.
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
	verbLocateFor
	verbEarmark
	verbSettle
	verbReport
	verbRead
	firstUnknownVerb
)

// request is what a router asks of an owner. An owner refuses a field that it does not know,
// so a new one, here or in a type below it, must be left out while it is unused.
type request struct {
	Verb        verb
	Stage       Stage               `cbor:",omitempty"`
	Order       *book.Order         `cbor:",omitempty"`
	Transaction *sender.Transaction `cbor:",omitempty"`
	ID          string              `cbor:",omitempty"`
	Hash        common.Hash         `cbor:",omitzero"`
	Query       *storage.Query      `cbor:",omitempty"`
	Pool        *PoolQuery          `cbor:",omitempty"`
	Act         *Act                `cbor:",omitempty"`
	Paused      bool                `cbor:",omitempty"`
	Caller      string              `cbor:",omitempty"`
	Bill        sender.Bill         `cbor:",omitempty"`
	Wallets     bool                `cbor:",omitempty"`
	Question    *Question           `cbor:",omitempty"`
	// Member and Events are a report to a group.
	Member common.Address   `cbor:",omitzero"`
	Events []*storage.Entry `cbor:",omitempty"`
}

// response has a Refusal, or what the verb asked for.
type response struct {
	Refusal *book.Refusal `cbor:",omitempty"`

	Created  bool          `cbor:",omitempty"`
	Location Location      `cbor:",omitzero"`
	Page     Page          `cbor:",omitzero"`
	Statuses []Status      `cbor:",omitempty"`
	Pool     Pool          `cbor:",omitzero"`
	Nonce    uint64        `cbor:",omitempty"`
	Hold     time.Duration `cbor:",omitempty"`
	Read     Answer        `cbor:",omitzero"`
}
