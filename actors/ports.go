package actors

import (
	"context"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/token"
	"github.com/dispatcher/dispatcher/internal/message"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Chain is a connection to one chain. Its errors are shown to callers, so they must hold no secret.
type Chain interface {
	token.Caller
	// Watch reads the chain for all its senders until ctx ends.
	Watch(ctx context.Context, observer Observer)
	// Gas returns the order's gas limit, estimated unless given. An order that could
	// never be mined, or that would revert, gets a *book.Refusal.
	Gas(ctx context.Context, from common.Address, order book.Order) (uint64, error)
	Account(ctx context.Context, address common.Address, read sender.ReadAccount) (sender.Account, error)
	// Funds reads the address's coin and tokens, together with its count at that moment.
	Funds(ctx context.Context, address common.Address, tokens []common.Address) (book.Funds, error)
	FinalCount(ctx context.Context, address common.Address) (sender.FinalCounted, error)
	// Broadcast sends the attempts in order and returns a response for each that it sent.
	Broadcast(ctx context.Context, attempts []storage.Attempt) []sender.Response
	// Receipts returns the inclusions of those transactions that have one.
	Receipts(ctx context.Context, hashes []common.Hash) ([]sender.Inclusion, error)
	// Trace looks for what used a nonce. It may return findings together with an error.
	Trace(ctx context.Context, address common.Address, trace sender.FindTaker) (sender.TakerFound, error)
}

// Pooling is a Chain with a mempool.
type Pooling interface {
	// Pooled returns those of the transactions that the node has.
	Pooled(ctx context.Context, hashes []common.Hash) ([]common.Hash, error)
}

// Forking is a Chain that reports inclusions before they are final.
type Forking interface {
	// Standings returns the blocks with their standing filled in.
	Standings(ctx context.Context, blocks []sender.Block) ([]sender.Block, error)
}

// Enveloping is a Chain that takes transactions in envelopes, as Hedera does.
type Enveloping interface {
	// Wrap returns a new envelope for each hash.
	Wrap(ctx context.Context, wrap sender.Wrap) ([]storage.Envelope, error)
	// Outcomes says what consensus has made of the attempts' envelopes. It may stop at the first that is not handled.
	Outcomes(ctx context.Context, attempts []storage.Attempt) []sender.Response
}

// Sharing is a Chain whose watchers on different members can share their reads.
type Sharing interface {
	// ShareThrough comes before Watch. ask leads to the Answer of the one member that reads the chain for all.
	ShareThrough(ask func(context.Context, Question) (Answer, error))
	Answer(ctx context.Context, question Question) (Answer, error)
}

// Question is a read of a provider, for which an answer may serve that is up to MaxAge old.
type Question struct {
	// Provider is a digest of its URL.
	Provider [32]byte
	Method   string
	Params   []byte
	MaxAge   time.Duration
	// Lane ranks the call, and Bulky expects a large answer.
	Lane  int
	Bulky bool
}

// Answer has a Result that only the chain reads.
type Answer struct {
	Result []byte
	Age    time.Duration
	// NoProvider is set in their place when the member cannot use that provider.
	NoProvider bool
}

// Observer is told what a chain's watcher sees.
type Observer interface {
	Watching() Watchlist
	// Open returns the hashes of the transactions that are in no block, or of at most that many of them.
	Open(most int) []common.Hash
	Watches(hash common.Hash) bool
	// Observe reports the head, and the watched transactions mined since the last report.
	Observe(head sender.Head, inclusions []sender.Inclusion)
}

// Signer holds one key. What it returns is stored and sent, so one that relies on another program
// must check that the transaction is the one that it was given, signed by its address.
type Signer interface {
	Address() common.Address
	SignTx(ctx context.Context, chainID *big.Int, tx *types.Transaction) (*types.Transaction, error)
	// SignMessage returns r, s and v, with a v of 27 or 28.
	SignMessage(ctx context.Context, m message.Message) ([]byte, error)
	// AtOnce is how many signatures are worth asking for at the same time.
	AtOnce() int
}

// Publisher announces operations, and returns once every event is stored.
type Publisher interface {
	Publish(ctx context.Context, key storage.Key, events []*storage.Entry) error
}

// Rewriter is a storage.Claim that has entries of its own to commit before the shard is served.
// It is asked only after the check for a rollback, which its commits would otherwise hide.
type Rewriter interface {
	Rewrite(ctx context.Context) error
}
