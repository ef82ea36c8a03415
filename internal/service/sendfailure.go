package service

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
)

// SendReason is why Send has no hash to give.
type SendReason int

// With these reasons the payment was made, or may be.
const (
	// Undecided means that the outcome is not known yet, for the cause in Detail.
	Undecided SendReason = iota
	// KeyGone is for a sender that has left the configuration with operations open.
	KeyGone
	// StaleID is for a generated id that has no operation, and is too old for its first try to be found.
	StaleID
	// DisplacedInDoubt means that Taker took the nonce, and that a transaction at another nonce may have paid.
	DisplacedInDoubt
	// RepeatsRecent means that the caller sent the same intent within the repeat window, as Standing.
	RepeatsRecent
	// RepeatsNonce means that Standing has the same nonce and intent, and that the request offers no higher fee.
	RepeatsNonce
	// BumpUnconfirmed is RepeatsNonce with a higher fee, which was not confirmed for the cause in Detail.
	BumpUnconfirmed
)

// With these reasons the request has paid nothing, and never will.
const (
	// Anonymous is for a client with no caller's token.
	Anonymous SendReason = BumpUnconfirmed + 1 + iota
	// WrongRole is for a caller that may not submit.
	WrongRole
	// Malformed is for a request that the entrance could not decode.
	Malformed
	// UnknownAccount is for an address that is not a sender.
	UnknownAccount
	// NoAccess is for a sender that is not among the caller's.
	NoAccess
	// IDRequired is for a request with no id, under a policy that wants one.
	IDRequired
	// Refused is for any other refusal of the order, which Detail explains.
	Refused
	// Reverts means that the contract reverted when the transaction was tried, with Detail and RevertData.
	Reverts
	// Displaced means that Taker took the operation's nonce.
	Displaced
	// Cancelled means that the operation was cancelled, for the cause in Detail.
	Cancelled
)

// SendFailure is the service's finding on a Send that has no hash. It is facts and not a message, because wallet
// libraries act on an error's words and number, which are the entrance's to choose.
type SendFailure struct {
	Reason SendReason
	Code   client.Code
	// Operation is the id that the finding is about, if there is one.
	Operation string
	// OfEarlier is set when that is an earlier operation, which the request repeats, and which has no hash to follow.
	OfEarlier bool
	// ResendID is an id with which the request can safely be sent again. It is set only if MayBePaid.
	ResendID string
	// Standing is the earlier transaction that the request repeats.
	Standing *common.Hash
	// Taker is the outsider's transaction that took the operation's nonce.
	Taker      common.Hash
	Detail     string
	RevertData []byte
}

// MayBePaid reports that the payment was or may be made, so that sending it under a new id could pay twice.
func (f *SendFailure) MayBePaid() bool { return f.Reason < Anonymous }

func undecided(id, cause string) *SendFailure {
	return &SendFailure{Reason: Undecided, Code: client.Unavailable, Operation: id, ResendID: id, Detail: cause}
}
