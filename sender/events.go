package sender

import (
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// Event is an input to the machine: a request, news of the chain, or the answer to an effect.
type Event interface{ apply(m *Machine) }

// RequestID pairs a request with its Reply. The driver chooses it.
type RequestID uint64

// Ticket pairs an effect with its answer, where a stale answer could do harm.
type Ticket uint64

// Request is what all requests have in common.
type Request struct {
	Request RequestID
	// Expires is when the caller stops waiting. No nonce is taken after it.
	Expires time.Time
	// Caller is who asks for a deliberate act, for the audit trail.
	Caller string
}

// Submit asks for an operation, whose order has been validated. The reply holds its entry.
type Submit struct {
	Request
	Order Order
}

// Cancel asks that an operation not run. The reply holds its entry.
type Cancel struct {
	Request
	ID string
}

// Fill asks for a no-op at a nonce that no operation has. The reply holds the entry that is made for it.
type Fill struct {
	Request
	Nonce uint64
}

// Bump asks for an operation's next attempt at once. The reply holds its entry.
type Bump struct {
	Request
	ID string
	// MaxFeePerGas, when set, becomes the operation's ceiling.
	MaxFeePerGas *big.Int
	// Budgets are those of the operation's own caller, and of the sender.
	Budgets []Budget
}

// SetPaused pauses or resumes the sender.
type SetPaused struct {
	Request
	Paused bool
	// informed is set if the status named the unknown nonces when the request came. A resume accepts no others.
	informed bool
}

// Transaction is a wallet's signed transaction, already checked to come from this sender.
type Transaction struct {
	Nonce uint64
	Hash  common.Hash
	Fees  storage.Fees
	Raw   []byte
}

// Relay asks for a wallet transaction to be recorded and sent. The reply follows the
// node's verdict, or if that is late, comes when the request expires.
type Relay struct {
	Request
	Transaction Transaction
}

// CountPending asks for the next usable nonce.
type CountPending struct{ Request }

// Tick lets timers run. A busy machine needs a few each second.
type Tick struct{}

// Head is the chain as its watcher sees it.
type Head struct {
	// Up is false until the provider has answered, and while it fails.
	Up bool
	// Fault says why the provider fails. It is empty before the first attempt to reach it.
	Fault string
	// Trouble is what the provider gets wrong while it still serves. It stops no send.
	Trouble string
	// Number is the last block that was searched for receipts.
	Number uint64
	// FinalBelow is the lowest block that is not final.
	FinalBelow uint64
	// Reorgs rises whenever the watcher abandons a block.
	Reorgs  uint64
	Market  Market
	Learned Learned
}

// Learned is what the chain has shown of its rules. A field that is set replaces the configuration's, which had left it open.
type Learned struct {
	BlockTime, BumpAfter, RebroadcastAfter time.Duration
	MaxFeePerGas, MaxFee                   *big.Int
	// MaxGas is the most that one transaction may have.
	MaxGas    uint64
	NoMempool bool
}

// Market is the going price of gas. With a nil BaseFee we sign legacy transactions, and Tip is the whole gas price.
type Market struct {
	BaseFee *big.Int
	Tip     *big.Int
	// LegacyBaseFee is set where we sign legacy transactions although blocks have a base fee.
	LegacyBaseFee *big.Int
}

// Estimating says that an order's id is new, and that its gas is being estimated. The account can be read meanwhile.
type Estimating struct {
	Ticket Ticket
	ID     string
}

// Estimated answers Effects.Estimate.
type Estimated struct{ Estimates []Estimate }

// Vetted answers Vet.
type Vetted struct {
	Ticket Ticket
	ID     string
	// Finished is the retained operation with that id, if there is one.
	Finished *storage.Entry
	// Original is the retained operation that the order's RetryOf names, and Retry a retained retry of it.
	Original, Retry *storage.Entry
	AtNonce         *storage.Entry
	// Fault is set when the store could not be asked for those.
	Fault   string
	Gas     uint64
	Refusal *Refusal
}

// Recalled answers Recall.
type Recalled struct {
	Ticket  Ticket
	Recents []Recent
	Fault   string
}

// Funds is what a sender had once Count of its nonces were used.
type Funds struct {
	Count uint64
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

// FinalCounted answers Effects.CountFinal.
type FinalCounted struct {
	// Count is that at Block, which is final. Pending is the highest that any provider has now.
	Block, Count, Pending uint64
	Fault                 string
}

// Account is the sender as the node sees it.
type Account struct {
	// Latest is the transaction count in the latest block.
	Latest uint64
	// The next four are read only when the effect asks for them. Block is the latest block's number.
	Block   uint64
	Pending uint64
	Balance *big.Int
	// Delegated is set for an account under EIP-7702, of which nodes pool one transaction at a time.
	Delegated bool
	// NoOpGas is the gas limit of a no-op, when the effect asks for it.
	NoOpGas uint64
	// Exact is set when Pending is a consensus node's answer. WhyNotExact says why one was not had.
	Exact       bool
	WhyNotExact Verdict
}

// AccountRead answers ReadAccount.
type AccountRead struct {
	Ticket  Ticket
	Account Account
	Fault   string
}

// Signature is a signed Draft.
type Signature struct {
	Draft Draft
	Hash  common.Hash
	Raw   []byte
}

// Signed answers Effects.Sign. With a Fault it may hold only some of the drafts.
type Signed struct {
	Signatures []Signature
	Fault      string
}

// Outcome classifies a node's answer to a broadcast. None of them settles anything: an
// accepted transaction may be lost, and a refused one may still be mined.
type Outcome uint8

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

// Verdict is a node's answer to one broadcast.
type Verdict struct {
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
	// LeastTip or LeastPrice is set when the refusal states what the node takes.
	LeastTip, LeastPrice *big.Int
	// Envelope is the id of the envelope that carried the transaction, if one did.
	Envelope string
	// Message is for people and wallets. The machine reads neither it nor Bill.
	Message string
	Bill    Bill
}

// Bill is what an envelope has cost the payer.
type Bill uint8

// The bills of an envelope.
const (
	BillNothing Bill = iota
	// BillFee is the usual price of a failure.
	BillFee
	// BillMost adds the intrinsic gas.
	BillMost
)

// Broadcasted answers Effects.Broadcast. It may end early: what follows was not sent.
type Broadcasted struct{ Verdicts []Verdict }

// Peeked answers Effects.Peek. Pooled holds those of the hashes that the node has.
type Peeked struct {
	Hashes, Pooled []common.Hash
	Fault          string
}

// Wrapped answers Wrap, with an envelope for each of its hashes.
type Wrapped struct {
	Wrap
	Envelopes []storage.Envelope
	Fault     string
}

// Followed answers Effects.Follow, and may end early. An envelope that consensus is not
// known to have handled is Accepted, and one that had the wrong nonce is NonceUsed.
type Followed struct{ Verdicts []Verdict }

// Inclusion is a receipt from a block that was canonical when it was read.
type Inclusion struct {
	Receipt *storage.Receipt
	Final   bool
	// Reorgs is the head's at that moment.
	Reorgs uint64
	// Replayed is set in the answer to a Replay.
	Replayed bool
}

// Mined brings receipts that the watcher found.
type Mined struct{ Inclusions []Inclusion }

// Searched answers Effects.Search. The hashes without an inclusion had no receipt.
type Searched struct {
	Hashes     []common.Hash
	Inclusions []Inclusion
	Fault      string
}

// Use is a transaction, in a block that was canonical when it was read, that used one of the sender's nonces.
type Use struct {
	Nonce uint64
	Taker storage.Taker
	// Intent is not set for an authorisation.
	Intent storage.Intent
	Final  bool
}

// Traced answers Trace. Uses may cover other nonces too, or be empty.
type Traced struct {
	Nonce uint64
	Uses  []Use
	// Inclusions holds receipts of those uses, which may be ours after all: a node's index can lag.
	Inclusions []Inclusion
	// Before is set when the search is not over, and goes on from that point in the chain.
	Before uint64
	Fault  string
}

// Standing is a block's place in the chain.
type Standing uint8

// The standings of a block.
const (
	// Unsettled means that the block is not final, or that the provider could not tell.
	Unsettled Standing = iota
	Final
	Orphaned
)

// Block names a block, and in an answer gives its standing.
type Block struct {
	Number uint64
	Hash   common.Hash
	// Doubted asks for it to be read again: the account's count says that it is gone.
	Doubted  bool
	Standing Standing
}

// BlocksChecked answers Effects.CheckBlocks.
type BlocksChecked struct {
	Blocks []Block
	Fault  string
}

// Published answers Effects.Publish: the stream has acknowledged those events, or with a Fault may not have.
type Published struct {
	Events []*storage.Entry
	Fault  string
}
