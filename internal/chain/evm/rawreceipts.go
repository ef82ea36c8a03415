package evm

import (
	"bytes"
	"context"
	"encoding/json"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/trie"
)

// leastForRaw is how many of a block's transactions must be ours for its raw receipts to be worth a try.
// Below it, a node whose eth_getBlockReceipts takes quadratic time, as anvil's does up to 1.7, is fast enough.
const leastForRaw = 200

// rawPause follows a failure, since most providers serve no debug method.
const rawPause = 10 * time.Minute

type encodedReceipts []hexutil.Bytes

func (e encodedReceipts) Len() int                           { return len(e) }
func (e encodedReceipts) EncodeIndex(i int, w *bytes.Buffer) { w.Write(e[i]) }

// rawReceipts works out the receipts of the watched transactions from those that the block's root commits to.
// These lack the price and any fee of a rollup's own, so one is compared with the node's own account of it.
// It returns nil unless all of that agrees.
func (w *watcher) rawReceipts(ctx context.Context, p *provider, b *block) (receipts []*receipt) {
	var encoded encodedReceipts
	err := p.one(ctx, newCall(&encoded, "debug_getRawReceipts", b.Hash))
	if err != nil || len(encoded) != len(b.Transactions) || types.DeriveSha(encoded, trie.NewStackTrie(nil)) != b.ReceiptsRoot {
		return nil
	}
	var gasBefore, logsBefore uint64
	for i, hash := range b.Transactions {
		var consensus types.Receipt
		if consensus.UnmarshalBinary(encoded[i]) != nil || len(consensus.PostState) > 0 {
			return nil
		}
		if signed := w.observer.Signed(hash); signed != nil {
			r, ok := w.deriveReceipt(b, hash, signed, &consensus, gasBefore, logsBefore)
			if !ok {
				return nil
			}
			receipts = append(receipts, r)
		}
		gasBefore, logsBefore = consensus.CumulativeGasUsed, logsBefore+uint64(len(consensus.Logs))
	}
	if len(receipts) == 0 {
		return nil
	}
	derived := receipts[len(receipts)-1]
	own, _ := receiptsByHash(ctx, p, []common.Hash{derived.TransactionHash})
	if len(own) == 0 || !derived.sameAs(own[0]) {
		return nil
	}
	return receipts
}

func (r *receipt) sameAs(other *receipt) bool {
	at := position{header: header{hash: r.BlockHash}, known: true}
	ours, _ := r.inclusion(at)
	theirs, _ := other.inclusion(at)
	a, _ := json.Marshal(ours) // they are plain data
	b, _ := json.Marshal(theirs)
	return other.L1Fee == nil && bytes.Equal(a, b)
}

func (w *watcher) deriveReceipt(b *block, hash common.Hash, signed []byte, consensus *types.Receipt, gasBefore, logsBefore uint64) (*receipt, bool) {
	var tx types.Transaction
	if tx.UnmarshalBinary(signed) != nil {
		return nil, false
	}
	price := tx.GasFeeCap()
	if b.BaseFee != nil {
		if offered := new(big.Int).Add(b.BaseFee.ToInt(), tx.GasTipCap()); offered.Cmp(price) < 0 {
			price = offered
		}
	}
	r := &receipt{
		TransactionHash: hash, BlockHash: b.Hash, BlockNumber: b.Number, Status: new(hexutil.Uint64(consensus.Status)),
		GasUsed: hexutil.Uint64(consensus.CumulativeGasUsed - gasBefore), EffectiveGasPrice: (*hexutil.Big)(price),
	}
	if tx.To() == nil {
		from, err := types.Sender(types.LatestSignerForChainID(new(big.Int).SetUint64(w.config.ID)), &tx)
		if r.ContractAddress = new(crypto.CreateAddress(from, tx.Nonce())); err != nil {
			return nil, false
		}
	}
	for i, log := range consensus.Logs {
		r.Logs = append(r.Logs, receiptLog{log.Address, log.Topics, log.Data, hexutil.Uint64(logsBefore + uint64(i))})
	}
	return r, true
}

// watchedReceipts returns those of the block's transactions that are watched.
func (w *watcher) watchedReceipts(ctx context.Context, p *provider, b *block) []*receipt {
	watched := slices.DeleteFunc(slices.Clone(b.Transactions), func(hash common.Hash) bool { return w.observer.Signed(hash) == nil })
	if len(watched) >= leastForRaw && time.Now().After(w.rawAfter[p]) {
		if receipts := w.rawReceipts(ctx, p, b); receipts != nil {
			explainReverts(ctx, p, receipts)
			return receipts
		}
		w.rawAfter[p] = time.Now().Add(rawPause)
	}
	if len(watched) == 0 {
		return nil
	}
	return receiptsInBlock(ctx, p, b.Hash, watched)
}
