package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var asCaller = []string{"Authorization", "Bearer " + h.Token}

// post returns the reply, which must come with HTTP 200. Headers are names and values in turn.
func post(t *testing.T, url, body string, headers ...string) string {
	t.Helper()
	request := h.Must(http.NewRequestWithContext(patient(t), http.MethodPost, url, strings.NewReader(body)))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	h.Check(t, err)
	defer func() { h.Check(t, response.Body.Close()) }()
	expectEqual(t, "the HTTP status", response.StatusCode, http.StatusOK)
	return string(h.Must(io.ReadAll(response.Body))(t))
}

func fetch(t *testing.T, url string) (code int, body string) {
	t.Helper()
	response, err := http.DefaultClient.Do(h.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t))
	h.Check(t, err)
	defer func() { h.Check(t, response.Body.Close()) }()
	return response.StatusCode, string(h.Must(io.ReadAll(response.Body))(t))
}

func rpcBody(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":[%s]}`, method, params)
}

func sendBody(to common.Address, fields string) string {
	return rpcBody("eth_sendTransaction", fmt.Sprintf(`{"from":"%s","to":"%s","value":"0x5"%s}`, h.Sender, to, fields))
}

func resultHash(t *testing.T, reply string) common.Hash {
	t.Helper()
	var parsed struct{ Result *common.Hash }
	if err := json.Unmarshal([]byte(reply), &parsed); err != nil || parsed.Result == nil {
		t.Fatalf("no hash in %s", reply)
	}
	return *parsed.Result
}

func TestTheJSONRPCEnvelope(t *testing.T) {
	t.Parallel()
	d := h.Start(t, h.On(h.Geth(t, h.Manual)))
	chainID := rpcBody("eth_chainId", "")
	for _, exchange := range []struct{ request, reply string }{
		{chainID, `{"jsonrpc":"2.0","id":1,"result":"0x539"}`},
		{`{"jsonrpc":"2.0","id":"a","method":"eth_blockNumber"}`, `{"jsonrpc":"2.0","id":"a","result":"0x1"}`},
		{`{"jsonrpc":"2.0","id":null,"method":"net_version","params":null}`, `{"jsonrpc":"2.0","id":null,"result":"1337"}`},
		{`[` + chainID + `,{"jsonrpc":"2.0","method":"eth_chainId"},7]`, `[{"jsonrpc":"2.0","id":1,"result":"0x539"},{"jsonrpc":"2.0","id":null,"error":{"code":-32600`},
		{rpcBody("eth_getBlockByNumber", `"0xffff",false`), `"result":null`},
		{rpcBody("eth_accounts", ""), `"result":[]`},
		{``, `"id":null,"error":{"code":-32700`},
		{`{"jsonrpc"`, `"id":null,"error":{"code":-32700`},
		{`null`, `"code":-32600`},
		{`[]`, `"code":-32600`},
		{`{"jsonrpc":"2.0","id":{},"method":"eth_chainId"}`, `"id":null,"error":{"code":-32600`},
		{`{"id":1,"method":"eth_chainId"}`, `"id":1,"error":{"code":-32600`},
		{`[` + strings.Repeat(chainID+",", 1000) + chainID + `]`, `batch too large: more calls than the limit of 1000`},
		{rpcBody("eth_call", `"`+strings.Repeat("0", 5<<20)+`"`), `limit of 5 MiB`},
		{`{"jsonrpc":"2.0","id":1,"method":"eth_getBalance","params":{}}`, `"code":-32602`},
		{rpcBody("eth_getTransactionCount", `"0x12","pending"`), `"code":-32602,"message":"invalid argument 0 (address)`},
		{rpcBody("eth_getTransactionReceipt", ``), `"code":-32602,"message":"missing value for required argument 0 (hash)`},
		{rpcBody("eth_sendRawTransaction", `"0x"`), `"code":-32602,"message":"invalid argument 0 (signed transaction)`},
		{rpcBody("eth_getBalance", `"0x12","latest"`), `"code":-32602`},
		{rpcBody("eth_getBlockByNumber", `"Pending",true`), `"code":-32602`},
		{rpcBody("eth_fillTransaction", `{}`), `"code":-32601`},
		{rpcBody("debug_traceBlockByNumber", `"latest"`), `rpc.debug`},
		{rpcBody("eth_mining", ``), `"result":false`},
		{rpcBody("eth_config", ``), `"chainId":"0x539"`},
		{rpcBody("txpool_inspect", ``), `"code":-32601`},
		{rpcBody("eth_getRawTransactionByHash", ``), `"code":-32601`},
	} {
		expectWords(t, post(t, d.URL(), exchange.request), exchange.reply)
	}
	expectEqual(t, "a notification's reply", post(t, d.URL(), `{"jsonrpc":"2.0","method":"eth_chainId"}`), "")
	expectWords(t, post(t, "http://"+d.RPC, chainID), `"result":"0x539"`)
	expectWords(t, post(t, "http://"+d.RPC+"/api", chainID), `"result":"0x539"`)
	for _, path := range []string{"/health/liveness", "/health/readiness"} {
		code, body := fetch(t, "http://"+d.RPC+path)
		expectEqual(t, path, fmt.Sprint(code, " ", body), "200 OK")
	}
	expectWords(t, post(t, "http://"+d.RPC+"/5", chainID), `"id":1,"error"`, "chain id", "/1337")
}

