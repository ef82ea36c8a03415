package service

import (
	"cmp"
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
)

// Token reads a token's symbol and decimals. It reads no Target.
func (s *Service) Token(ctx context.Context, request Request[client.TokenRequest]) (_ client.Token, err error) {
	defer classifyResult(&err)
	_, err = s.checkRole(request.Caller, toLook)
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return client.Token{}, err
	}
	body := request.Body
	chain, configured := s.config.Chains[body.ChainID]
	if !configured {
		return client.Token{}, Refusef(client.UnknownSender, "chain_id: chain %d is not configured", body.ChainID)
	}
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	label, err := s.labels.Read(ctx, body.ChainID, chain.Node, common.Address(body.Address))
	return client.Token{Address: body.Address, Symbol: label.Symbol, Decimals: label.Decimals}, err
}
