package evm

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Gas implements actors.Chain. An operation that no node accepts would hold up every later
// nonce, so whatever can be known to be invalid is refused here.
func (c *Chain) Gas(ctx context.Context, from common.Address, order sender.Order) (uint64, error) {
	intent := order.Intent
	// The first poll brings the block gas limit. If it fails, so does an estimate.
	_, _ = c.usable(ctx)
	most := c.config.MaxGas
	if limit := c.blockGasLimit.Load(); limit > 0 {
		most = min(most, limit)
	}
	if err := chain.CheckGas(intent, order.Gas, most); err != nil || order.Gas > 0 {
		return order.Gas, err
	}
	return c.estimate(ctx, from, intent, most)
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
	var refusal error
	err := c.withFailover(ctx, func(p *provider) error {
		err := p.all(ctx, calls...)
		if refusal = wouldRevert(calls[0].Error); refusal != nil {
			return nil //nolint:nilerr // a revert is an answer, so no other provider is asked
		}
		return err
	})
	if refusal != nil {
		return 0, refusal
	}
	if err != nil {
		return 0, fmt.Errorf("gas could not be estimated: %w", err)
	}
	if balance.ToInt().Cmp(intent.Value) < 0 {
		return 0, chain.Unaffordable(amount.Ether, intent.Value, balance.ToInt())
	}
	return chain.WithMargin(intent, uint64(estimate), most)
}

// Every precompile and opcode fails in words of its own, so a node's refusal of an estimate
// counts against the call unless it speaks of the node.
var (
	executionFailure = regexp.MustCompile(`(?i)revert|insufficient funds|out ?of ?gas|evm error|execution error`)
	nodeTrouble      = regexp.MustCompile(`(?i)time ?out|timed out|deadline|not found|missing trie|unavailable|not available|rate|too many|try again|sync|internal|upstream`)
)

func wouldRevert(err error) error {
	node, refused := errors.AsType[*NodeError](err)
	if !refused || !executionFailure.MatchString(node.Message) && (node.isOutage() || nodeTrouble.MatchString(node.Message)) {
		return nil
	}
	return chain.WouldRevert(node.Message, node.Data)
}
