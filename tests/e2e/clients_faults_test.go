package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// faultPlan says what befalls the next requests at a proxy. Every request reaches the dispatcher, so a repeat that could pay twice would.
// "lost" cuts the connection in place of the reply, "silent" withholds the reply, "revoked" changes the token, and "redirect" points
// to a server that no request may reach. The others change the reply: see falseReplies and falseVerdicts.
type faultPlan struct {
	mu     sync.Mutex
	faults []string
	always string
}

func (p *faultPlan) set(faults []string, always string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults, p.always = faults, always
}

func (p *faultPlan) left() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults
}

func (p *faultPlan) next() (fault string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.faults) == 0 {
		return p.always
	}
	fault, p.faults = p.faults[0], p.faults[1:]
	return fault
}

var falseReplies = map[string]struct {
	status int
	body   string
}{
	"unavailable":    {503, `{"error": {"code": "unavailable", "message": "the store is slow", "retryable": true}}`},
	"unknown_code":   {409, `{"error": {"code": "from_the_future", "message": "who knows", "retryable": false}}`},
	"foreign_error":  {401, `{"error": {"code": "unauthorized", "message": "a gateway's own words"}}`},
	"refusal_as_502": {502, `{"error": {"code": "not_found", "message": "no upstream", "retryable": false}}`},
	"gateway":        {502, `<html>Bad gateway</html>`},
	"empty":          {200, `{}`},
}

var falseVerdicts = map[string]string{"final_and_open": `"verdict":"open"`, "unknown_verdict": `"verdict":"likely"`}

func withFalseVerdict(fault string, body []byte) []byte {
	if verdict, changes := falseVerdicts[fault]; changes {
		return bytes.ReplaceAll(body, []byte(`"verdict":"paid"`), []byte(verdict))
	}
	return body
}

func faultyHTTP(t *testing.T, plan *faultPlan, d *h.Dispatcher, _ string) (address string) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	t.Cleanup(elsewhere.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault, onward := plan.next(), r.Clone(r.Context())
		onward.URL.Scheme, onward.URL.Host, onward.RequestURI = "http", d.RPC, ""
		onward.Header.Del("Accept-Encoding")
		if fault == "revoked" {
			onward.Header.Set("Authorization", "Bearer revoked")
		}
		response, err := http.DefaultTransport.RoundTrip(onward)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body)
		if reply, replaced := falseReplies[fault]; replaced {
			response.StatusCode, body = reply.status, []byte(reply.body)
		}
		switch fault {
		case "lost":
			panic(http.ErrAbortHandler)
		case "silent":
			<-r.Context().Done()
		case "redirect":
			http.Redirect(w, r, elsewhere.URL+r.RequestURI, http.StatusTemporaryRedirect)
		default:
			w.WriteHeader(response.StatusCode)
			_, _ = w.Write(withFalseVerdict(fault, body))
		}
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String()
}

// faultyNATS is a server of its own, whose one responder asks the dispatcher.
func faultyNATS(t *testing.T, plan *faultPlan, d *h.Dispatcher, caller string) (address string) {
	proxy := h.Must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true}))(t)
	proxy.Start()
	t.Cleanup(proxy.Shutdown)
	expectEqual(t, "the proxy is ready", proxy.ReadyForConnections(h.Patience), true)
	near := h.Must(nats.Connect(proxy.ClientURL()))(t)
	t.Cleanup(near.Close)
	far := h.Must(nats.Connect(d.NATS, nats.UserInfo(caller, h.TokenOf(caller))))(t)
	t.Cleanup(far.Close)
	own := h.Must(near.GetClientID())(t)
	relay := func(request *nats.Msg, fault string) {
		if fault == "revoked" {
			request.Header.Set("Authorization", "Bearer revoked")
		}
		reply, err := far.RequestMsg(&nats.Msg{Subject: request.Subject, Header: request.Header, Data: request.Data}, h.Patience)
		switch {
		case err != nil || fault == "silent":
		case fault == "lost":
			connections, _ := proxy.Connz(nil)
			for _, connection := range connections.Conns {
				if connection.Cid != own {
					_ = proxy.DisconnectClientByID(connection.Cid)
				}
			}
		default:
			_ = request.RespondMsg(falseMessage(fault, reply))
		}
	}
	h.Must(near.Subscribe("dispatcher.v1.>", func(request *nats.Msg) { go relay(request, plan.next()) }))(t)
	h.Check(t, near.Flush())
	return fmt.Sprint(proxy.Addr())
}

func falseMessage(fault string, truth *nats.Msg) *nats.Msg {
	reply, replaced := falseReplies[fault]
	if !replaced {
		return &nats.Msg{Header: truth.Header, Data: withFalseVerdict(fault, truth.Data)}
	}
	msg := &nats.Msg{Data: []byte(reply.body)}
	if failure := (client.ErrorReply{}); json.Unmarshal(msg.Data, &failure) == nil && failure.Error != nil {
		msg.Header = nats.Header{micro.ErrorCodeHeader: {string(failure.Error.Code)}}
	}
	return msg
}
