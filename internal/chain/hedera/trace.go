package hedera

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/chain/hedera/reads"
	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// maxTracedResults is how far one call walks back through an account's history.
const maxTracedResults = 500

// Trace implements actors.Chain. Only a transaction that executed has used its nonce, and it is final at once.
func (c *Chain) Trace(ctx context.Context, address common.Address, trace sender.FindTaker) (traced sender.TakerFound, err error) {
	account, err := c.account(ctx, address, recent)
	if err != nil || account.ID == "" {
		return traced, err
	}
	seen := 0
	err = c.mirror.WalkResultsFrom(ctx, account.ID, mirror.Timestamp(trace.Before), func(result mirror.Result) bool {
		if result.Timestamp.Time().Before(trace.Since) {
			return false
		}
		if tx, signed := reads.SignedTransaction(result); signed && result.Executed() {
			traced.Uses = append(traced.Uses, sender.Use{
				Nonce: result.Nonce, Final: true, Intent: storage.Intent{To: tx.To(), Value: tx.Value(), Data: tx.Data()},
				Taker: storage.Taker{Hash: result.Hash, BlockNumber: result.BlockNumber, BlockHash: result.BlockHash},
			})
			if result.Nonce <= trace.Nonce {
				return false
			}
		}
		if seen++; seen == maxTracedResults {
			traced.Before = uint64(result.Timestamp)
		}
		return traced.Before == 0
	})
	if last := len(traced.Uses) - 1; err == nil && last >= 0 && traced.Uses[last].Nonce == trace.Nonce {
		traced.Inclusions, err = c.Receipts(ctx, []common.Hash{traced.Uses[last].Taker.Hash})
	}
	return traced, err
}
