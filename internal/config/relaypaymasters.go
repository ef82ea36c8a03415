package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain/hedera"
)

const accountsVariable, whitelistsVariable = "PAYMASTER_ACCOUNTS", "PAYMASTER_ACCOUNTS_WHITELISTS"

// relayPaymasters puts the accounts of their own before the payer, since they come first for a recipient that both name.
func (c *checker) relayPaymasters(payer *hedera.Payer, chain uint64) (paymasters []hedera.Paymaster) {
	accounts := c.relayAccounts(chain)
	rows := relayList[[]json.RawMessage](c, whitelistsVariable, `[["0.0.1234", ["0x…"]]]`)
	// Of two accounts that name a recipient, the relay takes the later.
	for i, row := range slices.Backward(rows) {
		var id string
		var recipients []string
		if len(row) != 2 || json.Unmarshal(row[0], &id) != nil || json.Unmarshal(row[1], &recipients) != nil {
			c.blamef(whitelistsVariable, "entry %d: expected an account and a list of addresses", i+1)
			continue
		}
		paymaster, known := accounts[id]
		if !known {
			c.blamef(whitelistsVariable, "entry %d: its account is not in %s", i+1, accountsVariable)
		}
		paymaster.Recipients = c.relayRecipients(whitelistsVariable, recipients)
		paymasters = append(paymasters, paymaster)
	}
	if !c.flag("PAYMASTER_ENABLED") {
		return paymasters
	}
	listed := relayList[string](c, "PAYMASTER_WHITELIST", `["0x…"] or ["*"]`)
	own := hedera.Paymaster{Payer: payer, Any: slices.Contains(listed, anyRecipient)}
	own.Recipients = c.relayRecipients("PAYMASTER_WHITELIST", slices.DeleteFunc(listed, func(text string) bool { return text == anyRecipient }))
	var err error
	if own.MaxAllowance, err = amount.Parse("0" + c.getenv("MAX_GAS_ALLOWANCE_HBAR") + "hbar"); err != nil {
		c.blamef("MAX_GAS_ALLOWANCE_HBAR", "must be a number of hbar, such as 2 or 0.5")
	} else if own.MaxAllowance.Sign() == 0 || len(listed) == 0 {
		c.warnf("PAYMASTER_ENABLED pays for nothing unless PAYMASTER_WHITELIST and MAX_GAS_ALLOWANCE_HBAR are both set")
		return paymasters
	}
	return append(paymasters, own)
}

// relayAccounts quotes nothing of the variable, which holds keys.
func (c *checker) relayAccounts(chain uint64) map[string]hedera.Paymaster {
	accounts := map[string]hedera.Paymaster{}
	for i, row := range relayList[[]json.RawMessage](c, accountsVariable, `[["0.0.1234", "HEX_ECDSA", "0x…", "10"]]`) {
		var id, format, key string
		var hbar json.Number
		if len(row) != 4 || json.Unmarshal(row[0], &id) != nil || json.Unmarshal(row[1], &format) != nil || json.Unmarshal(row[2], &key) != nil ||
			json.Unmarshal(row[3], &hbar) != nil || format != hedera.FormatECDSA && format != hedera.FormatEd25519 {
			c.blamef(accountsVariable, "entry %d: expected an account, %s or %s, a key, and a number of hbar", i+1, hedera.FormatECDSA, hedera.FormatEd25519)
			continue
		}
		// The relay takes a DER key under the name of its curve.
		if len(strings.TrimPrefix(key, "0x")) > 2*common.HashLength {
			format = hedera.FormatDER
		}
		payer, err := hedera.NewPayer(id, key, format)
		if err != nil {
			c.blamef(accountsVariable, "entry %d: %s", i+1, err)
		} else if err := testKeyOnPublicChain(payer.KeyAddress(), chain); err != nil {
			c.blamef(accountsVariable, "entry %d: %s", i+1, err)
		}
		allowance, err := amount.Parse(fmt.Sprint(hbar, "hbar"))
		if err != nil || allowance.Sign() == 0 {
			c.blamef(accountsVariable, "entry %d: its allowance must be a number of hbar above 0", i+1)
		}
		accounts[id] = hedera.Paymaster{Payer: payer, MaxAllowance: allowance}
	}
	return accounts
}

// relayRecipients ignores checksums, as the relay does.
func (c *checker) relayRecipients(name string, listed []string) (recipients []common.Address) {
	for i, text := range listed {
		address, err := parseAddress(strings.ToLower(text))
		if err != nil {
			c.blamef(name, "recipient %d: %s", i+1, err)
		}
		recipients = append(recipients, address)
	}
	return recipients
}

// relayList does not pass on the decoder's errors, which quote the text.
func relayList[T any](c *checker, name, example string) (list []T) {
	if text := c.getenv(name); text != "" && json.Unmarshal([]byte(text), &list) != nil {
		c.blamef(name, "expected JSON such as %s", example)
		return nil
	}
	return list
}
