package hedera

import (
	"strconv"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

type tokenView struct {
	ID            string    `json:"token_id"`
	Type          string    `json:"type"`
	Name          string    `json:"name"`
	Symbol        string    `json:"symbol"`
	Decimals      string    `json:"decimals"`
	InitialSupply string    `json:"initial_supply"`
	TotalSupply   string    `json:"total_supply"`
	SupplyType    string    `json:"supply_type"`
	Treasury      string    `json:"treasury_account_id"`
	Created       timestamp `json:"created_timestamp"`
	Modified      timestamp `json:"modified_timestamp"`
	Deleted       bool      `json:"deleted"`
	PauseStatus   string    `json:"pause_status"`
}

func (n *Network) getToken(q *request) (tokenView, *failure) {
	q.require(entityPattern.MatchString(q.PathValue("id")), "tokenId")
	e := q.pathEntity(n.ledger, "tokenId", q.times().high)
	if !e.isToken() {
		return tokenView{}, notFound()
	}
	supply := strconv.FormatInt(tokenSupply, 10)
	return tokenView{
		ID: e.id(), Type: "FUNGIBLE_COMMON", Name: tokenName, Symbol: TokenSymbol, Decimals: strconv.Itoa(TokenDecimals),
		InitialSupply: supply, TotalSupply: supply, SupplyType: "INFINITE", Treasury: n.ledger.byAddress[devnet.Address(0)].id(),
		Created: timestamp(e.created), Modified: timestamp(e.created), PauseStatus: "NOT_APPLICABLE",
	}, nil
}
