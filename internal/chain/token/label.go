package token

import (
	"context"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

// Label is how people write a token's amounts. Symbol is empty for a token that tells none.
type Label struct {
	Symbol   string
	Decimals int
}

// ReadLabel refuses an address that tells no decimals.
func ReadLabel(ctx context.Context, chain Caller, token common.Address) (Label, error) {
	var outputs [2][]byte
	for i, method := range []erc20.Method{erc20.Decimals, erc20.Symbol} {
		output, err := chain.Call(ctx, common.Address{}, storage.Intent{To: &token, Value: new(big.Int), Data: method.Call()}, nil)
		if err != nil && !ranAndFailed(err) {
			return Label{}, err
		}
		outputs[i] = output
	}
	decimals, ok := erc20.DecodeDecimals(outputs[0])
	if !ok {
		return Label{}, book.Refusef(book.NotFound, "address: %s is not an ERC-20 token with decimals on this chain", token)
	}
	return Label{Symbol: erc20.DecodeText(outputs[1]), Decimals: decimals}, nil
}
