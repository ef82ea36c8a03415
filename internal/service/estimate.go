package service

import (
	"context"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/token"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

const estimateTimeout = 10 * time.Second

// Estimate tries an intent on the latest block. Nothing is signed or stored, so policy has no say.
func (s *Service) Estimate(ctx context.Context, request Request[client.EstimateRequest]) (estimate client.Estimate, err error) {
	defer classifyResult(&err)
	key, err := request.authorize(ctx, s, toLook)
	if err != nil {
		return estimate, err
	}
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	intent, err := spelling(request.Body).intent()
	if err != nil {
		return estimate, err
	}
	chain := s.config.Chains[key.Chain].Node
	order := book.Order{ID: "estimate", Intent: intent}
	if refusal := order.Validate(); refusal != nil {
		return estimate, refusal
	}
	senders := []common.Address{key.Address}
	if key.Kind == storage.KindGroup {
		if senders = s.config.Directory.Members(key); len(senders) == 0 {
			return estimate, isGone(key)
		}
	}
	// What one member lacks, another may have.
	_, paysTokens := intent.TokenPayment()
	for i, from := range senders {
		estimate, err = estimateFrom(ctx, chain, from, order)
		mayLack := isRefusal(err, book.Unfunded) || (isRefusal(err, book.WouldRevert) && (paysTokens || i+1 < actors.MaxReverts))
		if !mayLack {
			break
		}
	}
	if err != nil {
		return estimate, s.config.Renderer.explain(key.Chain, err)
	}
	price, err := chain.GasPrice(ctx)
	estimate.GasPrice = client.NewWei(price)
	return estimate, err
}

func estimateFrom(ctx context.Context, chain Node, from common.Address, order book.Order) (estimate client.Estimate, err error) {
	intent := order.Intent
	if estimate.Gas, err = chain.Gas(ctx, from, order); err == nil && len(intent.Data) > 0 {
		estimate.Output, err = chain.Call(ctx, from, intent, nil)
	}
	if _, paysTokens := erc20.DecodePayment(intent.Data); err == nil && paysTokens && intent.To != nil {
		err = token.CheckOutput(ctx, chain, *intent.To, estimate.Output)
	}
	return estimate, err
}
