package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dispatcher/dispatcher/internal/config"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// serveAsRelay starts on the relay's settings, with further lines in .env.
func (o *onHedera) serveAsRelay(lines ...string) *h.Process {
	o.t.Helper()
	_, port, _ := strings.Cut(o.d.RPC, ":")
	serve := relay(o.t, o.Network, "serve", strings.Join(lines, "\n"), "SERVER_PORT="+port)
	h.Eventually(o.t, "serve is ready", func() bool {
		expectEqual(o.t, "whether serve has exited", serve.Exited(), false)
		return strings.Contains(serve.Output(), "msg=ready")
	})
	o.gate = h.Dial(o.t, "http://"+o.d.RPC)
	return serve
}

// mirrorFront stands before the network's mirror, and refuses the requests for which it is given a status.
func mirrorFront(t *testing.T, network h.Network, refuse func(*http.Request) (status int, message string)) string {
	t.Helper()
	mirror := httputil.NewSingleHostReverseProxy(h.Must(url.Parse(network.MirrorURL()))(t))
	mirror.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, message := refuse(r)
		if status == 0 {
			mirror.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, fmt.Sprintf(`{"_status":{"messages":[{"message":%q}]}}`, message))
	}))
	t.Cleanup(front.Close)
	return front.URL
}

func beforeHbarParameter(r *http.Request) (int, string) {
	if r.URL.Query().Has("hbar") {
		return http.StatusBadRequest, "Unknown query parameter: hbar"
	}
	return 0, ""
}

func TestAReadOnlyEndpointOnPrivateMirrors(t *testing.T) {
	const credentials, burst = "Bearer pa$$w0rd$HOME", 700
	o := prepareHedera(t, quick)
	serving := func(calls bool) string {
		return mirrorFront(t, o.Network, func(r *http.Request) (int, string) {
			if r.Header.Get("Authorization") != credentials {
				return http.StatusUnauthorized, "Unauthorized"
			}
			if strings.HasSuffix(r.URL.Path, "/contracts/call") != calls {
				t.Errorf("%s went to the wrong mirror", r.URL.Path)
			}
			return 0, ""
		})
	}
	serve := o.serveAsRelay("READ_ONLY=true", "ENABLE_TX_POOL=true", "OPERATOR_ID_MAIN=", "OPERATOR_KEY_MAIN=   # none",
		fmt.Sprintf(`HEDERA_NETWORK="%s"`, h.Must(json.Marshal(o.Nodes()))(t)),
		"MIRROR_NODE_URL="+serving(false), "MIRROR_NODE_URL_WEB3="+serving(true), "MIRROR_NODE_AUTH_HEADER="+credentials)
	endpoint := "http://" + o.d.RPC
	expectWords(t, post(t, endpoint, rpcBody("eth_call", `{"to":"0x0000000000000000000000000000000000000004","data":"0xabcd"},"latest"`)), `"result":"0xabcd"`)
	expectError(t, o.try(o.signed(walletKey, 0, 1)), "read-only")
	o.expectCounts(0, 0)

	// At a public mirror's 50 a second, those past 500 would run out of time.
	calls := make([]string, burst)
	for i := range calls {
		calls[i] = rpcBody("eth_getBalance", fmt.Sprintf(`"0x%040x","latest"`, 1<<40+i))
	}
	expectEqual(t, "answers", strings.Count(post(t, endpoint, "["+strings.Join(calls, ",")+"]"), `"result"`), burst)
	expectEqual(t, "calls to nodes", o.Stats().Calls+o.Stats().InfoQueries, 0)
	expectEqual(t, "whether the password shows", strings.Contains(serve.Output(), "w0rd"), false)
}

func TestInitWritesThePoolOn(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	expectExit(t, h.Spawn(t, h.Command(t, "init", folder)), 0)
	expectEqual(t, "whether the pool is on", h.Must(config.Load(filepath.Join(folder, "dispatcher.toml")))(t).Pool.Enabled, true)
}

func TestAFileNamesPrivateMirrorsAndNeedsNoPayerToRead(t *testing.T) {
	t.Parallel()
	network := h.Hedera(t, quick)
	guarded := mirrorFront(t, network, func(r *http.Request) (int, string) {
		if r.Header.Get("Authorization") != "Basic dTpw" {
			return http.StatusUnauthorized, "Unauthorized"
		}
		return 0, ""
	})
	d := h.Configure(t, h.ChainSetup{ID: 298, Settings: fmt.Sprintf("kind = \"hedera\"\nnodes = { %q = \"0.0.3\" }\nread_only = true\n"+
		"mirror_url = %q\nmirror_web3_url = %[2]q\nmirror_auth_header = \"env:AUTH\"", h.FreeAddress(t), guarded)})
	d.Keys, d.Env = nil, []string{"AUTH=Basic dTpw"}
	expectExit(t, d.Spawn("check"), 0, "the mirror for calls answers", "it is read-only")
}

func TestAnUnusableMirrorOrALostSettingStopsTheStart(t *testing.T) {
	t.Parallel()
	network := h.Hedera(t, quick)
	denying := func(status int) string {
		return mirrorFront(t, network, func(r *http.Request) (int, string) { return status, "no " + r.Header.Get("x-api-key") })
	}
	for setting, words := range map[string]string{
		"MIRROR_NODE_URL=" + mirrorFront(t, network, beforeHbarParameter): "older than version 0.151: upgrade it",
		"MIRROR_NODE_URL=" + denying(http.StatusUnauthorized):             "HTTP 401: no ***: give the credentials that it wants in mirror_api_key",
		"MIRROR_NODE_URL_WEB3=" + denying(http.StatusForbidden):           "MIRROR_NODE_AUTH_HEADER",
		"ENABLE_NONCE_ORDERING=true":                                      "ENABLE_NONCE_ORDERING: only the pool keeps a wallet's sends in order, and it is off: set ENABLE_TX_POOL=true",
	} {
		for _, command := range []string{"check", "serve"} {
			expectExit(t, relay(t, network, command, "SERVER_PORT=0\nMIRROR_NODE_URL_HEADER_X_API_KEY=the-key\n"+setting), 1, words)
		}
	}
}

func TestAMirrorThatIsDownAtTheStartIsJudgedWhenItAnswers(t *testing.T) {
	o := prepareHedera(t, quick)
	var down, old atomic.Bool
	down.Store(true)
	old.Store(true)
	serve := o.serveAsRelay("MIRROR_NODE_URL=" + mirrorFront(t, o.Network, func(r *http.Request) (int, string) {
		switch {
		case down.Load():
			return http.StatusInternalServerError, "Internal error"
		case old.Load():
			return beforeHbarParameter(r)
		}
		return 0, ""
	}))
	down.Store(false)
	// Too little gas keeps this one from a node in any case.
	unsendable := o.signed(walletKey, 0, 1, withGas(1))
	h.Eventually(t, "the mirror's age is named", func() bool { return strings.Contains(cmp.Or(o.try(unsendable), io.EOF).Error(), "0.151") })
	expectError(t, o.try(o.signed(walletKey, 0, 1)), "nothing is sent", "0.151")
	expectEqual(t, "envelopes", o.Stats().Calls, 0)
	old.Store(false)
	h.Eventually(t, "the mirror is accepted", func() bool { return strings.Contains(serve.Output(), "the mirror is answering") })
	o.send(0)
	o.Await(wallet, 1, o.to, 1)
}
