package bench

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/gorilla/websocket"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var wallets = flag.Int("wallets", 100_000, "wallets in the flood")

// capMemory makes the process die if it maps more than 1 GB of data.
func capMemory(b *testing.B, d *h.Dispatcher) {
	h.Check(b, unix.Prlimit(d.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: 1e9, Max: 1e9}, nil))
}

func rpcCall(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":[%s]}`, method, params)
}

// postRaw reads the answer while it still writes, so that an early refusal is seen early.
func postRaw(b *testing.B, d *h.Dispatcher, headers, body string) func() string {
	return func() string {
		conn := h.Must(new(net.Dialer).DialContext(b.Context(), "tcp", d.RPC))(b)
		defer func() { _ = conn.Close() }()
		go func() {
			_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("POST / HTTP/1.1\r\nHost: x\r\n"+headers+"\r\n\r\n"), strings.NewReader(body)))
		}()
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		h.Check(b, err)
		defer func() { _ = response.Body.Close() }()
		text, _ := io.ReadAll(response.Body) // the server may close before all is written
		return string(text)
	}
}

// BenchmarkLimits times the refusal of ten times each limit on one request's size. The target is 100 ms.
func BenchmarkLimits(b *testing.B) {
	chain := h.Geth(b, h.Manual)
	proxy := h.NewProxy(b, chain)
	proxy.Inflate("eth_getLogs", 160<<20)
	d := h.Start(b, h.On(chain).Through(proxy))
	capMemory(b, d)
	conn := h.Must(nats.Connect(d.NATS, nats.UserInfo(h.Caller, h.Token)))(b)
	defer conn.Close()
	post := func(body string) func() string {
		return postRaw(b, d, fmt.Sprintf("Authorization: Bearer %s\r\nContent-Length: %d", h.Token, len(body)), body)
	}
	submit := func(body string) func() string {
		msg := &nats.Msg{Subject: fmt.Sprintf("dispatcher.v1.1337.%s.submit", h.Sender), Data: []byte(body), Header: nats.Header{"Authorization": {"Bearer " + h.Token}}}
		return func() string { return string(h.Must(conn.RequestMsg(msg, h.Patience))(b).Data) }
	}
	large, deep, logs := strings.Repeat(" ", 50<<20), strings.Repeat("[", 640)+strings.Repeat("]", 640), rpcCall("eth_getLogs", "{}")
	callData, addressed := strings.Repeat("00", 1_305_600), fmt.Sprintf(`{"id":"a","to":"%s",`, h.Sender)
	for _, limit := range []struct {
		name, words string
		refuse      func() string
	}{
		{"body", "limit of 5 MiB", post(large)},
		{"chunked-body", "limit of 5 MiB", postRaw(b, d, "Transfer-Encoding: chunked", fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(large), large))},
		{"headers", "Header Fields Too Large", postRaw(b, d, "X: "+strings.Repeat("x", 320<<10), "")},
		{"batch", "limit of 1000", post("[" + strings.Repeat(rpcCall("eth_chainId", "")+",", 10_000) + "0]")},
		{"depth", "limit of 64", post(rpcCall("eth_call", deep))},
		{"values", "limit of 100000", post(rpcCall("eth_call", strings.Repeat("0,", 1e6)+"0"))},
		{"raw-transaction", "limit of 2200 KiB", post(rpcCall("eth_sendRawTransaction", `"0x`+callData+`"`))},
		{"call-data", "limit of 2200 KiB", post(rpcCall("eth_sendTransaction", fmt.Sprintf(`%s"from":"%s","data":"0x%s"}`, addressed, h.Sender, callData)))},
		{"upstream-reply", "limit of 16 MiB", postRaw(b, d, fmt.Sprint("Content-Length: ", len(logs)), logs)},
		{"nats-body", "limit 524288", submit(large[:5<<20])},
		{"nats-depth", "limit of 64", submit(addressed + `"metadata":` + deep + "}")},
		{"metadata", "limit 1024", submit(addressed + `"metadata":"` + callData[:10<<10] + `"}`)},
		{"id", "1 to 128", submit(`{"id":"` + callData[:1280] + `"}`)},
	} {
		b.Run(limit.name, func(b *testing.B) {
			var times []time.Duration
			for range 9 {
				start := time.Now()
				answer := limit.refuse()
				if times = append(times, time.Since(start)); !strings.Contains(answer, limit.words) {
					b.Fatalf("%q is missing from %.300s", limit.words, answer)
				}
			}
			reportTimes(b, times)
		})
	}
	if taken := h.Must(d.Sender().Status(b.Context()))(b).NextNonce; taken != 0 {
		b.Fatalf("%d nonces were taken", taken)
	}
}

