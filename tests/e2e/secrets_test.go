package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/signer/core/apitypes"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// watched is a dispatcher whose every output goes to the scan.
type watched struct {
	*leakScan
	d    *h.Dispatcher
	conn *nats.Conn
}

func (s *leakScan) watch(d *h.Dispatcher) *watched {
	key := crypto.Keccak256([]byte("a key for the store"))
	s.markBytes("the encryption key", key)
	d.Env = append(d.Env, "DISPATCHER_LOG_LEVEL=debug", "STORE_KEY="+hex.EncodeToString(key))
	d.With("[storage]\nshards = 2\nencryption_key = \"env:STORE_KEY\"").With(poolOn)
	return &watched{leakScan: s, d: d}
}

func (w *watched) start() *watched {
	w.conn = connect(w.t, w.d.Start(), h.Caller, h.Token)
	return w
}

func (w *watched) check(code int, words ...string) {
	w.t.Helper()
	w.show("check", expectExit(w.t, w.d.Spawn("check"), code, words...))
}

func (w *watched) verb(from common.Address, verb, body string, args ...any) string {
	w.t.Helper()
	return w.ask(fmt.Sprintf("dispatcher.v1.%d.%s.%s", w.d.Chains[0].ID, from, verb), h.Token, fmt.Sprintf(body, args...))
}

// ask makes the request at both entrances, and returns the reply of NATS.
func (w *watched) ask(subject, token, body string) string {
	w.t.Helper()
	_, overNATS := ask(w.t, w.conn, subject, token, body)
	_, text := httpAsker(w.t, w.d)(subject, token, body)
	w.show("an HTTP reply", text)
	return w.show("a NATS reply", overNATS)
}

func (w *watched) rpc(body string, headers ...string) string {
	w.t.Helper()
	return w.show("a JSON-RPC reply", post(w.t, w.d.URL(), body, headers...))
}

func (w *watched) relay(tx *types.Transaction) string {
	w.t.Helper()
	w.markSigned(tx)
	return w.rpc(rpcBody("eth_sendRawTransaction", fmt.Sprintf(`"%#x"`, h.Must(tx.MarshalBinary())(w.t))))
}

// look reads all that shows an operation, and returns its sender's status.
func (w *watched) look(from common.Address, id string) string {
	w.t.Helper()
	for _, path := range []string{"/metrics", "/", "/page.js", "/api/status", fmt.Sprintf("/api/operation?chain=%d&sender=%s&id=%s", w.d.Chains[0].ID, from, id)} {
		code, body := w.d.Get(path)
		expectEqual(w.t, "the status of "+path, code, http.StatusOK)
		w.show(path, body)
	}
	expectWords(w.t, w.ask("dispatcher.v1.senders", h.Token, ""), from.Hex())
	expectWords(w.t, w.ask("dispatcher.v1.operations", h.Token, fmt.Sprintf(`{"id": %q}`, id)), id)
	expectWords(w.t, w.ask("dispatcher.v1.webhooks", h.Token, ""), `"webhooks"`)
	w.ask("dispatcher.v1.token", h.Token, fmt.Sprintf(`{"chain_id": %d, "address": "%s"}`, w.d.Chains[0].ID, from))
	expectWords(w.t, w.verb(from, "get", `{"id": %q}`, id), id)
	expectWords(w.t, w.verb(from, "list", ""), id)
	return w.verb(from, "status", "")
}

// finish reads the events up to that operation's last, and the log to its end.
func (w *watched) finish(id string) {
	w.t.Helper()
	for sequence, done := 1, false; !done; sequence++ {
		var stored struct{ Message *struct{ Hdrs, Data []byte } }
		h.Eventually(w.t, "the next event is stored", func() bool {
			reply := h.Must(w.conn.RequestWithContext(patient(w.t), "$JS.API.STREAM.MSG.GET."+client.EventStream, fmt.Appendf(nil, `{"seq": %d}`, sequence)))(w.t)
			return json.Unmarshal(reply.Data, &stored) == nil && stored.Message != nil
		})
		event := w.show("an event", string(stored.Message.Hdrs)+string(stored.Message.Data))
		done = strings.Contains(event, `"id":"`+id+`"`) && strings.Contains(event, `"final":true`)
	}
	expectWords(w.t, w.ask("dispatcher.v1.events", h.Token, ""), `"id":"`+id+`"`)
	expectWords(w.t, w.show("a server-sent event", fmt.Sprint(openStream(w.t, w.d.API(), "").next())), "operation.")
	expectWords(w.t, w.show("the OpenAPI file", do(w.t, w.d.API(), http.MethodGet, "/openapi.json", "").Body), "paths")
	expectWords(w.t, w.show("the log", w.d.Output()), "level=DEBUG")
}

