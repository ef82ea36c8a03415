package e2e

import (
	"bytes"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// losingFirstReply returns a URL for the dispatcher. It drops the connection of the first eth_sendTransaction
// once that is answered, and after it has run the function.
func losingFirstReply(t *testing.T, d *h.Dispatcher, answered func()) string {
	forward := httputil.NewSingleHostReverseProxy(h.Must(url.Parse("http://" + d.RPC))(t))
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	var lost atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the dispatcher refuses a part
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte("eth_sendTransaction")) && !lost.Swap(true) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			answered()
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func asCallerAt(plain string) string {
	return strings.Replace(plain, "//", "//"+h.Caller+":"+h.Token+"@", 1)
}

func payWithRetries(t *testing.T, library string, to common.Address, urls ...string) *h.Process {
	t.Helper()
	return runIn(t, h.Clients(t), "node", append([]string{"retry.mjs", library, h.Token, h.Sender.Hex(), to.Hex()}, urls...)...)
}

// expectPaidOnce checks that the program has found its payment, and that the sender has made no other.
func expectPaidOnce(t *testing.T, chain *h.Chain, d *h.Dispatcher, program *h.Process, nonce uint64, to common.Address, words ...string) {
	t.Helper()
	printed := expectExit(t, program, 0, words...)
	// A takeover can last long enough for a bump, to which only the dispatcher leads from the program's hash.
	hash := common.HexToHash(regexp.MustCompile(`paid by (\w+)`).FindStringSubmatch(printed)[1])
	tx, _, err := chain.TransactionByHash(t.Context(), h.Must(h.Dial(t, d.URL()).TransactionReceipt(t.Context(), hash))(t).TxHash)
	h.Check(t, err)
	expectEqual(t, "the nonce of the program's hash", tx.Nonce(), nonce)
	expectEqual(t, "the next nonce", awaitPendingNonce(t, h.Dial(t, d.URL()), h.Sender), nonce+1)
	chain.Expect(h.Sender, nonce+1, to, 5)
}

func TestM4ViemsFallbackPaysOnceWhenItsEntranceIsKilled(t *testing.T) {
	t.Parallel()
	h.Clients(t)
	chain := h.Geth(t, fastBlocks)
	provider := h.NewProxy(t, chain)
	c := h.ConfigureCluster(t, nil, false, h.OnDefaults(chain.ID, provider.URL)).Start()
	urlsBeside := func(entrance *h.Dispatcher) (urls []string) {
		for _, d := range c.Members {
			if d != entrance {
				urls = append(urls, d.URL())
			}
		}
		return urls
	}

	// The owner dies with its reply on the way, so its successor knows the payment only from the store.
	owner, other := ownerOf(t, c, c.Members[0].Sender())
	to := h.NewAddress()
	viem := payWithRetries(t, "viem", to, append([]string{losingFirstReply(t, owner, owner.Kill)}, urlsBeside(owner)...)...)
	expectPaidOnce(t, chain, other, viem, 0, to, "this repeats transaction 0x", "give the transaction an id")

	// Another member dies while the owner estimates its call, so both tries are being admitted at once.
	owner, other = ownerOf(t, c, c.Start().Members[0].Sender())
	var estimates atomic.Int64
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Method == "eth_estimateGas" {
			estimates.Add(1)
			<-gate
		}
		return node(call)
	})
	to = h.NewAddress()
	viem = payWithRetries(t, "viem", to, append([]string{other.URL()}, urlsBeside(other)...)...)
	h.Eventually(t, "the call is being estimated", func() bool { return estimates.Load() > 0 })
	other.Kill()
	h.Eventually(t, "its retry is being estimated", func() bool { return estimates.Load() > 1 })
	open()
	expectPaidOnce(t, chain, owner, viem, 1, to)
}

func TestOtherLibrariesPayOnceAfterALostReply(t *testing.T) {
	t.Parallel()
	project, _ := compile(t)
	chain := h.Geth(t, fastBlocks)
	d := h.Start(t, h.OnDefaults(chain.ID, chain.URL))
	lossy := func() string { return losingFirstReply(t, d, func() {}) }

	to := h.NewAddress()
	expectPaidOnce(t, chain, d, payWithRetries(t, "ethers", to, lossy()), 0, to, "this repeats transaction 0x")

	// cast does not retry. Once it is mined the same command finds the next nonce, so only one that names its nonce can be run again.
	to = h.NewAddress()
	cast := []string{"send", to.Hex(), "--value", "5", "--unlocked", "--from", h.Sender.Hex(), "--nonce", "1", "--rpc-url", asCallerAt(lossy())}
	expectExit(t, runIn(t, project, h.Foundry(t, "cast"), cast...), 1)
	h.Eventually(t, "cast's payment is mined", func() bool { return chain.Nonce(h.Sender) == 2 })
	expectExit(t, runIn(t, project, h.Foundry(t, "cast"), cast...), 1, "already known: transaction 0x")
	chain.Expect(h.Sender, 2, to, 5)

	forge := func(url string) *h.Process {
		return runIn(t, project, h.Foundry(t, "forge"), "script", "src/Counter.sol:Burst", "--broadcast", "--unlocked", "--sender", h.Sender.Hex(), "--rpc-url", asCallerAt(url))
	}
	expectExit(t, forge(d.URL()), 0, "ONCHAIN EXECUTION COMPLETE & SUCCESSFUL")
	expectEqual(t, "forge's nonce", chain.Nonce(h.Sender), 22)
	total := h.Must(chain.StorageAt(t.Context(), crypto.CreateAddress(h.Sender, 2), common.Hash{}, nil))(t)
	expectEqual(t, "the total", new(big.Int).SetBytes(total).Int64(), 190)

	// forge retries with the same nonce, and stops at the answer, as it does at a node.
	expectExit(t, forge(lossy()), 1, "already known: transaction 0x")
	if next := status(t, d.Sender()).NextNonce; next > 42 {
		t.Fatalf("two scripts of 20 transactions have led to the nonce %d", next)
	}
}

func TestLibrariesSpeedUpAStuckPayment(t *testing.T) {
	t.Parallel()
	clients, chain, to := h.Clients(t), h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.OnDefaults(chain.ID, chain.URL))
	program := runIn(t, clients, "node", "stuck.mjs", d.URL(), h.Token, h.Sender.Hex(), to.Hex())
	var bumps []string
	h.Eventually(t, "both are bumped", func() bool {
		bumps = regexp.MustCompile(`bumped to (\w+) (\w+)\n`).FindStringSubmatch(program.Output())
		return bumps != nil
	})
	cast := func(args ...string) string {
		args = append(args, "--value", "4", "--nonce", "2", "--async", "--unlocked", "--from", h.Sender.Hex(), "--rpc-url", asCallerAt(d.URL()))
		printed := expectExit(t, runIn(t, clients, h.Foundry(t, "cast"), append([]string{"send", to.Hex()}, args...)...), 0)
		return regexp.MustCompile(`0x\w{64}`).FindString(printed)
	}
	stuck, faster := cast(), cast("--gas-price", "50gwei")
	expectEqual(t, "whether cast got a new hash", faster != stuck, true)
	for _, hash := range append(bumps[1:], faster) {
		awaitPooled(t, chain, common.HexToHash(hash))
	}
	chain.MineUntil("both have their receipts", program.Exited)
	expectExit(t, program, 0)
	chain.Expect(h.Sender, 3, to, 7)
}
