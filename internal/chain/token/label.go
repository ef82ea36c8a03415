package token

import (
	"context"
	"math/big"
	"regexp"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

// Label is how people write a token's amounts. Symbol is empty for a token that tells none, or one that is not fit to show.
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
	return Label{Symbol: fitToShow(erc20.DecodeText(outputs[1])), Decimals: decimals}, nil
}

var (
	// plainSymbol is one short word that cannot continue the number before it, or begin a formula. It allows 1INCH and USD₮0.
	plainSymbol = regexp.MustCompile(`^[0-9$]?[A-Za-z][A-Za-z0-9₮.+_-]{0,19}$`)
	coinUnit    = regexp.MustCompile(`(?i)^(ether|g?wei|hbar|tinybar)$`)
)

// fitToShow drops a symbol whole, since what is left of one after cleaning may be another token's.
func fitToShow(symbol string) string {
	if !plainSymbol.MatchString(symbol) || coinUnit.MatchString(symbol) {
		return ""
	}
	return symbol
}
