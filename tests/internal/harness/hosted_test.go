package harness

import (
	"bytes"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

// inProcess reaches the model through a provider, with no socket.
func inProcess(t *testing.T, model *Model, plan Plan) (*Chain, *Hosted) {
	provider := NewHosted(model, 1, plan)
	client := Must(rpc.DialOptions(t.Context(), "http://127.0.0.1", rpc.WithHTTPClient(&http.Client{Transport: provider})))(t)
	return &Chain{Client: ethclient.NewClient(client), t: t, ID: model.ID}, provider
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func expectRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %q", err, words)
	}
}

// postCalls returns the status, how many of that many calls were answered, and the body.
func postCalls(t *testing.T, provider *Hosted, count int) (status, results int, body string) {
	calls := encode(slices.Repeat([]Call{NewCall("eth_chainId")}, count))
	response, err := provider.RoundTrip(Must(http.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(calls)))(t))
	Check(t, err)
	defer func() { _ = response.Body.Close() }()
	body = string(Must(io.ReadAll(response.Body))(t))
	return response.StatusCode, strings.Count(body, `"result"`), body
}

func TestARateLimitCountsEachEntryAndRefills(t *testing.T) {
	for _, denial := range RateDenials {
		for _, fixed := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				provider := NewHosted(NewModel(ModelConfig{ID: 7}), 1, Plan{Rate: 10, FixedWindow: fixed, OverRate: denial})
				postCalls(t, provider, 7)
				status, results, body := postCalls(t, provider, 7)
				expect(t, denial.Name+": the status", status, max(denial.Status, http.StatusOK))
				expect(t, denial.Name+": whether the words show", strings.Contains(body, denial.Words), true)
				expect(t, denial.Name+": whether a part was served", results == 3, denial.Shape == ErrorEach)
				expect(t, "the refused calls", len(provider.Bill().Refused()), 7-results)
				time.Sleep(800 * time.Millisecond)
				_, results, _ = postCalls(t, provider, 7)
				expect(t, "whether it refills within the second", results == 7, !fixed)
				time.Sleep(time.Second)
				_, results, _ = postCalls(t, provider, 10)
				expect(t, "the results a second later", results, 10)
			})
		}
	}
}

func TestABatchLimitRefusesAllOfALargerBatch(t *testing.T) {
	for _, denial := range BatchDenials {
		provider := NewHosted(NewModel(ModelConfig{ID: 7}), 1, Plan{Batch: 3, OverBatch: denial})
		for size, want := range map[int]int{3: 3, 4: 0} {
			_, results, _ := postCalls(t, provider, size)
			expect(t, fmt.Sprintf("%s: the results of %d", denial.Name, size), results, want)
		}
	}
}

func TestALaggingNodeHasNeitherNewBlocksNorOldState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model, to := NewModel(ModelConfig{ID: 7, BlockTime: 2 * time.Second, Age: 20}), NewAddress()
		plan := Distant()
		plan.LagShare, plan.LagBlocks, plan.States = 1, 2, 8
		chain, provider := inProcess(t, model, plan)
		tx := chain.Send(devnet.Key(0), 0, to, 5)
		time.Sleep(2 * time.Second)
		chain.Expect(devnet.Address(0), 0, to, 0)
		expect(t, "the head", Must(chain.HeaderByNumber(t.Context(), nil))(t).Number.Uint64(), 19)
		_, err := chain.TransactionReceipt(t.Context(), tx.Hash())
		expectRefusal(t, err, "not found")
		_, err = chain.NonceAt(t.Context(), to, big.NewInt(11))
		expectRefusal(t, err, "missing trie node")
		provider.Change(func(p *Plan) { p.LagRefusal = UnknownBlock })
		_, err = chain.HeaderByNumber(t.Context(), big.NewInt(21))
		expectRefusal(t, err, "Unknown block")

		provider.Change(func(p *Plan) { p.LagShare, p.Busy = 0, 30 })
		chain.Expect(devnet.Address(0), 1, to, 5)
		block := Must(chain.TransactionReceipt(t.Context(), tx.Hash()))(t).BlockHash
		expect(t, "the receipts", len(Must(chain.BlockReceipts(t.Context(), rpc.BlockNumberOrHashWithHash(block, false)))(t)), 31)
	})
}

func TestTheModelFollowsGethsPool(t *testing.T) {
	model, key, to := NewModel(ModelConfig{ID: 7, Rules: Rules{BaseFee: params.GWei, FinalityLag: 1}}), devnet.Key(0), NewAddress()
	chain, _ := inProcess(t, model, Plan{})
	send := func(nonce uint64, wei, price int64) error {
		return chain.SendTransaction(t.Context(), chain.Transfer(key, nonce, to, big.NewInt(wei), price))
	}
	for nonce := range uint64(70) {
		Check(t, send(nonce+1, 1, 20))
	}
	expect(t, "the gapped transactions", model.Pooled(Address(key)), mostGapped)
	expectRefusal(t, send(1, 1, 20), "already known")
	expectRefusal(t, send(1, 100, 21), "replacement transaction underpriced")
	Check(t, send(1, 100, 22))
	Check(t, send(0, 1, 20))
	model.Mine(1)
	chain.Expect(Address(key), 65, to, 164)
	expectRefusal(t, send(0, 2, 30), "nonce too low")

	expect(t, "the depth of a reorg", model.Reorg(5, false), 1)
	chain.Expect(Address(key), 0, to, 0)
	model.Mine(2)
	expect(t, "the mined transactions", len(model.Mined()), 65)
	model.Change(func(r *Rules) { r.Sequencer = true })
	expectRefusal(t, send(66, 1, 20), "nonce too high")
}

func TestASocketAnnouncesARealNodesHeads(t *testing.T) {
	node := Geth(t, Manual)
	provider := Host(t, node, Plan{})
	socket, heads := Dial(t, provider.SocketURL), make(chan *types.Header, 1)
	defer Must(socket.SubscribeNewHead(t.Context(), heads))(t).Unsubscribe()
	mined := node.Geth.Mine()
	Eventually(t, "a head is announced", func() bool { return len(heads) > 0 })
	expect(t, "the head", (<-heads).Hash(), mined)
	expect(t, "the notifications", provider.Calls(Notification), 1)
}
