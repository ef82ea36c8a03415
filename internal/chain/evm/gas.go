package evm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"regexp"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	maxRevertBytes = 4 << 10
	// gasMarginPercent allows for state that changes between the estimate and the block.
	gasMarginPercent = 20
)

// Gas implements actors.Chain. An operation that no node accepts would hold up every later
// nonce, so whatever can be known to be invalid is refused here.
func (c *Chain) Gas(ctx context.Context, from common.Address, order sender.Order) (uint64, error) {
	intent := order.Intent
	// The first poll brings the block gas limit. If it fails, so does an estimate.
	_, _ = c.provider(ctx)
	if err := c.checkCeiling(ctx, order.MaxFeePerGas); err != nil {
		return 0, err
	}
	most := c.config.MaxGas
	if limit := c.blockGasLimit.Load(); limit > 0 {
		most = min(most, limit)
	}
	switch least := leastGas(intent); {
	case intent.To == nil && len(intent.Data) > params.MaxInitCodeSize:
		return 0, invalid("data: max initcode size exceeded: %d bytes, limit %d", len(intent.Data), params.MaxInitCodeSize)
	case order.Gas == 0:
		return c.estimate(ctx, from, intent, most)
	case order.Gas < least:
		return 0, invalid("gas: intrinsic gas too low: have %d, want %d", order.Gas, least)
	case order.Gas > most:
		return 0, invalid("gas: transaction gas limit too high: have %d, limit %d", order.Gas, most)
	}
	return order.Gas, nil
}

// checkCeiling refuses a ceiling under which nothing can be mined now. The watcher's price
// can be seconds old, so the node has the last word.
func (c *Chain) checkCeiling(ctx context.Context, ceiling *big.Int) error {
	market := c.market.Load()
	if ceiling == nil || market == nil || ceiling.Cmp(cmp.Or(market.BaseFee, market.Tip)) >= 0 {
		return nil
	}
	var latest block
	read := newCall(&latest, "eth_getBlockByNumber", "latest", false)
	if market.BaseFee == nil {
		read = newCall(&latest.BaseFee, "eth_gasPrice")
	}
	p, err := c.provider(ctx)
	if err == nil {
		err = p.one(ctx, read)
	}
	if price := latest.BaseFee.ToInt(); err == nil && price != nil && ceiling.Cmp(price) < 0 {
		return invalid("max_fee_per_gas: max fee per gas less than block base fee: the ceiling is %s, and the chain asks %s", amount.Gwei(ceiling), amount.Gwei(price))
	}
	return err
}

func invalid(format string, args ...any) error {
	return &sender.Refusal{Code: sender.InvalidRequest, Message: fmt.Sprintf(format, args...)}
}

// leastGas is Ethereum's intrinsic gas, or the floor of EIP-7623 where that is higher.
func leastGas(intent storage.Intent) uint64 {
	size := uint64(len(intent.Data))
	zeros := uint64(bytes.Count(intent.Data, []byte{0}))
	tokens := zeros + (size-zeros)*params.TxTokenPerNonZeroByte
	intrinsic := params.TxGas + tokens*params.TxDataZeroGas
	if intent.To == nil {
		intrinsic += params.TxGasContractCreation - params.TxGas + (size+31)/32*params.InitCodeWordGas
	}
	return max(intrinsic, params.TxGas+tokens*params.TxCostFloorPerToken)
}

// estimate leaves out the nonce: some nodes refuse one that lies ahead.
func (c *Chain) estimate(ctx context.Context, from common.Address, intent storage.Intent, most uint64) (uint64, error) {
	args := struct {
		From  common.Address  `json:"from"`
		To    *common.Address `json:"to,omitempty"`
		Value *hexutil.Big    `json:"value"`
		Data  hexutil.Bytes   `json:"data,omitempty"`
	}{from, intent.To, (*hexutil.Big)(intent.Value), intent.Data}
	var estimate hexutil.Uint64
	var balance hexutil.Big
	calls := []call{newCall(&estimate, "eth_estimateGas", args)}
	if intent.Value.Sign() > 0 {
		// anvil estimates a transfer without looking at the balance.
		calls = append(calls, newCall(&balance, "eth_getBalance", from, "latest"))
	}
	p, err := c.provider(ctx)
	if err == nil {
		err = p.all(ctx, calls...)
	}
	if refusal := wouldRevert(calls[0].Error); refusal != nil {
		return 0, refusal
	}
	if err != nil {
		return 0, fmt.Errorf("gas could not be estimated: %w", err)
	}
	if balance.ToInt().Cmp(intent.Value) < 0 {
		return 0, &sender.Refusal{Code: sender.WouldRevert, Message: fmt.Sprintf("insufficient funds for transfer: needs %s, has %s",
			amount.Ether(intent.Value), amount.Ether(balance.ToInt()))}
	}
	gas := uint64(estimate)
	if gas > most {
		return 0, invalid("gas: the call needs %d, and the chain's limit is %d", gas, most)
	}
	if gas > params.TxGas {
		gas += gas * gasMarginPercent / 100
	}
	return min(max(gas, leastGas(intent)), most), nil
}

// Every precompile and opcode fails in words of its own, so a node's refusal of an estimate
// counts against the call unless it speaks of the node.
var (
	executionFailure = regexp.MustCompile(`(?i)revert|insufficient funds|out ?of ?gas|evm error|execution error`)
	nodeTrouble      = regexp.MustCompile(`(?i)time ?out|timed out|deadline|not found|missing trie|unavailable|not available|rate|too many|try again|sync|internal|upstream`)
)

func wouldRevert(err error) *sender.Refusal {
	node, refused := errors.AsType[*NodeError](err)
	if !refused || !executionFailure.MatchString(node.Message) && (node.isOutage() || nodeTrouble.MatchString(node.Message)) {
		return nil
	}
	refusal := &sender.Refusal{Code: sender.WouldRevert, Message: node.Message}
	if data, err := hexutil.Decode(node.Data); err == nil && len(data) > 0 {
		refusal.RevertData = data[:min(len(data), maxRevertBytes)]
		reason, err := abi.UnpackRevert(refusal.RevertData)
		if err != nil {
			reason = hexutil.Encode(refusal.RevertData)
		}
		refusal.Message = "execution reverted: " + reason
	}
	return refusal
}
