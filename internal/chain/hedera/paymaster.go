package hedera

import (
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/storage"
)

// Paymaster pays the gas that wallets' transactions to its recipients do not offer. It is the payer of their envelopes.
type Paymaster struct {
	Payer      *Payer
	Recipients []common.Address
	// Any covers creations, and the recipients that no paymaster names.
	Any bool
	// MaxAllowance is the most that it gives to one transaction, in wei.
	MaxAllowance *big.Int
}

// Equal reports whether both pay for the same, from the same account.
func (p Paymaster) Equal(other Paymaster) bool {
	return p.Payer.Equal(other.Payer) && slices.Equal(p.Recipients, other.Recipients) && p.Any == other.Any && p.MaxAllowance.Cmp(other.MaxAllowance) == 0
}

// paymasterFor returns nil if there is none.
func (c *Chain) paymasterFor(to *common.Address) (found *Paymaster) {
	for i := range c.config.Paymasters {
		switch paymaster := &c.config.Paymasters[i]; {
		case to != nil && slices.Contains(paymaster.Recipients, *to):
			return paymaster
		case paymaster.Any:
			found = paymaster
		}
	}
	return found
}

// payerOf returns who would sign the attempt's envelope as things are configured now, or nil if nobody would.
func (c *Chain) payerOf(attempt storage.Attempt) *Payer {
	if attempt.Envelope.Allowance == 0 {
		return c.config.Payer
	}
	if tx := decoded(attempt.Raw); tx != nil {
		if paymaster := c.paymasterFor(tx.To()); paymaster != nil && wei(attempt.Envelope.Allowance).Cmp(paymaster.MaxAllowance) <= 0 {
			return paymaster.Payer
		}
	}
	return nil
}

// subsidy returns who pays for a wallet's envelope, and the tinybar that it allows for gas. The
// allowance is what is lacking and a margin, not the paymaster's most, since all of it counts as spent.
func (c *Chain) subsidy(tx *types.Transaction, price *big.Int) (payer *Payer, allowance int64) {
	if tx == nil || tx.GasFeeCap().Cmp(price) >= 0 || tx.Hash() == deterministicDeployment {
		return c.config.Payer, 0
	}
	paymaster := c.paymasterFor(tx.To())
	if paymaster == nil || tinybar(paymaster.MaxAllowance) == 0 {
		return c.config.Payer, 0
	}
	return paymaster.Payer, min(tinybar(unpaidGas(tx, withMargin(price))), tinybar(paymaster.MaxAllowance))
}

// unpaidGas is what the offer lacks at that price, for the whole gas limit. Hedera drops an offer's part of a tinybar.
func unpaidGas(tx *types.Transaction, price *big.Int) *big.Int {
	return gasAt(tx.Gas(), new(big.Int).Sub(price, wei(tinybar(tx.GasFeeCap()))))
}

// decoded returns nil for bytes that are no transaction.
func decoded(raw []byte) *types.Transaction {
	tx := new(types.Transaction)
	if tx.UnmarshalBinary(raw) != nil {
		return nil
	}
	return tx
}
