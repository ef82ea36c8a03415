package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func dialSocket(t *testing.T, d *h.Dispatcher) *h.Chain {
	return h.Dial(t, strings.Replace(d.URL(), "http", "ws", 1))
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-patient(t).Done():
		t.Fatal("no notification came")
	}
	return value
}

func subscribeToLogs(t *testing.T, socket *h.Chain, contract common.Address, topic byte) <-chan types.Log {
	logs := make(chan types.Log, 10)
	h.Must(socket.SubscribeFilterLogs(t.Context(), ethereum.FilterQuery{Addresses: []common.Address{contract}, Topics: [][]common.Hash{{{31: topic}}}}, logs))(t)
	return logs
}

func announcement(contract common.Address, data byte) client.SubmitRequest {
	return client.SubmitRequest{ID: fmt.Sprint("announce-", data), To: new(client.Address(contract)), Data: []byte{data}, Gas: 100_000}
}

func TestSubscriptionsOnBothKindsOfChain(t *testing.T) {
	t.Parallel()
	for kind, setup := range map[string]func(*testing.T) h.ChainSetup{
		"evm":    func(t *testing.T) h.ChainSetup { return h.On(h.Geth(t, fastBlocks)) },
		"hedera": func(t *testing.T) h.ChainSetup { return h.Hedera(t, quick).Setup() },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			d := h.Start(t, setup(t))
			sender, socket := d.Sender(), dialSocket(t, d)
			contract, heads := deploy(t, sender, "deploy", announcer), make(chan *types.Header, 1000)
			h.Must(socket.SubscribeNewHead(t.Context(), heads))(t)
			logs, others := subscribeToLogs(t, socket, contract, 7), subscribeToLogs(t, socket, contract, 8)
			for data := range byte(2) {
				submit(t, sender, announcement(contract, data))
				expectEqual(t, "the log's data", receive(t, logs).Data[0], data)
			}
			expectEqual(t, "logs of another topic", len(others), 0)
			first := receive(t, heads).Number.Uint64()
			expectEqual(t, "the next head", receive(t, heads).Number.Uint64(), first+1)
			_, err := socket.Client.Client().EthSubscribe(t.Context(), make(chan json.RawMessage), "newPendingTransactions")
			expectError(t, err, "there are newHeads and logs")
		})
	}
}

func TestAReorgTakesALogBack(t *testing.T) {
	t.Parallel()
	chain := h.Anvil(t)
	d := h.Start(t, h.On(chain))
	sender := d.Sender()
	contract := deploy(t, sender, "deploy", announcer)
	logs := subscribeToLogs(t, dialSocket(t, d), contract, 7)
	before := call[string](t, chain, "evm_snapshot")
	submit(t, sender, announcement(contract, 1))
	seen := receive(t, logs)
	chain.Control("evm_revert", before)
	chain.Control("anvil_mine", 5)
	back := receive(t, logs)
	expectEqual(t, "the log that is taken back", fmt.Sprint(back.Removed, back.BlockHash), fmt.Sprint(true, seen.BlockHash))
}

func TestASyncSendGivesTheReceiptOrTheHash(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	socket := dialSocket(t, h.Configure(t, h.On(chain)).With(poolOn).Start())
	tx := chain.Transfer(walletKey, 0, h.NewAddress(), oneWei, 10)
	raw := hexutil.Bytes(h.Must(tx.MarshalBinary())(t))
	err := socket.Client.Client().CallContext(patient(t), nil, "eth_sendRawTransactionSync", raw, 100)
	late, _ := errors.AsType[rpc.DataError](err)
	expectError(t, err, "may still be mined")
	expectEqual(t, "the error's data", fmt.Sprint(late.ErrorData()), tx.Hash().Hex())
	chain.Mine(1)
	expectEqual(t, "the receipt", call[types.Receipt](t, socket, "eth_sendRawTransactionSync", raw).TxHash, tx.Hash())
}

func TestOnlyAllowedPagesMayCall(t *testing.T) {
	t.Parallel()
	d := h.Configure(t, h.On(h.Geth(t, h.Manual)))
	d.RPCSettings = `cors_origins = ["https://app.example"]`
	d.Start()
	for origin, allowed := range map[string]bool{"https://app.example": true, "https://other.example": false} {
		request := h.Must(http.NewRequestWithContext(t.Context(), http.MethodOptions, d.URL(), nil))(t)
		request.Header.Set("Origin", origin)
		response, err := http.DefaultClient.Do(request)
		h.Check(t, err)
		h.Check(t, response.Body.Close())
		expectEqual(t, origin+" by HTTP", response.Header.Get("Access-Control-Allow-Origin") == origin, allowed)
		socket, err := rpc.DialWebsocket(t.Context(), strings.Replace(d.URL(), "http", "ws", 1), origin)
		if expectEqual(t, origin+" by WebSocket", err == nil, allowed); allowed {
			socket.Close()
		}
	}
}

func TestAStopAnswersTheCallsOfAWebSocket(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	d := h.Start(t, h.On(chain))
	socket, raw := dialSocket(t, d), h.Must(chain.Transfer(walletKey, 0, h.NewAddress(), big.NewInt(1), 10).MarshalBinary())(t)
	answered := make(chan error, 1)
	go func() {
		answered <- socket.Client.Client().CallContext(patient(t), new(types.Receipt), "eth_sendRawTransactionSync", hexutil.Bytes(raw))
	}()
	chain.AwaitPending(wallet, 1)
	h.Check(t, d.Signal(syscall.SIGTERM))
	h.Eventually(t, "the listener is closed", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", d.RPC)
		return err != nil || conn.Close() != nil
	})
	chain.Mine(1)
	h.Check(t, receive(t, answered))
	expectEqual(t, "the exit code", d.Wait(), 0)
}

func TestLogsThatCannotBeReadEndOnlyTheirSubscribers(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	proxy := h.NewProxy(t, chain)
	proxy.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Method == "eth_getLogs" {
			return h.Refusal("query returned more than 10000 results")
		}
		return node(call)
	})
	d, heads := h.Start(t, h.On(chain).Through(proxy)), make(chan *types.Header, 1)
	h.Must(dialSocket(t, d).SubscribeNewHead(patient(t), heads))(t)
	logs := h.Must(dialSocket(t, d).SubscribeFilterLogs(patient(t), ethereum.FilterQuery{}, make(chan types.Log)))(t)
	chain.Mine(1)
	expectError(t, receive(t, logs.Err()), "the logs of block 2 cannot be read")
	expectEqual(t, "the head", receive(t, heads).Number.Int64(), 2)
}
