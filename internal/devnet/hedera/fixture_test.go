package hedera_test

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
)

const (
	hbar    = 100_000_000
	funds   = 10_000 * hbar
	price   = 71
	weibars = 10_000_000_000
)

var (
	payerKey, aliceKey = devnet.Key(0), devnet.Key(1)
	alice, bob         = devnet.Address(1), devnet.Address(2)

	// With no call data the contract reverts with one word, 42. Otherwise it stores CALLVALUE in slot 1
	// and its first word in slot 0, logs that word as a topic twice, and returns CHAINID and the old slot 0.
	runtimeCode = common.FromHex("36600d57602a5f5260205ffd00" + "5b34600155465f525f546020525f355f555f355f5fa15f355f5fa160405ff3")
	initCode    = append(common.FromHex(fmt.Sprintf("60%02x8060095f395ff3", len(runtimeCode))), runtimeCode...)
)

type fixture struct {
	*hedera.Network
	t     *testing.T
	nodes map[int64]*grpc.ClientConn
}

func start(t *testing.T, config hedera.Config) *fixture {
	t.Helper()
	config.NoMirrorCache = true
	return startCaching(t, config)
}

func startCaching(t *testing.T, config hedera.Config) *fixture {
	t.Helper()
	t.Parallel()
	config.BlockTime = cmp.Or(config.BlockTime, 10*time.Millisecond)
	f := &fixture{must(hedera.Start(config)), t, map[int64]*grpc.ClientConn{}}
	t.Cleanup(func() { equal(t, "Close", f.Close(), nil) })
	for address, account := range f.Nodes() {
		var number int64
		must(fmt.Sscanf(account, "0.0.%d", &number))
		conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
		t.Cleanup(func() { _ = conn.Close() })
		f.nodes[number] = conn
	}
	return f
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fixture) eventually(what string, condition func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("never happened: %s", what)
		}
	}
}

// payment is one tinybar to Bob.
func payment(nonce uint64) *types.DynamicFeeTx {
	return &types.DynamicFeeTx{
		ChainID: big.NewInt(hedera.ChainID), Nonce: nonce, To: &bob, Value: big.NewInt(weibars),
		Gas: 21_000, GasFeeCap: big.NewInt(price * weibars),
	}
}

func invocation(nonce uint64, to *common.Address, data []byte) *types.DynamicFeeTx {
	tx := payment(nonce)
	tx.To, tx.Data, tx.Gas = to, data, 300_000
	return tx
}

func sign(key *ecdsa.PrivateKey, data types.TxData) []byte {
	chainID := big.NewInt(hedera.ChainID)
	if tx, ok := data.(*types.DynamicFeeTx); ok {
		chainID = tx.ChainID
	}
	return must(types.MustSignNewTx(key, types.LatestSignerForChainID(chainID), data).MarshalBinary())
}

func word(value int64) common.Hash { return common.BigToHash(big.NewInt(value)) }

func account(number int64) *services.AccountID {
	return &services.AccountID{Account: &services.AccountID_AccountNum{AccountNum: number}}
}

var envelopes atomic.Int32

// wrap makes an envelope for node 0.0.3 under a new id.
func wrap(raw []byte) *services.TransactionBody {
	return &services.TransactionBody{
		TransactionID: &services.TransactionID{
			AccountID:             account(2),
			TransactionValidStart: &services.Timestamp{Seconds: time.Now().Unix() - 2, Nanos: envelopes.Add(1)},
		},
		NodeAccountID:            account(3),
		TransactionFee:           20 * hbar,
		TransactionValidDuration: &services.Duration{Seconds: 120},
		Data:                     &services.TransactionBody_EthereumTransaction{EthereumTransaction: &services.EthereumTransactionBody{EthereumData: raw}},
	}
}

func pay(nonce uint64) *services.TransactionBody { return wrap(sign(aliceKey, payment(nonce))) }

func mirrorID(body *services.TransactionBody) string {
	start := body.TransactionID.TransactionValidStart
	return fmt.Sprintf("0.0.2-%d-%09d", start.Seconds, start.Nanos)
}

