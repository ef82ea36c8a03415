package reads

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/storage"
)

func TestStateAtEveryBlock(t *testing.T) {
	f, ctx := start(t), t.Context()
	deployed := f.deploy(keeper)
	contract := deployed.ContractAddress
	first := f.land(f.sign(&contract, wei(3), wordOf(1).Bytes()))
	second := f.land(f.sign(&contract, wei(4), wordOf(2).Bytes()))
	for _, want := range []struct {
		block         *big.Int
		nonce         uint64
		slot, tinybar int64
	}{{deployed.BlockNumber, 1, 0, 0}, {first.BlockNumber, 2, 1, 3}, {second.BlockNumber, 3, 2, 7}, {nil, 3, 2, 7}} {
		at := fmt.Sprint(" at ", want.block)
		equal(t, "nonce"+at, must(f.eth.NonceAt(ctx, alice, want.block)), want.nonce)
		equal(t, "balance"+at, must(f.eth.BalanceAt(ctx, contract, want.block)).String(), wei(want.tinybar).String())
		equal(t, "slot"+at, common.Hash(must(f.eth.StorageAt(ctx, contract, common.Hash{}, want.block))), wordOf(want.slot))
		equal(t, "call"+at, common.Hash(must(f.eth.CallContract(ctx, ethereum.CallMsg{To: &contract}, want.block))), wordOf(want.slot))
		equal(t, "code"+at, string(must(f.eth.CodeAt(ctx, contract, want.block))), string(keeper))
	}
	equal(t, "code before creation", len(must(f.eth.CodeAt(ctx, contract, common.Big0))), 0)
	equal(t, "balance before creation", must(f.eth.BalanceAt(ctx, contract, common.Big0)).Sign(), 0)
	equal(t, "nonce at block 0", must(f.eth.NonceAt(ctx, alice, common.Big0)), 0)
	equal(t, "nonce by block hash", must(f.eth.NonceAtHash(ctx, alice, first.BlockHash)), 2)
	equal(t, "a short slot", must(f.read("eth_getStorageAt", `%q,"0x0"`, contract)), fmt.Sprintf("%q", wordOf(2)))
}

func TestLatestAndPendingAreTheMirrorsNonce(t *testing.T) {
	f := start(t)
	f.land(f.sign(&bob, nil, nil))
	for _, skew := range []int64{0, 4} {
		f.network.SkewMirrorNonce(alice, skew)
		equal(t, "latest", must(f.eth.NonceAt(t.Context(), alice, nil)), uint64(1+skew))
		equal(t, "pending", must(f.eth.PendingNonceAt(t.Context(), alice)), uint64(1+skew))
	}
}

func TestRevertsInGethsWords(t *testing.T) {
	f := start(t)
	contract := f.deploy(refuser).ContractAddress
	reason := slices.Concat(hexutil.MustDecode("0x08c379a0"), wordOf(32).Bytes(), wordOf(2).Bytes(), common.RightPadBytes([]byte("no"), 32))
	for _, want := range []struct{ message, data string }{
		{"execution reverted: no", hexutil.Encode(reason)}, {"execution reverted", "0xdeadbeef"}, {"execution reverted", "0x"},
	} {
		_, call := f.read("eth_call", `{"to":%q,"input":%q}`, contract, want.data)
		_, estimate := f.read("eth_estimateGas", `{"to":%q,"data":%q}`, contract, want.data)
		_, direct := f.reader.Estimate(t.Context(), alice, storage.Intent{To: &contract, Data: common.FromHex(want.data)})
		for _, err := range []error{call, estimate, direct} {
			node, ok := errors.AsType[rpc.DataError](err)
			if !ok || code(err) != codeReverted || err.Error() != want.message || node.ErrorData() != want.data {
				t.Errorf("got %#v, want %+v", err, want)
			}
		}
	}
}

func TestEstimate(t *testing.T) {
	f := start(t)
	equal(t, "a transfer", must(f.eth.EstimateGas(t.Context(), ethereum.CallMsg{From: alice, To: &bob, Value: wei(1)})), 21000)
	_, err := f.reader.Estimate(t.Context(), alice, storage.Intent{To: &bob, Value: wei(1e17)})
	if code(err) != codeRefused || !strings.Contains(err.Error(), "insufficient funds") {
		t.Errorf("too much value: %v", err)
	}
	_, err = New(f.reader.client, 50_000).Estimate(t.Context(), alice, storage.Intent{To: &common.Address{0xee}, Value: wei(1)})
	if code(err) != codeRefused || !strings.Contains(err.Error(), "gas required exceeds allowance (50000)") {
		t.Errorf("too much gas: %v", err)
	}
}

