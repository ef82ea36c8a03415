package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/certs"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// fetchOverTLS trusts only that certificate.
func fetchOverTLS(t *testing.T, cert, method, url, body string) (string, error) {
	transport := &http.Transport{TLSClientConfig: h.Must(certs.Load("", "", cert))(t).Client(), DisableKeepAlives: true}
	response, err := transport.RoundTrip(h.Must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))(t))
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

func TestEveryListenerOfAClusterHasTLS(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	cert, key := selfSigned(t)
	c, settings := h.ConfigureCluster(t, nil, false, h.On(chain)), fmt.Sprintf("tls_cert = %q\ntls_key = %q\n", cert, key)
	plainCluster := c.Members[2].Cluster
	for _, d := range c.Members {
		d.RPCSettings, d.NATSSettings, d.AdminSettings = settings, settings, settings
		d.Cluster += fmt.Sprintf("%stls_ca = %q", settings, cert)
		d.Process = d.Spawn("serve")
	}
	for _, d := range c.Members {
		h.Eventually(t, "the member is ready", func() bool {
			text, _ := fetchOverTLS(t, cert, http.MethodGet, "https://"+d.Admin+"/readyz", "")
			return text == "ok\n"
		})
	}
	d := c.Members[0]
	expectExit(t, command(t, d, "send", "--new-id", "--to", to.Hex(), "--value", "1wei", "--wait", "final", "--nats-ca", cert), 0, "succeeded")
	expectWords(t, h.Must(fetchOverTLS(t, cert, http.MethodPost, "https://"+d.RPC, rpcBody("eth_chainId", "")))(t), "0x539")
	expectWords(t, h.Must(fetchOverTLS(t, cert, http.MethodGet, "https://"+d.RPC+"/v1/openapi.json", ""))(t), `"openapi"`)
	expectExit(t, command(t, d, "status"), 4, "certificate")
	code, _ := d.Get("/readyz")
	expectEqual(t, "the status without TLS", code, http.StatusBadRequest)
	expectExit(t, d.Spawn("check"), 0, `these peers answer: ["b" "c"]`)

	odd := c.Members[2]
	odd.Kill()
	odd.Cluster = plainCluster
	expectExit(t, odd.Spawn("serve"), 1, "give every member cluster.tls_cert")

	renewed, renewedKey := selfSigned(t)
	d.RPCSettings = fmt.Sprintf("tls_cert = %q\ntls_key = %q", renewed, renewedKey)
	d.NATSSettings = d.RPCSettings
	expectWords(t, d.Reload(), reloaded)
	expectWords(t, h.Must(fetchOverTLS(t, renewed, http.MethodPost, "https://"+d.RPC, rpcBody("eth_chainId", "")))(t), "0x539")
	h.Must(client.Connect(d.NATS, h.Caller, h.Token, nats.RootCAs(renewed)))(t).Close()
}
