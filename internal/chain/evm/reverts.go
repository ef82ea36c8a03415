package evm

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
)

// replayTimeout keeps a reason, which is a courtesy, from delaying an outcome for long.
const replayTimeout = 2 * time.Second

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
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()

	txs := map[*receipt]*replayed{}
	var calls []link.Call
	for _, r := range unexplained {
		txs[r] = new(replayed)
		calls = append(calls, link.NewCall(txs[r], "eth_getTransactionByHash", r.TransactionHash))
	}
	_ = p.Do(ctx, link.Read, calls) // each call has its error
	unexplained = slices.DeleteFunc(unexplained, func(r *receipt) bool { return txs[r].Gas == 0 })
	for _, back := range []hexutil.Uint64{1, 0} {
		calls = calls[:0]
		for _, r := range unexplained {
			calls = append(calls, link.NewCall(new(json.RawMessage), "eth_call", txs[r], r.BlockNumber-back))
		}
		_ = p.Do(ctx, link.Read, calls) // each call has its error
		for i, r := range unexplained {
			if node, refused := errors.AsType[*link.Error](calls[i].Err); refused && ranAndFailed(node) {
				r.RevertReason, r.failure = node.Data, node.Message
			}
		}
		unexplained = slices.DeleteFunc(unexplained, func(r *receipt) bool { return r.failure != "" })
	}
}
