package sender

import "github.com/dispatcher/dispatcher/internal/book"

// Budget and the other types here have moved to package book.
type (
	Budget    = book.Budget
	Code      = book.Code
	Funds     = book.Funds
	FundsRead = book.FundsRead
	Order     = book.Order
	Published = book.Published
	ReadFunds = book.ReadFunds
	Recall    = book.Recall
	Recalled  = book.Recalled
	Recent    = book.Recent
	Refusal   = book.Refusal
	Reply     = book.Reply
	Request   = book.Request
	RequestID = book.RequestID
	Submit    = book.Submit
	Ticket    = book.Ticket
	Vet       = book.Vet
	Vetted    = book.Vetted
)

// These codes have moved to package book.
const (
	InvalidRequest = book.InvalidRequest
	IntentMismatch = book.IntentMismatch
	WouldRevert    = book.WouldRevert
	PolicyDenied   = book.PolicyDenied
	UnknownSender  = book.UnknownSender
	NotFound       = book.NotFound
	Conflict       = book.Conflict
	BacklogFull    = book.BacklogFull
	Paused         = book.Paused
	Unavailable    = book.Unavailable
	Unfunded       = book.Unfunded
)

// These functions have moved to package book.
var (
	AlreadyFinal = book.AlreadyFinal
	RecentOf     = book.RecentOf
)