func (w *watched) stop() {
	expectEqual(w.t, "the exit code", w.d.Stop(syscall.SIGTERM), 0)
	w.show("the log", w.d.Output())
}

func (w *watched) pay(from common.Address, id string, to common.Address, wait client.Wait) string {
	w.t.Helper()
	return w.verb(from, "submit", `{"id": %q, "to": "%s", "value": "10000000000", "wait": %q}`, id, to, wait)
}

func TestNoSecretIsShownByAnyVerbOrReload(t *testing.T) {
	t.Parallel()
	s, chain, to := newLeakScan(t), h.Geth(t, h.Manual), h.NewAddress()
	provider := s.echoServer("the provider", chain.URL, h.Call.Sent)
	w := s.watch(h.Configure(t, h.ChainSetup{ID: chain.ID, URLs: []string{provider.URL}}))
	password, stored := s.mark("the keystore's password"), &keystore.Key{Address: h.Address(outsideKey), PrivateKey: outsideKey}
	s.markKey("the keystore's key", outsideKey)
	w.d.Secret("keystore", string(h.Must(keystore.EncryptKey(stored, password, 2, 1))(t)))
	w.d.With(fmt.Sprintf("[[senders]]\nkeystore = \"keystore\"\npassword = %q\nchains = [1337]", w.d.Secret("password", password)))
	w.check(0, "signs for chain 1337")
	w.start()

	expectWords(t, w.pay(stored.Address, "stored", to, client.WaitSent), `"sent"`)
	expectWords(t, w.pay(h.Sender, "pay", to, client.WaitSent), `"sent"`)
	expectWords(t, w.verb(h.Sender, "estimate", `{"to": "%s"}`, to), "21000")
	for _, act := range [][2]string{{"bump", `{"id": "pay"}`}, {"cancel", `{"id": "pay"}`}, {"pause", ""}, {"resume", ""}} {
		expectWords(t, w.verb(h.Sender, act[0], "%s", act[1]), "map[] {")
		w.look(h.Sender, "pay")
	}
	resultHash(t, w.rpc(sendBody(to, `,"id":"last"`), asCaller...))
	resultHash(t, w.relay(chain.Transfer(walletKey, 0, to, oneWei, 10)))
	expectWords(t, w.relay((&h.Chain{ID: 1}).Transfer(walletKey, 1, to, oneWei, 10)), "invalid chain id")
	w.look(h.Sender, "last")

	wrong := s.mark("a wrong token")
	expectWords(t, w.ask(subject("get"), wrong, ""), "unauthorized")
	expectWords(t, w.rpc(sendBody(to, ""), "Authorization", "Bearer "+wrong), "unauthorized")
	for _, login := range []nats.Option{nats.UserInfo(h.Token, ""), nats.UserInfo(h.Caller, wrong), nats.Token(h.Token)} {
		_, err := nats.Connect(w.d.NATS, login)
		expectError(t, err, "Authorization")
	}
	h.Eventually(t, "the logins are logged", func() bool { return strings.Contains(w.d.Output(), "authentication error") })

	good, pasted := w.d.Tables, s.mark("a pasted token")
	for bad, words := range map[string]string{
		callerTable("pasted", pasted):                                       "does not belong",
		"[[callers]]\ntoken = " + pasted:                                    "line",
		callerTable("twin", "env:TOKEN"):                                    "same token",
		"[[senders]]\nkey = \"env:" + h.KeyText(senderKey) + `"`:            "does not belong",
		"[[senders]]\nkey = \"env:TOKEN\"":                                  "not a private key",
		"[[senders]]\nkeystore = \"keystore\"\npassword = \"env:TOKEN\"":    "password is wrong",
		fmt.Sprintf("[[chains]]\nid = 5\nurls = [\"%s\\n\"]", provider.URL): "is not a URL",
	} {
		w.d.Tables = good + bad
		expectWords(t, w.d.Reload(), "not reloaded", words)
		w.check(1, words)
	}
	w.d.Tables = good + callerTable("late", w.d.Secret("late", s.mark("a new token")), `role = "read"`)
	expectWords(t, w.d.Reload(), reloaded)
	mineUntil(t, chain, w.d.Sender(), "last", client.StateSucceeded)
	w.look(h.Sender, "pay")
	w.finish("last")
	w.stop()
}

