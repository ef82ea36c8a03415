package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// render returns the document as Chromium has it once the page's script has run.
func render(t *testing.T, page string, flags ...string) string {
	t.Helper()
	if _, err := exec.LookPath("chromium"); err != nil {
		h.Missing(t, "chromium", "install Chromium")
	}
	flags = append(flags, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--user-data-dir="+t.TempDir(), "--virtual-time-budget=3000", "--dump-dom")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it will not start as root otherwise
	}
	return string(h.Must(exec.CommandContext(patient(t), "chromium", append(flags, page)...).Output())(t))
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
	page := render(t, "http://"+d.Admin+"/#"+operation)
	expectWords(t, page, "Blocked: 1.", "fee_ceiling", "dispatcher bump", "<polyline", "serving", strings.TrimPrefix(chain.URL, "http://"),
		`&lt;img src=x onerror=alert(1)&gt;&amp;" is sent`, "&lt;marquee&gt;", "original signed", newest(get(t, sender, stuck.ID)).Hash.Hex())
	expectEqual(t, "whether markup got in", strings.Contains(page, "<img") || strings.Contains(page, "<marquee"), false)

	// A name that is not loopback's stands for a listener that is not.
	_, port, _ := strings.Cut(d.Admin, ":")
	locked := render(t, "http://status.test:"+port+"/", "--no-proxy-server", "--host-resolver-rules=MAP status.test 127.0.0.1")
	expectWords(t, locked, `<form id="login">`, `<main id="main" hidden`)
	fetch := func(path, token string) string {
		request := h.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+d.Admin+path, nil))(t)
		request.Host = "status.test"
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		h.Check(t, err)
		defer func() { h.Check(t, response.Body.Close()) }()
		return string(h.Must(io.ReadAll(response.Body))(t))
	}
	expectWords(t, fetch("/api/status", "wrong"), "Enter a caller's token")
	expectWords(t, fetch("/api/status", h.Token), h.Sender.Hex())
	expectEqual(t, "whether another caller sees the sender", strings.Contains(fetch("/api/status", "other-token"), h.Sender.Hex()), false)
	expectWords(t, fetch("/api/operation?"+operation, "other-token"), "has no access")
}
