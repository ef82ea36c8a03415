package reads

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"
)

// script is a mirror that gives set replies by path, for what the local network cannot produce.
type script struct {
	mu      sync.Mutex
	replies map[string]scripted
}

type scripted struct {
	status int
	body   string
}

const inBlockSeven = `"block_number":7,"block_hash":"0x07","timestamp":"1000.5"`

func blockJSON(number int) string {
	return fmt.Sprintf(`{"number":%d,"hash":"%#x","count":3,"gas_used":21000,"size":null,"timestamp":{"from":"1000.0","to":"1001.0"}}`, number, number)
}

func startScript(t *testing.T) (*fixture, *script) {
	s := &script{replies: map[string]scripted{}}
	s.set("blocks/7", 200, blockJSON(7))
	s.set("network/fees", 200, `{"fees":[{"gas":71,"transaction_type":"EthereumTransaction"}]}`)
	s.set("contracts/results", 200, `{"results":[]}`)
	s.set("contracts/results/logs", 200, `{"logs":[]}`)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return connect(t, server.URL), s
}

func (s *script) set(path string, status int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replies["/api/v1/"+path] = scripted{status, body}
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	reply, ok := s.replies[r.URL.Path]
	s.mu.Unlock()
	if !ok {
		reply.status = http.StatusNotFound
	}
	w.Header().Set("Retry-After", "60")
	w.WriteHeader(reply.status)
	_, _ = io.WriteString(w, reply.body)
}

func TestPartialResultIsNeverKept(t *testing.T) {
	f, s := startScript(t)
	hash := common.Hash{1}
	s.set("contracts/results/"+hash.Hex(), 206, `{"result":"SUCCESS","block_number":null,"block_hash":null,"transaction_index":null}`)
	equal(t, "without a block", must(f.read("eth_getTransactionReceipt", "%q", hash)), "null")
	s.set("contracts/results/"+hash.Hex(), 206, `{"result":"SUCCESS","transaction_index":0,"gas_used":null,`+inBlockSeven+`}`)
	equal(t, "partial", must(f.eth.TransactionReceipt(t.Context(), hash)).GasUsed, 0)
	s.set("contracts/results/"+hash.Hex(), 200, `{"result":"SUCCESS","transaction_index":0,"gas_used":21000,`+inBlockSeven+`}`)
	equal(t, "whole", must(f.eth.TransactionReceipt(t.Context(), hash)).GasUsed, 21000)
}

func TestOutageIsNotAnEmptyAnswer(t *testing.T) {
	f, s := startScript(t)
	for _, path := range []string{"accounts/" + strings.ToLower(alice.Hex()), "contracts/results/" + common.Hash{1}.Hex(), "contracts/call", "contracts/results/logs"} {
		s.set(path, 429, "slow down")
	}
	for method, params := range map[string]string{
		"eth_getTransactionCount":   fmt.Sprintf("%q", alice),
		"eth_getBalance":            fmt.Sprintf(`%q,"0x7"`, alice),
		"eth_getTransactionReceipt": fmt.Sprintf("%q", common.Hash{1}),
		"eth_estimateGas":           fmt.Sprintf(`{"to":%q}`, alice),
		"eth_getBlockByNumber":      `"0x7"`,
		"eth_getLogs":               `{"fromBlock":"0x7","toBlock":"0x7"}`,
	} {
		if got, err := f.read(method, "%s", params); err == nil || code(err) != 0 || !strings.Contains(err.Error(), "429") {
			t.Errorf("%s: got %s, %v", method, got, err)
		}
	}
}

func TestOtherMirrorsFormsHashBack(t *testing.T) {
	list := types.AccessList{{Address: bob, StorageKeys: []common.Hash{{1}}}}
	listed := fmt.Sprintf(`"max_fee_per_gas":"0x9","access_list":[{"address":%q,"storage_keys":[%q]}]`, bob, common.Hash{1})
	grant := must(types.SignSetCode(aliceKey, types.SetCodeAuthorization{Address: bob, Nonce: 3}))
	granted := fmt.Sprintf(`"authorization_list":[{"chain_id":"0x","address":%q,"nonce":3,"y_parity":%d,"r":%q,"s":%q}]`, bob, grant.V, grant.R.Hex(), grant.S.Hex())
	for fields, data := range map[string]types.TxData{
		`"gas_price":"0x9"`: &types.LegacyTx{To: &bob, GasPrice: big.NewInt(9)},
		listed:              &types.DynamicFeeTx{To: &bob, GasFeeCap: big.NewInt(9), AccessList: list},
		granted:             &types.SetCodeTx{To: bob, AuthList: []types.SetCodeAuthorization{grant}},
	} {
		f, s := startScript(t)
		tx := types.MustSignNewTx(aliceKey, signer, data)
		v, r, sigS := tx.RawSignatureValues()
		parity := v.Uint64()
		if tx.Type() == types.LegacyTxType {
			parity -= 35 + 2*tx.ChainId().Uint64()
		}
		const padded = "0x00000000000000000000000000000000000003e9"
		s.set("accounts/"+padded, 200, fmt.Sprintf(`{"account":"0.0.1001","evm_address":%q}`, bob))
		s.set("contracts/results/"+tx.Hash().Hex(), 200, fmt.Sprintf(
			`{"result":"SUCCESS","transaction_index":0,"type":%d,"chain_id":"0x012a","to":%q,"v":%d,"r":"%#x","s":"%#x",%s,%s}`,
			tx.Type(), padded, parity, r, sigS, inBlockSeven, fields))
		got, _, err := f.eth.TransactionByHash(t.Context(), tx.Hash())
		if err != nil || got.Hash() != tx.Hash() || *f.addresses("eth_getTransactionByHash", tx.Hash()).From != alice {
			t.Errorf("type %d: got %+v, %v", tx.Type(), got, err)
		}
	}
}

