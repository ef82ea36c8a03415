package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/calldata"
	"github.com/dispatcher/dispatcher/internal/cli/payout"
)

// tokenAmount has no unit and no grouping, since "1,500" can be read two ways.
var tokenAmount = regexp.MustCompile(`^([0-9]+|[0-9]*\.[0-9]+)$`)

// checkTransfer is for --erc20 without --file.
func (c SendCommand) checkTransfer() error {
	switch {
	case c.Value.wei != nil || c.Data != nil || c.Call != nil:
		return errors.New("--erc20: takes --to and --amount, and does not go with --value, --data or --call")
	case c.To == nil || c.Amount == nil:
		return errors.New("--erc20: needs --to and --amount, or --file")
	case !tokenAmount.MatchString(*c.Amount):
		return fmt.Errorf("--amount: %.100q is not a number of tokens: write digits and an optional decimal point, such as 12.5", *c.Amount)
	case c.Unit != "" && c.Unit != payout.BaseUnit:
		return errTokenUnit
	}
	return nil
}

// transfer asks for the token's decimals, unless the amount is in its smallest unit.
func (c SendCommand) transfer(ctx context.Context, s session, chain uint64) (*client.Transfer, error) {
	var token client.Token
	if c.Unit != payout.BaseUnit {
		var err error
		if token, err = s.Token(ctx, client.TokenRequest{ChainID: chain, Address: *c.ERC20}); err != nil {
			return nil, fmt.Errorf("%w\nThis run sent nothing. With --unit base, --amount is in the token's smallest unit, and needs no decimals", err)
		}
	}
	units, err := amount.Scale(*c.Amount, token.Decimals)
	if err != nil && c.Unit != payout.BaseUnit {
		return nil, fmt.Errorf("--amount: %w: the token has %d decimals", err, token.Decimals)
	}
	if err != nil {
		return nil, fmt.Errorf("--amount: %w", err)
	}
	return &client.Transfer{Token: *c.ERC20, To: *c.To, Amount: client.NewWei(units)}, nil
}

// call is nil without --call.
func (c SendCommand) call() (*client.Call, error) {
	switch {
	case c.Call == nil && c.Arg != nil:
		return nil, errors.New("--arg: needs --call")
	case c.Call == nil:
		return nil, nil
	case c.Data != nil || c.To == nil:
		return nil, errors.New("--call: needs --to, and does not go with --data")
	}
	signature, err := calldata.Parse(*c.Call)
	if err != nil {
		return nil, fmt.Errorf("--call: %w", err)
	}
	args, err := signature.ArgsOf(c.Arg)
	if err != nil {
		return nil, fmt.Errorf("--arg: %w", err)
	}
	return &client.Call{Signature: *c.Call, Args: args}, nil
}

// coinValue takes --amount for --value where no token is named.
func (c SendCommand) coinValue() (amountFlag, error) {
	value := c.Value
	if c.Amount == nil || c.ERC20 != nil {
		return value, nil
	}
	if err := value.UnmarshalText([]byte(*c.Amount)); err != nil {
		return value, fmt.Errorf("--amount: %w; a number of tokens needs --erc20", err)
	}
	return value, nil
}
