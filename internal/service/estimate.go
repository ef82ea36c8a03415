package service

import (
	"cmp"
	"context"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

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
	body := request.Body
	chain := s.config.Chains[key.Chain].Node
	order := book.Order{ID: "estimate", Intent: storage.Intent{To: (*common.Address)(body.To), Value: cmp.Or(body.Value.Int(), new(big.Int)), Data: body.Data}}
	if refusal := order.Validate(); refusal != nil {
		return estimate, refusal
	}
	if estimate.Gas, err = chain.Gas(ctx, key.Address, order); err == nil && len(body.Data) > 0 {
		estimate.Output, err = chain.Call(ctx, key.Address, order.Intent, nil)
	}
	if _, paysTokens := erc20.DecodePayment(body.Data); err == nil && paysTokens && body.To != nil {
		err = token.CheckOutput(ctx, chain, *order.Intent.To, estimate.Output)
	}
	if err != nil {
		return estimate, err
	}
	price, err := chain.GasPrice(ctx)
	estimate.GasPrice = client.NewWei(price)
	return estimate, err
}
