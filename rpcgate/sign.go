package rpcgate

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
)

func (s *session) personalSign(ctx context.Context, args params) (json.RawMessage, error) {
	data, err := arg[hexutil.Bytes](args, 0, "message, in hex")
	if err != nil {
		return nil, err
	}
	return s.sign(ctx, args, 1, client.SignRequest{Data: &data})
}

// signTypedData takes the data as an object, or as the text of one, which is how ethers and viem send it.
func (s *session) signTypedData(ctx context.Context, args params) (json.RawMessage, error) {
	typed, err := arg[json.RawMessage](args, 1, "typed data")
	if err != nil {
		return nil, err
	}
	if text := ""; json.Unmarshal(typed, &text) == nil {
		typed = json.RawMessage(text)
	}
	return s.sign(ctx, args, 0, client.SignRequest{TypedData: &typed})
}

// sign takes the place of the address among the arguments.
func (s *session) sign(ctx context.Context, args params, place int, body client.SignRequest) (json.RawMessage, error) {
	if s.caller.IsAnonymous() {
		return nil, s.unauthenticated()
	}
	from, err := arg[common.Address](args, place, "address")
	if err != nil {
		return nil, err
	}
	target := service.Target{Chain: strconv.FormatUint(s.chain.ID, 10), Sender: from.Hex(), Source: "the call"}
	signed, err := s.Service.Sign(ctx, service.Request[client.SignRequest]{Caller: s.caller, Target: target, Body: body})
	if err != nil {
		refusal := service.Classify(err)
		return nil, refusef(refusal.Code, "%s", refusal.Message)
	}
	return encode(signed.Signature), nil
}
