package daemon

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/chain/profile"
	"github.com/dispatcher/dispatcher/internal/config"
)

const trialTimeout = 30 * time.Second

// tryEVM tries a chain's providers as serve would use them, and prints the settings that are then in effect.
func tryEVM(ctx context.Context, r *report, table config.Chain, node *evm.Chain) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	subject := fmt.Sprintf("chain %d", table.ID)
	probes, head := node.Trial(ctx)
	for _, probe := range probes {
		r.line(subject, probe.Finding, probe.Err)
	}
	rules := rulesOf(table, config.Pool{}).With(head.Learned)
	blocks, confirmations := "an unknown block time", fmt.Sprint(table.Confirmations)
	if head.Learned.BlockTime > 0 {
		blocks = fmt.Sprint("a block every ", head.Learned.BlockTime.Round(10*time.Millisecond))
	}
	if table.FinalityTag != "" {
		confirmations = fmt.Sprintf("%q", table.FinalityTag)
	}
	r.line(subject, fmt.Sprintf("%s, with %s, pays in %s", cmp.Or(profile.Of(table.ID).Name, "a chain with no profile"), blocks, table.Coin), nil)
	r.line(subject, fmt.Sprintf("confirmations = %s, mempool = %t, max_in_flight = %d, max_gas = %d",
		confirmations, !rules.NoMempool, rules.Window, head.Learned.MaxGas), nil)
	r.line(subject, fmt.Sprintf("max_fee_per_gas = %s, max_fee = %s, min_priority_fee_per_gas = %s",
		amount.Gwei(rules.MaxFeePerGas), table.Coin.Format(rules.MaxFee), amount.Gwei(cmp.Or(table.MinPriorityFeePerGas, new(big.Int)))), nil)
	r.line(subject, fmt.Sprintf("bump_after = %s, bump_percent = %d, rebroadcast_after = %s",
		rules.BumpAfter.Round(time.Millisecond), rules.BumpPercent, rules.RebroadcastAfter.Round(time.Millisecond)), nil)
	if price := head.Market.Price(); price.Cmp(rules.MaxFeePerGas) > 0 {
		r.warn(subject, []string{fmt.Sprintf("gas costs %s now, so operations will wait: raise max_fee_per_gas if that is usual", amount.Gwei(price))})
	}
}
