package e2e

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/mirror"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// noter is creation code for a contract that logs its call data as Noted(uint256).
var noter = program.New().ReturnViaCodeCopy(program.New().Push(0).Op(vm.CALLDATALOAD).Push(0).Op(vm.MSTORE).
	Push(crypto.Keccak256([]byte("Noted(uint256)"))).Push(32).Push(0).Op(vm.LOG1).Bytes()).Bytes()

func note(t *testing.T, sender client.Sender, contract common.Address, numbers ...byte) {
	t.Helper()
	for _, number := range numbers {
		submit(t, sender, client.SubmitRequest{ID: fmt.Sprint("note-", number), To: new(client.Address(contract)), Data: common.Hash{31: number}.Bytes(), Gas: 100_000})
	}
}

// noted lists the logs' numbers, with a minus for one that is taken back.
func noted(logs []types.Log) string {
	var numbers []string
	for _, log := range logs {
		numbers = append(numbers, fmt.Sprint(map[bool]string{true: "-"}[log.Removed], log.Data[31]))
	}
	return strings.Join(numbers, " ")
}

// collect polls the endpoints in turn until the filter has given that many changes.
func collect[T any](t *testing.T, id string, count int, endpoints ...*h.Chain) (all []T) {
	t.Helper()
	polls := 0
	h.Eventually(t, fmt.Sprintf("the filter has given %d changes", count), func() bool {
		polls++
		all = append(all, call[[]T](t, endpoints[polls%len(endpoints)], "eth_getFilterChanges", id)...)
		return len(all) >= count
	})
	return all
}

func TestLibrariesGetEachEventOnce(t *testing.T) {
	t.Parallel()
	for kind, setup := range map[string]func(*testing.T) h.ChainSetup{
		"evm":    func(t *testing.T) h.ChainSetup { return h.OnDefaults(devnet.EVMChainID, h.Geth(t, 3*fastBlocks).URL) },
		"hedera": func(t *testing.T) h.ChainSetup { return h.Hedera(t, quick).Setup() },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			d := h.Start(t, setup(t))
			sender, gate, contract := d.Sender(), h.Dial(t, d.URL()), crypto.CreateAddress(h.Sender, 0)
			submit(t, sender, client.SubmitRequest{ID: "deploy", Data: noter})
			note(t, sender, contract, 9)
			h.Eventually(t, "an earlier event is on the chain", func() bool {
				return len(h.Must(gate.FilterLogs(patient(t), ethereum.FilterQuery{}))(t)) == 1
			})
			var watchers []*h.Process
			watch := func(folder, program, script string) *h.Process {
				watchers = append(watchers, runIn(t, folder, program, script, d.URL(), contract.Hex()))
				return watchers[len(watchers)-1]
			}
			// A missing program skips its subtest, and leaves the other to run.
			var node, python *h.Process
			t.Run("node", func(sub *testing.T) { node = watch(h.Clients(sub), "node", "watch.mjs") })
			t.Run("python", func(sub *testing.T) {
				program, folder := h.Python(sub)
				python = watch(folder, program, "watch.py")
			})
			for _, p := range watchers {
				h.Eventually(t, "the script is watching", func() bool { return strings.Contains(p.Output(), "watching") || p.Exited() })
			}
			note(t, sender, contract, 1, 2, 3, 4, 5, 6, 0)
			const each = "1 2 3 4 5 6 0."
			if node != nil {
				expectExit(t, node, 0, "ethers: "+each, "ethers again: "+each, "viem: "+each, "viem from block 1: 9 "+each)
			}
			if python != nil {
				expectExit(t, python, 0, "new entries: "+each, "all entries: 9 "+each)
			}
		})
	}
}

func TestALongZeroAddressWorksInEveryFilter(t *testing.T) {
	o := prepareHedera(t, quick).start("")
	sender, socket := o.d.Sender(), dialSocket(t, o.d)
	contract := deploy(t, sender, "deploy", noter)
	reader := h.Must(mirror.New(mirror.Options{URL: o.MirrorURL()}))(t)
	defer reader.Close()
	longZero := h.Must(reader.Account(patient(t), contract.Hex()))(t).LongZero()

	pushed := make(chan types.Log, 10)
	h.Must(socket.SubscribeFilterLogs(t.Context(), ethereum.FilterQuery{Addresses: []common.Address{longZero}}, pushed))(t)
	id := call[string](t, socket, "eth_newFilter", map[string]any{"address": longZero, "fromBlock": "0x0"})
	other := call[string](t, socket, "eth_newFilter", map[string]any{"address": common.BigToAddress(new(big.Int).Add(longZero.Big(), oneWei))})
	note(t, sender, contract, 1, 2)
	found := map[string][]types.Log{
		"a subscription": {receive(t, pushed), receive(t, pushed)},
		"changes":        collect[types.Log](t, id, 2, o.gate),
		"filter logs":    call[[]types.Log](t, o.gate, "eth_getFilterLogs", id),
	}
	for name, addresses := range map[string][]common.Address{
		"one address": {longZero}, "both addresses": {longZero, contract}, "six addresses": {{1}, {2}, {3}, longZero, {4}, {5}},
	} {
		found[name] = h.Must(o.gate.FilterLogs(patient(t), ethereum.FilterQuery{Addresses: addresses}))(t)
	}
	for name, logs := range found {
		expectEqual(t, name, noted(logs), "1 2")
		header := h.Must(o.gate.HeaderByNumber(patient(t), new(big.Int).SetUint64(logs[1].BlockNumber)))(t)
		expectEqual(t, "the address and time of "+name, fmt.Sprint(logs[1].Address, logs[1].BlockTimestamp), fmt.Sprint(contract, header.Time))
	}
	expectEqual(t, "another number's changes", len(call[[]types.Log](t, o.gate, "eth_getFilterChanges", other)), 0)
}

