package reads

import (
	"context"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// maxLogBytes bounds a stored receipt's logs, so that an operation fits in one message.
	maxLogBytes = 256 << 10
	// logOverhead stands for a log's address and framing.
	logOverhead = 64
)

// Receipt returns nil unless the transaction has executed. It fails, and does not return nil,
// when the mirror has the execution but not yet its block.
func (r *Reader) Receipt(ctx context.Context, hash common.Hash) (*storage.Receipt, error) {
	e, err := r.execution(ctx, hash)
	if e == nil {
		return nil, err
	}
	header, err := r.headerByNumber(ctx, e.BlockNumber)
	if err != nil {
		return nil, err
	}
	price, err := r.priceCharged(ctx, header, e.Timestamp)
	if err != nil {
		return nil, err
	}
	stored := &storage.Receipt{
		Hash: e.Hash, BlockNumber: header.Number, BlockHash: header.Hash, BlockTime: header.From.Time().Truncate(time.Second),
		Status: e.status(), GasUsed: e.GasUsed, EffectiveGasPrice: price, Fee: new(big.Int).Mul(price, new(big.Int).SetUint64(e.GasUsed)),
		ContractAddress: e.createdContract(e.rebuild()),
	}
	if !e.Succeeded() {
		stored.RevertReason, stored.RevertData = e.revertReason()
	}
	size := 0
	for _, log := range e.Logs {
		size += logOverhead + len(log.Topics)*common.HashLength + len(log.Data)
		if stored.LogsTruncated = size > maxLogBytes; stored.LogsTruncated {
			break
		}
		stored.Logs = append(stored.Logs, storage.Log{Address: log.Address, Topics: slices.Clone(log.Topics), Data: slices.Clone(log.Data), Index: log.Index})
	}
	return stored, nil
}

type receipt struct {
	Hash              common.Hash     `json:"transactionHash"`
	Index             hexutil.Uint64  `json:"transactionIndex"`
	BlockHash         common.Hash     `json:"blockHash"`
	BlockNumber       hexutil.Uint64  `json:"blockNumber"`
	Type              hexutil.Uint64  `json:"type"`
	From              common.Address  `json:"from"`
	To                *common.Address `json:"to"`
	ContractAddress   *common.Address `json:"contractAddress"`
	Status            hexutil.Uint64  `json:"status"`
	GasUsed           hexutil.Uint64  `json:"gasUsed"`
	CumulativeGasUsed hexutil.Uint64  `json:"cumulativeGasUsed"`
	EffectiveGasPrice *hexutil.Big    `json:"effectiveGasPrice"`
	Logs              []eventLog      `json:"logs"`
	Bloom             types.Bloom     `json:"logsBloom"`
	// RevertReason is the relay's addition, which tools written for Hedera read.
	RevertReason hexutil.Bytes `json:"revertReason,omitempty"`
}

func (r *Reader) getReceipt(ctx context.Context, args arguments) (*receipt, error) {
	hash, err := required[common.Hash](args, 0, "hash")
	if err != nil {
		return nil, err
	}
	e, header, err := r.locate(ctx, hash)
	if e == nil {
		return nil, err
	}
	// The block is listed only for the gas used before this transaction, if there can be any.
	var content []*execution
	if e.Index > 0 && header.GasUsed != e.GasUsed {
		if content, err = r.content(ctx, header); err != nil {
			return nil, err
		}
	}
	return r.renderReceipt(ctx, header, content, e)
}

func (r *Reader) getBlockReceipts(ctx context.Context, args arguments) ([]*receipt, error) {
	header, content, err := r.namedContent(ctx, args)
	if header == nil {
		return nil, err
	}
	return renderAll(ctx, content, func(ctx context.Context, e *execution) (*receipt, error) {
		return r.renderReceipt(ctx, *header, content, e)
	})
}

func (r *Reader) renderReceipt(ctx context.Context, header mirror.Block, content []*execution, e *execution) (*receipt, error) {
	from, b, err := r.parties(ctx, e)
	if err != nil {
		return nil, err
	}
	price, err := r.priceCharged(ctx, header, e.Timestamp)
	if err != nil {
		return nil, err
	}
	rendered := &receipt{
		Hash: e.Hash, Index: hexutil.Uint64(e.Index), BlockHash: header.Hash, BlockNumber: hexutil.Uint64(header.Number),
		Type: hexutil.Uint64(b.tx.Type()), From: from, To: b.tx.To(), ContractAddress: e.createdContract(b),
		Status: hexutil.Uint64(e.status()), GasUsed: hexutil.Uint64(e.GasUsed), CumulativeGasUsed: hexutil.Uint64(e.GasUsed),
		EffectiveGasPrice: hexBig(price), Logs: renderLogs(e.Logs, seconds(header)), Bloom: e.consensusReceipt(0).Bloom,
	}
	for _, earlier := range content {
		if earlier.Index < e.Index {
			rendered.CumulativeGasUsed += hexutil.Uint64(earlier.GasUsed)
		}
	}
	if !e.Succeeded() {
		if rendered.RevertReason, err = hexutil.Decode(e.ErrorMessage); err != nil {
			rendered.RevertReason = []byte(e.ErrorMessage)
		}
	}
	return rendered, nil
}

func (e *execution) status() uint64 {
	if e.Succeeded() {
		return types.ReceiptStatusSuccessful
	}
	return types.ReceiptStatusFailed
}

// consensusReceipt has the fields that a bloom and a receipts root are made of.
func (e *execution) consensusReceipt(cumulativeGas uint64) *types.Receipt {
	made := &types.Receipt{Type: e.Type, Status: e.status(), CumulativeGasUsed: cumulativeGas}
	for _, log := range e.Logs {
		made.Logs = append(made.Logs, &types.Log{Address: log.Address, Topics: log.Topics, Data: log.Data})
	}
	made.Bloom = types.CreateBloom(made)
	return made
}
