package storage

import (
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// The numbers in the cbor tags are the stored format: add new ones, never reuse one.

// State is how far an entry has come.
type State string

// The states of an entry. The last six are final.
const (
	// Waiting is an operation that has no nonce yet.
	Waiting   State = "waiting"
	Reserved  State = "reserved"
	Sent      State = "sent"
	Included  State = "included"
	Succeeded State = "succeeded"
	Reverted  State = "reverted"
	Cancelled State = "cancelled"
	Displaced State = "displaced"
	// NoTransfer is a token's transfer that ran with status 1, for which the token logged no Transfer.
	NoTransfer State = "no_transfer"
	// Signed is the record of a Message.
	Signed State = "signed"
)

// States lists every state.
func States() []State {
	return []State{Waiting, Reserved, Sent, Included, Succeeded, Reverted, Cancelled, Displaced, NoTransfer, Signed}
}

// Final reports whether the state can never change again.
func (s State) Final() bool {
	return s == Succeeded || s == Reverted || s == Cancelled || s == Displaced || s == NoTransfer || s == Signed
}

// Sender is what is stored about a sender, or a group, besides its operations and slots. The zero value is not stored.
type Sender struct {
	// NextNonce is one past the highest nonce given to an operation.
	NextNonce uint64 `cbor:"1,keyasint,omitempty"`
	// Mark is one past the highest nonce seen used for good.
	Mark     uint64    `cbor:"2,keyasint,omitempty"`
	MarkedAt time.Time `cbor:"3,keyasint,omitzero"`
	// Dropped lists recently dropped wallet transactions, oldest first.
	Dropped []Drop `cbor:"4,keyasint,omitempty"`
	// WrongCount is a count of Hedera's mirror that a consensus node has shown to be too high.
	WrongCount uint64 `cbor:"5,keyasint,omitempty"`
	// Settled is one past the highest nonce of a final operation. Unlike Mark, it never falls.
	Settled uint64 `cbor:"6,keyasint,omitempty"`
	Paused  bool   `cbor:"7,keyasint,omitempty"`
	// OutsideNonces counts the nonces below CountedBelow that an outsider took.
	OutsideNonces uint64   `cbor:"8,keyasint,omitempty"`
	CountedBelow  uint64   `cbor:"9,keyasint,omitempty"`
	Rollback      Rollback `cbor:"10,keyasint,omitzero"`
	// Spending holds what final operations have cost, for each budget.
	Spending []Spending `cbor:"11,keyasint,omitempty"`
	// Pauses lists the latest pauses and resumes, oldest first.
	Pauses []Act `cbor:"12,keyasint,omitempty"`
	// Unknown pauses the sender, and Accepted is how far an operator has accepted such nonces.
	Unknown  UnknownNonces  `cbor:"13,keyasint,omitzero"`
	Accepted AcceptedNonces `cbor:"14,keyasint,omitzero"`
	// Explained lists, in order, the nonces after the first unknown one that have since been explained.
	Explained []uint64 `cbor:"16,keyasint,omitempty"`
	// HadSlotless is set with the key's first slotless operation, and never cleared. It does for those what NextNonce
	// does for the others: it keeps the record from being forgotten, so that a backup finds the key's finished operations.
	HadSlotless bool `cbor:"15,keyasint,omitempty"`
	// Blockage is kept while it holds up an operation, or pauses the sender.
	Blockage Blockage `cbor:"17,keyasint,omitzero"`
	// Reviews counts the resumes that ended a pause for a rollback or for unknown nonces.
	Reviews uint64 `cbor:"18,keyasint,omitempty"`
	// Sources has one for each group that has made the sender an offer, and for each sender that it has refused a top-up.
	Sources []Source `cbor:"19,keyasint,omitempty"`
	// TopUp is the sender's latest.
	TopUp TopUp `cbor:"20,keyasint,omitzero"`

	// Generation is the highest that a group has given to an assignment, and Members are all senders that it has had.
	Generation uint64   `cbor:"21,keyasint,omitempty"`
	Members    []Member `cbor:"22,keyasint,omitempty"`
}

// Blockage is a reason why a sender cannot move, and when that was first seen. It dates a status, and decides nothing.
type Blockage struct {
	Reason string    `cbor:"1,keyasint"`
	Since  time.Time `cbor:"2,keyasint"`
}

// UnknownNonces are those from From up to Below, which the chain shows in use by transactions that the store does not know.
type UnknownNonces struct {
	From  uint64 `cbor:"1,keyasint,omitempty"`
	Below uint64 `cbor:"2,keyasint,omitempty"`
	// Block is one that was the latest no earlier than they were last seen.
	Block uint64 `cbor:"3,keyasint,omitempty"`
	// Proved is set once a transaction was found that has one of them.
	Proved bool `cbor:"4,keyasint,omitempty"`
}

// AcceptedNonces are the chain's counts at the last resume.
type AcceptedNonces struct {
	Mined   uint64 `cbor:"1,keyasint,omitempty"`
	Pending uint64 `cbor:"2,keyasint,omitempty"`
	// Given was the sender's next nonce. Operations below it may have attempts that were forgotten, and that no count has shown.
	Given uint64 `cbor:"3,keyasint,omitempty"`
}

// PayerShare is what wallets' transactions have cost a chain's payer in one shard. The budget is divided among
// the shards so that each can commit its share with its senders' changes, under its own fence.
type PayerShare struct {
	Spent Spending `cbor:"1,keyasint"`
}

// IsZero reports whether there is nothing to store.
func (p PayerShare) IsZero() bool { return len(p.Spent.Slices) == 0 }

// Spending is what has been spent of one asset lately.
type Spending struct {
	Pot Pot           `cbor:"1,keyasint"`
	Per time.Duration `cbor:"2,keyasint"`
	// Slices are in the order of time.
	Slices []Slice `cbor:"3,keyasint,omitempty"`
}

// Pot is one asset of a sender, as one caller spends it or, with no Caller, as all do. The zero Token is the native coin.
type Pot struct {
	Caller string         `cbor:"1,keyasint,omitempty"`
	Token  common.Address `cbor:"2,keyasint,omitzero"`
}

// Slice is what was spent in a short time. Its ends are in Unix milliseconds.
type Slice struct {
	From   int64    `cbor:"3,keyasint"`
	Until  int64    `cbor:"1,keyasint"`
	Amount *big.Int `cbor:"2,keyasint"`
}

// Hold is what an operation keeps from its budgets until it is final.
type Hold struct {
	// FeePerGas is set under a budget of the native coin. The value is then held too, and no attempt but a no-op offers more.
	FeePerGas *big.Int `cbor:"1,keyasint,omitempty"`
	// Tokens is set under a budget of the token that the operation calls.
	Tokens *big.Int `cbor:"2,keyasint,omitempty"`
	// NoOp is the cost of the last no-op that a bump was granted for.
	NoOp *big.Int `cbor:"3,keyasint,omitempty"`
}

// ActKind is what a caller did.
type ActKind string

// The kinds of act.
const (
	ActBump   ActKind = "bump"
	ActCancel ActKind = "cancel"
	ActPause  ActKind = "pause"
	ActResume ActKind = "resume"
)

// Act is a caller's deliberate change to an operation or a sender.
type Act struct {
	Kind   ActKind   `cbor:"1,keyasint"`
	Caller string    `cbor:"2,keyasint"`
	At     time.Time `cbor:"3,keyasint"`
	// Attempts is how many the operation had by then.
	Attempts int `cbor:"4,keyasint,omitempty"`
	// MaxFeePerGas is the ceiling that a bump gave.
	MaxFeePerGas *big.Int `cbor:"5,keyasint,omitempty"`
}

// Rollback is the last loss of commits for which a sender was paused.
type Rollback struct {
	// Epoch is the manifest's.
	Epoch time.Time `cbor:"1,keyasint"`
	// KnownBelow is the sender's next nonce as it was found. Operations below it may have attempts that were forgotten.
	KnownBelow uint64 `cbor:"2,keyasint,omitempty"`
	// Resumed is set once an operator has ended that pause.
	Resumed bool `cbor:"3,keyasint,omitempty"`
}

// IsZero reports whether there is nothing to store.
func (s Sender) IsZero() bool {
	return s.NextNonce == 0 && s.Mark == 0 && len(s.Dropped) == 0 && s.WrongCount == 0 && !s.Paused && s.CountedBelow == 0 && s.Rollback.Epoch.IsZero() &&
		len(s.Spending)+len(s.Pauses) == 0 && s.Unknown == UnknownNonces{} && s.Accepted == AcceptedNonces{} && !s.HadSlotless && s.Blockage.Reason == "" &&
		len(s.Sources)+len(s.Members) == 0 && s.Reviews+s.Generation+s.TopUp.Number == 0
}

// Drop records why an acknowledged wallet transaction is no longer sent.
type Drop struct {
	Hash   common.Hash `cbor:"1,keyasint"`
	Nonce  uint64      `cbor:"2,keyasint"`
	Reason string      `cbor:"3,keyasint"`
	Detail string      `cbor:"4,keyasint,omitempty"`
	At     time.Time   `cbor:"5,keyasint"`
}

// Entry is an operation together with the slot that it runs in. A wallet's transaction is a slot with the zero Operation.
// The two are encoded as one map, so their cbor numbers must not meet.
// An entry that has been shared must not be modified; modify a Clone.
type Entry struct {
	Operation
	Slot
}

// Slot is one nonce of a sender, and all that was signed for it.
type Slot struct {
	Nonce     uint64    `cbor:"1,keyasint"`
	State     State     `cbor:"2,keyasint"`
	CreatedAt time.Time `cbor:"3,keyasint"`
	Attempts  []Attempt `cbor:"4,keyasint,omitempty"`
	Receipt   *Receipt  `cbor:"5,keyasint,omitempty"`
	// Executed is set when Hedera's consensus has run the newest attempt. The receipt comes later, from the mirror.
	Executed bool `cbor:"15,keyasint,omitempty"`
	// Taker is what was found to hold the nonce instead. It proves nothing until the state is Displaced.
	Taker *Taker `cbor:"19,keyasint,omitempty"`
	// ReservedAt is when the nonce was given out, if that was not when the operation was created.
	ReservedAt time.Time `cbor:"25,keyasint,omitzero"`
}

// NonceSince is when the nonce was given out.
func (s *Slot) NonceSince() time.Time {
	if s.ReservedAt.IsZero() {
		return s.CreatedAt
	}
	return s.ReservedAt
}

// Operation is what a caller asked for under one id.
type Operation struct {
	ID       string `cbor:"6,keyasint,omitempty"`
	Caller   string `cbor:"7,keyasint,omitempty"`
	Intent   Intent `cbor:"8,keyasint,omitzero"`
	Gas      uint64 `cbor:"9,keyasint,omitempty"`
	Metadata []byte `cbor:"10,keyasint,omitempty"`
	// MaxFeePerGas is the caller's ceiling, or nil for the chain's.
	MaxFeePerGas *big.Int  `cbor:"11,keyasint,omitempty"`
	Revision     uint64    `cbor:"12,keyasint,omitempty"`
	FinalAt      time.Time `cbor:"13,keyasint,omitzero"`
	// Outbox holds the events that the stream has not acknowledged, oldest first.
	Outbox []Notice `cbor:"14,keyasint,omitempty"`

	Deadline time.Time `cbor:"16,keyasint,omitzero"`
	// RetryOf is the id of the final operation that this one repeats.
	RetryOf string `cbor:"17,keyasint,omitempty"`
	// Cancellation is set once only no-ops are signed and sent. An earlier attempt may still be mined.
	Cancellation *Cancellation `cbor:"18,keyasint,omitempty"`

	Hold *Hold `cbor:"20,keyasint,omitempty"`
	// Acts is oldest first. Clones share it, so append only to a clipped copy.
	Acts []Act `cbor:"21,keyasint,omitempty"`
	// Estimated is set when the caller gave no gas, so that Gas is ours to raise.
	Estimated bool `cbor:"22,keyasint,omitempty"`

	// Expired is set for an operation that was read from its short record. It then has only ID, Nonce, State,
	// FinalAt and Cancellation.Reason, and of its Receipt or Taker the hash and what the verdict rests on.
	Expired *IntentDigests `cbor:"23,keyasint,omitempty"`

	// Slotless is set while the operation has no slot, and stays set if it finishes without one.
	Slotless *Slotless `cbor:"24,keyasint,omitempty"`

	Speed Speed `cbor:"26,keyasint,omitempty"`
	// After holds, sorted, the ids that must succeed first, and Awaited those of them that have yet to. Clones share both.
	After   []string `cbor:"27,keyasint,omitempty"`
	Awaited []string `cbor:"28,keyasint,omitempty"`
	// AfterIncluded lets a predecessor count once it is in a block.
	AfterIncluded bool `cbor:"29,keyasint,omitempty"`
	// Home is the member that has run the predecessors of a group's operation.
	Home common.Address `cbor:"30,keyasint,omitzero"`

	// Replaces and ReplacedBy join operations into a line, of which at most one runs.
	Replaces   string `cbor:"31,keyasint,omitempty"`
	ReplacedBy string `cbor:"32,keyasint,omitempty"`
	// Origin is the first of the line, for the others. A retry of any of them has that as its RetryOf, and as RetryNamed the one that it named.
	Origin     string `cbor:"37,keyasint,omitempty"`
	RetryNamed string `cbor:"38,keyasint,omitempty"`
	// Superseded is set when another of its line has paid, or may have.
	Superseded bool `cbor:"33,keyasint,omitempty"`
	// Doubted is set for an operation that a store with later commits may have given a nonce, and paid.
	Doubted bool `cbor:"34,keyasint,omitempty"`

	// Assignment is set for a group's operation that has a member, and Link for a sender's that was offered to it.
	Assignment *Assignment `cbor:"35,keyasint,omitempty"`
	Link       *Link       `cbor:"36,keyasint,omitempty"`

	// Message is set for an operation that is Signed. Its Intent has the message's contract, and as data its digest.
	Message *Message `cbor:"39,keyasint,omitempty"`
}

// Speed sets an operation's tip, and how soon it is bumped.
type Speed string

// The speeds. The zero one is normal.
const (
	Slow   Speed = "slow"
	Normal Speed = ""
	Fast   Speed = "fast"
)

// CancelReason says why an operation should not run.
type CancelReason string

// The reasons for a cancellation.
const (
	CancelRequested CancelReason = "requested"
	CancelDeadline  CancelReason = "deadline"
	CancelInvalid   CancelReason = "invalid"
	// CancelUnsigned is for an operation that could not be signed while the request that created it waited.
	CancelUnsigned CancelReason = "unsigned"
	// CancelGap is for an operation that exists only to fill a skipped nonce.
	CancelGap CancelReason = "nonce_gap"
	// CancelDependency is for an operation whose predecessor did not succeed.
	CancelDependency CancelReason = "dependency"
	// CancelReplaced is for an operation that has a replacement, and CancelTooLate for a replacement of one that ran.
	CancelReplaced CancelReason = "replaced"
	CancelTooLate  CancelReason = "too_late"
)

// Cancellation is the decision that an operation should not run.
type Cancellation struct {
	Reason CancelReason `cbor:"1,keyasint"`
	Detail string       `cbor:"2,keyasint,omitempty"`
}

// Taker is a transaction that used a nonce, and was not one of the entry's attempts.
type Taker struct {
	Hash        common.Hash `cbor:"1,keyasint"`
	BlockNumber uint64      `cbor:"2,keyasint"`
	BlockHash   common.Hash `cbor:"3,keyasint"`
	// Authorization is set when an EIP-7702 authorisation inside the transaction used the nonce.
	Authorization bool `cbor:"4,keyasint,omitempty"`
	// SameIntent is set when the transaction has the operation's recipient, value and data.
	SameIntent bool `cbor:"5,keyasint,omitempty"`
	// Outcome is the state that its receipt would have given the operation. It is set with SameIntent, except in format 1.
	Outcome State `cbor:"6,keyasint,omitempty"`
	// Doubted is set when another transaction that we did not sign, at another nonce, has or may have the operation's intent.
	Doubted bool `cbor:"7,keyasint,omitempty"`
}

// IsOperation tells an operation from a wallet transaction.
func (e *Entry) IsOperation() bool { return e.ID != "" }

// Clone returns a copy whose fields, attempts and outbox can be modified.
func (e *Entry) Clone() *Entry {
	clone := *e
	clone.Attempts = slices.Clone(e.Attempts)
	clone.Outbox = slices.Clone(e.Outbox)
	return &clone
}

// Own returns the entry without the attempts of others in its line, which is how its operation is shown.
func (e *Entry) Own() *Entry {
	isRivals := func(a Attempt) bool { return a.For != "" }
	if !slices.ContainsFunc(e.Attempts, isRivals) {
		return e
	}
	own := e.Clone()
	own.Attempts = slices.DeleteFunc(own.Attempts, isRivals)
	own.Executed = e.Executed && !isRivals(e.Attempts[len(e.Attempts)-1])
	if len(own.Attempts) == 0 && own.State == Sent {
		own.State = Reserved
	}
	return own
}

// Attempt returns the entry's attempt with that hash, or nil.
func (e *Entry) Attempt(hash common.Hash) *Attempt {
	for i := range e.Attempts {
		if e.Attempts[i].Hash == hash {
			return &e.Attempts[i]
		}
	}
	return nil
}

// AttemptKind says why an attempt was signed.
type AttemptKind string

// The kinds of attempt.
const (
	Original AttemptKind = "original"
	Bump     AttemptKind = "bump"
	// Cancel is a no-op: a transfer of nothing to the sender itself.
	Cancel AttemptKind = "cancel"
)

// Attempt is one signed transaction for an entry's nonce.
type Attempt struct {
	Hash      common.Hash `cbor:"1,keyasint"`
	Kind      AttemptKind `cbor:"2,keyasint"`
	CreatedAt time.Time   `cbor:"3,keyasint"`
	Fees      Fees        `cbor:"4,keyasint"`
	// Raw is the signed transaction. It is discarded once the entry is final.
	Raw []byte `cbor:"5,keyasint,omitempty"`
	// Envelope is the one that carries the transaction now, on Hedera.
	Envelope *Envelope `cbor:"6,keyasint,omitempty"`
	// Gas is the attempt's limit. With 0 it is the operation's.
	Gas uint64 `cbor:"7,keyasint,omitempty"`
	// Sealed stands for Raw in a store that is encrypted.
	Sealed []byte `cbor:"8,keyasint,omitempty"`
	// For is the operation that it would run, if that is not the one which has the slot but another of its line.
	For string `cbor:"9,keyasint,omitempty"`
}

// Envelope is a Hedera transaction around an Ethereum one.
type Envelope struct {
	// ID is its transaction id, such as 0.0.2@1700000000.000000123.
	ID string `cbor:"1,keyasint"`
	// Node is the account of the one node that will take it.
	Node string `cbor:"2,keyasint"`
	// MaxFee is the tinybar that its payer offers for it. With 0 that is the usual amount.
	MaxFee int64 `cbor:"3,keyasint,omitempty"`
	// Allowance is the tinybar that its payer gives, at most, towards the sender's gas.
	Allowance int64 `cbor:"4,keyasint,omitempty"`
}

// Fees is a transaction's price. With a nil Tip it is a legacy one, and Cap is its gas price.
type Fees struct {
	Cap *big.Int `cbor:"1,keyasint"`
	Tip *big.Int `cbor:"2,keyasint"`
}

// Receipt is the result of the attempt that was mined.
type Receipt struct {
	Hash              common.Hash     `cbor:"1,keyasint"`
	BlockNumber       uint64          `cbor:"2,keyasint"`
	BlockHash         common.Hash     `cbor:"3,keyasint"`
	BlockTime         time.Time       `cbor:"4,keyasint"`
	Status            uint64          `cbor:"5,keyasint"`
	GasUsed           uint64          `cbor:"6,keyasint"`
	EffectiveGasPrice *big.Int        `cbor:"7,keyasint"`
	Fee               *big.Int        `cbor:"8,keyasint"`
	ContractAddress   *common.Address `cbor:"9,keyasint,omitempty"`
	Logs              []Log           `cbor:"10,keyasint,omitempty"`
	// LogsTruncated is set when Logs holds only the first of the transaction's logs.
	LogsTruncated bool `cbor:"11,keyasint,omitempty"`
	// RevertReason and RevertData are set for a status of 0, where the node could tell.
	RevertReason string `cbor:"12,keyasint,omitempty"`
	RevertData   []byte `cbor:"13,keyasint,omitempty"`
	// ReturnedFalse is set for a token's transfer that logged nothing, and returned false when it was replayed.
	ReturnedFalse bool `cbor:"14,keyasint,omitempty"`
	// Unlogged is set in a short record, which has no logs to show it, for a token's transfer that logged no Transfer.
	Unlogged bool `cbor:"15,keyasint,omitempty"`
}

// Log is an event that a contract emitted.
type Log struct {
	Address common.Address `cbor:"1,keyasint"`
	Topics  []common.Hash  `cbor:"2,keyasint,omitempty"`
	Data    []byte         `cbor:"3,keyasint,omitempty"`
	Index   uint64         `cbor:"4,keyasint"`
}

// Notice is an event waiting to be published.
type Notice struct {
	Revision uint64 `cbor:"1,keyasint"`
	State    State  `cbor:"2,keyasint"`
	// Receipt is set only when a reorg has since taken it from the entry.
	Receipt *Receipt `cbor:"3,keyasint,omitempty"`
}

// AsOf returns the operation in the state that a notice of its outbox announces.
func (e *Entry) AsOf(notice Notice) *Entry {
	if notice.Revision == e.Revision {
		return e
	}
	then := e.Clone()
	then.Revision = notice.Revision
	then.State = notice.State
	then.FinalAt = time.Time{} // a final state is the last to be announced
	if notice.Receipt != nil || notice.State == Sent || notice.State == Reserved {
		then.Receipt = notice.Receipt
	}
	return then
}
