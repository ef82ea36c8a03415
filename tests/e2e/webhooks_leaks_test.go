package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestWebhooksLeakNoSecret(t *testing.T) {
	t.Parallel()
	scan, chain, good := newLeakScan(t), h.Geth(t, fastBlocks), h.NewReceiver(t, nil)
	// It repeats the request's secrets in every part of its replies.
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		said := r.URL.String() + r.Header.Get("Authorization")
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		if strings.HasPrefix(r.URL.Path, "/redirect") {
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 302 %s\r\nLocation: %s\r\nRetry-After: %s\r\n\r\n", said, said, said)
		}
		_, _ = fmt.Fprint(conn, said, "\r\n\r\n")
	}))
	t.Cleanup(echo.Close)
	scan.markBytes("the signing key", h.Must(base64.StdEncoding.DecodeString(strings.TrimPrefix(good.Secret, "whsec_")))(t))
	login, path := "//app:"+scan.mark("the URL's password")+"@", "/"+scan.mark("the URL's path")+"?key="+scan.mark("the URL's query")
	d := h.Configure(t, h.On(chain))
	bases := map[string]string{
		"good": good.URL, "closed": "http://" + h.FreeAddress(t), "redirect": echo.URL + "/redirect", "garbled": echo.URL, "tls": strings.Replace(echo.URL, "http", "https", 1),
	}
	for name, base := range bases {
		d.With((&h.Receiver{URL: d.Secret("url-"+name, strings.Replace(base, "//", login, 1)+path), Secret: good.Secret}).Table(d, name))
	}
	d.Process = d.Spawn("serve", "--log-level", "debug")
	sender := d.AwaitReady().Sender()
	submit(t, sender, payment("paid", h.NewAddress(), 1))
	signed, _, err := chain.TransactionByHash(t.Context(), await(t, sender, "paid", client.StateSucceeded).Receipt.Hash)
	h.Check(t, err)
	scan.markSigned(signed)
	for name := range bases {
		awaitWebhook(t, d.Connect(), name, func(w client.Webhook) bool { return w.LastError != "" || !w.DeliveredAt.IsZero() })
	}
	expectWords(t, scan.show("a body", good.Posts()[0].Body), `"id":"paid"`)
	_, exposition := d.Get("/metrics")
	expectWords(t, scan.show("the metrics", exposition), `webhook="garbled"`)
	for _, args := range [][]string{{"webhooks", "--json"}, {"webhooks", "replay", "--since", "1h", "--json"}} {
		p := command(t, d, args...)
		expectExit(t, p, 0, "HTTP 302", "refused", "valid reply", "TLS")
		scan.show("a reply", p.Output())
	}
	d.Secret("url-good", "http"+login+path)
	d.Secret("webhook-good", good.Secret+"!")
	expectWords(t, d.Reload(), "callers.webhooks.url", "callers.webhooks.secret")
	expectWords(t, scan.show("the log", d.Output()), "a webhook failed")
}
