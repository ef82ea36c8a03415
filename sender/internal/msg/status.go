package msg

import (
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// Reason says why a sender cannot move.
type Reason string

// The reasons for which a sender is blocked.
const (
	BlockedByFunds            Reason = "insufficient_funds"
	BlockedByFeeCeiling       Reason = "fee_ceiling"
	BlockedBySigner           Reason = "signer"
	BlockedByProvider         Reason = "provider"
	BlockedByStorage          Reason = "storage"
	BlockedByPayerFunds       Reason = "payer_funds"
	BlockedByThrottle         Reason = "throttled"
	BlockedByForeignPending   Reason = "foreign_pending"
	BlockedByNonceGap         Reason = "nonce_gap"
	BlockedByUnexplainedNonce Reason = "nonce_unexplained"
	BlockedByPause            Reason = "paused"
)

// Status is a sender at a glance. Its times are stored ones, so ages survive a restart.
type Status struct {
	Key      storage.Key
	HoldsKey bool
	// ChainNonce is the lowest nonce not known to be used.
	ChainNonce uint64
	NextNonce  uint64
	// Balance is nil for a wallet, and until it has been read.
	Balance *big.Int
	// Needed is the coin that the open operations can cost at the going price. It is nil for a wallet.
	Needed *big.Int

	// Backlog counts the entries that are not included. The next four describe the first of them.
	Backlog         int
	FirstUnresolved uint64
	PendingSince    time.Time
	BlockingID      string
	BlockingHash    common.Hash
	// UnfinalizedSince is the creation of the first entry that is not final, or zero.
	UnfinalizedSince time.Time

	// Unfinished counts the live operations, and no wallet transaction.
	Unfinished int
	// Waiting is the work that has no nonce, and is not in the backlog.
	Waiting book.Waiting
	TopUp   TopUpStatus

	// Usable and Lost are a group's: its members that can take work, and the operations that their member's store has forgotten.
	Usable, Lost int

	// Memory says whether the store knows all that the key has done. Reviews counts the resumes that have ended a doubt of that.
	Memory  book.Memory
	Reviews uint64

	// OutsideNonces counts the nonces that another user of the key has taken.
	OutsideNonces uint64

	// The chain has used the nonces from UnknownFrom up to UnknownBelow, and the store does not know them.
	UnknownFrom, UnknownBelow uint64

	Paused        bool
	Blocked       Reason
	BlockedDetail string
	// BlockedSince is when Blocked was first seen. The sender may have been blocked for longer, while nothing ran it.
	BlockedSince time.Time
	Obstacle     Obstacle
}

// TopUpStatus is zero for a sender that has no funder, and awaits nothing from one.
type TopUpStatus struct {
	Funder common.Address
	// Number and Amount are of the one that is open, if Amount is set.
	Number uint64
	Amount *big.Int
	// Fault says why the last did not come, or why this one does not, as it has not since FaultSince.
	Fault      string
	FaultSince time.Time
}

// Obstacle is what a bump, a cancel or a top-up could clear away. It is zero where none would help.
type Obstacle struct {
	// ID is the operation to bump or cancel. It is not BlockingID when the nonce of that one is used already.
	ID string
	// Ceiling is one that would let the operation in at today's price. It is nil if the chain's own is too low for that.
	Ceiling *big.Int
	// The nonces from From up to Below have no caller's operation, and are cancelled by number.
	From, Below uint64
	// TopUp is the coin that the backlog lacks, with room for the base fee to double.
	TopUp *big.Int
}
