package reads

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/ethereum/go-ethereum/trie"
)

type addressed struct{ From, To, ContractAddress *common.Address }

func (f *fixture) addresses(method string, hash common.Hash) (got addressed) {
	if err := json.Unmarshal([]byte(must(f.read(method, "%q", hash))), &got); err != nil {
		f.Fatal(err)
	}
	return got
}

func TestEveryKindOfTransactionHashesBack(t *testing.T) {
	f := start(t)
	contract, stranger := f.deploy(keeper).ContractAddress, common.Address{0xee}
	list := types.AccessList{{Address: contract, StorageKeys: []common.Hash{{1}}}}
	wide := new(big.Int).Add(wei(100e8), big.NewInt(7))
	for _, tx := range []*types.Transaction{
		types.MustSignNewTx(aliceKey, signer, &types.LegacyTx{Nonce: f.next(), GasPrice: offer, Gas: 21000, To: &bob, Value: wide}),
		types.MustSignNewTx(aliceKey, types.HomesteadSigner{}, &types.LegacyTx{Nonce: f.next(), GasPrice: offer, Gas: 21000, To: &bob}),
		types.MustSignNewTx(aliceKey, signer, &types.AccessListTx{Nonce: f.next(), GasPrice: offer, Gas: 90000, To: &contract, AccessList: list}),
		f.sign(&contract, nil, wordOf(1).Bytes()),
		f.sign(&stranger, wei(5), nil),
		f.sign(nil, nil, []byte{byte(vm.STOP)}),
		f.sign(nil, nil, []byte{byte(vm.INVALID)}),
	} {
		receipt := f.land(tx)
		got, pending, err := f.eth.TransactionByHash(t.Context(), tx.Hash())
		if err != nil || pending || got.Hash() != tx.Hash() || receipt.Type != tx.Type() {
			t.Fatalf("nonce %d: got %v, %v", tx.Nonce(), got, err)
		}
		equal(t, "by index", must(f.eth.TransactionInBlock(t.Context(), receipt.BlockHash, receipt.TransactionIndex)).Hash(), tx.Hash())
		equal(t, "the transaction's sender", *f.addresses("eth_getTransactionByHash", tx.Hash()).From, alice)
		named, stored := f.addresses("eth_getTransactionReceipt", tx.Hash()), must(f.reader.Receipt(t.Context(), tx.Hash()))
		equal(t, "the receipt's sender", *named.From, alice)
		if tx.To() == nil {
			equal(t, "a creation's recipient", named.To, nil)
			equal(t, "the contract", *named.ContractAddress, crypto.CreateAddress(alice, tx.Nonce()))
			equal(t, "the stored contract", *stored.ContractAddress, *named.ContractAddress)
		} else {
			equal(t, "the recipient", *named.To, *tx.To())
			equal(t, "a call's contract", named.ContractAddress, nil)
			equal(t, "a call's stored contract", stored.ContractAddress, nil)
		}
	}
}

func TestH9OnlyTheSuccessIsServed(t *testing.T) {
	f := start(t)
	first, second := f.sign(&bob, wei(1), nil), f.sign(&bob, wei(2), nil)
	unserved := func(stage string) {
		equal(t, stage+" receipt", must(f.read("eth_getTransactionReceipt", "%q", second.Hash())), "null")
		equal(t, stage+" transaction", must(f.read("eth_getTransactionByHash", "%q", second.Hash())), "null")
		equal(t, stage+" stored receipt", must(f.reader.Receipt(t.Context(), second.Hash())), nil)
	}
	unserved("missing")

	f.submit(second)
	var failedIn uint64
	f.until("WRONG_NONCE", func() bool {
		result, _ := f.reader.client.Result(t.Context(), second.Hash())
		failedIn = result.BlockNumber
		return result.Status == "WRONG_NONCE"
	})
	unserved("refused")
	equal(t, "the block's receipts", must(f.read("eth_getBlockReceipts", `"%#x"`, failedIn)), "[]")

	f.land(first)
	receipt := f.land(second)
	equal(t, "status", receipt.Status, types.ReceiptStatusSuccessful)
	equal(t, "in a later block", receipt.BlockNumber.Uint64() > failedIn, true)
	equal(t, "stored status", must(f.reader.Receipt(t.Context(), second.Hash())).Status, types.ReceiptStatusSuccessful)
}

// burst lands calls of the contract, nearly always in one block, and returns the last one's receipt.
func (f *fixture) burst(contract common.Address, count int64) (*types.Receipt, []*types.Transaction) {
	var txs []*types.Transaction
	for i := range count {
		txs = append(txs, f.sign(&contract, nil, wordOf(i).Bytes()))
	}
	f.network.PauseConsensus()
	for _, tx := range txs {
		f.submit(tx)
	}
	f.network.ResumeConsensus()
	var receipt *types.Receipt
	f.until("the last receipt", func() bool {
		receipt, _ = f.eth.TransactionReceipt(f.Context(), txs[count-1].Hash())
		return receipt != nil
	})
	return receipt, txs
}

