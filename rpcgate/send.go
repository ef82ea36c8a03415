package rpcgate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/strictjson"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// untilSigned outlasts the sender's own patience, so that it ends with a verdict where there can be one.
var untilSigned = actors.Wait{Stage: actors.StageSent, Timeout: sender.SignPatience + 2*time.Second}

// transactionObject is the argument of eth_sendTransaction.
type transactionObject struct {
	ID      *string         `json:"id"`
	From    *client.Address `json:"from"`
	To      *client.Address `json:"to"`
	Value   *client.Wei     `json:"value"`
	Data    *hexutil.Bytes  `json:"data"`
	Input   *hexutil.Bytes  `json:"input"`
	Gas     *client.Wei     `json:"gas"`
	Nonce   *client.Wei     `json:"nonce"`
	ChainID *client.Wei     `json:"chainId"`
	// Either of these is the operation's ceiling.
	MaxFeePerGas *client.Wei `json:"maxFeePerGas"`
	GasPrice     *client.Wei `json:"gasPrice"`
	// Wallets fill these in, but the type and the tip are the dispatcher's to choose.
	Type                 *client.Wei `json:"type"`
	MaxPriorityFeePerGas *client.Wei `json:"maxPriorityFeePerGas"`
	// AccessList is accepted only when it is empty.
	AccessList []json.RawMessage `json:"accessList"`
}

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

func (d errorData) mayBePaidf(format string, args ...any) *rpcError {
	open := d.errorf(format, args...)
	open.Code = codeMayBePaid
	return open
}

func refusef(code client.Code, format string, args ...any) *rpcError {
	return errorData{Code: code}.errorf(format, args...)
}

func (s *session) unauthenticated() error {
	if s.token != nil {
		return refusef(client.Unauthorized, "unauthorized: the token in Authorization is not a caller's")
	}
	return refusef(client.Unauthorized, "unauthorized: send a caller's token as `Authorization: Bearer`, or as the basic-auth password")
}

func (s *session) sendTransaction(ctx context.Context, args params) (json.RawMessage, error) {
	if s.caller == nil {
		return nil, s.unauthenticated()
	}
	if s.caller.Role != access.Send {
		return nil, refusef(client.Unauthorized, "unauthorized: caller %q has the role %q, which may not send", s.caller.Name, s.caller.Role)
	}
	raw, err := arg[json.RawMessage](args, 0, "transaction")
	if err != nil {
		return nil, err
	}
	object, err := strictjson.Decode[transactionObject](raw)
	if err == nil {
		err = object.check(s.chain.ID)
	}
	if err != nil {
		return nil, refusef(client.InvalidRequest, "%s", err)
	}
	from := common.Address(*object.From)
	rules, held := s.Directory.Policy(s.chain.ID, from, s.caller)
	if !held {
		if s.Router.MayHaveOperations(ctx, s.key(from)) {
			return nil, errorData{Code: client.Unavailable}.mayBePaidf("from: %s", access.KeyIsGone)
		}
		return nil, refusef(client.UnknownSender, "from: unknown account %s on chain %d", from, s.chain.ID)
	}
	if !s.caller.Sees(from) {
		return nil, refusef(client.Unauthorized, "unauthorized: from: caller %q has no access to %s", s.caller.Name, from)
	}
	order := object.order(s.caller)
	if order.ID, err = s.operationID(object, rules.RequiresID()); err != nil {
		return nil, refusef(client.InvalidRequest, "id: %s", err)
	}
	if refusal := order.Validate(); refusal != nil {
		return nil, explainSend(refusal, order.ID)
	}
	if err := s.guardRepeats(ctx, s.key(from), &order); err != nil {
		return nil, err
	}
	rules.Apply(&order)
	return s.firstHash(ctx, s.key(from), order)
}

// firstHash fails only if nothing will be paid, or with an error that says otherwise.
func (s *session) firstHash(ctx context.Context, key storage.Key, order sender.Order) (json.RawMessage, error) {
	entry, err := s.Router.Submit(ctx, key, order, untilSigned)
	if refusal, ok := errors.AsType[*sender.Refusal](err); ok && refusal.Repeats != "" {
		return s.answerRepeat(ctx, key, order, refusal.Repeats)
	}
	if err != nil {
		return nil, explainSend(err, order.ID)
	}
	hash, err := hashOf(entry)
	return encode(hash), err
}