// noting is a chain that mines only when told to, with a noter that the wallet calls.
type noting struct {
	*h.Chain
	t        *testing.T
	contract common.Address
}

func startNoting(t *testing.T) noting {
	n := noting{h.Geth(t, h.Manual), t, crypto.CreateAddress(wallet, 0)}
	n.mine(nil, noter)
	return n
}

func (n noting) mine(to *common.Address, data []byte) common.Hash {
	n.t.Helper()
	h.Check(n.t, n.SendTransaction(n.t.Context(), types.MustSignNewTx(walletKey, types.LatestSignerForChainID(big.NewInt(devnet.EVMChainID)),
		&types.LegacyTx{Nonce: n.Nonce(wallet), To: to, Data: data, Gas: 200_000, GasPrice: big.NewInt(10 * params.GWei)})))
	return n.Geth.Mine()
}

func (n noting) note(number byte) (block common.Hash) {
	return n.mine(&n.contract, common.Hash{31: number}.Bytes())
}

func answerInstead(method string, answer h.Answer) h.Tamper {
	return func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Method == method {
			return answer
		}
		return node(call)
	}
}

func TestFiltersFollowTheChainThroughAProvidersFaults(t *testing.T) {
	t.Parallel()
	chain := startNoting(t)
	proxy := h.NewProxy(t, chain.Chain)
	d := h.Start(t, h.OnDefaults(chain.ID, proxy.URL))
	gate := h.Dial(t, d.URL())
	byAddress := map[string]any{"address": chain.contract}
	ours := [2]string{call[string](t, gate, "eth_newFilter", byAddress), call[string](t, gate, "eth_newBlockFilter")}
	nodes := call[string](t, chain.Chain, "eth_newFilter", byAddress)
	expectChanges := func(want string, blocks ...common.Hash) {
		t.Helper()
		var logs []types.Log
		var hashes []common.Hash
		h.Eventually(t, "the filters have given "+want, func() bool {
			var moreLogs []types.Log
			var moreHashes []common.Hash
			batch := []rpc.BatchElem{
				{Method: "eth_getFilterChanges", Args: []any{ours[0]}, Result: &moreLogs}, {Method: "eth_getFilterChanges", Args: []any{ours[1]}, Result: &moreHashes},
			}
			h.Check(t, gate.Client.Client().BatchCallContext(patient(t), batch))
			logs, hashes = append(logs, moreLogs...), append(hashes, moreHashes...)
			return len(logs) >= len(strings.Fields(want)) && len(hashes) >= len(blocks)
		})
		expectEqual(t, "the logs", noted(logs), want)
		expectEqual(t, "the blocks", fmt.Sprint(hashes), fmt.Sprint(blocks))
		// The node has more: its Fork announces the new head's logs again.
		var own string
		h.Eventually(t, "the node's own filter has given the same logs", func() bool {
			own += string(h.Must(json.Marshal(call[[]types.Log](t, chain.Chain, "eth_getFilterChanges", nodes)))(t))
			return !slices.ContainsFunc(logs, func(log types.Log) bool { return !strings.Contains(own, string(h.Must(json.Marshal(log))(t))) })
		})
	}
	kept := chain.note(1)
	expectChanges("1 2 3", kept, chain.note(2), chain.note(3))

	h.Check(t, chain.Geth.Fork(kept))
	chain.AwaitPending(wallet, 4)
	expectChanges("-2 -3 2 3", chain.Geth.Mine(), chain.Geth.Mine(), chain.Geth.Mine())

	for number, answer := range []h.Answer{h.Result("[]"), h.Refusal("query returned more than 10000 results")} {
		proxy.SetTamper(answerInstead("eth_getLogs", answer))
		expectChanges(fmt.Sprint(4+number), chain.note(byte(4+number)))
	}

	proxy.SetTamper(answerInstead("eth_blockNumber", h.Refusal("the backend is away")))
	missed := chain.note(6)
	h.Eventually(t, "a poll tells of the outage", func() bool {
		reply := post(t, d.URL(), rpcBody("eth_getFilterChanges", `"`+ours[0]+`"`))
		return strings.Contains(reply, `"code":-32002`) && strings.Contains(reply, "keeps its place")
	})
	proxy.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		var span struct{ FromBlock, ToBlock hexutil.Uint64 }
		if call.Method == "eth_getLogs" && json.Unmarshal(call.Params[0], &span) == nil && span.ToBlock >= span.FromBlock+2 {
			return h.Refusal("this plan allows a range of 2 blocks")
		}
		return node(call)
	})
	expectChanges("6", missed)

	chain.Mine(5)
	resumed := call[string](t, gate, "eth_newFilter", map[string]any{"fromBlock": "earliest"})
	chain.note(7)
	expectEqual(t, "the logs since an earlier block", noted(collect[types.Log](t, resumed, 7, gate)), "1 2 3 4 5 6 7")

	expectUninstalled(t, resumed, gate, chain.Chain)
}