func TestBlockOfHederasOwnTransactions(t *testing.T) {
	f, s := startScript(t)
	call, transfer, refused := common.Hash{1}, common.Hash{2}, common.Hash{3}
	s.set("accounts/0x00000000000000000000000000000000000003e9", 200, fmt.Sprintf(`{"account":"0.0.1001","evm_address":%q}`, alice))
	s.set("contracts/results", 200, fmt.Sprintf(`{"results":[
		{"hash":%q,"result":"WRONG_NONCE","transaction_index":0,%[3]s},
		{"hash":%[2]q,"result":"SUCCESS","transaction_index":2,"from":"0x03e9","address":%[4]q,"gas_used":21000,
		 "type":null,"nonce":null,"v":null,"r":null,"s":null,"chain_id":null,"amount":null,%[3]s}]}`, refused, call, inBlockSeven, bob))
	s.set("contracts/results/logs", 200, fmt.Sprintf(`{"logs":[{"transaction_hash":%q,"transaction_index":1,"address":"0x0400","topics":["0x01"],%s}]}`, transfer, inBlockSeven))

	equal(t, "transactions", len(must(f.eth.BlockByNumber(t.Context(), big.NewInt(7))).Transactions()), 2)
	receipts := must(f.eth.BlockReceipts(t.Context(), rpc.BlockNumberOrHashWithNumber(7)))
	equal(t, "hashes", [2]common.Hash{receipts[0].TxHash, receipts[1].TxHash}, [2]common.Hash{transfer, call})
	equal(t, "the token transfer by hash", len(must(f.eth.TransactionReceipt(t.Context(), transfer)).Logs), 1)
	unsigned := must(f.read("eth_getTransactionByBlockNumberAndIndex", `"0x7","0x2"`))
	equal(t, "the unsigned call's sender", strings.Contains(unsigned, `"from":"`+strings.ToLower(alice.Hex())), true)
}

func TestLaggingReplica(t *testing.T) {
	f, s := startScript(t)
	f.reader.now = func() time.Time { return time.Unix(1003, 0) }
	for _, number := range []int{9, 8} {
		s.set("blocks", 200, `{"blocks":[`+blockJSON(number)+`]}`)
		equal(t, "the head", must(f.eth.BlockNumber(t.Context())), 9)
	}
	equal(t, "from a replica without the block", must(f.read("eth_getBlockTransactionCountByNumber", `"0x7"`)), `"0x0"`)
	s.set("contracts/results", 200, `{"results":[{"result":"SUCCESS","transaction_index":0,"gas_used":21000,`+inBlockSeven+`}]}`)
	equal(t, "once it has caught up", must(f.read("eth_getBlockTransactionCountByNumber", `"0x7"`)), `"0x1"`)
}

func TestLogLimits(t *testing.T) {
	f, s := startScript(t)
	s.set("blocks", 200, `{"blocks":[`+blockJSON(maxLogBlocks)+`]}`)
	_, err := f.read("eth_getLogs", `{"fromBlock":"earliest"}`)
	equal(t, "a wide range", code(err), codeLimit)
	equal(t, "a wide range of one address", must(f.read("eth_getLogs", `{"fromBlock":"earliest","address":%q}`, bob)), "[]")
	s.set("contracts/results/logs", 200, `{"logs":[{}],"links":{"next":"/api/v1/contracts/results/logs?index=gt:1"}}`)
	_, err = f.read("eth_getLogs", `{}`)
	equal(t, "endless pages", err, errTooManyLogs)
}

func TestCallToAnAddressWithoutCode(t *testing.T) {
	f, s := startScript(t)
	s.set("contracts/call", 400, `{"_status":{"messages":[{"message":"INVALID_CONTRACT_ID"}]}}`)
	equal(t, "output", must(f.read("eth_call", `{"to":%q}`, bob)), `"0x"`)
	s.set("contracts/"+strings.ToLower(bob.Hex()), 200, `{"runtime_bytecode":"0x00"}`)
	_, err := f.read("eth_call", `{"to":%q}`, bob)
	equal(t, "the same failure from inside a contract", code(err), codeRefused)
}

func TestCacheKeepsWithinItsLimit(t *testing.T) {
	c := newCache[string](10, func(size int) int { return size })
	c.add("old", 4)
	c.add("used", 4)
	c.add("huge", 11)
	c.add("new", 4)
	for key, want := range map[string]bool{"old": false, "used": true, "huge": false, "new": true} {
		_, kept := c.get(key)
		equal(t, key, kept, want)
	}
}

func TestMergedReadOutlivesItsFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, release, reads := newCache[int, int](1, nil), make(chan struct{}), 0
		read := func(ctx context.Context) (int, bool, error) {
			reads++
			<-release
			return 5, false, ctx.Err()
		}
		impatient, cancel := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		callers.Go(func() {
			_, err := c.load(impatient, 1, read)
			equal(t, "the first caller is cancelled", errors.Is(err, context.Canceled), true)
		})
		synctest.Wait()
		callers.Go(func() { equal(t, "the second caller's value", must(c.load(t.Context(), 1, read)), 5) })
		cancel()
		synctest.Wait()
		close(release)
		callers.Wait()
		equal(t, "reads", reads, 1)
	})
}
