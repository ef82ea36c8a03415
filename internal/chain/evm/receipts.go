package evm

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// maxLogBytes bounds a stored receipt's logs, so that an operation fits in one message.
	maxLogBytes = 256 << 10
	// logOverhead stands for a log's address and framing.
	logOverhead = 64
)

type receipt struct {
	TransactionHash   common.Hash     `json:"transactionHash"`
	BlockHash         common.Hash     `json:"blockHash"`
	BlockNumber       hexutil.Uint64  `json:"blockNumber"`
	Status            *hexutil.Uint64 `json:"status"`
	GasUsed           hexutil.Uint64  `json:"gasUsed"`
	EffectiveGasPrice *hexutil.Big    `json:"effectiveGasPrice"`
	// L1Fee is what an OP Stack rollup charges beside gas.
	L1Fee           *hexutil.Big    `json:"l1Fee"`
	ContractAddress *common.Address `json:"contractAddress"`
	// RevertReason is the hex that Besu and some rollups add. Otherwise explainReverts fills it in, or failure.
	RevertReason string `json:"revertReason"`
	failure      string
	Logs         []struct {
		Address common.Address `json:"address"`
		Topics  []common.Hash  `json:"topics"`
		Data    hexutil.Bytes  `json:"data"`
		Index   hexutil.Uint64 `json:"logIndex"`
	} `json:"logs"`
}

// inclusion accepts the receipt only if it has a status and comes from the canonical block.
func (r *receipt) inclusion(at position) (sender.Inclusion, bool) {
	if r.Status == nil || !at.known || at.hash != r.BlockHash {
		return sender.Inclusion{}, false
	}
	price := cmp.Or(r.EffectiveGasPrice.ToInt(), new(big.Int))
	fee := new(big.Int).Mul(price, new(big.Int).SetUint64(uint64(r.GasUsed)))
	stored := &storage.Receipt{
		Hash: r.TransactionHash, BlockNumber: uint64(r.BlockNumber), BlockHash: r.BlockHash, BlockTime: at.time,
		Status: uint64(*r.Status), GasUsed: uint64(r.GasUsed), EffectiveGasPrice: price, Fee: fee.Add(fee, cmp.Or(r.L1Fee.ToInt(), new(big.Int))),
		ContractAddress: r.ContractAddress,
	}
	if r.reverted() {
		if stored.RevertReason, stored.RevertData = chain.DecodeRevert(r.RevertReason); stored.RevertData == nil {
			stored.RevertReason = r.failure
		}
	}
	size := 0
	for _, log := range r.Logs {
		size += logOverhead + len(log.Topics)*common.HashLength + len(log.Data)
		if stored.LogsTruncated = size > maxLogBytes; stored.LogsTruncated {
			break
		}
		stored.Logs = append(stored.Logs, storage.Log{Address: log.Address, Topics: log.Topics, Data: log.Data, Index: uint64(log.Index)})
	}
	return sender.Inclusion{Receipt: stored, Final: at.final}, true
}

func (r *receipt) reverted() bool { return r.Status != nil && *r.Status == 0 }

// Receipts implements actors.Chain. Each provider is asked for what those before it lacked.
// It fails unless one of them had a clear answer for every hash.
func (c *Chain) Receipts(ctx context.Context, hashes []common.Hash) (inclusions []sender.Inclusion, err error) {
	providers, err := c.usable(ctx)
	for i, p := range providers {
		found, unclear := c.receiptsFrom(ctx, p, hashes)
		if i == 0 || unclear == nil {
			err = unclear
		}
		if i > 0 && len(found) > 0 {
			c.demote(providers[0], "it lacked a receipt that another provider had")
		}
		inclusions = append(inclusions, found...)
		hashes = slices.DeleteFunc(slices.Clone(hashes), func(hash common.Hash) bool {
			return slices.ContainsFunc(found, func(in sender.Inclusion) bool { return in.Receipt.Hash == hash })
		})
	}
	return inclusions, err
}

func (c *Chain) receiptsFrom(ctx context.Context, p *provider, hashes []common.Hash) ([]sender.Inclusion, error) {
	receipts, unclear := receiptsByHash(ctx, p, hashes)
	var numbers []uint64
	var calls []call
	blocks := map[common.Hash]*block{}
	for _, r := range receipts {
		if blocks[r.BlockHash] == nil {
			blocks[r.BlockHash] = new(block)
			numbers, calls = append(numbers, uint64(r.BlockNumber)), append(calls, blockByNumber(blocks[r.BlockHash], uint64(r.BlockNumber)))
		}
	}
	positions, err := c.positions(ctx, p, numbers)
	if err = cmp.Or(err, p.all(ctx, calls...)); err != nil {
		return nil, err
	}
	explainReverts(ctx, p, receipts)
	var inclusions []sender.Inclusion
	for _, r := range receipts {
		// An index can outlive a reorg, so the block itself must list the transaction.
		b := blocks[r.BlockHash]
		if inclusion, ok := r.inclusion(positions[uint64(r.BlockNumber)]); ok && b.Hash == r.BlockHash && slices.Contains(b.Transactions, r.TransactionHash) {
			inclusions = append(inclusions, inclusion)
		} else {
			unclear = fmt.Errorf("the receipt of %s is not from a block known to be canonical", r.TransactionHash)
		}
	}
	return inclusions, unclear
}

// receiptsByHash returns the receipts that it got, even with an error.
func receiptsByHash(ctx context.Context, p *provider, hashes []common.Hash) ([]*receipt, error) {
	results := make([]*receipt, len(hashes))
	calls := make([]call, len(hashes))
	for i, hash := range hashes {
		calls[i] = newCall(&results[i], "eth_getTransactionReceipt", hash)
	}
	err := p.all(ctx, calls...)
	var receipts []*receipt
	for i, r := range results {
		if r != nil && calls[i].Error == nil && r.TransactionHash == hashes[i] {
			receipts = append(receipts, r)
		}
	}
	return receipts, err
}

// receiptsInBlock takes one call where the node has eth_getBlockReceipts, which also
// needs no index. A receipt that it cannot get is left for the sender to search for.
func receiptsInBlock(ctx context.Context, p *provider, blockHash common.Hash, hashes []common.Hash) []*receipt {
	var receipts []*receipt
	if err := p.one(ctx, newCall(&receipts, "eth_getBlockReceipts", blockHash)); err != nil || len(receipts) == 0 {
		receipts, _ = receiptsByHash(ctx, p, hashes)
	}
	wanted := make(map[common.Hash]bool, len(hashes))
	for _, hash := range hashes {
		wanted[hash] = true
	}
	receipts = slices.DeleteFunc(receipts, func(r *receipt) bool { return r == nil || !wanted[r.TransactionHash] || r.BlockHash != blockHash })
	explainReverts(ctx, p, receipts)
	return receipts
}
