package msg

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// Cancel asks that an operation not run. The reply holds its entry.
type Cancel struct {
	book.Request
	ID string
}

// Fill asks for a no-op at a nonce that no operation has. The reply holds the entry that is made for it.
type Fill struct {
	book.Request
	Nonce uint64
}

// Bump asks for an operation's next attempt at once. The reply holds its entry.
type Bump struct {
	book.Request
	ID string
	// MaxFeePerGas, when set, becomes the operation's ceiling.
	MaxFeePerGas *big.Int
	// Budgets are those of the operation's own caller, and of the sender.
	Budgets []book.Budget
}

// SetPaused pauses or resumes the sender.
type SetPaused struct {
	book.Request
	Paused bool
}

// Transaction is a wallet's signed transaction, already checked to come from this sender.
type Transaction struct {
	Nonce uint64
	Hash  common.Hash
	Fees  storage.Fees
	Raw   []byte
}

// Relay asks for a wallet transaction to be recorded and sent. The reply follows the
// node's response, or if that is late, comes when the request expires.
type Relay struct {
	book.Request
	Transaction Transaction
}

// CountPending asks for the next usable nonce.
type CountPending struct{ book.Request }
