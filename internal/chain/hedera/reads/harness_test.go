package reads

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	"github.com/dispatcher/dispatcher/mirror"
)

const testMaxGas = 15_000_000

var (
	aliceKey = devnet.Key(1)
	alice    = crypto.PubkeyToAddress(aliceKey.PublicKey)
	bob      = crypto.PubkeyToAddress(devnet.Key(2).PublicKey)
	signer   = types.LatestSignerForChainID(big.NewInt(hedera.ChainID))
	offer    = wei(200)

	// keeper stores its argument in slot 0, logs it as a topic, and returns what the slot held before.
	keeper = program.New().Push(0).Op(vm.SLOAD).Push(0).Op(vm.MSTORE).
		Push(0).Op(vm.CALLDATALOAD, vm.DUP1).Push(0).Op(vm.SSTORE).Push(32).Push(0).Op(vm.LOG1).Return(0, 32).Bytes()
	// refuser reverts with its input.
	refuser = program.New().Op(vm.CALLDATASIZE).Push(0).Push(0).Op(vm.CALLDATACOPY, vm.CALLDATASIZE).Push(0).Op(vm.REVERT).Bytes()
)

// fixture reads through go-ethereum's client, so that every answer is parsed by code that is not ours.
type fixture struct {
	*testing.T
	network *hedera.Network
	reader  *Reader
	eth     *ethclient.Client
	nonce   uint64
}

func start(t *testing.T) *fixture {
	t.Helper()
	network := must(hedera.Start(hedera.Config{BlockTime: 40 * time.Millisecond}))
	t.Cleanup(func() { _ = network.Close() })
	f := connect(t, network.MirrorURL())
	f.network = network
	return f
}

func connect(t *testing.T, mirrorURL string) *fixture {
	t.Helper()
	client := must(mirror.New(mirror.Options{URL: mirrorURL, RequestsPerSecond: 100_000}))
	t.Cleanup(client.Close)
	f := &fixture{T: t, reader: New(client, testMaxGas)}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.eth = must(ethclient.Dial(server.URL))
	t.Cleanup(f.eth.Close)
	return f
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct {
		ID     json.RawMessage
		Method string
		Params []json.RawMessage
	}
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		f.Error(err)
	}
	result, err := f.reader.Read(r.Context(), call.Method, call.Params)
	if err != nil {
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, call.ID, code(err), err)
		return
	}
	_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, call.ID, result)
}

// code is 0 unless the error is a node's.
func code(err error) int {
	if node, ok := errors.AsType[rpc.Error](err); ok {
		return node.ErrorCode()
	}
	return 0
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// read takes the parameters as the inside of a JSON array.
func (f *fixture) read(method, format string, args ...any) (string, error) {
	var params []json.RawMessage
	if err := json.Unmarshal([]byte("["+fmt.Sprintf(format, args...)+"]"), &params); err != nil {
		f.Fatal(err)
	}
	result, err := f.reader.Read(f.Context(), method, params)
	return string(result), err
}

func (f *fixture) until(what string, done func() bool) {
	f.Helper()
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(20 * time.Second); !done(); <-tick.C {
		if time.Now().After(deadline) {
			f.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (f *fixture) next() uint64 {
	f.nonce++
	return f.nonce - 1
}

func (f *fixture) sign(to *common.Address, value *big.Int, data []byte) *types.Transaction {
	return types.MustSignNewTx(aliceKey, signer, &types.DynamicFeeTx{Nonce: f.next(), GasFeeCap: offer, Gas: 900_000, To: to, Value: value, Data: data})
}

func (f *fixture) submit(tx *types.Transaction) { f.network.SubmitElsewhere(must(tx.MarshalBinary())) }

func (f *fixture) land(tx *types.Transaction) (receipt *types.Receipt) {
	f.Helper()
	f.submit(tx)
	f.until("a receipt", func() bool {
		receipt, _ = f.eth.TransactionReceipt(f.Context(), tx.Hash())
		return receipt != nil
	})
	return receipt
}

func (f *fixture) deploy(runtime []byte) *types.Receipt {
	f.Helper()
	return f.land(f.sign(nil, nil, program.New().ReturnViaCodeCopy(runtime).Bytes()))
}

// requests counts the mirror requests that the action makes.
func (f *fixture) requests(action func()) int {
	before := f.network.Stats().MirrorRequests
	action()
	return f.network.Stats().MirrorRequests - before
}

func wordOf(n int64) common.Hash { return common.BigToHash(big.NewInt(n)) }
