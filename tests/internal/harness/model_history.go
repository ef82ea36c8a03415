package harness

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/runtime"
	"github.com/ethereum/go-ethereum/params"
)

// runInitCode answers an eth_call with no recipient on go-ethereum's EVM, whose only contract is that of EIP-2935.
// A slot is filled when it is asked for, since filling all for each call would be slow.
func (m *Model) runInitCode(code []byte, number *big.Int) Answer {
	db, err := state.New(types.EmptyRootHash, state.NewDatabaseForTesting())
	if err != nil {
		return Refusal(err.Error())
	}
	if !m.rules.NoHistory {
		db.SetCode(params.HistoryStorageAddress, params.HistoryStorageCode, tracing.CodeChangeUnspecified)
	}
	fill := func(_ int, _ byte, _, to common.Address, input []byte, _ uint64, _ *big.Int) {
		if asked := new(big.Int).SetBytes(input); to == params.HistoryStorageAddress && asked.Cmp(number) < 0 {
			db.SetState(to, common.BigToHash(big.NewInt(asked.Int64()%params.HistoryServeWindow)), m.blocks[asked.Int64()].hash)
		}
	}
	output, _, _, err := runtime.Create(code, &runtime.Config{State: db, BlockNumber: number, GasLimit: params.MaxTxGas, EVMConfig: vm.Config{Tracer: &tracing.Hooks{OnEnter: fill}}})
	if err != nil {
		return Refusal(err.Error())
	}
	return Result(`"%#x"`, output)
}
