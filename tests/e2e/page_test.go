package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// render returns the document as Chromium has it once the page's script has run.
func render(t *testing.T, page string) string {
	t.Helper()
	if _, err := exec.LookPath("chromium"); err != nil {
		h.Missing(t, "chromium", "install Chromium")
	}
	flags := []string{"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--user-data-dir=" + t.TempDir(), "--virtual-time-budget=3000", "--dump-dom"}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it will not start as root otherwise
	}
	return string(h.Must(exec.CommandContext(patient(t), "chromium", append(flags, page)...).Output())(t))
}

// proxyTo starts a reverse proxy that makes every request look local. It adds the token, if there is one, as a person would type it.
func proxyTo(t *testing.T, address, token string) string {
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: address})
		if token != "" {
			r.Out.Header.Set("Authorization", "Bearer "+token)
		}
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestTheStatusPageShowsAStuckSenderAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, fastBlocks)
	d := h.Configure(t, h.On(chain)).WithCaller("other", fmt.Sprintf("senders = [%q]", devnet.Address(11)))
	d.Keys = append(d.Keys, devnet.Key(11))
	sender := d.Start().Sender()
	stuck := pricedOutAt(1, payment(`<img src=x onerror=alert(1)>&"`, h.NewAddress(), 1))
	stuck.Metadata = []byte(`"<marquee>"`)
	submit(t, sender, stuck)
	awaitBlocked(t, sender, "fee_ceiling")

	operation := url.Values{"chain": {"1337"}, "sender": {h.Sender.Hex()}, "id": {stuck.ID}}.Encode()
	page := render(t, proxyTo(t, d.Admin, h.Token)+"/#"+operation)
	expectWords(t, page, "Blocked: 1.", "fee_ceiling", "dispatcher bump", "<polyline", "serving", strings.TrimPrefix(chain.URL, "http://"),
		`&lt;img src=x onerror=alert(1)&gt;&amp;" is sent`, "&lt;marquee&gt;", "original signed", newest(get(t, sender, stuck.ID)).Hash.Hex())
	expectEqual(t, "whether markup got in", strings.Contains(page, "<img") || strings.Contains(page, "<marquee"), false)

	plain := proxyTo(t, d.Admin, "")
	locked := render(t, plain+"/#"+operation)
	expectWords(t, locked, `<form id="login">`, `<main id="main" hidden`)
	fetch := func(path, token string) string {
		request := h.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, plain+path, nil))(t)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		h.Check(t, err)
		defer func() { h.Check(t, response.Body.Close()) }()
		return string(h.Must(io.ReadAll(response.Body))(t))
	}
	expectWords(t, fetch("/api/operation?"+operation, ""), "Enter a caller's token")
	expectWords(t, fetch("/api/status", "wrong"), "Enter a caller's token")
	expectWords(t, fetch("/api/status", h.Token), h.Sender.Hex())
	expectEqual(t, "whether another caller sees the sender", strings.Contains(fetch("/api/status", h.TokenOf("other")), h.Sender.Hex()), false)
	expectWords(t, fetch("/api/operation?"+operation, h.TokenOf("other")), "has no access")
}

func TestTheStatusPageShowsAnExpiredOperation(t *testing.T) {
	t.Parallel()
	d := h.Configure(t, h.On(h.Geth(t, fastBlocks))).With("[storage]\nretention = \"1s\"").Start()
	sender := d.Sender()
	submit(t, sender, payment("old", h.NewAddress(), 1))
	h.Eventually(t, "it has expired", func() bool { return get(t, sender, "old").Expired })
	operation := url.Values{"chain": {"1337"}, "sender": {h.Sender.Hex()}, "id": {"old"}}.Encode()
	expectWords(t, render(t, proxyTo(t, d.Admin, h.Token)+"/#"+operation), "old is succeeded", "verdict is paid", "short record", get(t, sender, "old").Receipt.Hash.Hex())
}
