package msg

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// Effects is what the driver does once a change is committed.
type Effects struct {
	// Status describes the sender as of that change.
	Status  Status
	Replies []book.Reply

	Vet         []book.Vet
	ReadAccount *ReadAccount
	ReadFunds   *book.ReadFunds
	// CountFinal asks for the sender's count at a final block.
	CountFinal bool
	Recall     *book.Recall
	Replay     []Replay
	Estimate   []Estimate
	Sign       []Draft
	// Broadcast is in nonce order.
	Broadcast []storage.Attempt
	// CheckPool asks which of these attempts the node's pool holds.
	CheckPool []common.Hash
	Wrap      *Wrap
	// AskConsensus asks what consensus has made of envelopes, in the order that they were sent.
	AskConsensus []storage.Attempt
	// FindReceipts asks for the receipts of attempts whose nonce seems used.
	FindReceipts []common.Hash
	FindTaker    *FindTaker
	CheckBlocks  []Block
	Publish      []book.Publish
	// TopUp is an offer to the sender's funder.
	TopUp *book.Offer
}

// Replay asks whether a token's transfer returned false. The answer is Mined, with the inclusion marked as replayed.
type Replay struct {
	Intent    storage.Intent
	Inclusion Inclusion
}

// ReadAccount asks for the sender's transaction count, and for what its flags name.
type ReadAccount struct {
	Ticket book.Ticket
	// Full asks for the pending count and the balance, Code for the delegation, and Block for the latest block's number.
	Full, Code, Block bool
	// BalanceOnly asks for nothing else, where that saves calls.
	BalanceOnly bool
	// Prices asks that the head be current by the time of the answer, since something is about to be signed.
	Prices bool
	// Exact asks for a second opinion: another provider's, or a consensus node's, which costs the payer.
	Exact bool
	// Node is the consensus node to prefer.
	Node string
	// NoOpGas also asks how much gas a no-op needs.
	NoOpGas bool
}

// FindTaker asks what used a nonce for which no receipt was found.
type FindTaker struct {
	Nonce uint64
	// Since is the earliest time worth a search through blocks.
	Since time.Time
	// Before repeats that of the last answer.
	Before uint64
	// Repeated is set when an earlier trace has ended with nothing.
	Repeated bool
}

// Estimate asks for an operation's gas limit again. In the answer, Gas is 0 if there was none to be had.
type Estimate struct {
	Nonce  uint64
	Intent storage.Intent
	Gas    uint64
}

// Wrap asks for new envelopes, all for one node: Node, or if that is empty, any.
type Wrap struct {
	Ticket book.Ticket
	Node   string
	// After is the last envelope in flight, if a node is to be chosen. That node must have heard of it.
	After  *storage.Envelope
	Hashes []common.Hash
	// Raws has the signed bytes of each hash.
	Raws [][]byte
}

// Draft is a transaction to sign.
type Draft struct {
	Nonce uint64
	// ID is the operation's, since a nonce can pass to another.
	ID string
	// Index is the place that the attempt will take among the operation's attempts.
	Index  int
	Kind   storage.AttemptKind
	Intent storage.Intent
	Gas    uint64
	Fees   storage.Fees
}
