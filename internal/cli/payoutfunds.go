package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/payout"
)

func (s session) checkFunds(ctx context.Context, plan *payout.Plan, tally payout.Tally, fees *big.Int) error {
	if plan.Status.Group == nil {
		return checkSenderFunds(plan.Status, tally, fees)
	}
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	senders, err := s.Senders(ctx)
	if err != nil {
		return fmt.Errorf("reading the members' balances: %w", err)
	}
	members := slices.DeleteFunc(senders, func(sender client.Status) bool {
		return sender.ChainID != plan.Status.ChainID || !slices.Contains(plan.Status.Group.Senders, sender.Address)
	})
	return checkGroupFunds(plan.Status, members, tally, fees)
}

// comingTo is the top-up that is on its way, for which a row may wait.
func comingTo(sender client.Status) *big.Int {
	if sender.TopUp == nil || sender.TopUp.Amount == nil {
		return new(big.Int)
	}
	return sender.TopUp.Amount.Int()
}

func checkSenderFunds(sender client.Status, tally payout.Tally, fees *big.Int) error {
	coin, balance := coinOf(sender), sender.Balance.Int()
	if balance == nil {
		return errors.New("the sender's balance is not known yet: see `dispatcher status`")
	}
	fmt.Printf("Fees      about %s\nBalance   %s\n", coin.Format(fees), coin.Format(balance))
	if coming := comingTo(sender); coming.Sign() > 0 {
		fmt.Printf("Top-up    %s is on its way\n", coin.Format(coming))
		balance = new(big.Int).Add(balance, coming)
	}
	var lacks []error
	needed, backlog := new(big.Int).Set(fees), cmp.Or(sender.Needed.Int(), new(big.Int))
	for _, sum := range tally.Sums {
		if sum.Asset.Token == nil {
			if needed.Add(needed, sum.Due); backlog.Cmp(sum.CommittedAt(sender.Address)) < 0 {
				backlog = sum.CommittedAt(sender.Address)
			}
			needed.Add(needed, sum.Waiting)
		} else if tokens := sum.Owed(); sum.Rows > 0 && sum.Asset.Balance().Cmp(tokens) < 0 {
			lacks = append(lacks, fmt.Errorf("the sender has too few tokens: it needs %s of %s", sum.Asset.Format(tokens), sum.Asset))
		}
	}
	if sender.Backlog > 0 {
		fmt.Printf("Backlog   %d operations, which need %s\n", sender.Backlog, coin.Format(backlog))
	}
	if balance.Cmp(needed.Add(needed, backlog)) < 0 {
		lacks = append(lacks, fmt.Errorf("the sender needs %s: top it up by %s", coin.Format(needed), coin.Format(new(big.Int).Sub(needed, balance))))
	}
	return errors.Join(lacks...)
}

// checkGroupFunds takes the statuses of the members that the caller may see. Tokens can be read for all of them, and the coin only for those.
func checkGroupFunds(group client.Status, visible []client.Status, tally payout.Tally, fees *big.Int) error {
	coin, payers := coinOf(group), slices.Clone(group.Group.Senders)
	fmt.Printf("Fees      about %s\n", coin.Format(fees))
	coins := map[client.Address]*big.Int{}
	for _, member := range visible {
		switch {
		// With every member blocked, rows wait for whichever frees.
		case member.Blocked != nil && group.Group.Usable > 0:
			fmt.Printf("Blocked   %s is left out: %s\n", labelOf(member), *member.Blocked)
			payers = slices.DeleteFunc(payers, func(payer client.Address) bool { return payer == member.Address })
		case member.Balance != nil:
			spare := new(big.Int).Add(member.Balance.Int(), comingTo(member))
			coins[member.Address] = spare.Sub(spare, cmp.Or(member.Needed.Int(), new(big.Int)))
		}
	}
	var lacks []error
	check := func(sum *payout.Sum, holdings []*big.Int, fees *big.Int) {
		tight, err := sum.Spread(holdings, fees)
		if lacks = append(lacks, err); tight {
			fmt.Printf("Tight     one member pays a whole row, so the last rows in %s may find none that has enough. The next run tries those again.\n", sum.Asset)
		}
	}
	inCoin := &payout.Sum{Asset: &payout.Asset{Coin: coin}, Due: new(big.Int), Waiting: new(big.Int)}
	for _, sum := range tally.Sums {
		if sum.Asset.Token == nil {
			inCoin = sum
		} else if sum.Rows > 0 {
			var holdings []*big.Int
			for _, payer := range payers {
				holdings = append(holdings, new(big.Int).Sub(cmp.Or(sum.Asset.Balances[payer], new(big.Int)), sum.CommittedAt(payer)))
			}
			check(sum, holdings, new(big.Int))
		}
	}
	if len(coins) < len(payers) {
		fmt.Printf("Balance   not checked: this caller sees the coin of %d of %d members. A row that none can pay is refused, and the next run tries it again.\n", len(coins), len(payers))
		return errors.Join(lacks...)
	}
	holdings := slices.Collect(maps.Values(coins))
	fmt.Printf("Balance   %s at %d members, beside their backlogs\n", coin.Format(payout.Total(holdings)), len(holdings))
	check(inCoin, holdings, fees)
	return errors.Join(lacks...)
}
