package msg

import (
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
)

// Outcome classifies a node's answer to a broadcast. None of them settles anything: an
// accepted transaction may be lost, and a refused one may still be mined.
type Outcome = book.Outcome

// The outcomes of a broadcast.
const (
	// Unknown is a timeout, or a failure on the way to the node.
	Unknown Outcome = iota
	Accepted
	AlreadyKnown
	NonceUsed
	NonceGap
	ReplacementUnderpriced
	Underpriced
	InsufficientFunds
	// PoolFull also covers the limits on a single sender.
	PoolFull
	// Invalid means that these bytes can never be mined.
	Invalid
	// Rejected is any other refusal that we recognise, such as a node's cap on fees.
	Rejected

	// The next three are for envelopes.

	// PayerFunds means that the payer cannot pay for an envelope.
	PayerFunds
	// Stale means that the envelope has expired, or its node is out of use.
	Stale
	// Executed means that consensus has run the transaction and used its nonce.
	Executed

	// Unrecognised is a refusal in words that no table holds. It may be about anything, the price included.
	Unrecognised
	// Busy is a provider's rate limit. The node did not see the transaction.
	Busy
)

// Response is a node's answer to one broadcast.
type Response struct {
	Hash    common.Hash
	Outcome Outcome
	// Unsure is set for a refusal when another try had no answer, and so a node may have the transaction.
	Unsure bool
	// Unseen is set when it was not sent, or the provider refused our key or the method, so that no price could have helped.
	Unseen bool
	// NeedsGas is set for Invalid when more gas would mend it, and Overpriced for Rejected when a lower fee cap would.
	NeedsGas, Overpriced bool
	// Elsewhere is set for PoolFull when this node will have no room for long, and another may have some.
	Elsewhere bool
	// Unsigned is set for Unknown when the payer's key did not sign, so that nothing was sent this time.
	Unsigned bool
	// LeastTip or LeastPrice is set when the refusal states what the node takes.
	LeastTip, LeastPrice *big.Int
	// Envelope is the id of the envelope that carried the transaction, if one did.
	Envelope string
	// Message is for people and wallets. The machine reads neither it nor Bill.
	Message string
	Bill    Bill
}

// Pooled reports whether the node has the transaction.
func (v Response) Pooled() bool { return v.Outcome == Accepted || v.Outcome == AlreadyKnown }

// Bill is the set of charges that an envelope has brought on its payer.
type Bill uint8

// BillNothing has no charges.
const BillNothing Bill = 0

// The charges. Members of a cluster exchange their values.
const (
	// BillFee is the price of a failure.
	BillFee Bill = 1 << iota
	// BillMost stands for the most that the envelope can cost.
	BillMost
	// BillAllowance is what a paymaster allows for gas. It is due unless the transaction is sure not to have run.
	BillAllowance
	// BillQuery is for asking a node for the nonce.
	BillQuery
)

// WrongNonce uses geth's words, which wallets match on.
func WrongNonce(next, given uint64) *book.Refusal {
	if given > next {
		return &book.Refusal{Code: book.Conflict, Outcome: NonceGap, Message: fmt.Sprintf("nonce too high: next nonce %d, tx nonce %d", next, given)}
	}
	return &book.Refusal{Code: book.Conflict, Outcome: NonceUsed, Message: fmt.Sprintf("nonce too low: next nonce %d, tx nonce %d", next, given)}
}
