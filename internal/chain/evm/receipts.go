package evm

import (
	"cmp"
	"math/big"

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
	// An OP Stack rollup charges these two fees beside gas. Only receipts since its Jovian fork have a FootprintScalar.
	L1Fee               *hexutil.Big    `json:"l1Fee"`
	OperatorFeeScalar   *hexutil.Big    `json:"operatorFeeScalar"`
	OperatorFeeConstant *hexutil.Big    `json:"operatorFeeConstant"`
	FootprintScalar     *hexutil.Big    `json:"daFootprintGasScalar"`
	ContractAddress     *common.Address `json:"contractAddress"`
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
	stored := &storage.Receipt{
		Hash: r.TransactionHash, BlockNumber: uint64(r.BlockNumber), BlockHash: r.BlockHash, BlockTime: at.time,
		Status: uint64(*r.Status), GasUsed: uint64(r.GasUsed), EffectiveGasPrice: orZero(r.EffectiveGasPrice), Fee: r.fee(),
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
	return sender.Inclusion{Receipt: stored, Final: at.final, Reorgs: at.reorgs}, true
}

func (r *receipt) reverted() bool { return r.Status != nil && *r.Status == 0 }

// fee is all that the sender paid for the transaction, beside its value.
func (r *receipt) fee() *big.Int {
	gas := new(big.Int).SetUint64(uint64(r.GasUsed))
	operator := new(big.Int).Mul(gas, orZero(r.OperatorFeeScalar))
	if r.FootprintScalar != nil {
		operator.Mul(operator, big.NewInt(100))
	} else {
		operator.Div(operator, big.NewInt(1_000_000))
	}
	fee := new(big.Int).Mul(gas, orZero(r.EffectiveGasPrice))
	for _, part := range []*big.Int{operator, orZero(r.OperatorFeeConstant), orZero(r.L1Fee)} {
		fee.Add(fee, part)
	}
	return fee
}

func orZero(number *hexutil.Big) *big.Int { return cmp.Or(number.ToInt(), new(big.Int)) }
