package actors

import (
	"cmp"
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
	ErrNoOwner = errors.New("no member can commit for the sender: storage is down, or its shard is changing hands")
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

func (s Stage) reachedBy(entry *storage.Entry) bool {
	switch entry.State {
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

// Status is a sender as its owner sees it.
type Status struct {
	sender.Status
	Owner string
	// Pauses is set only in the status of a single sender.
	Pauses []storage.Act `cbor:",omitempty"`
}

// IsWallet is false also for a sender with operations whose owner lacks its key.
func (s Status) IsWallet() bool { return !s.HoldsKey && s.BlockingID == "" }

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
	// MaxFeePerGas, when set, is the bumped operation's new ceiling.
	MaxFeePerGas *big.Int
	// Budgets bound a bump.
	Budgets []sender.Budget
	// Caller is who asks.
	Caller string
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
	verbLocateFor
	verbSponsor
	verbSettle
)

// request and response are what passes between a router and a member.
type request struct {
	Verb verb
	Key  storage.Key
	// Tenure is the token of the claim that a request about one sender is meant for. One about many names Shards.
	Tenure uint64 `cbor:",omitempty"`
	Shards []int  `cbor:",omitempty"`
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
	Caller      string              `cbor:",omitempty"`
	Bill        sender.Bill         `cbor:",omitempty"`
	Wallets     bool                `cbor:",omitempty"`
}

type response struct {
	Refusal        *sender.Refusal `cbor:",omitempty"`
	NoOwner        bool            `cbor:",omitempty"`
	UnknownOutcome bool            `cbor:",omitempty"`

	Location Location      `cbor:",omitzero"`
	Page     Page          `cbor:",omitzero"`
	Statuses []Status      `cbor:",omitempty"`
	Pool     Pool          `cbor:",omitzero"`
	Nonce    uint64        `cbor:",omitempty"`
	Hold     time.Duration `cbor:",omitempty"`
}

// add merges in another member's part of the answer.
func (r *response) add(part response) {
	r.Refusal, r.NoOwner, r.UnknownOutcome = cmp.Or(r.Refusal, part.Refusal), r.NoOwner || part.NoOwner, r.UnknownOutcome || part.UnknownOutcome
	r.Statuses = append(r.Statuses, part.Statuses...)
	r.Pool = Pool{r.Pool.Pending + part.Pool.Pending, r.Pool.Queued + part.Pool.Queued, append(r.Pool.Transactions, part.Pool.Transactions...)}
}

func forwardSubject(instance string) string { return "dispatcher.forward." + instance }

// The options are constants, so building the modes cannot fail.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)