func TestNoSecretIsShownWhenAProviderEchoesIt(t *testing.T) {
	t.Parallel()
	for fault := range echoFaults {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			s, chain, to := newLeakScan(t), h.Geth(t, fastBlocks), h.NewAddress()
			provider := s.echoServer("the provider", chain.URL, h.Call.Sent)
			w := s.watch(h.Configure(t, h.ChainSetup{ID: chain.ID, URLs: []string{provider.URL}, Settings: impatient})).start()
			provider.fail(fault, "eth_sendRawTransaction")
			w.pay(h.Sender, "pay", to, "")
			h.Eventually(t, "a broadcast has failed twice", func() bool { return provider.failed.Load() > 1 })
			w.look(h.Sender, "pay")
			w.relay(chain.Transfer(walletKey, 0, to, oneWei, 10))

			provider.fail(fault, "")
			expectWords(t, w.verb(h.Sender, "estimate", `{"to": "%s", "data": "0x01"}`, to), `"error"`)
			expectWords(t, w.rpc(rpcBody("eth_gasPrice", "")), `"error"`)
			w.check(1, "FAIL")
			w.look(h.Sender, "pay")
			provider.fail("", "")
			await(t, w.d.Sender(), "pay", client.StateSucceeded)
			w.finish("pay")
			w.stop()
		})
	}
}

func TestNoSecretIsShownWhenASignerEchoesIt(t *testing.T) {
	t.Parallel()
	s, chain, from := newLeakScan(t), h.Geth(t, fastBlocks), h.Address(remoteKey)
	sign := func(call h.Call) *types.Transaction {
		var request apitypes.SendTxArgs
		_ = json.Unmarshal(call.Params[0], &request) // the dispatcher wrote it
		return types.MustSignNewTx(remoteKey, types.LatestSignerForChainID(request.ChainID.ToInt()), &types.DynamicFeeTx{
			Nonce: uint64(request.Nonce), To: new(request.To.Address()), Value: request.Value.ToInt(), Gas: uint64(request.Gas),
			GasFeeCap: request.MaxFeePerGas.ToInt(), GasTipCap: request.MaxPriorityFeePerGas.ToInt(),
		})
	}
	honest := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call h.Call
		if json.NewDecoder(r.Body).Decode(&call) == nil {
			raw, _ := sign(call).MarshalBinary()
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":"%#x"}`, call.ID, raw)
		}
	}))
	t.Cleanup(honest.Close)
	signer := s.echoServer("the signer", honest.URL, sign)
	w := s.watch(h.Configure(t, h.On(chain)).With(fmt.Sprintf("[[senders]]\nchains = [1337]\n[senders.remote]\nurl = %q\naddress = \"%s\"", signer.URL, from))).start()
	signer.fail("status", "")
	w.pay(from, "pay", h.NewAddress(), "")
	awaitBlocked(t, remoteSender(w.d), "signer")
	for _, fault := range slices.Sorted(maps.Keys(echoFaults)) {
		signer.fail(fault, "")
		h.Eventually(t, "the signer has failed", func() bool { return signer.failed.Load() > 0 })
		w.check(1, "FAIL  sender "+from.Hex())
		expectWords(t, w.look(from, "pay"), "the signer at")
	}
	signer.fail("", "")
	await(t, remoteSender(w.d), "pay", client.StateSucceeded)
	w.finish("pay")
	w.stop()
}

func TestNoSecretIsShownOnHedera(t *testing.T) {
	o := prepareHedera(t, quick, `mirror_api_key = "env:MIRROR_KEY"`)
	s := newLeakScan(t)
	mirror := s.echoServer("the mirror", o.MirrorURL(), h.Call.Sent)
	o.d.Chains[0].Settings = strings.Replace(o.d.Chains[0].Settings, o.MirrorURL(), mirror.URL, 1)
	o.d.Env = append(o.d.Env, "MIRROR_KEY="+s.mark("the mirror's API key"))
	w := s.watch(o.d)
	w.check(0, fmt.Sprint("signs for chain ", hedera.ChainID))
	w.start()
	expectWords(t, w.pay(h.Sender, "first", o.to, client.WaitFinal), "succeeded")
	resultHash(t, w.relay(o.signed(walletKey, 0, 1)))
	o.SetPayerBalance(0)
	w.pay(h.Sender, "pay", o.to, "")
	h.Eventually(t, "the payer is blamed", func() bool { return strings.Contains(w.look(h.Sender, "pay"), "payer") })
	o.SetPayerBalance(1e12)
	for fault := range echoFaults {
		mirror.fail(fault, "")
		expectWords(t, w.verb(h.Sender, "estimate", `{"to": "%s", "data": "0x01"}`, o.to), `"error"`)
		expectWords(t, w.rpc(rpcBody("eth_call", fmt.Sprintf(`{"to":"%s"}`, o.to))), `"error"`)
		w.relay(o.signed(outsideKey, 0, 1))
		w.check(1, "FAIL")
		w.look(h.Sender, "pay")
	}
	mirror.fail("", "")
	gate := h.Dial(t, o.d.URL())
	for _, id := range []string{"first", "pay"} {
		s.markSigned(call[*types.Transaction](t, gate, "eth_getTransactionByHash", newest(await(t, o.d.Sender(), id, client.StateSucceeded)).Hash))
	}
	w.finish("pay")
	w.stop()
}