func TestSendTransactionPaysOncePerID(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Configure(t, h.On(chain)).WithCaller("strict", `senders = ["*"]`, "require_id = true").WithCaller("reader", `senders = ["*"]`, `role = "read"`).Start()
	withKey := append([]string{"Idempotency-Key", "pay"}, asCaller...)
	hash := resultHash(t, post(t, d.URL(), sendBody(to, `,"id":"pay","nonce":"0x0"`), asCaller...))
	expectEqual(t, "the hash by id", resultHash(t, post(t, d.URL(), sendBody(to, `,"id":"pay","nonce":"0x0"`), asCaller...)), hash)
	expectEqual(t, "the hash by header", resultHash(t, post(t, d.URL(), sendBody(to, ``), withKey...)), hash)
	expectEqual(t, "the hash over NATS", submit(t, d.Sender(), payment("pay", to, 5)).Attempts[0].Hash, hash)

	for _, refused := range []struct {
		body    string
		headers []string
		words   string
	}{
		{sendBody(to, ``), nil, `"data":{"code":"unauthorized"}`},
		{sendBody(to, ``), []string{"Authorization", "Bearer guess"}, `"data":{"code":"unauthorized"}`},
		{sendBody(to, ``), []string{"Authorization", "Bearer " + h.TokenOf("reader")}, `"data":{"code":"unauthorized"}`},
		{sendBody(to, ``), []string{"Authorization", "Bearer " + h.TokenOf("strict")}, `id: this caller must give one`},
		{sendBody(h.NewAddress(), ``), withKey, `"data":{"code":"intent_mismatch"}`},
		{sendBody(to, `,"id":"other"`), withKey, `differs from the Idempotency-Key`},
		{`[` + sendBody(to, ``) + `]`, withKey, `cannot name the calls of a batch`},
		{sendBody(h.NewAddress(), `,"nonce":"0x0"`), asCaller, `nonce too low: next nonce 1, tx nonce 0`},
		{sendBody(to, `,"nonce":"0x2"`), asCaller, `nonce too high`},
		{sendBody(to, `,"chainId":"0x1"`), asCaller, `chainId: invalid chain id`},
		{sendBody(to, `,"data":"0x01","input":"0x02"`), asCaller, `input: differs`},
		{sendBody(to, `,"authorizationList":[]`), asCaller, `unknown field`},
		{sendBody(h.NewAddress(), `,"gas":"0x1"`), asCaller, `intrinsic gas too low`},
		{rpcBody("eth_sendTransaction", fmt.Sprintf(`{"from":"%s","to":"%s"}`, to, to)), asCaller, `"data":{"code":"unknown_sender"}`},
		{rpcBody("eth_sendTransaction", fmt.Sprintf(`{"from":"%s","data":"0x60016000fd"}`, h.Sender)), asCaller, `"code":3,"message":"execution reverted: 0x00","data":"0x00"`},
	} {
		expectWords(t, post(t, d.URL(), refused.body, refused.headers...), `"error"`, refused.words)
	}
	chain.AwaitPending(h.Sender, 1)
	chain.Mine(1)
	expectEqual(t, "the next nonce", status(t, d.Sender()).NextNonce, 1)
	chain.Expect(h.Sender, 1, to, 5)
}

func TestShuffledCallersNoncesAreTakenInOrder(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Configure(t, h.On(chain)).With("[pool]\nreorder_window = \"9s\"").Start()
	var calls []string
	for i := range 20 {
		calls = append(calls, sendBody(to, fmt.Sprintf(`,"id":"%d","nonce":"%#[1]x"`, i*7%20)))
	}
	expectEqual(t, "hashes", strings.Count(post(t, d.URL(), "["+strings.Join(calls, ",")+"]", asCaller...), `"result"`), 20)
	await(t, d.Sender(), "19", client.StateSucceeded)
	chain.Expect(h.Sender, 20, to, 100)
}

