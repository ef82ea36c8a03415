package hedera

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/storage"
)

// A node's precheck looks at none of this, so each mistake would cost the payer a fee at
// consensus. A cached answer may let a transaction through, but only a fresh one refuses it.

const (
	maxCallData = 128 << 10
	// maxTransactionBytes leaves room for the envelope within a jumbo transaction's 133,120.
	maxTransactionBytes = 133_120 - 512
	recipientPatience   = time.Second
)

// deterministicDeployment is the keyless transaction that creates the CREATE2 deployer on every chain. It offers
// 100 gwei, and Hedera's nodes know it by its bytes, and charge its sender the network's price instead.
var deterministicDeployment = common.HexToHash("0xeddf9e61fb9d8f5111840daef55e5fde0041f5702856532cdbb5a02998033d26")

var errReadOnly = errors.New("this endpoint is read-only, and sends no transactions")

// whyNoSends returns what rules out every transaction, or nil.
func (c *Chain) whyNoSends() error {
	switch {
	case c.config.Payer == nil:
		return errReadOnly
	case c.mirrorTooOld.Load():
		return fmt.Errorf("nothing is sent while the mirror %s could not show the result: %w", c.mirror.Host(), mirror.ErrTooOld)
	}
	return nil
}

// Precheck implements service.Node.
func (c *Chain) Precheck(ctx context.Context, from common.Address, tx *types.Transaction) error {
	if err := c.whyNoSends(); err != nil {
		return err
	}
	intent := storage.Intent{To: tx.To(), Value: tx.Value(), Data: tx.Data()}
	switch least := chain.LeastGas(intent) + accessListGas(tx); {
	case tx.Type() > types.DynamicFeeTxType:
		return fmt.Errorf("transaction type not supported: type %d", tx.Type())
	case tx.Size() > maxTransactionBytes:
		return fmt.Errorf("oversized data: transaction size %d, limit %d", tx.Size(), maxTransactionBytes)
	case tx.Gas() < least:
		return fmt.Errorf("intrinsic gas too low: have %d, want %d", tx.Gas(), least)
	}
	if err := c.checkIntent(ctx, intent, tx.Gas()); err != nil {
		return err
	}
	cost, err := c.costToSender(ctx, tx)
	if err != nil {
		return err
	}
	account, short, err := c.accountIf(ctx, from, func(a mirror.Account) bool { return a.ID == "" || wei(a.Balance).Cmp(cost) < 0 })
	switch {
	case !short:
		return err
	case cost.Sign() == 0:
		return fmt.Errorf("insufficient funds: %s has no account, which even a transaction with free gas needs: send it one tinybar", from)
	}
	return fmt.Errorf("insufficient funds for gas * price + value: balance %s, tx cost %s", wei(account.Balance), cost)
}

// costToSender refuses an offer below the network's price, unless someone makes up the rest.
func (c *Chain) costToSender(ctx context.Context, tx *types.Transaction) (*big.Int, error) {
	price, err := c.priceAbove(ctx, tx.GasFeeCap())
	if err != nil || price == nil {
		return tx.Cost(), err
	}
	if tx.Hash() == deterministicDeployment {
		return gasAt(tx.Gas(), price), nil
	}
	underpriced := fmt.Errorf("max fee per gas less than block base fee: maxFeePerGas: %s, baseFee: %s", tx.GasFeeCap(), price)
	paymaster := c.paymasterFor(tx.To())
	if paymaster == nil {
		return nil, underpriced
	}
	if lacking := unpaidGas(tx, price); lacking.Cmp(paymaster.MaxAllowance) > 0 {
		return nil, fmt.Errorf("%w, and its gas limit needs %s from the paymaster, which gives at most %s",
			underpriced, amount.Hbar.Format(lacking), amount.Hbar.Format(paymaster.MaxAllowance))
	}
	return tx.Cost(), nil
}

func accessListGas(tx *types.Transaction) uint64 {
	return uint64(len(tx.AccessList()))*params.TxAccessListAddressGas + uint64(tx.AccessList().StorageKeys())*params.TxAccessListStorageKeyGas
}

