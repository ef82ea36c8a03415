package config

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/policy"
)

// maxBudgets is for one policy. Every commit of a sender carries what its budgets have counted.
const maxBudgets = 32

type policyTable struct {
	Recipients *[]string     `toml:"recipients"`
	Methods    *[]string     `toml:"methods"`
	Deploy     *bool         `toml:"deploy"`
	RequireID  bool          `toml:"require_id"`
	MaxValue   *string       `toml:"max_value"`
	Budgets    []budgetTable `toml:"budgets"`
	Sign       *[]signTable  `toml:"sign"`
}

type budgetTable struct {
	Asset  string `toml:"asset"`
	Amount string `toml:"amount"`
	Per    string `toml:"per"`
	Chain  *int64 `toml:"chain"`
}

// policy takes every chain, and then those on which the policy's owner can send.
func (c *checker) policy(at string, table policyTable, chains, used []Chain) policy.Policy {
	p := policy.Policy{RequireID: table.RequireID}
	p.Recipients = parseList(c, at+"recipients", table.Recipients, parseAddress)
	slices.SortFunc(p.Recipients, common.Address.Cmp)
	p.Methods = parseList(c, at+"methods", table.Methods, policy.ParseSelector)
	if table.MaxValue != nil {
		p.MaxValue = c.coins(at+"max_value", *table.MaxValue)
		c.refuseHbarElsewhere(at+"max_value", *table.MaxValue, used, 0, "give those chains a caller or a sender of their own")
	}
	if len(table.Budgets) > maxBudgets {
		c.failf(at+"budgets", "there are %d, limit %d", len(table.Budgets), maxBudgets)
	}
	for i, table := range table.Budgets {
		key := fmt.Sprintf("%sbudgets.%d.", at, i)
		budget := c.budget(key, table, chains)
		if slices.ContainsFunc(p.Budgets, func(b policy.Budget) bool {
			return b.Token == budget.Token && b.Per == budget.Per && (b.Chain == budget.Chain || min(b.Chain, budget.Chain) == 0)
		}) {
			c.failf(key+"per", "this asset has another budget with the same window on the same chain")
		}
		c.refuseHbarElsewhere(key+"amount", table.Amount, used, budget.Chain, "give the budget a chain")
		p.Budgets = append(p.Budgets, budget)
	}
	p.Sign = c.signRules(at+"sign", table.Sign)
	// No rule can see what a new contract's code does, so each of them turns deployment off.
	p.NoDeploy = p.Recipients != nil || p.Methods != nil || p.LimitsAssets()
	if table.Deploy != nil {
		p.NoDeploy = !*table.Deploy
	}
	return p
}

// refuseHbarElsewhere keeps a limit of 100 hbar from allowing 100 ether. Unless only is 0, the limit applies on that chain alone.
func (c *checker) refuseHbarElsewhere(key, limit string, used []Chain, only uint64, remedy string) {
	for _, chain := range used {
		if amount.CoinOf(limit) == amount.Hbar && chain.Coin != amount.Hbar && (only == 0 || only == chain.ID) {
			c.failf(key, "is in hbar, and would allow as many %s on chain %d: %s", chain.Coin, chain.ID, remedy)
			return
		}
	}
}

func parseAddress(text string) (common.Address, error) {
	address, err := client.ParseAddress(text)
	return common.Address(address), err
}

// parseList returns nil only for a list that was left out.
func parseList[T any](c *checker, key string, given *[]string, parse func(string) (T, error)) []T {
	if given == nil {
		return nil
	}
	values := make([]T, len(*given))
	for i, text := range *given {
		var err error
		if values[i], err = parse(text); err != nil {
			c.failf(key, "entry %d: %s", i+1, err)
		}
	}
	return values
}

// coins wants a unit on all but 0, since a limit that was meant as ether would stop every payment.
func (c *checker) coins(key, text string) *big.Int {
	wei, err := amount.Parse(text)
	if err != nil {
		c.failf(key, "%s", err)
	} else if wei.Sign() > 0 && isDigits(text) {
		c.failf(key, `needs a unit, such as "5ether" or "100hbar"`)
	}
	return wei
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789 ") == "" }

func (c *checker) budget(at string, table budgetTable, chains []Chain) (b policy.Budget) {
	if b.Unlimited = table.Amount == "unlimited"; !b.Unlimited {
		c.setDuration(at+"per", &table.Per, time.Second, &b.Per)
	}
	if table.Chain != nil {
		if b.Chain = uint64(*table.Chain); chainIndex(chains, *table.Chain) < 0 {
			c.failf(at+"chain", "no [[chains]] table has the id %d", *table.Chain)
		}
	}
	var err error
	native := table.Asset == "native"
	if !native {
		if b.Token, err = parseAddress(table.Asset); err != nil || b.Token == (common.Address{}) {
			c.failf(at+"asset", `must be "native" or a token's address, with its checksum if it is in mixed case`)
		}
	}
	switch {
	case b.Unlimited:
	case native:
		b.Amount = c.coins(at+"amount", table.Amount)
	default:
		if b.Amount, err = amount.Parse(table.Amount); err != nil || !isDigits(table.Amount) {
			c.failf(at+"amount", `must be a whole number of the token's smallest unit, such as "5000000" for 5 of a token with 6 decimals, or "unlimited"`)
		}
	}
	return b
}
