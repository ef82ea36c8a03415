package e2e

import (
	"bufio"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func batchOf(calls int, body string) string {
	return "[" + strings.Repeat(body+",", calls-1) + body + "]"
}

func TestAForwardedAddressIsBelievedOnlyFromAProxy(t *testing.T) {
	t.Parallel()
	const limited = "rate limit exceeded"
	chain, batch := h.Geth(t, h.Manual), batchOf(500, rpcBody("eth_chainId", ""))
	for proxies, believed := range map[string]bool{`["10.0.0.0/8"]`: false, `["127.0.0.1", "10.0.0.0/8"]`: true} {
		d := h.Configure(t, h.On(chain))
		d.RPCSettings = "rate_limit = 1\nrate_burst = 600\ntrusted_proxies = " + proxies
		d.Start()
		isLimited := func(headers ...string) bool { return strings.Contains(post(t, d.URL(), batch, headers...), limited) }
		expectEqual(t, "a first batch", isLimited("X-Forwarded-For", "192.0.2.1"), false)
		expectEqual(t, "behind text of its own and another proxy", isLimited("X-Forwarded-For", "192.0.2.9, 192.0.2.1, 10.0.0.1"), true)
		expectEqual(t, "another client", isLimited("X-Forwarded-For", "2001:db8::1"), !believed)
		expectEqual(t, "its neighbour in the /64", isLimited("X-Forwarded-For", "[2001:db8::2]:80"), true)
		expectEqual(t, "a wrong token", isLimited("X-Forwarded-For", "192.0.2.1", "Authorization", "Bearer guess"), true)
		expectEqual(t, "a caller", isLimited("X-Forwarded-For", "192.0.2.1", "Authorization", "Bearer "+h.Token), false)
	}
}

func TestTheDefaultsTakeABurstOfAThousand(t *testing.T) {
	t.Parallel()
	const burst = 1000
	chain, to := h.Anvil(t, "--no-mining"), h.NewAddress()
	d := h.Configure(t, h.On(chain)).With(poolOn).Start()
	var calls []string
	for nonce := range uint64(burst) {
		calls = append(calls, rpcBody("eth_sendRawTransaction", fmt.Sprintf(`"0x%x"`, h.Must(chain.Transfer(walletKey, nonce, to, big.NewInt(1), 10).MarshalBinary())(t))))
	}
	expectEqual(t, "hashes", strings.Count(post(t, d.URL(), "["+strings.Join(calls, ",")+"]"), `"result"`), burst)
	chain.MineUntil("all are mined", func() bool { return chain.Nonce(wallet) == burst })
}

func TestThePoolHasLimitsInAll(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Configure(t, h.On(chain)).With(poolOn + "\nmax_total = 5\nmax_wallets = 2").Start()
	gate := h.Dial(t, d.URL())
	try := func(account int, nonce uint64, price int64) error {
		return gate.SendTransaction(patient(t), chain.Transfer(devnet.Key(account), nonce, to, big.NewInt(1), price))
	}
	h.Check(t, try(1, 0, 10))
	h.Check(t, try(2, 0, 10))
	expectError(t, try(3, 0, 10), "limit of 2 wallets")
	var taken atomic.Int64
	var sends sync.WaitGroup
	for nonce := range uint64(20) {
		sends.Go(func() {
			if err := try(1, nonce+1, 10); err == nil {
				taken.Add(1)
			} else if !strings.Contains(err.Error(), "limit of 5 transactions") {
				t.Error(err)
			}
		})
	}
	sends.Wait()
	expectEqual(t, "sends taken", taken.Load(), 3)
	h.Check(t, try(2, 0, 10))
	h.Check(t, try(2, 0, 20))
	submit(t, d.Sender(), payment("pay", to, 1))
	mineUntil(t, chain, d.Sender(), "pay", client.StateSucceeded)
	h.Eventually(t, "there is room again", func() bool { return try(2, 1, 10) == nil })
}

func TestWalletsFailuresStopAtThePayersBudget(t *testing.T) {
	// A send may cost 1.9 million tinybar, and one that reverts does cost 83,333.
	const budget, perWallet = 2_600_000, 2_400_000
	for _, pool := range []string{poolOn, ""} {
		t.Run(fmt.Sprint("pool=", pool != ""), func(t *testing.T) {
			o := prepareHedera(t, quick, fmt.Sprintf(`payer_budget_per_wallet = "%dtinybar"`, perWallet))
			o.d.Env = append(o.d.Env, fmt.Sprint("HBAR_RATE_LIMIT_TINYBAR=", budget), "HBAR_RATE_LIMIT_DURATION=3600000")
			o.start(pool + "\n[storage]\nshards = 1")
			for nonce := range uint64(5) {
				o.send(nonce)
			}
			o.Await(wallet, 5, o.to, 5)
			before := o.PayerBalance()
			// A call that reverts uses its nonce, and costs the payer all the same.
			contract := deploy(t, o.d.Sender(), "refuser", refuser)
			failUntilRefused := func(account int) (err error) {
				for nonce := uint64(0); err == nil; nonce++ {
					h.Eventually(t, "the last one has run", func() bool { return o.Nonce(devnet.Address(account)) == nonce })
					h.Eventually(t, "the last one is settled", func() bool { return pool == "" || poolCounts(t, o.gate) == `{"pending":"0x0","queued":"0x0"}` })
					err = o.try(o.signed(devnet.Key(account), nonce, 0, func(tx *types.DynamicFeeTx) { tx.To = &contract }))
				}
				return err
			}
			expectError(t, failUntilRefused(5), "payer_budget_per_wallet, 0.024 hbar per 1h0m0s")
			expectError(t, failUntilRefused(6), "share of payer_budget, 0.026 hbar")
			if spent := before - o.PayerBalance(); spent <= 0 || spent > budget {
				t.Fatalf("the payer lost %d tinybar", spent)
			}
			o.d.Crash()
			expectError(t, failUntilRefused(7), "share of payer_budget")
			expectEqual(t, "sends after a restart", o.Nonce(devnet.Address(7)), 0)
			o.FailNext(int32(services.ResponseCodeEnum_WRONG_NONCE))
			submit(t, o.d.Sender(), o.pay("outside the budget"))
			o.Await(h.Sender, 2, o.to, 6)
		})
	}
}

func TestInputPastALimitIsRefusedByName(t *testing.T) {
	t.Parallel()
	d := h.Start(t, h.On(h.Geth(t, h.Manual)))
	deep := strings.Repeat("[", 65) + strings.Repeat("]", 65)
	expectWords(t, post(t, d.URL(), rpcBody("eth_call", deep)), "deeper than the limit of 64")
	expectWords(t, post(t, d.URL(), rpcBody("eth_call", strings.Repeat("0,", 100_000)+"0")), "more values than the limit of 100000")
	expectWords(t, post(t, d.URL(), rpcBody("web3_sha3", `"\"`+deep+`"`)), `"code":-32602`)
	refusal := rawRequest(t, connect(t, d, h.Caller, h.Token), subject("submit"), h.Token, `{"id": "a", "metadata": `+deep+"}")
	expectCode(t, &refusal, client.InvalidRequest, "deeper than the limit of 64")

	dial := func() net.Conn {
		conn := h.Must(new(net.Dialer).DialContext(t.Context(), "tcp", d.RPC))(t)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	answer := func(conn net.Conn) string {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		h.Check(t, err)
		defer func() { _ = response.Body.Close() }()
		return string(h.Must(io.ReadAll(response.Body))(t))
	}
	unsent := dial()
	h.Must(fmt.Fprint(unsent, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 52428800\r\n\r\n"))(t)
	expectWords(t, answer(unsent), "larger than the limit of 5 MiB")
	for range 2500 {
		dial()
	}
	expectWords(t, answer(dial()), "this address is at its limit of 2500 connections")
}
