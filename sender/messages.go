package sender

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender/internal/intake"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/topup"
)

// What a driver says to a machine and hears from it is declared and explained in package msg, where the rooms can reach it too.

// What a machine knows, and what it shows.
//
//nolint:revive // Each is explained where it is declared.
type (
	Config      = msg.Config
	Terms       = msg.Terms
	Status      = msg.Status
	TopUpRule   = msg.TopUpRule
	TopUpStatus = msg.TopUpStatus
	// Obstacle is what a bump, a cancel or a top-up could clear away.
	Obstacle = msg.Obstacle
	Reason   = msg.Reason
)

// Requests.
//
//nolint:revive // Each is explained where it is declared.
type (
	Cancel       = msg.Cancel
	Fill         = msg.Fill
	Bump         = msg.Bump
	SetPaused    = msg.SetPaused
	Relay        = msg.Relay
	Transaction  = msg.Transaction
	CountPending = msg.CountPending
)

// News of the clock and the chain.
//
//nolint:revive // Each is explained where it is declared.
type (
	Tick      = msg.Tick
	Head      = msg.Head
	Learned   = msg.Learned
	Market    = msg.Market
	Tips      = msg.Tips
	Mined     = msg.Mined
	Inclusion = msg.Inclusion
)

// What the driver is to do.
//
//nolint:revive // Each is explained where it is declared.
type (
	Effects     = msg.Effects
	ReadAccount = msg.ReadAccount
	Estimate    = msg.Estimate
	Draft       = msg.Draft
	Wrap        = msg.Wrap
	FindTaker   = msg.FindTaker
	Replay      = msg.Replay
	Block       = msg.Block
	Standing    = msg.Standing
)

// The answers to effects.
//
//nolint:revive // Each is explained where it is declared.
type (
	Estimating        = msg.Estimating
	Estimated         = msg.Estimated
	FinalCounted      = msg.FinalCounted
	Account           = msg.Account
	AccountRead       = msg.AccountRead
	Signature         = msg.Signature
	Signed            = msg.Signed
	Broadcasted       = msg.Broadcasted
	Response          = msg.Response
	Outcome           = msg.Outcome
	Bill              = msg.Bill
	PoolChecked       = msg.PoolChecked
	Wrapped           = msg.Wrapped
	ConsensusAnswered = msg.ConsensusAnswered
	ReceiptsFound     = msg.ReceiptsFound
	TakerFound        = msg.TakerFound
	Use               = msg.Use
	BlocksChecked     = msg.BlocksChecked
)

// The outcomes of a broadcast.
const (
	Unknown                = msg.Unknown
	Accepted               = msg.Accepted
	AlreadyKnown           = msg.AlreadyKnown
	NonceUsed              = msg.NonceUsed
	NonceGap               = msg.NonceGap
	ReplacementUnderpriced = msg.ReplacementUnderpriced
	Underpriced            = msg.Underpriced
	InsufficientFunds      = msg.InsufficientFunds
	PoolFull               = msg.PoolFull
	Invalid                = msg.Invalid
	Rejected               = msg.Rejected
	PayerFunds             = msg.PayerFunds
	Stale                  = msg.Stale
	Executed               = msg.Executed
	Unrecognised           = msg.Unrecognised
	Busy                   = msg.Busy
)

// The charges of a Bill.
const (
	BillNothing   = msg.BillNothing
	BillFee       = msg.BillFee
	BillMost      = msg.BillMost
	BillAllowance = msg.BillAllowance
	BillQuery     = msg.BillQuery
)

// The standings of a block.
const (
	Unsettled = msg.Unsettled
	Final     = msg.Final
	Orphaned  = msg.Orphaned
)

// The reasons for which a sender is blocked.
const (
	BlockedByFunds            = msg.BlockedByFunds
	BlockedByFeeCeiling       = msg.BlockedByFeeCeiling
	BlockedBySigner           = msg.BlockedBySigner
	BlockedByProvider         = msg.BlockedByProvider
	BlockedByStorage          = msg.BlockedByStorage
	BlockedByPayerFunds       = msg.BlockedByPayerFunds
	BlockedByThrottle         = msg.BlockedByThrottle
	BlockedByForeignPending   = msg.BlockedByForeignPending
	BlockedByNonceGap         = msg.BlockedByNonceGap
	BlockedByUnexplainedNonce = msg.BlockedByUnexplainedNonce
	BlockedByPause            = msg.BlockedByPause
)

// SignPatience is how long an order with SignNow waits for its signature.
const SignPatience = intake.SignPatience

// TopUpID is the id under which a funder runs that top-up of that sender.
func TopUpID(needy common.Address, number uint64) string { return topup.ID(needy, number) }
