package sender

import (
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// Effects is what the driver does once a change is committed.
type Effects struct {
	// Status describes the sender as of that change.
	Status  Status
	Replies []Reply

	Vet         []Vet
	ReadAccount *ReadAccount
	ReadFunds   *ReadFunds
	// CountFinal asks for the sender's count at a final block.
	CountFinal bool
	Recall     *Recall
	Replay     []Replay
	Estimate   []Estimate
	Sign       []Draft
	// Broadcast is in nonce order.
	Broadcast []storage.Attempt
	// Peek asks which of these attempts the node's pool holds.
	Peek []common.Hash
	Wrap *Wrap
	// Follow asks what consensus has made of envelopes, in the order that they were sent.
	Follow []storage.Attempt
	// Search asks for the receipts of attempts whose nonce seems used.
	Search      []common.Hash
	Trace       *Trace
	CheckBlocks []Block
	// Publish holds operations as they stood at each event, in order.
	Publish []*storage.Entry
}

// Reply ends a request.
type Reply struct {
	Request RequestID
	Refusal *Refusal
	// Entry answers a request about an operation.
	Entry *storage.Entry
	// Nonce answers CountPending.
	Nonce uint64
	// Hold is how long to keep the answer to a Relay from the wallet.
	Hold time.Duration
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
}

// ReadFunds asks for the sender's coin and these tokens, at a block whose count is known.
type ReadFunds struct {
	Ticket Ticket
	Tokens []common.Address
}

// Recall asks for the finished operations that were created since then.
type Recall struct {
	Ticket Ticket
	Since  time.Time
}

// Replay asks whether a token's transfer returned false. The answer is Mined, with the inclusion marked as replayed.
type Replay struct {
	Intent    storage.Intent
	Inclusion Inclusion
}

// ReadAccount asks for the sender's transaction count, and for what its flags name.
type ReadAccount struct {
	Ticket Ticket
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

// Trace asks what used a nonce for which no receipt was found.
type Trace struct {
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
	Ticket Ticket
	Node   string
	// After is the last envelope in flight, if a node is to be chosen. That node must have heard of it.
	After  *storage.Envelope
	Hashes []common.Hash
}

// Draft is a transaction to sign.
type Draft struct {
	Nonce uint64
	// Index is the place that the attempt will take among the operation's attempts.
	Index  int
	Kind   storage.AttemptKind
	Intent storage.Intent
	Gas    uint64
	Fees   storage.Fees
}

// Code classifies a refusal. The values are the error codes of the NATS API.
type Code string

// The codes of a refusal.
const (
	InvalidRequest Code = "invalid_request"
	IntentMismatch Code = "intent_mismatch"
	WouldRevert    Code = "would_revert"
	PolicyDenied   Code = "policy_denied"
	UnknownSender  Code = "unknown_sender"
	NotFound       Code = "not_found"
	Conflict       Code = "conflict"
	BacklogFull    Code = "backlog_full"
	Paused         Code = "paused"
	Unavailable    Code = "unavailable"
	Unfunded       Code = "insufficient_funds"
)

// Refusal is a request's failure. It means that the request changed nothing.
type Refusal struct {
	Code    Code
	Message string
	// Outcome is set when a nonce or a transaction was refused as a node would refuse it.
	Outcome Outcome
	// RevertData is what a call returned when it reverted.
	RevertData []byte
	// Repeats is the id of the operation that an order without one of its own repeats.
	Repeats string `cbor:",omitempty"`
}

func (r *Refusal) Error() string { return r.Message }

func refusalf(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// wrongNonce uses geth's words, which wallets match on.
func wrongNonce(next, given uint64) *Refusal {
	words, outcome := "nonce too low", NonceUsed
	if given > next {
		words, outcome = "nonce too high", NonceGap
	}
	return &Refusal{Code: Conflict, Outcome: outcome, Message: fmt.Sprintf("%s: next nonce %d, tx nonce %d", words, next, given)}
}
