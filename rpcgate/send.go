package rpcgate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/internal/strictjson"
)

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

func (s *session) sendTransaction(ctx context.Context, args params) (json.RawMessage, error) {
	request, err := s.decodeSend(args)
	request.Caller = s.caller
	request.Malformed = err
	hash, failure := s.Service.Send(ctx, request)
	if failure != nil {
		return nil, s.sendError(request, failure)
	}
	return encode(hash), nil
}

func (s *session) decodeSend(args params) (service.SendRequest, error) {
	raw, err := arg[json.RawMessage](args, 0, "transaction")
	if err != nil {
		return service.SendRequest{}, err
	}
	object, err := strictjson.Decode[transactionObject](raw)
	if err == nil {
		err = object.check(s.chain.ID)
	}
	if err == nil {
		object.ID, err = s.givenID(object.ID)
	}
	if err != nil {
		return service.SendRequest{}, refusef(client.InvalidRequest, "%s", err)
	}
	return object.request(s.chain.ID), nil
}

// givenID is the id in the transaction or in the Idempotency-Key header, or nil.
func (s *session) givenID(inObject *string) (*string, error) {
	switch inHeader := s.idempotencyKey; {
	case inObject != nil && inHeader != "" && !s.inBatch && *inObject != inHeader:
		return nil, errors.New("id: differs from the Idempotency-Key header")
	case inObject != nil || inHeader == "":
		return inObject, nil
	case s.inBatch:
		return nil, errors.New("id: Idempotency-Key cannot name the calls of a batch; give each transaction an id")
	default:
		return &inHeader, nil
	}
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

// request needs an object that has passed check.
func (o transactionObject) request(chainID uint64) service.SendRequest {
	request := service.SendRequest{
		Chain: chainID, From: common.Address(*o.From), ID: o.ID,
		To: (*common.Address)(o.To), Value: o.Value.Int(), MaxFeePerGas: cmp.Or(o.MaxFeePerGas, o.GasPrice).Int(),
	}
	if data := cmp.Or(o.Input, o.Data); data != nil {
		request.Data = *data
	}
	if o.Gas != nil {
		request.Gas = o.Gas.Int().Uint64()
	}
	if o.Nonce != nil {
		request.Nonce = new(o.Nonce.Int().Uint64())
	}
	return request
}
