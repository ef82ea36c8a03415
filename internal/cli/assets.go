package cli

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
)

// labelPatience is how long a table waits for tokens' decimals. People look at operations most when a provider is down.
const labelPatience = 3 * time.Second

// asset is what an amount is counted in. Amounts of one name on one chain can be added up.
type asset struct {
	// name is the coin's, or the token's address, since any token can claim any symbol.
	name string
	// symbol is empty for a token that has none fit to show.
	symbol   string
	decimals int
	// unit follows an amount that people read.
	unit string
}

func coinAsset(coin amount.Coin) asset {
	return asset{name: string(coin), symbol: string(coin), decimals: amount.CoinDecimals, unit: string(coin)}
}

// baseUnits is for a token whose decimals are not known. Its name keeps it from being added to whole tokens.
func baseUnits(token client.Address) asset {
	return asset{name: token.String() + " base units", unit: "base units"}
}

func (a asset) number(units *big.Int) string { return amount.Decimal(units, a.decimals) }

func (a asset) format(units *big.Int) string { return a.number(units) + " " + a.unit }

// assets asks about each token once, so that one output never counts it in two ways.
type assets struct {
	session session
	tokens  map[client.TokenRequest]asset
}

func (s session) assets() assets { return assets{s, map[client.TokenRequest]asset{}} }

func (s session) coinOn(chain uint64) amount.Coin {
	if i := slices.IndexFunc(s.senders, func(sender client.Status) bool { return sender.ChainID == chain }); i >= 0 {
		return coinOf(s.senders[i])
	}
	return coinOf(client.Status{ChainID: chain})
}

// token returns base units with its error.
func (a assets) token(ctx context.Context, chain uint64, address client.Address) (asset, error) {
	request := client.TokenRequest{ChainID: chain, Address: address}
	if known, asked := a.tokens[request]; asked {
		return known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	a.tokens[request] = baseUnits(address)
	token, err := a.session.Token(ctx, request)
	switch {
	case errors.Is(err, client.NotFound):
	case err != nil:
		return a.tokens[request], fmt.Errorf("reading the decimals of the token %s on chain %d: %w", address, chain, err)
	default:
		found := asset{name: address.String(), decimals: token.Decimals, unit: "tokens"}
		if _, posesAsCoin := a.session.coinOn(chain).Places(token.Symbol); !posesAsCoin && token.Symbol != "" {
			found.symbol = token.Symbol
			found.unit = token.Symbol
		}
		a.tokens[request] = found
	}
	return a.tokens[request], nil
}

// payment is who an operation is to pay, and what. The payee of a deployment is nil.
type payment struct {
	payee *client.Address
	asset asset
	units *big.Int
}

// paymentOf is for an operation that has not expired. With an error it is still true, in base units.
func (a assets) paymentOf(ctx context.Context, o client.Operation) (payment, error) {
	if o.Transfer == nil {
		return payment{o.To, coinAsset(a.session.coinOn(o.ChainID)), o.Value.Int()}, nil
	}
	token, err := a.token(ctx, o.ChainID, o.Transfer.Token)
	return payment{&o.Transfer.To, token, o.Transfer.Amount.Int()}, err
}
