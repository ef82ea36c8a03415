package reads

import (
	"context"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/mirror"
)

type transaction struct {
	Hash                 common.Hash                  `json:"hash"`
	BlockHash            common.Hash                  `json:"blockHash"`
	BlockNumber          hexutil.Uint64               `json:"blockNumber"`
	BlockTimestamp       hexutil.Uint64               `json:"blockTimestamp"`
	Index                hexutil.Uint64               `json:"transactionIndex"`
	Type                 hexutil.Uint64               `json:"type"`
	ChainID              *hexutil.Big                 `json:"chainId,omitempty"`
	From                 common.Address               `json:"from"`
	To                   *common.Address              `json:"to"`
	Nonce                hexutil.Uint64               `json:"nonce"`
	Value                *hexutil.Big                 `json:"value"`
	Input                hexutil.Bytes                `json:"input"`
	Gas                  hexutil.Uint64               `json:"gas"`
	GasPrice             *hexutil.Big                 `json:"gasPrice"`
	MaxFeePerGas         *hexutil.Big                 `json:"maxFeePerGas,omitempty"`
	MaxPriorityFeePerGas *hexutil.Big                 `json:"maxPriorityFeePerGas,omitempty"`
	AccessList           *types.AccessList            `json:"accessList,omitempty"`
	AuthorizationList    []types.SetCodeAuthorization `json:"authorizationList,omitzero"`
	V                    *hexutil.Big                 `json:"v"`
	R                    *hexutil.Big                 `json:"r"`
	S                    *hexutil.Big                 `json:"s"`
	YParity              *hexutil.Big                 `json:"yParity,omitempty"`
}

func (r *Reader) getTransaction(ctx context.Context, args arguments) (*transaction, error) {
	hash, err := required[common.Hash](args, 0, "hash")
	if err != nil {
		return nil, err
	}
	e, header, err := r.locate(ctx, hash)
	if e == nil {
		return nil, err
	}
	return r.renderTransaction(ctx, header, e)
}

// locate returns nil unless the hash has executed and its block can be read. A replica that
// lacks the block is only behind, which is no reason to end a wallet's wait with an error.
func (r *Reader) locate(ctx context.Context, hash common.Hash) (*execution, mirror.Block, error) {
	e, err := r.execution(ctx, hash)
	if e == nil {
		return nil, mirror.Block{}, err
	}
	header, err := r.headerByNumber(ctx, e.BlockNumber)
	if err != nil {
		return nil, header, unlessMissing(err)
	}
	return e, header, nil
}

func (r *Reader) getTransactionByIndex(ctx context.Context, args arguments) (*transaction, error) {
	name, index, err := args.blockAndIndex()
	if err != nil {
		return nil, err
	}
	header, err := r.header(ctx, name)
	if err != nil {
		return nil, unlessMissing(err)
	}
	content, err := r.content(ctx, header)
	for _, e := range content {
		if e.Index == index {
			return r.renderTransaction(ctx, header, e)
		}
	}
	return nil, err
}

func (r *Reader) renderTransaction(ctx context.Context, header mirror.Block, e *execution) (*transaction, error) {
	from, b, err := r.parties(ctx, e)
	if err != nil {
		return nil, err
	}
	tx := b.tx
	v, sigR, sigS := tx.RawSignatureValues()
	rendered := &transaction{
		Hash: e.Hash, BlockHash: header.Hash, BlockNumber: hexutil.Uint64(header.Number), BlockTimestamp: seconds(header),
		Index: hexutil.Uint64(e.Index), Type: hexutil.Uint64(tx.Type()), From: from, To: tx.To(), Nonce: hexutil.Uint64(tx.Nonce()),
		Value: hexBig(tx.Value()), Input: tx.Data(), Gas: hexutil.Uint64(tx.Gas()), GasPrice: hexBig(tx.GasPrice()),
		V: hexBig(v), R: hexBig(sigR), S: hexBig(sigS), AuthorizationList: tx.SetCodeAuthorizations(),
	}
	if tx.Protected() {
		rendered.ChainID = hexBig(tx.ChainId())
	}
	if tx.Type() != types.LegacyTxType {
		rendered.AccessList, rendered.YParity = new(tx.AccessList()), hexBig(v)
	}
	if tx.Type() >= types.DynamicFeeTxType {
		price, err := r.priceCharged(ctx, header, e.Timestamp)
		if err != nil {
			return nil, err
		}
		rendered.GasPrice, rendered.MaxFeePerGas, rendered.MaxPriorityFeePerGas = hexBig(price), hexBig(tx.GasFeeCap()), hexBig(tx.GasTipCap())
	}
	return rendered, nil
}

func hexBig(n *big.Int) *hexutil.Big { return (*hexutil.Big)(n) }
