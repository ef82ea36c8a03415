package cli

import (
	"context"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
)

// bookColumns have plain numbers for amounts, which a spreadsheet can sum.
var bookColumns = []string{"payee", "asset", "symbol", "amount_asked", "amount_paid", "coin", "fee_paid", "coin_spent", "block_time", "topped_up"}

// bookCells counts money only once that cannot change, and leaves a cell empty while it is not known.
func (a assets) bookCells(ctx context.Context, o client.Operation) ([]string, error) {
	if o.Expired || o.State == client.StateSigned {
		return make([]string, len(bookColumns)), nil
	}
	asked, err := a.paymentOf(ctx, o)
	coin, spent := coinAsset(a.session.coinOn(o.ChainID)), new(big.Int)
	var paid, fee, coinSpent, blockTime, toppedUp string
	switch {
	// The payments that a top-up funds count its coin when that leaves.
	case o.Verdict == client.VerdictPaid && isTopUp(o):
		paid, toppedUp = "0", coin.number(o.Value.Int())
	case o.Verdict == client.VerdictPaid:
		paid = asked.asset.number(asked.units)
		spent.Set(o.Value.Int())
	case o.Verdict == client.VerdictNever:
		if paid = "0"; o.State == client.StateCancelled && o.Receipt == nil {
			fee = "0"
		}
	}
	if o.Final && o.Receipt != nil {
		fee = coin.number(o.Receipt.Fee.Int())
		spent.Add(spent, o.Receipt.Fee.Int())
		blockTime = o.Receipt.BlockTime.UTC().Format(time.RFC3339)
	}
	if paid != "" || fee != "" {
		coinSpent = coin.number(spent)
	}
	return []string{
		orEmpty(asked.payee), asked.asset.name, sheet.Text(asked.asset.symbol), asked.asset.number(asked.units), paid, coin.name, fee, coinSpent, blockTime, toppedUp,
	}, err
}
