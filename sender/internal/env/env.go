// Package env holds the surroundings that all rooms of one sender share: the time, the configuration, the
// chain's head, and the effects that wait for the next commit. It has no rules, so that it ties no rooms together.
package env

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
)

// Traits are the ways in which chains differ that matter outside delivery. The delivery states them.
type Traits struct {
	// Pools is set where nodes keep a transaction until its turn, so that it can be outbid.
	Pools bool
	// CountLags is set where counts and receipts come from one index behind consensus. No watcher brings receipts there.
	CountLags bool
	// NoReorgs is set where what has run is final at once.
	NoReorgs bool
	// NoAuthorizations is set where only a transaction can use a nonce: there is no EIP-7702.
	NoAuthorizations bool
	// SteadyPrice is set where the price of gas does not move from block to block.
	SteadyPrice bool
	// KeepsGas is set where a gas limit is never estimated again.
	KeepsGas bool
}

// Env is read by every room. Rooms add to Out, and change the rest only through methods.
type Env struct {
	book.Turn
	// Config is the given one, with what the head has learned.
	Config msg.Config
	Traits Traits
	// Head has the market that we price by. Suggested is the node's last, which may be lower.
	Head      msg.Head
	Suggested msg.Market
	// HeadMovedAt is when the head's number last changed.
	HeadMovedAt time.Time
	// UpAt is when the provider last came back. Others may have used the key before then, unseen.
	UpAt time.Time
	// Out is what the next commit will release.
	Out msg.Effects

	given msg.Config
}

// New returns surroundings in which the chain has not been heard from.
func New(config msg.Config) *Env { return &Env{Config: config, given: config} }

// SetHead takes news of the chain.
func (e *Env) SetHead(head msg.Head) {
	if head.Number != e.Head.Number || !e.Head.Up {
		e.HeadMovedAt = e.Now()
	}
	if head.Up && !e.Head.Up {
		e.UpAt = e.Now()
	}
	if head.Market.Tip != nil {
		e.Suggested = head.Market
	}
	e.Config = e.given.With(head.Learned)
	e.Head = head
	e.Head.Market = e.Suggested
}

// SetMarket is for a delivery that has found the node to want more than it suggests.
func (e *Env) SetMarket(market msg.Market) { e.Head.Market = market }

// SetTraits is for the delivery, which may learn more of its chain from each head.
func (e *Env) SetTraits(traits Traits) { e.Traits = traits }

// TakeEffects closes the batch's effects.
func (e *Env) TakeEffects() msg.Effects {
	effects := e.Out
	e.Out = msg.Effects{}
	return effects
}