// hashOf is the hash by which a wallet follows the operation. Where it has none, the error gives its verdict.
func hashOf(entry *storage.Entry) (common.Hash, error) {
	never := entry.Verdict() == storage.Never
	switch {
	case entry.PaidBy() != nil:
		return *entry.PaidBy(), nil
	case never && entry.State == storage.Displaced:
		return common.Hash{}, refusef(client.Conflict, "operation %q was displaced by %s, and will not be paid", entry.ID, entry.Taker.Hash)
	case entry.State == storage.Displaced:
		return common.Hash{}, errorData{Code: client.Conflict, ID: entry.ID}.mayBePaidf(
			"operation %q was displaced by %s, and a transaction at another nonce may have paid it: look among the sender's transactions", entry.ID, entry.Taker.Hash)
	case never && (entry.State == storage.Cancelled || !entry.State.Final()):
		return common.Hash{}, refusef(client.Conflict, "operation %q was cancelled (%s), and will not be paid", entry.ID, cmp.Or(entry.Cancellation.Detail, string(entry.Cancellation.Reason)))
	case len(entry.Attempts) > 0 && entry.Attempts[0].Kind != storage.Cancel:
		return entry.Attempts[0].Hash, nil
	case entry.State.Final():
		return entry.Receipt.Hash, nil
	case entry.Cancellation != nil:
		return common.Hash{}, stillOpen(entry.ID, "the operation is being cancelled, and that is not final")
	}
	return common.Hash{}, stillOpen(entry.ID, "the operation is stored, and has no signed transaction yet")
}

func stillOpen(id, cause string) error {
	return errorData{Code: client.Unavailable, ID: id}.mayBePaidf("%s: it may still be paid, so send it again only with the id %q", cause, id)
}

func (o transactionObject) check(chainID uint64) error {
	switch {
	case o.From == nil:
		return errors.New("from: is required")
	case o.ChainID != nil && o.ChainID.Int().Cmp(new(big.Int).SetUint64(chainID)) != 0:
		return fmt.Errorf("chainId: invalid chain id: have %s want %d", o.ChainID, chainID)
	case o.Data != nil && o.Input != nil && !bytes.Equal(*o.Data, *o.Input):
		return errors.New("input: differs from data; give one of them")
	case o.MaxFeePerGas != nil && o.GasPrice != nil:
		return errors.New("gasPrice: give either gasPrice or maxFeePerGas")
	case o.GasPrice != nil && o.GasPrice.Int().Sign() == 0:
		return errors.New("gasPrice: must be above 0; leave it out for the chain's ceiling")
	case len(o.AccessList) > 0:
		return errors.New("accessList: an operation cannot have one")
	case o.Gas != nil && (!o.Gas.Int().IsUint64() || o.Gas.Int().Sign() == 0):
		return fmt.Errorf("gas: %s is out of range; leave it out to have it estimated", o.Gas)
	case o.Nonce != nil && !o.Nonce.Int().IsUint64():
		return fmt.Errorf("nonce: %s is out of range", o.Nonce)
	}
	return nil
}

func (o transactionObject) order(caller *access.Caller) sender.Order {
	order := sender.Order{
		Caller: caller.Name, SignNow: true, MaxFeePerGas: cmp.Or(o.MaxFeePerGas, o.GasPrice).Int(),
		Intent: storage.Intent{To: (*common.Address)(o.To), Value: cmp.Or(o.Value.Int(), new(big.Int))},
	}
	if data := cmp.Or(o.Input, o.Data); data != nil {
		order.Intent.Data = *data
	}
	if o.Gas != nil {
		order.Gas = o.Gas.Int().Uint64()
	}
	if o.Nonce != nil {
		order.Nonce = new(o.Nonce.Int().Uint64())
	}
	return order
}

func explainSend(err error, id string) error {
	refusal, refused := errors.AsType[*sender.Refusal](err)
	switch {
	case refused && refusal.Code == sender.WouldRevert && strings.Contains(refusal.Message, "execution reverted"):
		return &rpcError{Code: codeReverted, Message: refusal.Message, Data: encode(hexutil.Bytes(refusal.RevertData))}
	case refused && refusal.Code != sender.Unavailable:
		return refusef(client.Code(refusal.Code), "%s", refusal.Message)
	}
	// Even a call that was not begun may be the retry of one that was.
	return stillOpen(id, err.Error())
}
