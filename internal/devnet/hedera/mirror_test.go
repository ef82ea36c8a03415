package hedera_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
)

type mirrorAccount struct {
	Account             string
	Nonce               int64 `json:"ethereum_nonce"`
	ReceiverSigRequired bool  `json:"receiver_sig_required"`
	Balance             struct{ Balance int64 }
	Key                 struct{ Key string }
}

type mirrorResult struct {
	Result, From, Address, Timestamp string
	Amount                           *big.Int
	Index                            *int   `json:"transaction_index"`
	BlockNumber                      int64  `json:"block_number"`
	BlockHash                        string `json:"block_hash"`
	Error                            string `json:"error_message"`
}

type mirrorBlock struct {
	Number int64
	Hash   string
}

type mirrorPage struct {
	Results, Logs []struct {
		Timestamp string
		Index     int
	}
	Blocks []mirrorBlock
	State  []struct{ Value string }
	Fees   []struct{ Gas int64 }
	Links  struct{ Next string }
}

func (f *fixture) account(name string) mirrorAccount { return get[mirrorAccount](f, "accounts/"+name) }

func (f *fixture) result(name string) mirrorResult {
	return get[mirrorResult](f, "contracts/results/"+name)
}

func TestTheMirrorLags(t *testing.T) {
	f := start(t, hedera.Config{MirrorLag: time.Hour})
	equal(t, "funded from the start", f.account(alice.Hex()).Balance.Balance, funds)
	contract := f.deploy()
	b := f.invoke(1, contract, 7)
	equal(t, "nonce", f.account(alice.Hex()).Nonce, 0)
	equal(t, "result", f.status("contracts/results/"+hashOf(b)), http.StatusNotFound)
	equal(t, "contract", f.status("contracts/"+contract.Hex()), http.StatusNotFound)
	equal(t, "call", f.call(fmt.Sprintf(`{"to":"%s"}`, contract)), "0x")
	equal(t, "newest block", get[mirrorPage](f, "blocks").Blocks[0].Number, 0)
	f.SetGasPrice(90)
	equal(t, "price", get[mirrorPage](f, "network/fees").Fees[2].Gas, 90)

	f.SetMirrorLag(0)
	f.imported(b)
	result := f.result(hashOf(b))
	equal(t, "nonce", f.account(alice.Hex()).Nonce, 2)
	equal(t, "the old price", get[mirrorPage](f, "network/fees?timestamp=lte:"+result.Timestamp).Fees[2].Gas, price)
	equal(t, "an old balance", f.account(contract.Hex()+"?timestamp=lt:"+result.Timestamp).Balance.Balance, 1)
	f.eventually("idle blocks", func() bool { return get[mirrorPage](f, "blocks").Blocks[0].Number > result.BlockNumber+2 })
}

func TestASkewedNonceHealsOnImport(t *testing.T) {
	f := start(t, hedera.Config{})
	f.SkewMirrorNonce(alice, 5)
	f.imported(f.run(pay(5), "WRONG_NONCE"))
	f.PauseMirror()
	b := f.run(pay(0), "SUCCESS")
	equal(t, "skewed", f.account(alice.Hex()).Nonce, 5)
	f.ResumeMirror()
	f.imported(b)
	equal(t, "healed", f.account(alice.Hex()).Nonce, 1)
}

func TestOneHashShowsItsBestResult(t *testing.T) {
	f := start(t, hedera.Config{})
	early := f.run(pay(1), "WRONG_NONCE")
	f.imported(early)
	equal(t, "at first", f.result(hashOf(early)).Result, "WRONG_NONCE")
	equal(t, "its index", f.result(hashOf(early)).Index, nil)
	contract := f.deploy()
	f.run(pay(1), "SUCCESS")
	f.run(pay(1), "WRONG_NONCE")
	revert := sign(aliceKey, invocation(2, &contract, nil))
	f.run(wrap(revert), "CONTRACT_REVERT_EXECUTED")
	last := f.run(wrap(revert), "WRONG_NONCE")
	f.imported(last)
	equal(t, "by id", f.result(mirrorID(early)).Result, "WRONG_NONCE")
	equal(t, "a revert outranks it", f.result(hashOf(last)).Error, word(42).Hex())
	equal(t, "listed", len(get[mirrorPage](f, "contracts/results").Results), 3)

	result := f.result(hashOf(early))
	equal(t, "in the end", result.Result, "SUCCESS")
	equal(t, "tinybar", result.Amount.Int64(), 1)
	equal(t, "weibar", f.result(hashOf(early)+"?hbar=false").Amount.Int64(), weibars)
	equal(t, "from is long-zero", strings.HasPrefix(result.From, "0x000000000000000000000000"), true)
	equal(t, "from", f.account(result.From).Account, f.account(alice.Hex()).Account)
	equal(t, "block hash digits", len(result.BlockHash), 98)
	equal(t, "by short hash", get[mirrorBlock](f, "blocks/"+result.BlockHash[:66]), mirrorBlock{result.BlockNumber, result.BlockHash})
}