func hashOf(body *services.TransactionBody) string {
	return crypto.Keccak256Hash(body.GetEthereumTransaction().EthereumData).Hex()
}

func sealWith(body *services.TransactionBody, signature func([]byte) *services.SignaturePair) *services.Transaction {
	encoded := must(proto.Marshal(body))
	signed := &services.SignedTransaction{BodyBytes: encoded, SigMap: &services.SignatureMap{SigPair: []*services.SignaturePair{signature(encoded)}}}
	return &services.Transaction{SignedTransactionBytes: must(proto.Marshal(signed))}
}

func seal(body *services.TransactionBody, key *ecdsa.PrivateKey) *services.Transaction {
	return sealWith(body, func(encoded []byte) *services.SignaturePair {
		signature := must(crypto.Sign(crypto.Keccak256(encoded), key))[:64]
		return &services.SignaturePair{Signature: &services.SignaturePair_ECDSASecp256K1{ECDSASecp256K1: signature}}
	})
}

func (f *fixture) submit(node int64, wire *services.Transaction) (string, error) {
	answer, err := services.NewSmartContractServiceClient(f.nodes[node]).CallEthereum(f.t.Context(), wire)
	return answer.GetNodeTransactionPrecheckCode().String(), err
}

func (f *fixture) send(body *services.TransactionBody, want string) {
	f.t.Helper()
	equal(f.t, "precheck", must(f.submit(body.NodeAccountID.GetAccountNum(), seal(body, payerKey))), want)
}

func (f *fixture) receipts(body *services.TransactionBody) *services.TransactionGetReceiptResponse {
	query := &services.Query{Query: &services.Query_TransactionGetReceipt{
		TransactionGetReceipt: &services.TransactionGetReceiptQuery{TransactionID: body.TransactionID, IncludeDuplicates: true},
	}}
	client := services.NewCryptoServiceClient(f.nodes[body.NodeAccountID.GetAccountNum()])
	return must(client.GetTransactionReceipts(f.t.Context(), query)).GetTransactionGetReceipt()
}

// receipt is the receipt's status, or the query's if that failed.
func (f *fixture) receipt(body *services.TransactionBody) string {
	answer := f.receipts(body)
	return cmp.Or(answer.Header.NodeTransactionPrecheckCode, answer.GetReceipt().GetStatus()).String()
}

func (f *fixture) await(body *services.TransactionBody, want string) {
	f.t.Helper()
	f.eventually("a receipt", func() bool { return f.receipt(body) != "UNKNOWN" })
	equal(f.t, "receipt", f.receipt(body), want)
}

func (f *fixture) run(body *services.TransactionBody, want string) *services.TransactionBody {
	f.t.Helper()
	f.send(body, "OK")
	f.await(body, want)
	return body
}

// deploy uses Alice's nonce 0.
func (f *fixture) deploy() common.Address {
	f.t.Helper()
	f.run(wrap(sign(aliceKey, invocation(0, nil, initCode))), "SUCCESS")
	return crypto.CreateAddress(alice, 0)
}

func (f *fixture) invoke(nonce uint64, contract common.Address, value int64) *services.TransactionBody {
	f.t.Helper()
	return f.run(wrap(sign(aliceKey, invocation(nonce, &contract, word(value).Bytes()))), "SUCCESS")
}

// imported waits until the mirror shows the envelope.
func (f *fixture) imported(body *services.TransactionBody) {
	f.t.Helper()
	f.eventually("the import", func() bool { return f.status("transactions/"+mirrorID(body)) == http.StatusOK })
}

// request is a POST if it has a body.
func (f *fixture) request(path, body string) (int, []byte) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request := must(http.NewRequestWithContext(f.t.Context(), method, f.MirrorURL()+path, bytes.NewBufferString(body)))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	equal(f.t, path, err, nil)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

func (f *fixture) status(path string) int {
	status, _ := f.request("/api/v1/"+path, "")
	return status
}

func get[T any](f *fixture, path string) (reply T) {
	f.t.Helper()
	status, body := f.request("/api/v1/"+path, "")
	equal(f.t, path+" "+string(body), status, http.StatusOK)
	equal(f.t, path, json.Unmarshal(body, &reply), nil)
	return reply
}
