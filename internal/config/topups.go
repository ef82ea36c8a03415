package config

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
)

// TopUp has the Funder refill a sender To that much coin, whenever it has less than Below.
type TopUp struct {
	Funder    common.Address
	Below, To *big.Int
}

type topUpTable struct {
	From  string `toml:"from"`
	Below string `toml:"below"`
	To    string `toml:"to"`
}

// topUps comes after all senders, since a funder's table may follow. addresses has that of each table.
func (c *checker) topUps(tables []senderTable, addresses []common.Address, chains []Chain) {
	for i, table := range tables {
		if table.TopUp == nil {
			continue
		}
		at := fmt.Sprintf("senders.%d.top_up.", i)
		rule := c.topUp(at, *table.TopUp, chains)
		for _, id := range table.Chains {
			if place := chainIndex(chains, id); rule != nil && place >= 0 && chains[place].sender(addresses[i]) != nil {
				c.addTopUp(at, *table.TopUp, rule, addresses[i], chains[place])
			}
		}
	}
}

// topUp returns nil after a mistake.
func (c *checker) topUp(at string, table topUpTable, chains []Chain) *TopUp {
	before := len(c.mistakes)
	funder, err := configuredAddress(chains, table.From)
	if err != nil {
		c.failf(at+"from", "%s", err)
	}
	rule := &TopUp{Funder: funder, Below: c.coins(at+"below", table.Below), To: c.coins(at+"to", table.To)}
	switch {
	case len(c.mistakes) > before:
	case rule.Below.Sign() == 0:
		c.failf(at+"below", "must be above 0, since no balance is below that")
	case rule.To.Cmp(rule.Below) <= 0:
		c.failf(at+"to", "must be above below, or every payment would need a top-up")
	default:
		return rule
	}
	return nil
}

func (c *checker) addTopUp(at string, table topUpTable, rule *TopUp, needy common.Address, chain Chain) {
	const remedy = "give the sender a table for each chain"
	c.refuseHbarElsewhere(at+"below", table.Below, []Chain{chain}, 0, remedy)
	c.refuseHbarElsewhere(at+"to", table.To, []Chain{chain}, 0, remedy)
	if chain.Hedera != nil && !amount.IsWholeTinybar(rule.To) {
		c.failf(at+"to", "has a part of a tinybar, which chain %d cannot hold", chain.ID)
	}
	switch funder, cycle := chain.sender(rule.Funder), chain.cycleThrough(needy, rule.Funder); {
	case funder == nil:
		c.failf(at+"from", "%s does not send on chain %d", table.From, chain.ID)
	case cycle != nil:
		c.failf(at+"from", "top-ups would go round in a cycle on chain %d: %s", chain.ID, strings.Join(cycle, " from "))
	case !funder.Policy.LimitsCoin(chain.ID):
		c.failf(at+"from", `%s needs a budget of the native coin on chain %d, which bounds what top-ups can take from it: `+
			`give its policy budgets = [{ asset = "native", amount = "...", per = "24h" }]`, table.From, chain.ID)
	default:
		chain.sender(needy).Terms.TopUp = rule
	}
}

// cycleThrough names the senders from needy back to itself, if that funder would close a cycle. The top-ups so far have none.
func (c Chain) cycleThrough(needy, funder common.Address) []string {
	path := []string{c.sender(needy).label()}
	for s := c.sender(funder); s != nil; s = c.sender(s.Terms.TopUp.Funder) {
		if path = append(path, s.label()); s.Address() == needy {
			return path
		}
		if s.Terms.TopUp == nil {
			break
		}
	}
	return nil
}
