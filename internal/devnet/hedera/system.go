package hedera

import (
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
)

// tokenService is the system contract to which a native token's code points.
var tokenService = longZero(0x167)

// halt ends a frame with a status of Hedera's, and takes all of its gas.
type halt code

func (h halt) Error() string { return code(h).String() }

var errUndecodable = errors.New("the system contract cannot read its input")

// frame is a call that the EVM has entered.
type frame struct {
	caller            common.Address
	gas               uint64
	paid              bool
	static, delegated bool
}

// reply is what a system contract makes of a call. Its change is made only if the frame can pay the gas.
type reply struct {
	gas    uint64
	output []byte
	err    error
	change func()
}

// method is a system contract's function, all of whose arguments are one word.
type method struct {
	arguments int
	writes    bool
	answer    func(call tokenCall) reply
}

type selector [4]byte

func selectorOf(signature string) selector { return selector(crypto.Keccak256([]byte(signature))) }

// systemContract runs as a precompile. Those are not told their caller, so it reads the frames that a tracer has noted.
type systemContract struct {
	x       *execution
	evm     *vm.EVM
	methods map[selector]method
	priced  reply
}

// addSystemContracts needs an EVM whose tracer is x.frameTracer.
func (x *execution) addSystemContracts(evm *vm.EVM) {
	contracts := vm.ActivePrecompiledContracts(evm.GetRules())
	contracts[TokenAddress] = &systemContract{x: x, evm: evm, methods: tokenMethods}
	contracts[tokenService] = &systemContract{x: x, evm: evm, methods: tokenServiceMethods}
	evm.SetPrecompiles(contracts)
}

func (x *execution) frameTracer() *tracing.Hooks {
	return &tracing.Hooks{OnEnter: func(depth int, kind byte, from, _ common.Address, _ []byte, gas uint64, value *big.Int) {
		op := vm.OpCode(kind)
		x.frames = append(x.frames[:depth], frame{
			caller: from, gas: gas, paid: value != nil && value.Sign() > 0,
			static:    op == vm.STATICCALL || depth > 0 && x.frames[depth-1].static,
			delegated: op == vm.DELEGATECALL || op == vm.CALLCODE,
		})
	}}
}

func (c *systemContract) Name() string { return "HTS" }

// RequiredGas decides the whole call, since its price depends on what it does. The EVM calls Run right after.
func (c *systemContract) RequiredGas(input []byte) uint64 {
	c.priced = c.answer(c.x.frames[len(c.x.frames)-1], input)
	return c.priced.gas
}

func (c *systemContract) Run([]byte) ([]byte, error) {
	if c.priced.change != nil {
		c.priced.change()
	}
	return c.priced.output, c.priced.err
}

func (c *systemContract) answer(in frame, input []byte) reply {
	switch {
	case in.paid:
		return reply{err: halt(services.ResponseCodeEnum_INVALID_CONTRACT_ID)}
	case in.delegated || len(input) < len(selector{}):
		return reply{err: errUndecodable}
	}
	m, known := c.methods[selector(input)]
	input = input[len(selector{}):]
	switch {
	case !known:
		// The real one too succeeds, does nothing, and keeps all the gas.
		return reply{gas: in.gas}
	case m.writes && in.static:
		return reply{err: vm.ErrWriteProtection}
	case len(input) < m.arguments*common.HashLength:
		return reply{err: errUndecodable}
	}
	call := tokenCall{execution: c.x, store: c.evm.StateDB, caller: in.caller}
	for i := range m.arguments {
		call.arguments = append(call.arguments, common.Hash(input[i*common.HashLength:]))
	}
	return m.answer(call)
}

// addDeployer makes the CREATE2 factory that the public networks have, and that Foundry expects.
func (l *ledger) addDeployer(at int64) {
	deployer := l.ensure(params.DeterministicFactoryAddress, at)
	deployer.contract = newContract(params.DeterministicFactoryCode, at)
	deployer.holdings.set(at, holdings{nonce: 1})
}

func newContract(code []byte, at int64) *contract {
	return &contract{since: at, code: code, codeHash: crypto.Keccak256Hash(code), storage: map[common.Hash]history[common.Hash]{}}
}