func expectUninstalled(t *testing.T, id string, gate, node *h.Chain) {
	expectEqual(t, "uninstalled", call[bool](t, gate, "eth_uninstallFilter", id), true)
	expectEqual(t, "uninstalled again", call[bool](t, gate, "eth_uninstallFilter", id), false)
	for _, body := range []string{rpcBody("eth_getFilterChanges", `"`+id+`"`), rpcBody("eth_getFilterChanges", `"0x1"`), rpcBody("eth_getFilterLogs", `"`+id+`"`)} {
		expectEqual(t, "the answer for an unknown filter", post(t, gate.URL, body), strings.TrimSpace(post(t, node.URL, body, "Content-Type", "application/json")))
	}
}

func TestFiltersAndEqualBytesThroughAnyMember(t *testing.T) {
	t.Parallel()
	chain := startNoting(t)
	cluster := h.ConfigureCluster(t, nil, false, h.OnDefaults(chain.ID, chain.URL)).Start()
	var gates, callers []*h.Chain
	for _, d := range cluster.Members {
		gates, callers = append(gates, h.Dial(t, d.URL())), append(callers, h.Dial(t, strings.Replace(d.URL(), "://", "://worker:"+h.Token+"@", 1)))
	}
	logs := call[string](t, gates[0], "eth_newFilter", map[string]any{"fromBlock": "0x0"})
	strangers, own := call[string](t, gates[0], "eth_newPendingTransactionFilter"), call[string](t, callers[1], "eth_newPendingTransactionFilter", true)
	for number := range byte(3) {
		chain.note(number)
		expectEqual(t, "a member's changes", noted(collect[types.Log](t, logs, 1, gates[number])), fmt.Sprint(number))
	}
	expectEqual(t, "the filter's logs", noted(call[[]types.Log](t, gates[2], "eth_getFilterLogs", logs)), "0 1 2")

	// Polls that race share the changes out.
	chain.note(3)
	racing := make(chan []types.Log)
	for _, gate := range gates {
		go func() {
			var changes []types.Log
			if err := gate.Client.Client().CallContext(patient(t), &changes, "eth_getFilterChanges", logs); err != nil {
				t.Error(err)
			}
			racing <- changes
		}()
	}
	raced := slices.Concat(<-racing, <-racing, <-racing)
	chain.note(4)
	expectEqual(t, "the changes of racing polls", noted(append(raced, collect[types.Log](t, logs, 2-len(raced), gates...)...)), "3 4")

	attempt := resultHash(t, post(t, cluster.Members[2].URL(), sendBody(h.NewAddress(), ""), asCaller...))
	expectEqual(t, "the attempt that its caller sees", collect[*types.Transaction](t, own, 1, callers...)[0].Hash(), attempt)
	expectWords(t, post(t, cluster.Members[0].URL(), rpcBody("eth_getFilterChanges", `"`+own+`"`)), "filter not found")
	tx := chain.Transfer(walletKey, pendingNonce(t, gates[0]), h.NewAddress(), oneWei, 10)
	expectAnswersToEqualBytes(t, tx, gates[1], gates[2])
	expectEqual(t, "what a stranger sees", fmt.Sprint(collect[common.Hash](t, strangers, 1, gates...)), fmt.Sprint([]common.Hash{tx.Hash()}))

	cluster.Members[0].Kill()
	h.Eventually(t, "a dead member's filter is gone", func() bool {
		return strings.Contains(post(t, cluster.Members[1].URL(), rpcBody("eth_getFilterChanges", `"`+logs+`"`)), "filter not found")
	})
}
