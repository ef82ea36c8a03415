package book

import (
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// Submit asks for an operation, whose order has been validated. The reply holds its entry.
type Submit struct {
	Request
	Order Order
}

// Vet asks for everything outside the machine that can refuse an order. The id is looked
// up first: a call that has already run may no longer pass estimation.
type Vet struct {
	Ticket Ticket
	Order  Order
	// Token asks whether the order, a token's transfer, would move anything.
	Token bool
	// AtNonce asks for the finished operation that has the order's nonce.
	AtNonce bool
	// Release is set for an operation that has waited. Its id needs no lookup, and the answer has its budgets as they are now.
	Release bool
}

// Vetted answers Vet.
type Vetted struct {
	Ticket Ticket
	ID     string
	// Finished is the retained operation with that id, if there is one.
	Finished *storage.Entry
	// Original is the retained operation that the order's RetryOf names, and Retry a retained retry of it.
	Original, Retry *storage.Entry
	AtNonce         *storage.Entry
	// Tied holds the retained operations that the order's After and Replaces name.
	Tied []*storage.Entry
	// Budgets and Tokens are an order's, for a Release.
	Budgets []Budget
	Tokens  *big.Int
	// Fault is set when the store could not be asked for those.
	Fault   string
	Gas     uint64
	Refusal *Refusal
}

// Recall asks for the finished operations that were created since then.
type Recall struct {
	Ticket Ticket
	Since  time.Time
}

// Recalled answers Recall.
type Recalled struct {
	Ticket  Ticket
	Recents []Recent
	Fault   string
}

// ReadFunds asks for the sender's coin and these tokens, at a block whose count is known.
type ReadFunds struct {
	Ticket Ticket
	Tokens []common.Address
}

// Funds is what a sender had once Count of its nonces were used.
type Funds struct {
	Count uint64
	// Block is one that the state has all of.
	Block uint64
	Coin  *big.Int
	// Tokens is in the order that was asked, with nil for a contract that tells no balance.
	Tokens []*big.Int
	// BaseFee is that of the block, where it is known.
	BaseFee *big.Int
	// Behind is how old that state was when it was asked for, where the source lags.
	Behind time.Duration
}

// FundsRead answers ReadFunds.
type FundsRead struct {
	Ticket Ticket
	Funds  Funds
	Fault  string
}

// Publish holds operations as they stood at each event, in order. They are for that group, or with none for the event log.
type Publish struct {
	Group  string
	Events []*storage.Entry
}

// Published answers Publish: the receiver has stored those events, or with a Fault may not have.
type Published struct {
	Publish
	Fault string
}

// Offer asks another sender to run an order that has a Link.
type Offer struct {
	Ticket Ticket
	To     common.Address
	Order  Order
	// CancelBy, when set, is a caller who has asked to cancel the operation, if the sender has it.
	CancelBy *string
}

// Offered answers Offer with the sender's operation, its refusal, or with neither a Fault.
type Offered struct {
	Offer   Offer
	Entry   *storage.Entry
	Refusal *Refusal
	Fault   string
}

// Event is an input to a book or to its host: a request, news, or the answer to an effect.
type Event interface{ IsEvent() }

// IsEvent implements Event.
func (Submit) IsEvent() {}

// IsEvent implements Event.
func (Vetted) IsEvent() {}

// IsEvent implements Event.
func (Recalled) IsEvent() {}

// IsEvent implements Event.
func (FundsRead) IsEvent() {}

// IsEvent implements Event.
func (Published) IsEvent() {}

// IsEvent implements Event.
func (Offered) IsEvent() {}
