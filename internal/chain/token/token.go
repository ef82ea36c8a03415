// Package token asks a chain what an ERC-20 token holds and does.
package token

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

// Caller runs calls without sending them.
type Caller interface {
	// Call runs on the state after that block, or with nil after the latest. A call that ran and failed gets a *book.Refusal.
	Call(ctx context.Context, from common.Address, intent storage.Intent, block *uint64) ([]byte, error)
	HasCode(ctx context.Context, address common.Address) (bool, error)
}

func ranAndFailed(err error) bool {
	_, refused := errors.AsType[*book.Refusal](err)
	return refused
}

// Check refuses a transfer or a transferFrom that would succeed and move nothing. A revert is left to the estimate.
func Check(ctx context.Context, chain Caller, from common.Address, intent storage.Intent) error {
	output, err := chain.Call(ctx, from, intent, nil)
	switch {
	case ranAndFailed(err):
		return nil
	case err != nil:
		return fmt.Errorf("the token's transfer could not be tried: %w", err)
	}
	return CheckOutput(ctx, chain, *intent.To, output)
}

// CheckOutput is Check for a call that has been tried.
func CheckOutput(ctx context.Context, chain Caller, token common.Address, output []byte) error {
	if erc20.IsFalse(output) {
		return &book.Refusal{Code: book.WouldRevert, Message: fmt.Sprintf("the token %s would return false, and move nothing", token)}
	}
	if len(output) > 0 {
		return nil
	}
	switch hasCode, err := chain.HasCode(ctx, token); {
	case err != nil:
		return fmt.Errorf("the token's code could not be read: %w", err)
	case !hasCode:
		return &book.Refusal{Code: book.WouldRevert, Message: fmt.Sprintf("the token %s has no contract on this chain, so nothing would move", token)}
	}
	return nil
}

// Balance is nil for a contract that tells none.
func Balance(ctx context.Context, chain Caller, token, holder common.Address, block *uint64) (*big.Int, error) {
	output, err := chain.Call(ctx, common.Address{}, storage.Intent{To: &token, Value: new(big.Int), Data: erc20.BalanceOf.Call(erc20.Word(holder))}, block)
	switch {
	case err != nil && !ranAndFailed(err):
		return nil, err
	// Some old proxies return more than the word.
	case len(output) >= common.HashLength:
		return new(big.Int).SetBytes(output[:common.HashLength]), nil
	}
	return nil, nil
}

// ReturnedFalse replays a transfer that was mined in that block. In doubt it says no.
func ReturnedFalse(ctx context.Context, chain Caller, from common.Address, intent storage.Intent, block uint64) bool {
	before := max(block, 1) - 1
	isFalse := func(number uint64) bool {
		output, err := chain.Call(ctx, from, intent, &number)
		return err == nil && erc20.IsFalse(output)
	}
	falseBefore, falseAfter := isFalse(before), isFalse(block)
	if !falseBefore && !falseAfter {
		return false
	}
	// Neither is the state that it ran on. A token that logs nothing may have been funded in that block, or emptied by this very transfer.
	payment, _ := erc20.DecodePayment(intent.Data)
	had, hadErr := Balance(ctx, chain, *intent.To, payment.Recipient, &before)
	has, hasErr := Balance(ctx, chain, *intent.To, payment.Recipient, &block)
	if had == nil || has == nil {
		return hadErr == nil && hasErr == nil && falseBefore && falseAfter
	}
	return had.Cmp(has) == 0
}