func (c *Chain) checkIntent(ctx context.Context, intent storage.Intent, gas uint64) error {
	paid := intent.Value.Sign() > 0
	switch {
	case len(intent.Data) > maxCallData:
		return chain.Invalid("data: oversized data: %d bytes, limit %d", len(intent.Data), maxCallData)
	case intent.To == nil && len(intent.Data) == 0:
		return chain.Invalid("to: is required, unless data holds a contract to deploy")
	case paid && intent.Value.Cmp(wei(1)) < 0:
		return chain.Invalid("value: %s wei is less than one tinybar, which is %s wei", intent.Value, wei(1))
	case paid && intent.To != nil && *intent.To == common.Address{}:
		return chain.Invalid("to: Hedera takes no payment to the zero address")
	}
	if err := (chain.GasLimits{MaxGas: c.config.MaxGas}).Check(intent, gas); err != nil || !paid || intent.To == nil {
		return err
	}
	return c.checkRecipient(ctx, *intent.To, len(intent.Data) == 0)
}

// checkRecipient gives up early for a wallet: a burst to many recipients would outrun the mirror's
// request budget, and the payer's own budget bounds what a miss costs.
func (c *Chain) checkRecipient(ctx context.Context, to common.Address, isPlain bool) error {
	if anonymous.Is(ctx) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, recipientPatience)
		defer cancel()
	}
	// An address that stands for a number cannot be given to a new account. System contracts have no account, but take no plain payment.
	mustExist := isPlain && [12]byte(to[:12]) == [12]byte{}
	account, refused, err := c.accountIf(ctx, to, func(a mirror.Account) bool { return a.ReceiverSigRequired || (mustExist && a.ID == "") })
	switch {
	case refused && account.ID == "":
		return chain.Invalid("to: %s stands for 0.0.%s, and the mirror has no such account", to, to.Big())
	case refused:
		return chain.Invalid("to: %s must sign for what it receives, which an Ethereum transaction cannot carry", to)
	case anonymous.Is(ctx):
		return nil
	}
	return err
}

// accountIf reports whether a fresh read of the account shows the fault.
func (c *Chain) accountIf(ctx context.Context, address common.Address, faulty func(mirror.Account) bool) (mirror.Account, bool, error) {
	account, err := c.account(ctx, address, recent)
	if err == nil && faulty(account) {
		account, err = c.account(ctx, address, 0)
	}
	return account, err == nil && faulty(account), err
}

// priceAbove returns the network's price if it is above the offer, and otherwise nil.
func (c *Chain) priceAbove(ctx context.Context, offer *big.Int) (*big.Int, error) {
	price, err := c.reader.GasPrice(ctx, recent)
	if err == nil && price.Cmp(offer) > 0 {
		// The allowance must be worked out from a price no older than the one that let the transaction in.
		if price, err = c.reader.GasPrice(ctx, 0); err == nil {
			c.gasPrice.Store(price)
		}
	}
	if err != nil || price.Cmp(offer) <= 0 {
		return nil, err
	}
	return price, nil
}

// Gas implements actors.Chain.
func (c *Chain) Gas(ctx context.Context, from common.Address, order book.Order) (uint64, error) {
	intent := order.Intent
	// The network would drop the part, and pay less than was asked.
	if part := new(big.Int).Rem(intent.Value, wei(1)); part.Sign() > 0 && part.Cmp(intent.Value) < 0 {
		return 0, chain.Invalid("value: %s wei is not a whole number of tinybar, which is %s wei", intent.Value, wei(1))
	}
	err := cmp.Or(chain.CheckRecipient(intent), c.checkIntent(ctx, intent, order.Gas))
	// An order that gives its gas is taken while the mirror is away, as on any chain.
	if _, refused := errors.AsType[*book.Refusal](err); !refused && order.Gas > 0 {
		return order.Gas, nil
	}
	if err != nil {
		return 0, err
	}
	account, short, err := c.accountIf(ctx, from, func(a mirror.Account) bool { return wei(a.Balance).Cmp(intent.Value) < 0 })
	if short {
		return 0, chain.Unaffordable(amount.Hbar, intent.Value, wei(account.Balance))
	}
	var estimate uint64
	if err == nil {
		estimate, err = c.reader.Estimate(ctx, from, intent)
	}
	if refusal, ok := errors.AsType[*book.Refusal](asFailure(err)); ok {
		return 0, refusal
	}
	if err != nil {
		return 0, fmt.Errorf("gas could not be estimated: %w", err)
	}
	return chain.GasLimits{MaxGas: c.config.MaxGas}.WithMargin(intent, estimate)
}
