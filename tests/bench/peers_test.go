package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

type contender struct {
	name string
	run  func(b *testing.B, chain *h.Chain, senders int) result
}

// freshAnvil makes each block final at once, so that default settings wait for no more than viem does.
func freshAnvil(b *testing.B) *h.Chain {
	return h.Anvil(b, "--gas-limit", "1000000000", "--slots-in-an-epoch", "0")
}

func runDispatcher(b *testing.B, chain *h.Chain, senders int) result {
	return measure(b, chain, startSingle(b, chain, nil, senders))
}

func runLibrary(name string) contender {
	return contender{name, func(b *testing.B, chain *h.Chain, senders int) result {
		to, keys := h.NewAddress(), testKeys(senders)
		cmd := exec.CommandContext(b.Context(), "node", "peer.mjs", name, chain.URL, fmt.Sprint(chain.ID), to.Hex(), fmt.Sprint(*transfers))
		for _, key := range keys {
			cmd.Args = append(cmd.Args, h.KeyText(key))
		}
		cmd.Dir = h.Clients(b)
		var took struct{ Seconds, CPUSeconds, PeakMB float64 }
		if peer := h.Spawn(b, cmd); peer.Wait() != 0 || json.Unmarshal([]byte(peer.Output()), &took) != nil {
			b.Fatalf("%s failed", name)
		}
		checkLanded(b, chain, keys, to, *transfers)
		return result{float64(*transfers) / took.Seconds, 1000 * took.CPUSeconds / float64(*transfers), took.PeakMB}
	}}
}

// runPresigned is the ceiling: it signs beforehand, sends batches of 100, and takes a hash in a block as confirmed, with no receipt.
func runPresigned(b *testing.B, chain *h.Chain, senders int) result {
	to, keys, node := h.NewAddress(), testKeys(senders), chain.Client.Client()
	calls, waiting := make([]rpc.BatchElem, *transfers), map[common.Hash]bool{}
	for i := range calls {
		tx := chain.Transfer(keys[i%senders], uint64(i/senders), to, big.NewInt(1), 10)
		calls[i] = rpc.BatchElem{Method: "eth_sendRawTransaction", Args: []any{hexutil.Bytes(h.Must(tx.MarshalBinary())(b))}, Result: new(common.Hash)}
		waiting[tx.Hash()] = true
	}
	number, start := awaitBlock(b, chain), time.Now()
	sent := make(chan error, 1)
	go func() {
		var err error
		for batch := range slices.Chunk(calls, 100) {
			err = errors.Join(err, node.BatchCallContext(b.Context(), batch))
		}
		sent <- err
	}()
	for len(waiting) > 0 && time.Since(start) < runTimeout {
		var block *struct{ Transactions []common.Hash }
		h.Check(b, node.CallContext(b.Context(), &block, "eth_getBlockByNumber", hexutil.Uint64(number+1), false))
		if block == nil {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		for _, hash := range block.Transactions {
			delete(waiting, hash)
		}
		number++
	}
	elapsed := time.Since(start)
	h.Check(b, <-sent)
	checkLanded(b, chain, keys, to, *transfers)
	return result{perSecond: float64(*transfers) / elapsed.Seconds()}
}

// BenchmarkPeers adds ethers and the ceiling to the headline's contenders.
func BenchmarkPeers(b *testing.B) {
	comparePeers(b, runLibrary("viem"), runLibrary("ethers"), contender{"pre-signed", runPresigned})
}

// comparePeers gives each run a fresh node. The contenders take turns, so that a slow spell of the machine falls on all.
func comparePeers(b *testing.B, others ...contender) {
	contenders := append([]contender{{"dispatcher", runDispatcher}}, others...)
	var table strings.Builder
	const row = "%-6s %-8v %-11s %-22s %-12s %-18s %-12s %s\n"
	fmt.Fprintf(&table, "\n%d transfers a run, median of %d runs (range)\n"+row, *transfers, *runs,
		"node", "senders", "", "confirmed/s", "ours/theirs", "CPU ms each", "ours/theirs", "peak MB")
	for _, node := range []struct {
		name  string
		start func(*testing.B) *h.Chain
	}{{"anvil", freshAnvil}, {"geth", finalizingGeth}} {
		for _, senders := range []int{1, 20} {
			results := map[string][]result{}
			for run := range *runs {
				for _, c := range contenders {
					b.Run(fmt.Sprintf("%s/%s/senders=%d/run=%d", node.name, c.name, senders, run+1), func(b *testing.B) {
						results[c.name] = append(results[c.name], c.run(b, node.start(b), senders).report(b))
					})
				}
			}
			for _, c := range contenders {
				if ours, theirs := results["dispatcher"], results[c.name]; len(theirs) > 0 {
					fmt.Fprintf(&table, row, node.name, senders, c.name, summary(theirs, 0, rate), ratio(ours, theirs, rate),
						summary(theirs, 2, cpu), ratio(ours, theirs, cpu), summary(theirs, 0, peak))
				}
			}
		}
	}
	fmt.Println(table.String())
}

func ratio(ours, theirs []result, figure func(result) float64) string {
	if len(ours) == 0 || median(theirs, figure) == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f", median(ours, figure)/median(theirs, figure))
}

// BenchmarkUpstreamCalls is a run of its own, since the proxy that counts takes time.
func BenchmarkUpstreamCalls(b *testing.B) {
	for _, senders := range []int{1, 20} {
		b.Run(fmt.Sprint("senders=", senders), func(b *testing.B) {
			chain := freshAnvil(b)
			proxy := h.NewProxy(b, chain)
			d := h.Configure(b, h.OnDefaults(chain.ID, proxy.URL))
			d.Keys = testKeys(senders)
			measure(b, chain, d.Start())
			b.ReportMetric(float64(proxy.Calls("method"))/float64(*transfers), "calls/op")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkAnvilReceipts is what the node alone takes to serve a block's receipts, which bounds any client that reads them.
func BenchmarkAnvilReceipts(b *testing.B) {
	for _, size := range []int{1000, 2000, 4000} {
		b.Run(fmt.Sprint("block=", size), func(b *testing.B) {
			chain, key := freshAnvil(b), testKeys(1)[0]
			node := chain.Client.Client()
			h.Check(b, node.Call(nil, "evm_setIntervalMining", 0))
			for nonce := range uint64(size) {
				h.Check(b, chain.SendTransaction(b.Context(), chain.Transfer(key, nonce, h.NewAddress(), big.NewInt(1), 10)))
			}
			h.Check(b, node.Call(nil, "evm_mine"))
			var receipts []struct{}
			start := time.Now()
			h.Check(b, node.Call(&receipts, "eth_getBlockReceipts", "latest"))
			if b.ReportMetric(time.Since(start).Seconds(), "s"); len(receipts) != size {
				b.Fatalf("the block has %d receipts", len(receipts))
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
