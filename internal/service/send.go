package service

import (
	"cmp"
	"context"
	"math/big"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// untilSigned outlasts the sender's own patience, so that it ends with a verdict where there can be one.
var untilSigned = actors.Wait{Stage: actors.StageSent, Timeout: sender.SignPatience + 2*time.Second}

// SendRequest is a transaction as a wallet library asks for it with eth_sendTransaction.
type SendRequest struct {
	Caller Caller
	Chain  uint64
	From   common.Address
	// ID is nil where the caller gave none, as most libraries cannot.
	ID *string
	// To is nil for a deployment, and Value may be nil for none.
	To    *common.Address
	Value *big.Int
	Data  []byte
	// Gas is estimated when it is 0.
	Gas uint64
	// Nonce, when set, must be the sender's next, or that of the operation which this request repeats.
	Nonce        *uint64
	MaxFeePerGas *big.Int
	// Malformed is why the entrance could not decode the request. It is reported only to a caller that may send.
	Malformed error
}

// Send is Submit for a wallet library, which knows nothing of operations. It waits for a signature, and returns the
// hash by which the library can follow the operation. Libraries repeat a request whose answer they missed, and
// mostly give no id, so Send makes one up and has the sender look for an earlier request with the same intent.
func (s *Service) Send(ctx context.Context, request SendRequest) (common.Hash, *SendFailure) {
	permit, failure := s.authorizeSend(ctx, request)
	if failure != nil {
		return common.Hash{}, failure
	}
	order := book.Order{
		Intent: storage.Intent{To: request.To, Value: cmp.Or(request.Value, new(big.Int)), Data: request.Data},
		Gas:    request.Gas, Nonce: request.Nonce, MaxFeePerGas: request.MaxFeePerGas, SignNow: true,
	}
	switch {
	case request.ID != nil:
		order.ID = *request.ID
	case permit.policy.RequiresID():
		return common.Hash{}, &SendFailure{Reason: IDRequired, Code: client.InvalidRequest}
	default:
		order.ID = generateID(request.Nonce != nil)
	}
	if refusal := order.Validate(); refusal != nil {
		return common.Hash{}, explainSubmit(refusal, order.ID)
	}
	if failure := s.guardRepeats(ctx, permit.key, &order); failure != nil {
		return common.Hash{}, failure
	}
	entry, _, err := s.submit(ctx, permit, order, untilSigned)
	if refusal, refused := asRefusal(err); refused && refusal.Repeats != "" {
		return s.answerRepeat(ctx, permit, order, refusal.Repeats)
	}
	if err != nil {
		return common.Hash{}, explainSubmit(err, order.ID)
	}
	return firstHash(entry)
}

func (s *Service) authorizeSend(ctx context.Context, request SendRequest) (permit, *SendFailure) {
	rights, err := s.checkRole(request.Caller, toSubmit)
	switch {
	case s.rightsOf(request.Caller) == nil:
		return permit{}, &SendFailure{Reason: Anonymous, Code: client.Unauthorized}
	case err != nil:
		return permit{}, &SendFailure{Reason: WrongRole, Code: client.Unauthorized}
	case request.Malformed != nil:
		return permit{}, &SendFailure{Reason: Malformed, Code: client.InvalidRequest}
	}
	switch granted, refusal := s.permitToSubmit(ctx, storage.Key{Chain: request.Chain, Address: request.From}, rights); {
	case refusal == nil:
		return granted, nil
	case refusal.Code == client.UnknownSender:
		return permit{}, &SendFailure{Reason: UnknownAccount, Code: refusal.Code}
	case refusal.Code == client.Unauthorized:
		return permit{}, &SendFailure{Reason: NoAccess, Code: refusal.Code}
	default:
		return permit{}, &SendFailure{Reason: KeyGone, Code: refusal.Code}
	}
}

func explainSubmit(err error, id string) *SendFailure {
	refusal, refused := asRefusal(err)
	switch {
	case refused && refusal.Code == book.WouldRevert && strings.Contains(refusal.Message, "execution reverted"):
		return &SendFailure{Reason: Reverts, Code: client.WouldRevert, Detail: refusal.Message, RevertData: refusal.RevertData}
	case refused && refusal.Code != book.Unavailable:
		return &SendFailure{Reason: Refused, Code: client.Code(refusal.Code), Detail: refusal.Message}
	}
	// Even a request that was not begun may be the retry of one that was.
	return undecided(id, err.Error())
}

// firstHash is the hash by which a wallet follows the operation. Where there is none, the failure gives the verdict.
func firstHash(entry *storage.Entry) (common.Hash, *SendFailure) {
	never := entry.Verdict() == storage.Never
	var failure *SendFailure
	switch {
	case entry.PaidBy() != nil:
		return *entry.PaidBy(), nil
	case never && entry.State == storage.Displaced:
		failure = &SendFailure{Reason: Displaced, Code: client.Conflict, Operation: entry.ID, Taker: entry.Taker.Hash}
	case entry.State == storage.Displaced:
		failure = &SendFailure{Reason: DisplacedInDoubt, Code: client.Conflict, Operation: entry.ID, ResendID: entry.ID, Taker: entry.Taker.Hash}
	case never && (entry.State == storage.Cancelled || !entry.State.Final()):
		why := cmp.Or(entry.Cancellation.Detail, string(entry.Cancellation.Reason))
		failure = &SendFailure{Reason: Cancelled, Code: client.Conflict, Operation: entry.ID, Detail: why}
	case len(entry.Attempts) > 0 && entry.Attempts[0].Kind != storage.Cancel:
		return entry.Attempts[0].Hash, nil
	case entry.State == storage.Cancelled:
		failure = undecided(entry.ID, "the operation was cancelled, but a transaction that the store has forgotten may have paid it")
	case entry.State.Final():
		return entry.Receipt.Hash, nil
	case entry.Cancellation != nil:
		failure = undecided(entry.ID, "the operation is being cancelled, and that is not final")
	default:
		failure = undecided(entry.ID, "the operation is stored, and has no signed transaction yet")
	}
	assert(failure.MayBePaid() != never, "a failure agrees with its operation's verdict")
	return common.Hash{}, failure
}
