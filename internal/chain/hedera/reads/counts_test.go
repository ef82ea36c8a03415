package reads

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

func TestACountIsNeverBehindAReceiptThatWasServed(t *testing.T) {
	f, ctx := start(t), t.Context()
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(f.network.MirrorURL())))
	then := httptest.NewRecorder()
	proxy.ServeHTTP(then, httptest.NewRequestWithContext(ctx, http.MethodGet, "/api/v1/accounts/"+alice.Hex(), nil))
	// The replica that serves this account has stopped importing.
	replicas := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/accounts/"+strings.ToLower(alice.Hex())) {
			_, _ = w.Write(then.Body.Bytes())
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(replicas.Close)
	behind := connect(t, replicas.URL)
	paid := f.land(f.sign(&bob, wei(1), nil))
	equal(t, "before the receipt", must(behind.eth.NonceAt(ctx, alice, nil)), 0)
	must(behind.eth.TransactionReceipt(ctx, paid.TxHash))
	equal(t, "after it", must(behind.eth.NonceAt(ctx, alice, nil)), 1)
}