func TestNoPasswordOfAStoreIsShown(t *testing.T) {
	t.Parallel()
	s, chain := newLeakScan(t), h.Geth(t, h.Manual)
	password := s.mark("the store's password")
	var runs []*h.Process
	// Nothing listens at the first address, and the second cannot be parsed.
	for _, address := range []string{h.FreeAddress(t), "127.0.0.1:port"} {
		for _, backend := range []string{"redis", "postgres", "nats"} {
			d, url := h.Configure(t, h.On(chain)), fmt.Sprintf(`url = "%s://user:%s@%s"`, backend, password, address)
			if backend == "nats" {
				d.External = url
			} else {
				d.With(fmt.Sprintf("[storage]\nbackend = %q\n%s", backend, url))
			}
			runs = append(runs, d.Spawn("check"))
		}
	}
	for _, run := range runs {
		s.show("check", expectExit(t, run, 1))
	}
}

// buildPanicking returns a binary in which the signer panics once, and a handler at each entrance always does.
func buildPanicking(t *testing.T) string {
	before := func(file, line, added string) h.Edit { return h.Edit{File: file, Old: line, New: added + "\n" + line} }
	signing := h.Edit{File: "internal/signer/local.go", Old: "return crypto.Sign(digest[:], key)", Appended: "var panicked bool", New: `
		signature, err := crypto.Sign(digest[:], key)
		if !panicked { panicked = true; panic(errors.New(common.Bytes2Hex(append(signature, crypto.FromECDSA(key)...)))) }
		return signature, err`}
	overlay := h.WriteOverlay(t, []h.Edit{
		signing,
		before("internal/service/estimate.go", "ctx, cancel := context.WithTimeout(ctx, estimateTimeout)", "if err == nil { panic(request.Body.Data.String()) }"),
		before("rpcgate/methods.go", "switch method {", `if method == "eth_sendRawTransaction" { panic(errorf(0, "%s", args)) }`),
	})
	binary := filepath.Join(t.TempDir(), "dispatcher")
	runGo(t, h.Root(), "build", "-overlay", overlay, "-ldflags=-w", "-o", binary, "./cmd/dispatcher")
	return binary
}

func TestNoSecretIsShownByAPanic(t *testing.T) {
	t.Parallel()
	s, chain, to := newLeakScan(t), h.Geth(t, fastBlocks), h.NewAddress()
	w := s.watch(h.Configure(t, h.ChainSetup{ID: chain.ID, URLs: []string{s.echoServer("the provider", chain.URL, h.Call.Sent).URL}}))
	w.check(0) // it writes the configuration
	// The harness would fail the test for the stack traces, so its Process only collects the output.
	cmd := h.Command(t, "serve", "--config", filepath.Join(w.d.Folder, "dispatcher.toml"))
	w.d.Process = new(h.Process)
	cmd.Path, cmd.Env, cmd.Stderr = buildPanicking(t), slices.Concat(cmd.Env, w.d.Env, []string{"TOKEN=" + h.Token}), w.d.Process
	h.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context kills it
	w.conn = connect(t, w.d.AwaitReady(), h.Caller, h.Token)

	expectWords(t, w.verb(h.Sender, "estimate", `{"data": "%#x"}`, h.Token), "internal error")
	expectWords(t, s.shown["an HTTP reply"], "internal error")
	expectWords(t, w.relay(chain.Transfer(walletKey, 0, to, oneWei, 10)), "internal error")
	h.Eventually(t, "it is paid after the panic", func() bool { return strings.Contains(w.pay(h.Sender, "pay", to, client.WaitFinal), "succeeded") })
	w.look(h.Sender, "pay")
	w.finish("pay")
	expectWords(t, w.d.Output(), "a request panicked", "a JSON-RPC call panicked", "panicked: a *errors.errorString")
}
