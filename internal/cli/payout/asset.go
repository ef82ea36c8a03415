package payout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
)

// BaseUnit is a token's smallest unit.
const BaseUnit = "base"

// Asset is the chain's coin, or a token. A payout has one value for each.
type Asset struct {
	Coin amount.Coin
	// Token is nil for the coin, which has none of what follows but Decimals.
	Token         *client.Address
	Decimals      int
	Symbol, Title string
	// Balances has the sender's, or that of each member of a group.
	Balances map[client.Address]*big.Int
}

// Balance is the sum of a token's Balances.
func (a *Asset) Balance() *big.Int { return Total(slices.Collect(maps.Values(a.Balances))) }

// Format writes an amount exactly, with a unit, so that a spreadsheet keeps it as text.
func (a *Asset) Format(units *big.Int) string {
	if a.Token == nil {
		return a.Coin.Format(units)
	}
	return amount.Decimal(units, a.Decimals) + " tokens"
}

// Name is the coin's, or the token's address.
func (a *Asset) Name() string {
	if a.Token == nil {
		return string(a.Coin)
	}
	return a.Token.String()
}

func (a *Asset) String() string {
	if a.Token == nil {
		return a.Name()
	}
	return fmt.Sprintf("the token %s (%.20q)", a.Token, a.Symbol)
}

// ofToken follows an amount. One of the coin names it already.
func (a *Asset) ofToken() string {
	if a.Token == nil {
		return ""
	}
	return " of " + a.String()
}

// places returns the power of ten that a unit is in the asset's smallest, if it is one of the asset's.
func (a *Asset) places(unit string) (int, bool) {
	switch {
	case a.Token == nil:
		return a.Coin.Places(unit)
	case among(baseWords)(unit):
		return 0, true
	}
	return a.Decimals, strings.EqualFold(unit, a.Symbol) || strings.EqualFold(unit, a.Title) || among(tokenWords)(unit)
}

// claim is what a cell or a header says of a row's asset or unit.
type claim struct {
	// column is empty for the amount's own cell.
	column, text string
	// ofUnit is set where the text is the unit of the amount, and not only its asset.
	ofUnit, inHeader bool
}

func (c claim) String() string {
	switch {
	case c.column == "":
		return fmt.Sprintf("the amount is in %.50q", c.text)
	case c.inHeader:
		return fmt.Sprintf("the header %q says %.50q", c.column, c.text)
	}
	return fmt.Sprintf("the column %q says %.50q", c.column, c.text)
}

// coinAddresses stand for the coin in lists of tokens.
var coinAddresses = []client.Address{{}, client.Address(common.HexToAddress(strings.Repeat("e", 40)))}

func (c claim) address() (address client.Address, ok bool) {
	address, err := parseAddress(c.text)
	return address, err == nil
}

// namesKind reports whether the claim is the asset's address or its kind, neither of which is a unit.
func (c claim) namesKind(asset *Asset) bool {
	address, isAddress := c.address()
	if asset.Token == nil {
		return isAddress && slices.Contains(coinAddresses, address) || among([]string{"native", "coin"})(c.text)
	}
	return isAddress && address == *asset.Token || compact(c.text) == "erc20"
}

// assetOf never goes by a symbol, which any token can have.
func (r *reader) assetOf(claims []claim) (*Asset, error) {
	token := r.Token
	for _, c := range claims {
		address, ok := c.address()
		if !ok && isAddress.MatchString(c.text) {
			return nil, fmt.Errorf("%s, which does not match its checksum: look for a typing mistake", c)
		}
		if ok && token == nil && !slices.Contains(coinAddresses, address) {
			token = &address
		}
	}
	if token == nil {
		return r.coin, nil
	}
	return r.token(*token)
}

// placesOf returns the power of ten by which a row's number is multiplied. All that is said of it must agree.
func (r *reader) placesOf(asset *Asset, claims []claim) (int, error) {
	var unit, symbol *claim
	places, named := 0, asset.Token != nil
	for _, c := range claims {
		said, ok := asset.places(c.text)
		switch {
		case c.namesKind(asset):
			named = true
		case !ok:
			return 0, disagreement(c, asset)
		case !c.ofUnit && said == asset.Decimals:
			named, symbol = true, &c
		case unit != nil && said != places:
			return 0, fmt.Errorf("%s, and %s", unit, c)
		default:
			unit, places = &c, said
		}
	}
	flagged, fits := asset.places(r.Unit)
	switch {
	case unit != nil && (unit.column == "" || r.Unit == "" || fits && flagged == places):
		return places, nil
	case unit != nil:
		return 0, fmt.Errorf("%s, and --unit says %s", unit, r.Unit)
	case r.Unit == "" && named:
		return asset.Decimals, nil
	case r.Unit == "":
		return 0, errors.New("the amount needs a unit: write one beside it, such as " + string(cmp.Or(asset.Coin, amount.Ether)) + ", or give --unit or --erc20")
	case fits && symbol != nil && asset.Token == nil && flagged != asset.Decimals:
		return 0, fmt.Errorf("%s, and --unit says %s", symbol, r.Unit)
	case fits:
		return flagged, nil
	}
	// A whole coin as the unit of a file that also has tokens means whole tokens.
	if coins, ok := r.Coin.Places(r.Unit); ok && coins == amount.CoinDecimals {
		return asset.Decimals, nil
	}
	return 0, fmt.Errorf("--unit %s is no unit of %s: write the unit beside the amount", r.Unit, asset)
}

func disagreement(c claim, asset *Asset) error {
	fix := "a token needs its address, in --erc20 or in a column"
	switch {
	case c.inHeader:
		fix += ". If the header means something else, rename it"
	case c.column != "":
		fix += ". If the column means something else, " + howToIgnore(c.column)
	}
	return fmt.Errorf("%s, and the row would be paid in %s: %s", c, asset, fix)
}

func howToIgnore(column string) string { return fmt.Sprintf("give --column %q", "ignore="+column) }
