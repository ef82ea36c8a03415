package rpcgate

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
)

const howToMeanIt = "To pay again on purpose, give the transaction an id, an Idempotency-Key header or a nonce"

// errorData lets a program act on a failed eth_sendTransaction without reading its message.
type errorData struct {
	Code client.Code `json:"code"`
	// ID is given only with a payment that was or may be made. The call can be sent again with it.
	ID string `json:"id,omitempty"`
	// Hash is that of the earlier transaction which the call repeats.
	Hash *common.Hash `json:"hash,omitempty"`
}

func (d errorData) errorf(format string, args ...any) *rpcError {
	refusal := errorf(codeRefused, format, args...)
	if d.Code == client.InvalidRequest {
		refusal.Code = codeInvalidParams
	}
	refusal.Data = encode(d)
	return refusal
}

func refusef(code client.Code, format string, args ...any) *rpcError {
	return errorData{Code: code}.errorf(format, args...)
}

func (s *session) unauthenticated() error {
	if s.token.IsGiven() {
		return refusef(client.Unauthorized, "unauthorized: the token in Authorization is not a caller's")
	}
	return refusef(client.Unauthorized, "unauthorized: send a caller's token as `Authorization: Bearer`, or as the basic-auth password")
}

// sendError words the service's finding as an error of eth_sendTransaction.
func (s *session) sendError(request service.SendRequest, f *service.SendFailure) error {
	switch f.Reason {
	case service.Anonymous:
		return s.unauthenticated()
	case service.Malformed:
		return request.Malformed
	case service.Reverts:
		return &rpcError{Code: codeReverted, Message: f.Detail, Data: encode(hexutil.Bytes(f.RevertData))}
	default:
	}
	told := errorData{Code: f.Code, ID: f.ResendID, Hash: f.Standing}.errorf("%s", s.describeFailure(request, f))
	if f.OfEarlier {
		told.Message = "this repeats an earlier call, and nothing new was sent; " + told.Message
	}
	// A node answers a second copy with "already known" and its usual code, which wallets that count nonces expect.
	if f.MayBePaid() && f.Reason != service.RepeatsNonce {
		told.Code = codeMayBePaid
	}
	return told
}

func (s *session) describeFailure(request service.SendRequest, f *service.SendFailure) string {
	switch f.Reason {
	case service.WrongRole:
		return fmt.Sprintf("unauthorized: caller %q has the role %q, which may not send", s.caller.Name(), s.caller.Role())
	case service.NoAccess:
		return fmt.Sprintf("unauthorized: from: caller %q has no access to %s", s.caller.Name(), request.From)
	case service.UnknownAccount:
		return fmt.Sprintf("from: unknown account %s on chain %d", request.From, request.Chain)
	case service.KeyGone:
		return "from: " + service.KeyIsGone
	case service.IDRequired:
		return "id: require_id: this caller must give one, in the transaction or as the Idempotency-Key header"
	case service.StaleID:
		return fmt.Sprintf("id: %q was handed out over an hour ago, and has no operation. An earlier try of its call may have been paid: "+
			"look among the sender's operations, and if it is not there, send it with an id of your own", f.Operation)
	case service.Undecided:
		return fmt.Sprintf("%s: it may still be paid, so send it again only with the id %q", f.Detail, f.ResendID)
	case service.Displaced:
		return fmt.Sprintf("operation %q was displaced by %s, and will not be paid", f.Operation, f.Taker)
	case service.DisplacedInDoubt:
		return fmt.Sprintf("operation %q was displaced by %s, and a transaction at another nonce may have paid it: look among the sender's transactions", f.Operation, f.Taker)
	case service.Cancelled:
		return fmt.Sprintf("operation %q was cancelled (%s), and will not be paid", f.Operation, f.Detail)
	case service.RepeatsRecent:
		return fmt.Sprintf("this repeats transaction %s, of operation %q, which the same caller sent within rpc.repeat_window (%s). "+
			"That payment stands, and nothing new was sent. %s", f.Standing, f.Operation, s.Service.RepeatWindow(), howToMeanIt)
	case service.RepeatsNonce:
		return fmt.Sprintf("already known: transaction %s, of operation %q, has this nonce, recipient, value and data. It stands: follow that hash", f.Standing, f.Operation)
	case service.BumpUnconfirmed:
		return fmt.Sprintf("transaction %s, of operation %q, stands and may still be paid, but a higher fee was not confirmed: %s", f.Standing, f.Operation, f.Detail)
	default:
		return f.Detail
	}
}