func TestPagesMissAndRepeatNothing(t *testing.T) {
	f := start(t, hedera.Config{})
	contract := f.deploy()
	var last *body
	for nonce := range uint64(5) {
		last = f.invoke(nonce+1, contract, int64(nonce%2))
	}
	f.imported(last)
	now := time.Now().Unix()
	topic := fmt.Sprintf("topic0=0x1&timestamp=gte:%d&timestamp=lt:%d", now-600, now+600)
	for path, want := range map[string]int{
		"contracts/results?from=" + alice.Hex():                   6,
		"contracts/results?from=" + bob.Hex():                     0,
		"contracts/results/logs?":                                 10,
		"contracts/results/logs?transaction.hash=" + hashOf(last): 2,
		"contracts/" + contract.Hex() + "/results/logs?" + topic:  4,
		"contracts/" + contract.Hex() + "/state?":                 2,
		"blocks?block.number=lte:1":                               2,
	} {
		ascending, descending := f.walk(path+"&limit=1&order=asc"), f.walk(path+"&limit=3&order=desc")
		slices.Reverse(descending)
		equal(t, path, len(slices.Compact(slices.Clone(ascending))), want)
		equal(t, path, fmt.Sprint(descending), fmt.Sprint(ascending))
	}
	equal(t, "a topic with no range", f.status("contracts/results/logs?topic0=0x1"), http.StatusBadRequest)
}

func (f *fixture) walk(path string) (items []string) {
	for path != "" {
		page := get[mirrorPage](f, path)
		for _, item := range append(page.Results, page.Logs...) {
			items = append(items, fmt.Sprint(item))
		}
		for _, item := range page.Blocks {
			items = append(items, item.Hash)
		}
		for _, item := range page.State {
			items = append(items, item.Value)
		}
		path = strings.TrimPrefix(page.Links.Next, "/api/v1/")
	}
	return items
}

// call returns the result, or the error's message and data.
func (f *fixture) call(request string) string {
	var reply struct {
		Result string
		Status struct {
			Messages []struct{ Message, Data string }
		} `json:"_status"`
	}
	status, body := f.request("/api/v1/contracts/call", request)
	equal(f.t, "decoding", json.Unmarshal(body, &reply), nil)
	if status != http.StatusOK {
		return fmt.Sprint(status, reply.Status.Messages)
	}
	return reply.Result
}

func TestCallsAndEstimates(t *testing.T) {
	f := start(t, hedera.Config{})
	contract := f.deploy()
	first := f.invoke(1, contract, 7)
	f.imported(first)
	f.imported(f.invoke(2, contract, 8))
	read := fmt.Sprintf(`{"to":"%s","data":"0x01","block":"%%s"}`, contract)
	chainID := word(hedera.ChainID).Hex()
	equal(t, "latest", f.call(fmt.Sprintf(read, "latest")), chainID+word(8).Hex()[2:])
	equal(t, "earlier", f.call(fmt.Sprintf(read, fmt.Sprintf("0x%x", f.result(hashOf(first)).BlockNumber))), chainID+word(7).Hex()[2:])
	equal(t, "the future", f.call(fmt.Sprintf(read, "999999999")), "400 [{Unknown block number }]")
	equal(t, "a revert", f.call(fmt.Sprintf(`{"to":"%s"}`, contract)), "400 [{CONTRACT_REVERT_EXECUTED "+word(42).Hex()+"}]")
	equal(t, "creation", f.call(fmt.Sprintf(`{"data":"0x%x"}`, initCode)), hexutil.Encode(runtimeCode))
	equal(t, "tinybar in the EVM", get[mirrorPage](f, "contracts/"+contract.Hex()+"/state?slot=0x1").State[0].Value, word(1).Hex())

	estimate := `{"from":"%s","to":"%s","data":"%s","value":1,"estimate":true}`
	equal(t, "a payment", f.call(fmt.Sprintf(estimate, alice, bob, "0x")), "0x5208")
	// Clearing a slot earns a refund, so this needs more gas than it uses.
	tx := invocation(3, &contract, word(0).Bytes())
	tx.Gas = hexutil.MustDecodeUint64(f.call(fmt.Sprintf(estimate, alice, contract, word(0)))) - 1000
	f.run(wrap(sign(aliceKey, tx)), "INSUFFICIENT_GAS")
	tx.Nonce, tx.Gas = 4, tx.Gas+1000
	f.run(wrap(sign(aliceKey, tx)), "SUCCESS")
}
