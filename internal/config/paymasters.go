package config

import (
	"fmt"
	"slices"

	"github.com/dispatcher/dispatcher/internal/chain/hedera"
)

const anyRecipient = "*"

// paymasterTable is a [[chains.paymasters]] table. Without an account of its own, the chain's payer pays.
type paymasterTable struct {
	Recipients   []string `toml:"recipients"`
	MaxAllowance *string  `toml:"max_allowance"`
	payerKeys
}

func (c *checker) paymasters(at string, tables []paymasterTable, payer *hedera.Payer, chain uint64) (paymasters []hedera.Paymaster) {
	for i, table := range tables {
		at := fmt.Sprintf("%spaymasters.%d.", at, i)
		paymaster := hedera.Paymaster{Payer: payer}
		if table.payerKeys != (payerKeys{}) {
			paymaster.Payer = c.payer(at, table.payerKeys, chain)
		}
		if table.MaxAllowance == nil {
			c.failf(at+"max_allowance", `is required: the most that one transaction may get, such as "2hbar"`)
		} else if paymaster.MaxAllowance = c.coins(at+"max_allowance", *table.MaxAllowance); paymaster.MaxAllowance != nil && paymaster.MaxAllowance.Sign() == 0 {
			c.failf(at+"max_allowance", "must be above 0")
		}
		if len(table.Recipients) == 0 {
			c.failf(at+"recipients", `list the addresses to which it pays for sending, or ["*"]`)
		}
		for entry, text := range table.Recipients {
			address, err := parseAddress(text)
			taken := func(other hedera.Paymaster) bool { return slices.Contains(other.Recipients, address) }
			switch {
			case text == anyRecipient:
				paymaster.Any, taken = true, func(other hedera.Paymaster) bool { return other.Any }
			case err != nil:
				c.failf(at+"recipients", "entry %d: %s", entry+1, err)
				continue
			default:
				paymaster.Recipients = append(paymaster.Recipients, address)
			}
			if slices.ContainsFunc(paymasters, taken) {
				c.failf(at+"recipients", "an earlier paymaster lists %s", text)
			}
		}
		paymasters = append(paymasters, paymaster)
	}
	return paymasters
}
