package hedera

import (
	"errors"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/params"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	"github.com/holiman/uint256"
)

const maxGas = 15_000_000

// noTries satisfies state.NewWithReader. Every read goes to a snapshot, and nothing is committed to it.
var noTries = state.NewDatabaseForTesting()

func cancun(chainID uint64) *params.ChainConfig {
	zero, genesis := new(big.Int), new(uint64)
	return &params.ChainConfig{
		ChainID:        new(big.Int).SetUint64(chainID),
		HomesteadBlock: zero, EIP150Block: zero, EIP155Block: zero, EIP158Block: zero,
		ByzantiumBlock: zero, ConstantinopleBlock: zero, PetersburgBlock: zero, IstanbulBlock: zero,
		BerlinBlock: zero, LondonBlock: zero, TerminalTotalDifficulty: zero,
		ShanghaiTime: genesis, CancunTime: genesis,
	}
}

// intrinsicGas leaves out access lists, which the network ignores.
func intrinsicGas(data []byte, creation bool) uint64 {
	gas := params.TxGas
	for _, b := range data {
		if b == 0 {
			gas += params.TxDataZeroGas
		} else {
			gas += params.TxDataNonZeroGasEIP2028
		}
	}
	if creation {
		gas += params.CreateGas + params.InitCodeWordGas*uint64((len(data)+31)/32)
	}
	return gas
}

// message is a call or a creation. Its value is tinybar that the sender has.
type message struct {
	from  common.Address
	to    *common.Address
	data  []byte
	gas   uint64
	value int64
	// simulated is set when the mirror runs it.
	simulated bool
}

type slotKey struct {
	address common.Address
	slot    common.Hash
}

// execution is a finished run whose changes are not in the ledger yet.
type execution struct {
	status  code
	output  []byte
	gasUsed uint64
	target  common.Address
	before  snapshot
	state   *state.StateDB
	// touched and written may hold repeats, and changes that were reverted.
	touched []common.Address
	written []slotKey
	// tokenHolders were sent the native token, which may have been reverted too.
	tokenHolders []common.Address
	frames       []frame
	simulated    bool
}

// execute runs a message in that block, on the ledger as it was at that time.
func (n *Network) execute(m message, in *block, at int64) *execution {
	x := &execution{before: snapshot{n.ledger, at}, touched: []common.Address{m.from}, simulated: m.simulated}
	intrinsic := intrinsicGas(m.data, m.to == nil)
	var err error
	if x.state, err = state.NewWithReader(types.EmptyRootHash, noTries, x.before); err != nil {
		x.status = services.ResponseCodeEnum_FAIL_INVALID
		return x
	}
	if m.gas < intrinsic {
		x.status = services.ResponseCodeEnum_INSUFFICIENT_GAS
		return x
	}
	evm := vm.NewEVM(n.blockContext(in, at), state.NewHookedState(x.state, x.hooks()), n.chain, vm.Config{Tracer: x.frameTracer()})
	defer evm.Release()
	x.addSystemContracts(evm)
	evm.SetTxContext(vm.TxContext{Origin: m.from, GasPrice: uint256.NewInt(uint64(n.gasPrice.at(at)))})
	rules := evm.GetRules()
	if m.to != nil {
		x.target = n.ledger.canonical(*m.to, at)
	}
	x.state.Prepare(rules, m.from, evm.Context.Coinbase, &x.target, vm.ActivePrecompiles(rules), nil)
	nonce, start := x.state.GetNonce(m.from), x.state.Snapshot()

	left, value := vm.NewGasBudget(m.gas-intrinsic, 0), uint256.NewInt(uint64(m.value))
	if m.to == nil {
		x.output, x.target, left, err = evm.Create(m.from, m.data, left, value)
	} else {
		x.output, left, err = evm.Call(m.from, x.target, m.data, left, value)
	}
	x.status, x.gasUsed = haltStatus(err), m.gas-left.ExecutionGas
	if err == nil {
		x.checkRecipients(m)
	}
	if x.status != success {
		x.state.RevertToSnapshot(start)
	}
	x.gasUsed -= min(x.state.GetRefund(), x.gasUsed/params.RefundQuotientEIP3529)
	x.state.SetNonce(m.from, nonce+1, tracing.NonceChangeEoACall)
	return x
}

