package reads

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/storage"
)

var newcomer = common.Address{0xee}

func failsWith(t *testing.T, what string, err error, wantCode int, words string) {
	t.Helper()
	if code(err) != wantCode || !strings.Contains(err.Error(), words) {
		t.Errorf("%s: got %d %v, want %d %s", what, code(err), err, wantCode, words)
	}
}

// forwarder passes its input to the native token with that kind of call, and returns or reverts as that did.
func forwarder(kind vm.OpCode) []byte {
	p := program.New().Op(vm.CALLDATASIZE).Push(0).Push(0).Op(vm.CALLDATACOPY).Push(0).Push(0).Op(vm.CALLDATASIZE).Push(0)
	if kind == vm.CALL {
		p.Push(0)
	}
	p.Push(hedera.TokenAddress).Op(vm.GAS, kind, vm.RETURNDATASIZE).Push(0).Push(0).Op(vm.RETURNDATACOPY)
	p.Push(p.Size()+7).Op(vm.JUMPI, vm.RETURNDATASIZE).Push(0).Op(vm.REVERT)
	return p.Op(vm.JUMPDEST, vm.RETURNDATASIZE).Push(0).Op(vm.RETURN).Bytes()
}

func TestTheNativeTokenServesContracts(t *testing.T) {
	f, token := start(t), hedera.TokenAddress
	vault, viewer := f.deploy(forwarder(vm.CALL)).ContractAddress, f.deploy(forwarder(vm.STATICCALL)).ContractAddress
	reason := func(to common.Address, data []byte) string {
		return must(f.reader.Receipt(t.Context(), f.land(f.sign(&to, nil, data)).TxHash)).RevertReason
	}
	pull := erc20.TransferFrom.Call(erc20.Word(alice), erc20.Word(vault), wordOf(6))
	equal(t, "before it associates", reason(token, erc20.Transfer.Call(erc20.Word(vault), wordOf(1))), "TOKEN_NOT_ASSOCIATED_TO_ACCOUNT")
	equal(t, "associating", reason(vault, erc20.MethodOf("associate()").Call()), "")
	equal(t, "before an approval", reason(vault, pull), "SPENDER_DOES_NOT_HAVE_ALLOWANCE")
	equal(t, "approving", reason(token, erc20.Approve.Call(erc20.Word(vault), wordOf(10))), "")
	pulled := f.land(f.sign(&vault, nil, pull))
	equal(t, "the log", [2]common.Hash{erc20.Word(pulled.Logs[0].Address), pulled.Logs[0].Topics[2]}, [2]common.Hash{erc20.Word(token), erc20.Word(vault)})
	equal(t, "past the approval", reason(vault, pull), "AMOUNT_EXCEEDS_ALLOWANCE")
	equal(t, "past its balance", reason(vault, erc20.Transfer.Call(erc20.Word(bob), wordOf(7))), "INSUFFICIENT_TOKEN_BALANCE")
	equal(t, "paying", reason(vault, erc20.Transfer.Call(erc20.Word(bob), wordOf(2))), "")
	equal(t, "a view that fails", reason(viewer, erc20.BalanceOf.Call(erc20.Word(newcomer))), "INVALID_ACCOUNT_ID")
	equal(t, "a change in a view", reason(viewer, erc20.MethodOf("associate()").Call()), "CONTRACT_REVERT_EXECUTED")
	for block, want := range map[*big.Int]int64{nil: 4, pulled.BlockNumber: 6} {
		held := must(f.eth.CallContract(t.Context(), ethereum.CallMsg{To: &viewer, Data: erc20.BalanceOf.Call(erc20.Word(vault))}, block))
		equal(t, fmt.Sprint("its balance at ", block), common.Hash(held), wordOf(want))
	}
}

func TestCodeOfWhatRunsWithoutAny(t *testing.T) {
	f, s := startScript(t)
	s.set("tokens/5000", 200, `{"created_timestamp":"1002.0"}`)
	s.set("schedules/5001", 200, `{"consensus_timestamp":"1000.0"}`)
	s.set("tokens/5002", 500, "")
	const pointer = "0xef01000000000000000000000000000000000000000"
	for _, test := range [][3]string{
		{"0x1388", "latest", pointer + "167"}, {"0x1388", "0x7", "0x"}, {"0x1389", "0x7", pointer + "16b"},
		{"0x167", "latest", "0xfe"}, {"0x16b", "0x7", "0xfe"}, {"0x138b", "latest", "0x"},
	} {
		equal(t, test[0]+" at "+test[1], must(f.read("eth_getCode", `%q,%q`, common.HexToAddress(test[0]), test[1])), fmt.Sprintf("%q", test[2]))
	}
	_, err := f.read("eth_getCode", `%q`, common.HexToAddress("0x138a"))
	equal(t, "an outage passes for no code", err == nil, false)
}

func TestRevertsThatNameAStatus(t *testing.T) {
	for data, want := range map[string]string{
		hexutil.Encode([]byte("TOKEN_IS_PAUSED")): "TOKEN_IS_PAUSED",
		// This name is as long as a word.
		hexutil.Encode([]byte("EXPIRATION_REDUCTION_NOT_ALLOWED")): "EXPIRATION_REDUCTION_NOT_ALLOWED",
		wordOf(184).Hex(): "TOKEN_NOT_ASSOCIATED_TO_ACCOUNT",
		wordOf(0).Hex():   "", wordOf(22).Hex(): "", wordOf(99_999).Hex(): "", wordOf(1<<32 + 184).Hex(): "",
		hexutil.Encode([]byte("NO_SUCH_STATUS")): "",
	} {
		if reason, _ := DecodeRevert(data); reason != want && (want != "" || reason != data) {
			t.Errorf("%s: got %s, want %q", data, reason, want)
		}
	}
	plain, _ := (&execution{mirror.Result{Status: "CONTRACT_REVERT_EXECUTED", ErrorMessage: "TOKEN_IS_PAUSED"}}).revertReason()
	equal(t, "a message in plain text", plain, "TOKEN_IS_PAUSED")
}

