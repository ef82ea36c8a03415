package msg

import (
	"cmp"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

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
	Tips    Tips
	Learned Learned
}

// Tips are the low and the high tips that others have paid in recent blocks. Either is nil where those say nothing, or were not read.
type Tips struct{ Low, High *big.Int }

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

// Price is what a unit of gas costs now, or 0 before the first head.
func (market Market) Price() *big.Int {
	if market.BaseFee == nil {
		return cmp.Or(market.Tip, new(big.Int))
	}
	return new(big.Int).Add(market.BaseFee, market.Tip)
}

// Estimating says that an order's id is new, and that its gas is being estimated. The account can be read meanwhile.
type Estimating struct {
	Ticket book.Ticket
	ID     string
}

// Estimated answers Effects.Estimate.
type Estimated struct{ Estimates []Estimate }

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
	WhyNotExact Response
}

// AccountRead answers ReadAccount.
type AccountRead struct {
	Ticket  book.Ticket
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

// Broadcasted answers Effects.Broadcast. It may end early: what follows was not sent.
type Broadcasted struct{ Responses []Response }

// PoolChecked answers Effects.CheckPool. Pooled holds those of the hashes that the node has.
type PoolChecked struct {
	Hashes, Pooled []common.Hash
	Fault          string
}

// Wrapped answers Wrap, with an envelope for each of its hashes.
type Wrapped struct {
	Wrap
	Envelopes []storage.Envelope
	Fault     string
}

// ConsensusAnswered answers Effects.AskConsensus, and may end early. An envelope that consensus is not
// known to have handled is Accepted, and one that had the wrong nonce is NonceUsed.
type ConsensusAnswered struct{ Responses []Response }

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

// ReceiptsFound answers Effects.FindReceipts. The hashes without an inclusion had no receipt.
type ReceiptsFound struct {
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

// TakerFound answers FindTaker. Uses may cover other nonces too, or be empty.
type TakerFound struct {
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