func TestTheFirstHashLeadsToTheBumpThatWasMined(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	d := h.Start(t, h.On(chain, `bump_after = "100ms"`, `rebroadcast_after = "1h"`).Through(proxy))
	sender := d.Sender()
	original := resultHash(t, post(t, d.URL(), sendBody(to, `,"id":"pay"`), asCaller...))
	chain.AwaitPending(h.Sender, 1)
	// The original may be sent again at any moment, and must not reach this block.
	proxy.Hold("eth_sendRawTransaction", false)
	chain.Geth.Evict()
	chain.Mine(1)
	proxy.Release()
	var bump common.Hash
	h.Eventually(t, "the node has the bump", func() bool {
		attempts := get(t, sender, "pay").Attempts
		bump = attempts[len(attempts)-1].Hash
		_, pooled, _ := chain.TransactionByHash(t.Context(), bump)
		return bump != original && pooled
	})

	// First before the watcher has seen the block, and then after.
	h.Eventually(t, "the watcher is held", proxy.Hold("eth_getBlockByNumber", false))
	chain.Mine(1)
	for range 2 {
		for _, method := range []string{"eth_getTransactionReceipt", "eth_getTransactionByHash"} {
			h.Eventually(t, method+" gives the bump", func() bool {
				return strings.Contains(post(t, d.URL(), rpcBody(method, `"`+original.Hex()+`"`)), bump.Hex())
			})
		}
		proxy.Release()
		await(t, sender, "pay", client.StateSucceeded)
	}
}

func TestUnminedAttemptsShowOnlyToCallers(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.On(chain, "max_in_flight = 1"))
	broadcast := resultHash(t, post(t, d.URL(), sendBody(to, `,"id":"broadcast"`), asCaller...))
	// It is signed at once, though its broadcast waits for the window.
	held := resultHash(t, post(t, d.URL(), sendBody(to, `,"id":"held"`), asCaller...))
	chain.AwaitPending(h.Sender, 1)
	byHash := func(hash common.Hash) string { return rpcBody("eth_getTransactionByHash", `"`+hash.Hex()+`"`) }
	for _, hash := range []common.Hash{broadcast, held} {
		expectWords(t, post(t, d.URL(), byHash(hash), asCaller...), `"hash":"`+hash.Hex(), `"blockNumber":null`)
		expectWords(t, post(t, d.URL(), rpcBody("txpool_content", ""), asCaller...), hash.Hex())
		for _, body := range []string{byHash(hash), rpcBody("txpool_content", ""), rpcBody("eth_getBlockByNumber", `"pending",true`)} {
			expectEqual(t, "whether a stranger sees it", strings.Contains(post(t, d.URL(), body), hash.Hex()), false)
		}
	}
	tx, _, err := chain.TransactionByHash(t.Context(), broadcast)
	h.Check(t, err)
	raw := hexutil.Encode(h.Must(tx.MarshalBinary())(t))
	expectEqual(t, "our own attempt, resent", resultHash(t, post(t, d.URL(), rpcBody("eth_sendRawTransaction", `"`+raw+`"`))), broadcast)

	chain.Mine(1)
	await(t, d.Sender(), "broadcast", client.StateSucceeded)
	h.Eventually(t, "anyone sees the mined one", func() bool { return strings.Contains(post(t, d.URL(), byHash(broadcast)), broadcast.Hex()) })
	expectEqual(t, "whether signed bytes are logged", strings.Contains(d.Output(), raw[2:]), false)
}

func TestTracesArePassedOnWhenAskedFor(t *testing.T) {
	t.Parallel()
	chain := h.Anvil(t)
	d := h.Configure(t, h.On(chain))
	d.RPCSettings = "debug = true"
	d.Start()
	tx := chain.Send(walletKey, 0, h.NewAddress(), 5)
	chain.MineUntil("it is mined", func() bool { return chain.Nonce(wallet) == 1 })
	expectWords(t, post(t, d.URL(), rpcBody("debug_traceTransaction", fmt.Sprintf(`%q,{"tracer":"callTracer"}`, tx.Hash()))), `"type":"CALL"`, `"value":"0x5"`)
	expectWords(t, post(t, d.URL(), rpcBody("debug_traceBlockFromFile", `"blocks.rlp"`)), `"code":-32601`)
	expectWords(t, post(t, d.URL(), rpcBody("hardhat_metadata", ``)), `"instanceId"`)
}