func TestCallersThatTheMirrorRefuses(t *testing.T) {
	f := start(t)
	returning := func(p *program.Program) []byte { return p.Push(0).Op(vm.MSTORE).Return(0, 32).Bytes() }
	call := func(from common.Address, value *big.Int, code []byte) ([]byte, error) {
		return f.eth.CallContract(t.Context(), ethereum.CallMsg{From: from, Value: value, Data: code}, nil)
	}
	seven := returning(program.New().Push(7))
	equal(t, "a plain read", common.Hash(must(call(newcomer, nil, seven))), wordOf(7))
	equal(t, "msg.sender", common.Hash(must(call(newcomer, nil, returning(program.New().Op(vm.CALLER))))), erc20.Word(newcomer))
	equal(t, "a value and no from", common.Hash(must(call(common.Address{}, wei(3), returning(program.New().Op(vm.CALLVALUE))))), wordOf(3))
	equal(t, "an estimate", must(f.eth.EstimateGas(t.Context(), ethereum.CallMsg{From: newcomer, To: &bob, Gas: 1})), 21_000)

	_, err := f.read("eth_call", `{"from":%q,"data":"%#x"}`, newcomer, program.New().Op(vm.CALLER).Push(0).Op(vm.MSTORE).Push(32).Push(0).Op(vm.REVERT).Bytes())
	failed, _ := errors.AsType[*nodeError](err)
	equal(t, "a revert that names the caller", *failed, nodeError{codeReverted, "execution reverted", erc20.Word(newcomer).Hex()})
	_, err = call(newcomer, nil, returning(program.New().Op(vm.CALLER, vm.BALANCE)))
	failsWith(t, "a stand-in's balance", err, codeRefused, "has no account on Hedera")
	_, err = call(newcomer, wei(1), seven)
	failsWith(t, "a value", err, codeRefused, "insufficient funds")
	_, err = call(f.deploy(keeper).ContractAddress, nil, seven)
	failsWith(t, "a contract", err, codeRefused, "is a contract")
	_, err = f.reader.Estimate(t.Context(), newcomer, storage.Intent{To: &bob})
	failsWith(t, "an operation", err, codeRefused, "insufficient funds")
	_, err = f.read("eth_call", `{"to":%q,"gas":"0x5207"}`, bob)
	failsWith(t, "too little gas", err, codeRefused, "intrinsic gas too low: have 20999, want 21000")
}

func TestEstimateOfANewAccountIsEnough(t *testing.T) {
	f := start(t)
	short := new(big.Int).SetBytes(must(f.reader.client.Call(t.Context(), mirror.Call{From: &alice, To: &newcomer, Value: 1, Estimate: true}))).Uint64()
	ours := must(f.reader.Estimate(t.Context(), alice, storage.Intent{To: &newcomer, Value: wei(1)}))
	if used := f.land(f.sign(&newcomer, wei(1), nil)).GasUsed; short >= used || ours < used {
		t.Errorf("the mirror estimates %d, we estimate %d, and it uses %d", short, ours, used)
	}
}

func TestStorageValuesConfigAndBlockTimestamp(t *testing.T) {
	f := start(t)
	contract := f.deploy(keeper).ContractAddress
	first := f.land(f.sign(&contract, nil, wordOf(1).Bytes()))
	f.land(f.sign(&contract, nil, wordOf(2).Bytes()))
	for block, want := range map[string]int64{"latest": 2, hexutil.EncodeBig(first.BlockNumber): 1} {
		var values map[common.Address][]common.Hash
		equal(t, "parsing", json.Unmarshal([]byte(must(f.read("eth_getStorageValues", `{%q:[%q,%q],%q:[%[2]q]},%[5]q`, contract, wordOf(9), wordOf(0), bob, block))), &values), nil)
		equal(t, "slots at "+block, [3]common.Hash(slices.Concat(values[contract], values[bob])), [3]common.Hash{{}, wordOf(want), {}})
	}
	for _, count := range []int{0, maxSlots + 1} {
		_, err := f.read("eth_getStorageValues", `{%q:%s}`, contract, must(json.Marshal(make([]common.Hash, count))))
		failsWith(t, "slots", err, codeInvalidParams, fmt.Sprint(count, " slots"))
	}

	var config forks
	equal(t, "parsing", json.Unmarshal([]byte(must(f.read("eth_config", ""))), &config), nil)
	equal(t, "the chain id", config.Current.ChainID.ToInt().Int64(), hedera.ChainID)
	equal(t, "a precompile", config.Current.Precompiles["ECREC"], common.HexToAddress("0x01"))
	equal(t, "the base fee", must(f.read("eth_baseFee", "")), fmt.Sprintf(`"%#x"`, wei(71)))

	stamp := fmt.Sprintf(`"blockTimestamp":"%#x"`, must(f.eth.HeaderByNumber(t.Context(), first.BlockNumber)).Time)
	equal(t, "a transaction has "+stamp, strings.Contains(must(f.read("eth_getTransactionByHash", "%q", first.TxHash)), stamp), true)
}
