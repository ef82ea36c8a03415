// Package service is the only way in to the senders. It knows who is asking, what that caller may do, and what the
// answer means for a payment. An entrance (NATS, HTTP, JSON-RPC, the console) decodes a request, makes one typed call
// here, and encodes the result. The rules live in one place so that a new entrance cannot forget one, and so that two
// entrances cannot judge the same operation differently.
//
// There are three kinds of call:
//   - the verbs of the service API, from Submit to Senders, which take a Request;
//   - Send, for wallet libraries that have the dispatcher sign, and know an operation only by a transaction hash;
//   - Relay and the lookups, for wallets that sign for themselves. These are open to anonymous clients.
//
// The laws:
//  1. Nothing that a Service offers leads to the router, an order, a policy or the directory of callers.
//  2. Only a Service makes a Caller, and it honours only those that it made. Any other value is anonymous.
//  3. An order reaches a sender only through submit, which takes a permit and applies the permit's policy.
//     A message is signed only through Sign, which does the same.
//  4. No caller makes a new operation whose id begins with "dispatcher/".
//  5. A failure says that nothing will be paid only where that is proved. In doubt, the payment may have been made.
//  6. An unmined attempt of a configured sender is shown only to callers with access to that sender.
package service

import (
	"context"
	"encoding/json"
	"log/slog"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/token"
	"github.com/dispatcher/dispatcher/sender"
)

// maxOffers is how many of wallets' fee offers are remembered.
const maxOffers = 10_000

// Node answers the questions about one chain that need no sender's state.
type Node interface {
	token.Caller
	Gas(ctx context.Context, from common.Address, order book.Order) (uint64, error)
	GasPrice(ctx context.Context) (*big.Int, error)
	// Read makes a JSON-RPC call.
	Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error)
	// Precheck refuses a wallet's transaction that would fail at the dispatcher's cost.
	Precheck(ctx context.Context, from common.Address, tx *types.Transaction) error
	// Relay sends a wallet's transaction that is not recorded.
	Relay(ctx context.Context, from common.Address, tx sender.Transaction) sender.Response
}

// Chain is one configured chain.
type Chain struct {
	// Kind is "evm" or "hedera", as a status shows it.
	Kind string
	Node Node
	// HasPayer is set where the dispatcher pays for a wallet's failures.
	HasPayer bool
}

// Config is what the daemon gives the service, and gives to no entrance.
type Config struct {
	Router    *actors.Router
	Directory *access.Directory
	// Chains is keyed by chain id, and has every chain of the Directory.
	Chains map[uint64]Chain
	// Renderer is also the event log's.
	Renderer *Renderer
	// Retention is how long a final operation stays whole.
	Retention time.Duration
	// RepeatWindow is how long a Send with neither id nor nonce is refused after one of the same intent.
	RepeatWindow time.Duration
	// Pool records wallet transactions, and counts them in the pending nonce.
	Pool bool
	// FallbackAfter is how long a wallet's transaction waits for the pool before it is relayed unrecorded.
	FallbackAfter time.Duration
	// OnFallback is called each time that happens.
	OnFallback func(chain uint64)
	// AllowGuest makes Guest a caller that sees everything. It is for the dev command alone.
	AllowGuest bool
	Events     EventLog
	// Webhooks is nil where nothing delivers them.
	Webhooks Webhooks
	Logger   *slog.Logger
}

// Service is safe for concurrent use. Every member has one, and any member's answers for any sender, since what
// must last is with the sender's owner.
type Service struct {
	// config is not embedded, which would hand its Router to the entrances.
	config Config
	// offers holds the hashes that Send has lately answered bumps with, and the fee that each was asked for at.
	// It is this member's alone: without it a repeated offer costs one more bump, under the same ceiling.
	offers *lru.Cache[common.Hash, *big.Int]
	labels *token.Labels
}

// New returns the service.
func New(config Config) *Service {
	return &Service{config: config, labels: token.NewLabels(), offers: lru.NewCache[common.Hash, *big.Int](maxOffers)}
}

// assert panics when a law is broken. Each entrance recovers, and answers that the outcome is unknown.
func assert(holds bool, law string) {
	if !holds {
		panic("service: " + law)
	}
}
