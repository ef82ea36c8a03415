// Package chain holds what the kinds of chain have in common.
package chain

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

// These stop a start. Any other failure of a probe may pass.
var (
	ErrWrongChain = errors.New("wrong chain")
	ErrWrongPayer = errors.New("wrong payer")
	ErrWrongNode  = errors.New("wrong node")
	// ErrUnusableMirror is for one that is too old, or refuses our credentials.
	ErrUnusableMirror = errors.New("unusable mirror")
)

// Probe is the result of one check of a chain.
type Probe struct {
	Finding string
	Err     error
}

// Health is the way to a chain, as its watcher last saw it.
type Health struct {
	ID        uint64
	Providers []Provider
	// MirrorAt and PayerBalance are for Hedera.
	MirrorAt     time.Time
	PayerBalance *big.Int
}

// Provider has a name that holds no secret.
type Provider struct {
	Name string
	Up   bool
}

// Binder records a chain's identity unless one is recorded, and returns the recorded one.
type Binder func(context.Context, storage.Chain) (storage.Chain, error)

// Compare checks that host serves the chain that the store was written for.
func (bind Binder) Compare(ctx context.Context, host string, seen storage.Chain) error {
	stored, err := bind(ctx, seen)
	switch {
	case err != nil:
		return fmt.Errorf("recording the chain's identity: %w", err)
	case stored.Genesis == seen.Genesis || stored.Genesis == common.Hash{}:
		return nil
	case seen.Genesis == common.Hash{}:
		return fmt.Errorf("%s does not serve block 0, so it cannot show that it is the chain that the stored data was written for", host)
	}
	return fmt.Errorf("%w: the stored data was written for a chain %d whose first block is %s, but at %s it is %s: "+
		"correct the URL, or if the chain was reset, use an empty data_dir", ErrWrongChain, seen.ID, stored.Genesis, host, seen.Genesis)
}

// Invalid refuses what no node would take.
func Invalid(format string, args ...any) error {
	return &book.Refusal{Code: book.InvalidRequest, Message: fmt.Sprintf(format, args...)}
}

// CheckRecipient refuses money for the zero address, which is what a variable that was never set holds.
func CheckRecipient(intent storage.Intent) error {
	var nobody common.Address
	if intent.To != nil && *intent.To == nobody && intent.Value.Sign() > 0 {
		return Invalid("to: value that is sent to the zero address is lost")
	}
	if payment, ok := erc20.DecodePayment(intent.Data); ok && intent.To != nil && payment.Recipient == nobody && payment.Amount.Sign() > 0 {
		return Invalid("data: tokens that are sent to the zero address are lost")
	}
	return nil
}

// Learnable names the settings that the configuration has left to be measured or learned.
type Learnable struct {
	Mempool, MaxFeePerGas, MaxFee, BumpAfter, RebroadcastAfter bool
}

// GasLimits is what a chain allows one transaction.
type GasLimits struct {
	MaxGas uint64
	// MaxInitCode is 0 for the limit of EIP-3860.
	MaxInitCode int
	// Spare is added to the estimate of a call that runs code.
	Spare uint64
}

// Check refuses a transaction that is invalid for its gas or its size. A gas of 0 is still to be estimated.
func (l GasLimits) Check(intent storage.Intent, gas uint64) error {
	switch least, maxInitCode := LeastGas(intent), cmp.Or(l.MaxInitCode, params.MaxInitCodeSize); {
	case intent.To == nil && len(intent.Data) > maxInitCode:
		return Invalid("data: max initcode size exceeded: %d bytes, limit %d", len(intent.Data), maxInitCode)
	case gas > 0 && gas < least:
		return Invalid("gas: intrinsic gas too low: have %d, want %d", gas, least)
	case gas > l.MaxGas:
		return Invalid("gas: transaction gas limit too high: have %d, limit %d", gas, l.MaxGas)
	}
	return nil
}

// LeastGas is Ethereum's intrinsic gas, or the floor of EIP-7623 where that is higher.
func LeastGas(intent storage.Intent) uint64 {
	size := uint64(len(intent.Data))
	zeros := uint64(bytes.Count(intent.Data, []byte{0}))
	tokens := zeros + (size-zeros)*params.TxTokenPerNonZeroByte
	intrinsic := params.TxGas + tokens*params.TxDataZeroGas
	if intent.To == nil {
		intrinsic += params.TxGasContractCreation - params.TxGas + (size+31)/32*params.InitCodeWordGas
	}
	return max(intrinsic, params.TxGas+tokens*params.TxCostFloorPerToken)
}

// WithMargin turns an estimate into a gas limit that allows for state that changes before the block.
func (l GasLimits) WithMargin(intent storage.Intent, estimate uint64) (uint64, error) {
	const marginPercent = 20
	if estimate > l.MaxGas {
		return 0, Invalid("gas: the call needs %d, and the chain's limit is %d", estimate, l.MaxGas)
	}
	if estimate > params.TxGas {
		estimate += estimate*marginPercent/100 + l.Spare
	}
	return min(max(estimate, LeastGas(intent)), l.MaxGas), nil
}

// Unaffordable refuses a value above the balance.
func Unaffordable(coin amount.Coin, value, balance *big.Int) error {
	return &book.Refusal{Code: book.Unfunded, Message: fmt.Sprintf("insufficient funds for transfer: needs %s, has %s", coin.Format(value), coin.Format(balance))}
}

// WouldRevert refuses a call whose estimate failed, with the reason decoded from the hex that it returned.
func WouldRevert(message, returned string) error {
	refusal := &book.Refusal{Code: book.WouldRevert, Message: message}
	if reason, data := DecodeRevert(returned); data != nil {
		refusal.Message, refusal.RevertData = "execution reverted: "+reason, data
	}
	return refusal
}

// DecodeRevert reads the hex that a failed call returned: as Error(string), as Panic(uint256),
// or else as it is. The data is nil when there is none.
func DecodeRevert(returned string) (reason string, data []byte) {
	const maxRevertBytes = 4 << 10
	data, err := hexutil.Decode(returned)
	if err != nil || len(data) == 0 {
		return "", nil
	}
	data = bytes.Clone(data[:min(len(data), maxRevertBytes)])
	if reason, err = abi.UnpackRevert(data); err != nil {
		return hexutil.Encode(data), data
	}
	if !bytes.HasPrefix(data, errorSelector) {
		reason = "panic: " + reason
	}
	return strings.ToValidUTF8(reason, "\uFFFD"), data
}

var errorSelector = []byte{0x08, 0xc3, 0x79, 0xa0}

// NoOpGas returns the gas limit of a transfer of nothing to the sender itself, given the chain's way to find any order's.
func NoOpGas(ctx context.Context, address common.Address, gas func(context.Context, common.Address, book.Order) (uint64, error)) (uint64, error) {
	// A delegated account's code may refuse the call, which uses the nonce all the same.
	const unestimated = 100_000
	limit, err := gas(ctx, address, book.Order{Intent: storage.Intent{To: &address, Value: new(big.Int)}})
	if _, refused := errors.AsType[*book.Refusal](err); refused {
		return unestimated, nil
	}
	return limit, err
}
