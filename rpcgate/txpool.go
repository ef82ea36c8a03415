package rpcgate

import (
	"context"
	"encoding/json"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// split is geth's shape: what can be mined now, and what lies beyond a gap.
type split[T any] struct {
	Pending T `json:"pending"`
	Queued  T `json:"queued"`
}

type byNonce map[uint64]json.RawMessage

func (s *session) poolStatus(ctx context.Context) (json.RawMessage, error) {
	pending, queued, err := s.Service.PoolSize(ctx, s.caller, s.chain.ID)
	return encode(split[hexutil.Uint]{hexutil.Uint(pending), hexutil.Uint(queued)}), err
}

func (s *session) poolContent(ctx context.Context) (json.RawMessage, error) {
	content, err := s.content(ctx, nil)
	return encode(content), err
}

func (s *session) poolContentFrom(ctx context.Context, args params) (json.RawMessage, error) {
	address, err := arg[common.Address](args, 0, "address")
	if err != nil {
		return nil, err
	}
	content, err := s.content(ctx, &address)
	own := split[byNonce]{byNonce{}, byNonce{}}
	if pending := content.Pending[address.Hex()]; pending != nil {
		own.Pending = pending
	}
	if queued := content.Queued[address.Hex()]; queued != nil {
		own.Queued = queued
	}
	return encode(own), err
}

// content is keyed by checksummed address, as geth's is.
func (s *session) content(ctx context.Context, from *common.Address) (split[map[string]byNonce], error) {
	content := split[map[string]byNonce]{map[string]byNonce{}, map[string]byNonce{}}
	pool, err := s.Service.PoolContent(ctx, s.caller, s.chain.ID, from)
	for _, pooled := range pool {
		nonce, rendered, err := pendingTransaction(pooled.From, pooled.Raw)
		if err != nil {
			return content, err
		}
		side, address := content.Pending, pooled.From.Hex()
		if pooled.Queued {
			side = content.Queued
		}
		if side[address] == nil {
			side[address] = byNonce{}
		}
		side[address][nonce] = rendered
	}
	return content, err
}