func TestH10PriceFollowsTheHour(t *testing.T) {
	f := start(t)
	now := time.Date(2030, 1, 1, 9, 59, 0, 0, time.UTC)
	f.reader.now = func() time.Time { return now }
	expect := func(what string, maxAge time.Duration, tinybar int64) {
		t.Helper()
		equal(t, what, must(f.reader.GasPrice(t.Context(), maxAge)).String(), wei(tinybar).String())
	}
	expect("first", time.Minute, 71)
	f.network.SetGasPrice(72)
	now = now.Add(10 * time.Second)
	expect("young enough", time.Minute, 71)
	expect("too old", 5*time.Second, 72)
	f.network.SetGasPrice(73)
	equal(t, "eth_gasPrice", must(f.read("eth_gasPrice", "")), fmt.Sprintf(`"%#x"`, wei(73)))
	equal(t, "requests after eth_gasPrice", f.requests(func() { expect("refreshed", time.Minute, 73) }), 0)
	f.network.SetGasPrice(74)
	now = now.Add(50 * time.Second)
	expect("on the hour", time.Hour, 74)
}

func TestFeeHistory(t *testing.T) {
	f := start(t)
	before := f.land(f.sign(&bob, nil, nil)).BlockNumber.Uint64()
	f.network.SetGasPrice(80)
	changed := f.land(f.sign(&bob, nil, nil)).BlockNumber.Uint64()
	f.until("more blocks", func() bool { return must(f.eth.BlockNumber(t.Context())) > changed+maxFeeBlocks })
	for _, newest := range []uint64{before, changed + 1} {
		history := must(f.eth.FeeHistory(t.Context(), 1024, new(big.Int).SetUint64(newest), []float64{10, 90}))
		count := int(min(maxFeeBlocks, newest+1))
		equal(t, "lengths", [3]int{len(history.GasUsedRatio), len(history.Reward), len(history.BaseFee)}, [3]int{count, count, count + 1})
		for i, fee := range history.BaseFee {
			header := must(f.eth.HeaderByNumber(t.Context(), big.NewInt(history.OldestBlock.Int64()+int64(i))))
			equal(t, "base fee", fee.String(), header.BaseFee.String())
		}
	}
	f.network.SetGasPrice(81)
	equal(t, "the next block's fee", must(f.eth.FeeHistory(t.Context(), 1, nil, nil)).BaseFee[1].String(), wei(81).String())
}

func TestLogFilters(t *testing.T) {
	f := start(t)
	one, two := f.deploy(keeper).ContractAddress, f.deploy(keeper).ContractAddress
	first := f.land(f.sign(&one, nil, wordOf(1).Bytes()))
	second := f.land(f.sign(&two, nil, wordOf(2).Bytes()))
	f.land(f.sign(&one, nil, wordOf(3).Bytes()))
	manyTopics := []common.Hash{wordOf(2)}
	for i := range int64(maxSearchedTopics) {
		manyTopics = append(manyTopics, wordOf(100+i))
	}
	for name, test := range map[string]struct {
		query ethereum.FilterQuery
		want  string
	}{
		"everything":       {ethereum.FilterQuery{}, "123"},
		"one address":      {ethereum.FilterQuery{Addresses: []common.Address{one}}, "13"},
		"merged addresses": {ethereum.FilterQuery{Addresses: []common.Address{two, one, one, {0xee}}}, "123"},
		"many addresses":   {ethereum.FilterQuery{Addresses: []common.Address{two, {1}, {2}, {3}, {4}, {5}}}, "2"},
		"either topic":     {ethereum.FilterQuery{Topics: [][]common.Hash{{wordOf(3), wordOf(2)}}}, "23"},
		"many topics":      {ethereum.FilterQuery{Topics: [][]common.Hash{manyTopics}}, "2"},
		"any topic":        {ethereum.FilterQuery{Topics: [][]common.Hash{nil}}, "123"},
		"a second topic":   {ethereum.FilterQuery{Topics: [][]common.Hash{nil, nil}}, ""},
		"a range":          {ethereum.FilterQuery{FromBlock: first.BlockNumber, ToBlock: second.BlockNumber}, "12"},
		"from a block":     {ethereum.FilterQuery{FromBlock: second.BlockNumber}, "23"},
		"a block hash":     {ethereum.FilterQuery{BlockHash: &second.BlockHash}, "2"},
	} {
		got := ""
		for _, log := range must(f.eth.FilterLogs(t.Context(), test.query)) {
			got += log.Topics[0].Big().String()
		}
		equal(t, name, got, test.want)
	}
}