// overfill makes ten times a limit of attempts, one after another, and times those that are refused with the words.
func overfill(b *testing.B, d *h.Dispatcher, limit int, words string, attempt func(i int) string) {
	var times []time.Duration
	for i := range 10 * limit {
		start := time.Now()
		if strings.Contains(attempt(i), words) {
			times = append(times, time.Since(start))
		}
	}
	if len(times) < 9*limit {
		b.Fatalf("%d of %d were refused with %q", len(times), 10*limit, words)
	}
	reportTimes(b, times)
	_, peakMB := usage(b, d)
	b.ReportMetric(peakMB, "peak-MB")
}

// BenchmarkCounts is BenchmarkLimits for the limits on how many things there are at once.
func BenchmarkCounts(b *testing.B) {
	const backlog, waiting, connections = 1000, 10_000, 2500
	d := h.Start(b, h.On(h.Geth(b, h.Manual), fmt.Sprint("max_backlog = ", backlog)))
	capMemory(b, d)
	sender := d.Sender()
	b.Run("backlog", func(b *testing.B) {
		overfill(b, d, backlog, "limit of 1000", func(i int) string {
			_, err := sender.Submit(b.Context(), transfer(i, recipient))
			return fmt.Sprint(err)
		})
	})
	b.Run("subscriptions", func(b *testing.B) {
		socket, response, err := websocket.DefaultDialer.Dial("ws://"+d.RPC, nil)
		h.Check(b, err)
		defer func() { _, _ = response.Body.Close(), socket.Close() }()
		overfill(b, d, 100, "limit of 100 subscriptions", func(int) string {
			h.Check(b, socket.WriteMessage(websocket.TextMessage, []byte(rpcCall("eth_subscribe", `"newHeads"`))))
			_, reply, err := socket.ReadMessage()
			return fmt.Sprint(string(reply), err)
		})
	})
	b.Run("waiting-requests", func(b *testing.B) {
		conn := h.Must(nats.Connect(d.NATS, nats.UserInfo(h.Caller, h.Token)))(b)
		defer conn.Close()
		msg := &nats.Msg{
			Subject: fmt.Sprintf("dispatcher.v1.1337.%s.get", h.Sender), Header: nats.Header{"Authorization": {"Bearer " + h.Token}},
			Data: []byte(`{"id":"0","wait":"final","wait_timeout":"10m"}`),
		}
		overfill(b, d, waiting, "limit of 10000 requests", func(i int) string {
			if i >= waiting {
				return string(h.Must(conn.RequestMsg(msg, h.Patience))(b).Data)
			}
			return fmt.Sprint(conn.PublishMsg(msg))
		})
	})
	b.Run("connections", func(b *testing.B) {
		overfill(b, d, connections, "limit of 2500 connections", func(i int) string {
			conn := h.Must(new(net.Dialer).DialContext(b.Context(), "tcp", d.RPC))(b)
			if i < connections {
				b.Cleanup(func() { _ = conn.Close() })
				h.Must(fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: x\r\n\r\n"))(b) // an idle one is kept longer than a silent one
				return ""
			}
			defer func() { _ = conn.Close() }()
			answer := make([]byte, 500)
			return string(answer[:h.Must(conn.Read(answer))(b)])
		})
	})
}

// flood sends each body from an address of its own, and counts the answers by their words.
func flood(ctx context.Context, url string, bodies []string) (map[string]int, error) {
	const clients = 1000
	web, particulars := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}, regexp.MustCompile(`0x\w+|\d+`)
	defer web.CloseIdleConnections()
	var mu sync.Mutex
	answers := map[string]int{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(clients)
	for i, body := range bodies {
		group.Go(func() error {
			request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body)) // the URL is sound
			request.Header.Set("X-Forwarded-For", fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255))
			response, err := web.Do(request)
			if err != nil {
				return err
			}
			defer func() { _ = response.Body.Close() }()
			var reply struct{ Error struct{ Message string } }
			err = json.NewDecoder(response.Body).Decode(&reply)
			mu.Lock()
			defer mu.Unlock()
			answers[cmp.Or(particulars.ReplaceAllString(reply.Error.Message, "N"), "accepted")]++
			return err
		})
	}
	return answers, group.Wait()
}