func (x *execution) hooks() *tracing.Hooks {
	return &tracing.Hooks{
		OnBalanceChange: func(address common.Address, _, _ *big.Int, _ tracing.BalanceChangeReason) {
			x.touched = append(x.touched, address)
		},
		OnNonceChange: func(address common.Address, _, _ uint64) { x.touched = append(x.touched, address) },
		OnStorageChange: func(address common.Address, slot, _, _ common.Hash) {
			x.written = append(x.written, slotKey{address, slot})
		},
	}
}

func (n *Network) blockContext(in *block, at int64) vm.BlockContext {
	return vm.BlockContext{
		CanTransfer: core.CanTransfer,
		Transfer:    core.Transfer,
		GetHash:     func(number uint64) common.Hash { return common.Hash(n.stream.blocks[number].hash[:32]) },
		Coinbase:    n.collector.address,
		GasLimit:    maxGas,
		BlockNumber: big.NewInt(in.number),
		Time:        uint64(in.from / 1e9),
		Difficulty:  new(big.Int),
		BaseFee:     big.NewInt(n.gasPrice.at(at)),
		BlobBaseFee: big.NewInt(1),
		Random:      (*common.Hash)(in.previous[16:]),
	}
}

func haltStatus(err error) code {
	if status, ok := errors.AsType[halt](err); ok {
		return code(status)
	}
	switch {
	case err == nil:
		return success
	case errors.Is(err, vm.ErrExecutionReverted):
		return reverted
	case errors.Is(err, vm.ErrOutOfGas), errors.Is(err, vm.ErrCodeStoreOutOfGas):
		return services.ResponseCodeEnum_INSUFFICIENT_GAS
	default:
		return services.ResponseCodeEnum_CONTRACT_EXECUTION_EXCEPTION
	}
}

// checkRecipients applies Hedera's own rules to the accounts that gained value.
func (x *execution) checkRecipients(m message) {
	for _, address := range distinct(x.touched) {
		balance, known := int64(x.state.GetBalance(address).Uint64()), x.before.ledger.find(address, x.before.at)
		switch {
		case address == m.from || balance == 0 || x.state.IsNewContract(address):
		case known == nil && !isLongZero(address):
			x.gasUsed += x.creationGas(HollowAccountGas)
		case known == nil || known.address != address:
			x.status, x.output = services.ResponseCodeEnum_INVALID_ALIAS_KEY, nil
		case known.receiverSigRequired && balance > known.holdings.at(x.before.at).balance:
			x.status, x.output = services.ResponseCodeEnum_INVALID_SIGNATURE, nil
		}
	}
	if x.gasUsed > m.gas {
		x.status, x.output, x.gasUsed = services.ResponseCodeEnum_INSUFFICIENT_GAS, nil, m.gas
	}
}

// creationGas is a sixth too low at the mirror, whose real estimate was 483,526 for a payment that needed 575,521.
func (x *execution) creationGas(atConsensus uint64) uint64 {
	if x.simulated {
		return atConsensus * 5 / 6
	}
	return atConsensus
}

// commit writes a run made at consensus to the ledger, and notes its effects in the record.
func (x *execution) commit(r *record) {
	ledger := x.before.ledger
	for _, address := range distinct(x.touched) {
		now := holdings{int64(x.state.GetBalance(address).Uint64()), x.state.GetNonce(address)}
		if x.state.HasSelfDestructed(address) {
			now = holdings{}
		}
		if now == (holdings{}) && x.before.entity(address) == nil {
			continue
		}
		e := ledger.ensure(address, r.at)
		r.note(e, now.balance-e.balance())
		e.holdings.set(r.at, now)
		if x.state.IsNewContract(address) && now.nonce > 0 && address != r.sender.address && e.contract == nil {
			e.contract = newContract(x.state.GetCode(address), r.at)
			r.created = append(r.created, e)
		}
	}
	x.commitTokenHolders(r.at)
	for _, key := range distinct(x.written) {
		e := x.before.entity(key.address)
		if !e.isContract(latest) {
			continue
		}
		versions := e.contract.storage[key.slot]
		if old, now := versions.at(latest), x.state.GetState(key.address, key.slot); old != now {
			versions.set(r.at, now)
			e.contract.storage[key.slot] = versions
			if !e.isToken() {
				r.changes = append(r.changes, storageChange{e, key.slot, old, now})
			}
		}
	}
}

// distinct keeps the first of each value, so that entities are numbered in the order they arose.
func distinct[T comparable](values []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(slices.Clone(values), func(value T) bool {
		repeat := seen[value]
		seen[value] = true
		return repeat
	})
}