func TestPlainAnswers(t *testing.T) {
	f := start(t)
	nobody, nothing := fmt.Sprintf("%q", common.Address{0xee}), fmt.Sprintf("%q", common.Hash{0xee})
	for _, test := range [][3]string{
		{"eth_getBalance", nobody, `"0x0"`},
		{"eth_getTransactionCount", nobody + `,"latest"`, `"0x0"`},
		{"eth_getCode", nobody + `,"0x0"`, `"0x"`},
		{"eth_getStorageAt", nobody + `,"0x1"`, fmt.Sprintf("%q", common.Hash{})},
		{"eth_call", `{"to":` + nobody + `,"gas":"0xffffffff"},"pending",{}`, `"0x"`},
		{"eth_getBlockByNumber", `"0xffffff",true`, "null"},
		{"eth_getBlockByHash", nothing + ",false", "null"},
		{"eth_getBlockReceipts", nothing, "null"},
		{"eth_getBlockTransactionCountByNumber", `"0x0"`, `"0x0"`},
		{"eth_getTransactionByBlockNumberAndIndex", `"0x0","0x0"`, "null"},
		{"eth_getUncleCountByBlockNumber", `"latest"`, `"0x0"`},
		{"eth_getUncleCountByBlockHash", nothing, "null"},
		{"eth_getUncleByBlockNumberAndIndex", `"0x0","0x0"`, "null"},
		{"eth_getLogs", `{"address":null,"topics":null}`, "[]"},
		{"eth_maxPriorityFeePerGas", "", `"0x0"`},
		{"eth_syncing", "", "false"},
		{"net_listening", "", "true"},
		{"web3_sha3", `"0x"`, `"0xc5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470"`},
	} {
		equal(t, test[0], must(f.read(test[0], "%s", test[1])), test[2])
	}
	equal(t, "the client's name", strings.HasPrefix(must(f.read("web3_clientVersion", "")), `"dispatcher`), true)
}

func TestRefusals(t *testing.T) {
	f := start(t)
	who := fmt.Sprintf("%q", alice)
	for _, test := range []struct {
		method, params string
		code           int
		words          string
	}{
		{"eth_getProof", "", codeNoMethod, "the method eth_getProof does not exist/is not available"},
		{"eth_getBalance", "", codeInvalidParams, "argument 0 (address)"},
		{"eth_getBalance", `"0x12"`, codeInvalidParams, "argument 0 (address)"},
		{"eth_getBalance", who + `,"soon"`, codeInvalidParams, "argument 1 (block)"},
		{"eth_getBalance", who + `,"0xffffff"`, codeRefused, "header not found"},
		{"eth_getStorageAt", who + `,"0xzz"`, codeInvalidParams, "(slot)"},
		{"eth_getTransactionReceipt", "7", codeInvalidParams, "(hash)"},
		{"eth_call", `{"from":` + who + `,"to":` + who + `,"value":"0x5"}`, codeInvalidParams, "5 wei is less than one tinybar, which is 10000000000 wei"},
		{"eth_call", `{"to":` + who + `,"data":"0x01","input":"0x02"}`, codeInvalidParams, "not equal"},
		{"eth_call", `{"to":` + who + `},"latest",{` + who + `:{}}`, codeInvalidParams, "(state overrides)"},
		{"eth_call", `{"data":"0xfe"}`, codeRefused, "execution error"},
		{"eth_estimateGas", `{}`, codeInvalidParams, "without any data"},
		{"eth_feeHistory", `1,"latest",[50,10]`, codeInvalidParams, "(reward percentiles)"},
		{"eth_feeHistory", `-1,"latest"`, codeInvalidParams, "(block count)"},
		{"eth_getLogs", `{"fromBlock":"0x5","toBlock":"0x0"}`, codeInvalidParams, "invalid block range"},
		{"eth_getLogs", `{"toBlock":"0xffffff"}`, codeInvalidParams, "beyond current head"},
		{"eth_getLogs", `{"topics":[null,null,null,null,null]}`, codeInvalidParams, "(topics)"},
		{"eth_getLogs", fmt.Sprintf(`{"blockHash":%q}`, common.Hash{1}), codeRefused, "unknown block"},
	} {
		if _, err := f.read(test.method, "%s", test.params); code(err) != test.code || !strings.Contains(err.Error(), test.words) {
			t.Errorf("%s(%s): got %d %v", test.method, test.params, code(err), err)
		}
	}
}
