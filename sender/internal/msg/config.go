// Package msg holds what a sender's machine and its driver say to each other. It lies below the
// machine's rooms so that all can use it, and package sender exports it.
package msg

import (
	"cmp"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// Terms are what a configured sender's operator has chosen for it.
type Terms struct {
	// SharedKey lets the sender go on past nonces that others have used.
	SharedKey bool
	// QueueUnfunded admits more than the balance covers.
	QueueUnfunded bool
	// TopUp may be nil.
	TopUp *TopUpRule
}

// TopUpRule has the Funder refill a sender To that much coin, whenever it has less than Below.
type TopUpRule struct {
	Funder    common.Address
	Below, To *big.Int
}

// Config is what a machine knows about its chain and its sender.
type Config struct {
	Key storage.Key
	// Coin names amounts in messages.
	Coin amount.Coin
	// HoldsKey is true for a configured sender, and false for a wallet.
	HoldsKey bool
	Terms
	// Envelopes is true for Hedera: no mempool, no replacement, and a count that lags consensus.
	Envelopes bool
	// NoMempool is true for an EVM chain that runs a transaction as it arrives, and refuses an early nonce.
	NoMempool bool
	// Window is the most nonces in flight: broadcast, and not yet included.
	Window int
	// MaxBacklog is the most entries that may wait for inclusion.
	MaxBacklog int
	// MaxFeePerGas is the chain's ceiling.
	MaxFeePerGas *big.Int
	// MaxCancelFeePerGas is the only ceiling of a no-op.
	MaxCancelFeePerGas *big.Int
	// MaxFee, when set, bounds gas times the fee cap. Nodes refuse a transaction above theirs for good.
	MaxFee           *big.Int
	RebroadcastAfter time.Duration
	BumpAfter        time.Duration
	// BumpPercent is how far a replacement raises the fees, until a node refuses that as too little.
	BumpPercent int
	// GapFillAfter is how long a skipped nonce stays unused before a no-op fills it.
	GapFillAfter time.Duration
	// MaxAge is how long a wallet transaction stays pending.
	MaxAge time.Duration
	// ReplyHold is the least time between a pending count and the reply to a wallet's send.
	ReplyHold time.Duration
	// ReorderWindow is how long a request with too high a nonce waits for those before it.
	ReorderWindow time.Duration
}

// With fills in what the chain has shown.
func (c Config) With(learned Learned) Config {
	c.NoMempool = c.NoMempool || learned.NoMempool
	c.BumpAfter = cmp.Or(learned.BumpAfter, c.BumpAfter)
	c.RebroadcastAfter = cmp.Or(learned.RebroadcastAfter, c.RebroadcastAfter)
	c.MaxFee = cmp.Or(learned.MaxFee, c.MaxFee)
	if learned.MaxFeePerGas != nil {
		c.MaxFeePerGas = learned.MaxFeePerGas
		c.MaxCancelFeePerGas = new(big.Int).Lsh(learned.MaxFeePerGas, 1)
	}
	return c
}