func TestBlockAgreesWithItsReceipts(t *testing.T) {
	f := start(t)
	last, _ := f.burst(f.deploy(keeper).ContractAddress, 120)
	block := must(f.eth.BlockByHash(t.Context(), last.BlockHash))
	receipts := types.Receipts(must(f.eth.BlockReceipts(t.Context(), rpc.BlockNumberOrHashWithHash(last.BlockHash, false))))
	equal(t, "transactions", len(block.Transactions()), int(last.TransactionIndex)+1)
	equal(t, "count", must(f.eth.TransactionCount(t.Context(), last.BlockHash)), last.TransactionIndex+1)
	var gas uint64
	for i, receipt := range receipts {
		gas += receipt.GasUsed
		equal(t, "hash", receipt.TxHash, block.Transactions()[i].Hash())
		equal(t, "cumulative gas", receipt.CumulativeGasUsed, gas)
		equal(t, "log index", receipt.Logs[0].Index, uint(i))
		equal(t, "log time", receipt.Logs[0].BlockTimestamp, block.Time())
		equal(t, "in the bloom", block.Bloom().Test(receipt.Logs[0].Topics[0][:]), true)
	}
	equal(t, "cumulative gas by hash", last.CumulativeGasUsed, gas)
	equal(t, "gas used", block.GasUsed(), gas)
	equal(t, "receipts root", block.ReceiptHash(), types.DeriveSha(receipts, trie.NewStackTrie(nil)))
	equal(t, "base fee", block.BaseFee().String(), wei(71).String())
	equal(t, "requests for a cached block", f.requests(func() { must(f.eth.BlockByNumber(t.Context(), last.BlockNumber)) }), 0)

	genesis := must(f.eth.BlockByNumber(t.Context(), common.Big0))
	equal(t, "block 0", len(genesis.Transactions()), 0)
	equal(t, "earliest", must(f.read("eth_getBlockByNumber", `"earliest",false`)), must(f.read("eth_getBlockByNumber", `"0x0",false`)))
	for _, tag := range []string{"latest", "pending", "safe", "finalized"} {
		var header types.Header
		if err := f.eth.Client().Call(&header, "eth_getBlockByNumber", tag, false); err != nil || header.Number.Cmp(last.BlockNumber) < 0 {
			t.Errorf("%s is block %v, %v", tag, header.Number, err)
		}
	}
}

func TestStoredReceipt(t *testing.T) {
	f := start(t)
	contract := f.deploy(keeper).ContractAddress
	f.network.SetGasPrice(90)
	tx := f.sign(&contract, nil, wordOf(7).Bytes())
	served := f.land(tx)
	f.network.SetGasPrice(95)

	fresh := connect(t, f.network.MirrorURL())
	header := must(fresh.eth.HeaderByNumber(t.Context(), served.BlockNumber))
	stored := must(fresh.reader.Receipt(t.Context(), tx.Hash()))
	equal(t, "hash", stored.Hash, tx.Hash())
	equal(t, "block hash", stored.BlockHash, served.BlockHash)
	equal(t, "block number", stored.BlockNumber, served.BlockNumber.Uint64())
	equal(t, "block time", stored.BlockTime, time.Unix(int64(header.Time), 0).UTC())
	equal(t, "price", stored.EffectiveGasPrice.String(), wei(90).String())
	equal(t, "served price", served.EffectiveGasPrice.String(), wei(90).String())
	equal(t, "fee", stored.Fee.String(), wei(90*int64(served.GasUsed)).String())
	if len(stored.Logs) != 1 || stored.Logs[0].Address != contract || stored.Logs[0].Topics[0] != wordOf(7) || stored.LogsTruncated {
		t.Errorf("got logs %+v", stored.Logs)
	}
}

func TestReceiptCostsOneRequest(t *testing.T) {
	f := start(t)
	last, txs := f.burst(f.deploy(keeper).ContractAddress, 5)
	for _, tx := range txs[len(txs)-1-int(last.TransactionIndex) : len(txs)-1] {
		equal(t, "first read", f.requests(func() { must(f.reader.Receipt(t.Context(), tx.Hash())) }), 1)
	}
	equal(t, "second read", f.requests(func() { must(f.reader.Receipt(t.Context(), last.TxHash)) }), 0)
	equal(t, "unknown hash", f.requests(func() { must(f.read("eth_getTransactionReceipt", "%q", common.Hash{1})) }), 1)
}

func TestStoredLogsAreBounded(t *testing.T) {
	f := start(t)
	code := program.New()
	for range 3 {
		code.Push(100 << 10).Push(0).Op(vm.LOG0)
	}
	tx := types.MustSignNewTx(aliceKey, signer, &types.LegacyTx{GasPrice: offer, Gas: 5_000_000, Data: code.Bytes()})
	equal(t, "served logs", len(f.land(tx).Logs), 3)
	stored := must(f.reader.Receipt(t.Context(), tx.Hash()))
	equal(t, "stored logs", len(stored.Logs), 2)
	equal(t, "truncated", stored.LogsTruncated, true)
}

func TestRevertHasAReceipt(t *testing.T) {
	f := start(t)
	receipt := f.land(f.sign(new(f.deploy(refuser).ContractAddress), nil, []byte{0xbe, 0xef}))
	equal(t, "status", receipt.Status, types.ReceiptStatusFailed)
	equal(t, "reason", strings.Contains(must(f.read("eth_getTransactionReceipt", "%q", receipt.TxHash)), `"revertReason":"0xbeef"`), true)
}