// failingCalls funds a wallet for each. They call a contract that reverts, which costs the payer.
func failingCalls(b *testing.B, network h.Network, contract common.Address, count int) (bodies []string) {
	scheme := types.LatestSignerForChainID(big.NewInt(hedera.ChainID))
	for range count {
		key := h.Must(crypto.GenerateKey())(b)
		network.SetBalance(h.Address(key), 1e8)
		tx := types.MustSignNewTx(key, scheme, &types.LegacyTx{To: &contract, Gas: 30_000, GasPrice: h.Tinybar(71)})
		bodies = append(bodies, rpcCall("eth_sendRawTransaction", fmt.Sprintf(`"0x%x"`, h.Must(tx.MarshalBinary())(b))))
	}
	return bodies
}

// keepBusy keeps a backlog for the sender, and counts the operations that have succeeded. Its finish lets the backlog drain.
func keepBusy(b *testing.B, sender client.Sender) (done *atomic.Int64, finish func()) {
	var workers errgroup.Group
	var next atomic.Int64
	var finishing atomic.Bool
	done = new(atomic.Int64)
	for range 200 {
		workers.Go(func() error {
			for ; !finishing.Load(); done.Add(1) {
				request := transfer(int(next.Add(1)), recipient)
				request.Value, request.Wait, request.WaitTimeout = client.NewWei(h.Tinybar(1)), client.WaitFinal, client.Duration(5*time.Minute)
				if operation, err := sender.Submit(b.Context(), request); operation.State != client.StateSucceeded {
					return cmp.Or(err, fmt.Errorf("%s is %s", request.ID, operation.State))
				}
			}
			return nil
		})
	}
	return done, func() {
		finishing.Store(true)
		h.Check(b, workers.Wait())
	}
}

// BenchmarkFlood has many wallets spend the payer's budget, beside a configured sender that would use all of the one node's throttle.
func BenchmarkFlood(b *testing.B) {
	const budget, calm = 30_000_000, 30 * time.Second
	network := h.Hedera(b, hedera.Config{Finality: time.Second, MirrorLag: time.Second, Throttle: 12, Burst: 12})
	network.SetBalance(recipient, 0)
	d := h.Configure(b, network.Setup(fmt.Sprintf(`payer_budget = "%dtinybar"`, budget), "mirror_requests_per_second = 1000")).With("[pool]\nenabled = true\n[storage]\nshards = 4")
	d.RPCSettings, d.AdminSettings = `trusted_proxies = ["127.0.0.1"]`, "pprof = true"
	capMemory(b, d.Start())
	reverting := client.SubmitRequest{ID: "deploy", Data: hexutil.MustDecode("0x6460006000fd6000526005601bf3"), Wait: client.WaitFinal}
	bodies := failingCalls(b, network, common.Address(*h.Must(d.Sender().Submit(b.Context(), reverting))(b).Receipt.ContractAddress), *wallets)
	latecomers := failingCalls(b, network, recipient, 100)
	done, finish := keepBusy(b, d.Sender())
	h.Eventually(b, "the sender is under way", func() bool { return done.Load() > 50 })
	rateWhile := func(work func()) float64 {
		start, before := time.Now(), done.Load()
		work()
		return float64(done.Load()-before) / time.Since(start).Seconds()
	}
	series := func() int {
		_, body := d.Get("/metrics")
		return strings.Count(body, "\ndispatcher_")
	}
	usual := rateWhile(func() { time.Sleep(calm) })
	seriesBefore, fundsBefore := series(), network.PayerBalance()
	flooded := rateWhile(func() {
		start := time.Now()
		answers := h.Must(flood(b.Context(), d.URL(), bodies))(b)
		for answer, count := range answers {
			b.Log(count, answer)
		}
		b.ReportMetric(time.Since(start).Seconds(), "flood-s")
		for funds := int64(0); funds != network.PayerBalance(); time.Sleep(10 * time.Second) {
			funds = network.PayerBalance()
		}
	})
	last := h.Must(flood(b.Context(), d.URL(), latecomers))(b)
	spent := fundsBefore - network.PayerBalance()
	if added := series() - seriesBefore; spent > budget || added != 0 || len(last) != 1 || !strings.Contains(fmt.Sprint(last), "payer is at its limit") {
		b.Fatalf("the payer lost %d of %d, %d series were added, and further wallets got %v", spent, budget, added, last)
	}
	finish()
	network.Await(h.Address(d.Keys[0]), uint64(1+done.Load()), recipient, done.Load())
	_, peakMB := usage(b, d)
	b.ReportMetric(peakMB, "peak-MB")
	b.ReportMetric(float64(spent)/budget, "of-budget")
	b.ReportMetric(usual, "usual/s")
	b.ReportMetric(flooded, "flooded/s")
	b.ReportMetric(0, "ns/op")
}
