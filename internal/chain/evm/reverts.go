package evm

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// replayTimeout keeps a reason, which is a courtesy, from delaying an outcome for long.
const replayTimeout = 2 * time.Second

var ranAndFailed = regexp.MustCompile(`(?i)revert|out ?of ?gas|invalid (opcode|jump)|evm error|stack (under|over)flow`)

// replayed is the part of a transaction that eth_call takes.
type replayed struct {
	From  common.Address  `json:"from"`
	To    *common.Address `json:"to,omitempty"`
	Value *hexutil.Big    `json:"value"`
	Input hexutil.Bytes   `json:"input"`
	Gas   hexutil.Uint64  `json:"gas"`
}

// explainReverts runs each reverted transaction again as a call, because a receipt has no
// reason. The state in the middle of a block cannot be had, so it tries that before the
// block, and then that after it.
func explainReverts(ctx context.Context, p *provider, receipts []*receipt) {
	var unexplained []*receipt
	for _, r := range receipts {
		if r.reverted() && r.RevertReason == "" && r.BlockNumber > 0 {
			unexplained = append(unexplained, r)
		}
	}
	if len(unexplained) == 0 {
		return
	}
	// The deadline is not the provider's failure, which would put its identity in doubt.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(replayTimeout, cancel).Stop()

	txs := map[*receipt]*replayed{}
	var calls []call
	for _, r := range unexplained {
		txs[r] = new(replayed)
		calls = append(calls, newCall(txs[r], "eth_getTransactionByHash", r.TransactionHash))
	}
	p.each(ctx, calls)
	unexplained = slices.DeleteFunc(unexplained, func(r *receipt) bool { return txs[r].Gas == 0 })
	for _, back := range []hexutil.Uint64{1, 0} {
		calls = calls[:0]
		for _, r := range unexplained {
			calls = append(calls, newCall(new(json.RawMessage), "eth_call", txs[r], r.BlockNumber-back))
		}
		p.each(ctx, calls)
		for i, r := range unexplained {
			if node, refused := errors.AsType[*NodeError](calls[i].Error); refused && ranAndFailed.MatchString(node.Message) {
				r.RevertReason, r.failure = node.Data, node.Message
			}
		}
		unexplained = slices.DeleteFunc(unexplained, func(r *receipt) bool { return r.failure != "" })
	}
}
