package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var senderPath = h.SenderPath(1337, h.Sender)

func do(t *testing.T, api h.API, method, path, body string, headers ...string) h.APIResponse {
	t.Helper()
	return h.Must(api.Do(patient(t), method, path, body, headers...))(t)
}

// overHTTP makes the request that does what the NATS request would.
func overHTTP(t *testing.T, d *h.Dispatcher, subject, token, body string) h.APIResponse {
	t.Helper()
	verb, path := strings.TrimPrefix(subject, "dispatcher.v1."), ""
	if tokens := strings.Split(verb, "."); len(tokens) == 3 {
		verb, path = tokens[2], "/chains/"+tokens[0]+"/senders/"+tokens[1]
	}
	api := d.API().As(token)
	if tail, isPost := map[string]string{
		"submit": "/operations", "cancel": "/cancel", "bump": "/bump", "estimate": "/estimate", "sign": "/sign", "pause": "/pause", "resume": "/resume", "webhooks.replay": "/webhooks/replay",
	}[verb]; isPost {
		return do(t, api, http.MethodPost, path+tail, body, "Content-Type", "application/json")
	}
	fields, query := map[string]json.RawMessage{}, url.Values{}
	if body != "" {
		h.Check(t, json.Unmarshal([]byte(body), &fields))
	}
	for name, value := range fields {
		query.Set(name, strings.Trim(string(value), `"`))
	}
	if verb == "token" {
		return do(t, api, http.MethodGet, "/chains/"+query.Get("chain_id")+"/tokens/"+query.Get("address"), "")
	}
	path += map[string]string{"get": "/operation", "list": "/operations", "senders": "/senders", "operations": "/operations", "events": "/events", "webhooks": "/webhooks"}[verb]
	return do(t, api, http.MethodGet, path+"?"+query.Encode(), "")
}

// asker makes a request that is written as for NATS. It returns the headers and the body of the reply as one text.
type asker func(subject, token, body string) (code client.Code, text string)

func natsAsker(t *testing.T, conn *nats.Conn) asker {
	return func(subject, token, body string) (client.Code, string) { return ask(t, conn, subject, token, body) }
}

func httpAsker(t *testing.T, d *h.Dispatcher) asker {
	return func(subject, token, body string) (client.Code, string) {
		answer := overHTTP(t, d, subject, token, body)
		return answer.Refusal().Code, fmt.Sprintf("%v %s", answer.Header, answer.Body)
	}
}

func expectRefusal(t *testing.T, answer h.APIResponse, status int, code client.Code, words string) {
	t.Helper()
	if got := answer.Refusal(); answer.Status != status || got.Code != code || !strings.Contains(got.Message, words) || answer.Header.Get("Content-Type") != "application/json" {
		t.Errorf("got %d %.300s, want %d, %s and %q", answer.Status, answer.Body, status, code, words)
	}
}

func TestHTTPPaysOnceUnderAnyID(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		h.Missing(t, "curl", "install curl")
	}
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Configure(t, h.On(chain))
	d.SenderSettings, d.Policy = `name = "hot"`, "max_value = \"1ether\"\ndeploy = true"
	api, path := d.Start().API(), "/chains/1337/senders/hot"
	pay := func(id, fields string) string { return fmt.Sprintf(`{"id": %q, "to": "%s"%s}`, id, to, fields) }

	curl := h.Spawn(t, exec.CommandContext(t.Context(), "curl", "-sS", "--noproxy", "*", "-w", "%{http_code}", "-H", "Authorization: Bearer "+h.Token,
		"-d", pay("a=b&c", `, "value": "1", "wait": "sent"`), "http://"+d.RPC+"/v1"+path+"/operations"))
	expectExit(t, curl, 0, `"id":"a=b\u0026c"`, `"state":"sent"`, "\n201")

	ids := []string{"a/b", "/", "a/cancel", "a b+c", "💸", "100%", "%2F", "?#", "..", "a//../b"}
	for _, id := range ids {
		// Of the requests that race for an id, one made it.
		statuses := make(chan int)
		for range 4 {
			go func() {
				answer, _ := api.Do(t.Context(), http.MethodPost, path+"/operations", pay(id, `, "wait": "sent"`))
				statuses <- answer.Status
			}()
		}
		expectEqual(t, "the sum of the statuses of "+id, <-statuses+<-statuses+<-statuses+<-statuses, http.StatusCreated+3*http.StatusOK)
		own := path + "/operations/" + url.PathEscape(id)
		for _, request := range [][2]string{
			{http.MethodGet, own}, {http.MethodGet, path + "/operation?id=" + url.QueryEscape(id)}, {http.MethodPost, own + "/bump"}, {http.MethodPost, own + "/cancel"},
		} {
			expectEqual(t, "the id at "+request[1], h.Must(h.Ask[client.Operation](patient(t), api, request[0], request[1], ""))(t).ID, id)
		}
		expectEqual(t, "the acts of "+id, len(get(t, d.Sender(), id).Acts), 2)
	}
	// As curl sends it: the emoji bare, and the slash escaped.
	expectWords(t, rawHTTP(t, d, "GET /v1"+path+"/operations/💸%2Fx HTTP/1.1", ""), " 404 ", `"not_found"`)

	expectRefusal(t, do(t, api, http.MethodPost, path+"/operations", pay("a/b", `, "value": "2"`)), http.StatusConflict, client.IntentMismatch, "value")
	expectRefusal(t, do(t, api, http.MethodPost, path+"/operations", pay("large", `, "value": "2000000000000000000"`)), http.StatusForbidden, client.PolicyDenied, "max_value")
	expectRefusal(t, do(t, api, http.MethodPost, path+"/operations", `{"id": "fails", "data": "0x60006000fd"}`), http.StatusUnprocessableEntity, client.WouldRevert, "")
	expectEqual(t, "the next nonce", status(t, d.Sender()).NextNonce, uint64(1+len(ids)))
	mineUntil(t, chain, d.Sender(), "a=b&c", client.StateSucceeded)
	expectEqual(t, "the status of a late repeat", do(t, api, http.MethodPost, path+"/operations", pay("a=b&c", `, "value": 1`)).Status, http.StatusOK)

	// A stop answers a wait, and does not sit it out.
	events, open := openStream(t, api, "?cursor=now"), pay("open", `, "wait": "final", "wait_timeout": "10m"`)
	waiting := dialHTTP(t, d, fmt.Sprintf("POST /v1%s/operations HTTP/1.1\r\nContent-Length: %d", path, len(open)), open)
	h.Eventually(t, "it waits", func() bool { return do(t, api, http.MethodGet, path+"/operations/open", "").Status == http.StatusOK })
	expectEqual(t, "the exit code", d.Stop(syscall.SIGTERM), 0)
	if answer := string(h.Must(io.ReadAll(waiting))(t)); !strings.Contains(answer, `"verdict":"open"`) {
		expectWords(t, answer, " 503 ", `"unavailable"`)
	}
	events.awaitEnd()
}

// dialHTTP sends what an HTTP library would not.
func dialHTTP(t *testing.T, d *h.Dispatcher, head, body string) net.Conn {
	conn := h.Must(new(net.Dialer).DialContext(patient(t), "tcp", d.RPC))(t)
	t.Cleanup(func() { _ = conn.Close() })
	h.Check(t, conn.SetDeadline(time.Now().Add(h.Patience)))
	h.Must(fmt.Fprintf(conn, "%s\r\nHost: %s\r\nAuthorization: Bearer %s\r\nConnection: close\r\n\r\n%s", head, d.RPC, h.Token, body))(t)
	return conn
}

func rawHTTP(t *testing.T, d *h.Dispatcher, head, body string) string {
	text, _ := io.ReadAll(dialHTTP(t, d, head, body)) // a reset may follow the answer
	return string(text)
}

// What NATS can be sent too is in TestBadRequestsAreNamedAndTakeNoNonce.
func TestBadHTTPGetsAnErrorOfTheAPI(t *testing.T) {
	t.Parallel()
	d := h.Configure(t, h.On(h.Geth(t, h.Manual)))
	d.RPCSettings = "cors_origins = [\"https://app.example\"]\nrate_limit = 1\nrate_burst = 20"
	api, operations := d.Start().API(), senderPath+"/operations"
	good := fmt.Sprintf(`{"id": "x", "to": "%s"}`, h.NewAddress())
	for _, bad := range []struct {
		method, path, body string
		status             int
		words              string
	}{
		{"GET", "", "", 404, "no route"},
		{"GET", operations + "/", "", 404, "no route"},
		{"POST", "/" + operations, good, 404, "no route"},
		{"GET", operations + "/a/b", "", 404, "no route"},
		{"PUT", operations, good, 405, "POST or GET, not PUT"},
		{"GET", operations + "/x/cancel", "", 405, "POST, not GET"},
		{"POST", operations + "?wait=final", good, 400, `"wait": a POST takes no query`},
		{"POST", operations + "/x/cancel", `{"id": "y"}`, 400, "id: given twice"},
		{"GET", operations, `{"state": "sent"}`, 400, "no body"},
		{"GET", operations + "?State=sent", "", 400, `"State": unknown field`},
		{"GET", operations + "?limit=1&limit=2", "", 400, "limit: given twice"},
		{"GET", operations + "?limit=null", "", 400, "limit:"},
		{"GET", operations + "?limit=1;state=sent", "", 400, "limit:"},
		{"GET", operations + "?state=%zz", "", 400, `"state"`},
		{"GET", operations + "/x?id=y", "", 400, "id: given twice"},
		{"GET", operations + "/%ff", "", 400, "id: is not UTF-8"},
		{"GET", operations + "/x?wait=final&wait_timeout=11m", "", 400, "wait_timeout:"},
		{"GET", "/chains/main/tokens/" + h.Sender.Hex(), "", 400, "chain_id:"},
		{"GET", "/senders?token=" + h.Token, "", 400, `"token": unknown field`},
	} {
		expectRefusal(t, do(t, api, bad.method, bad.path, bad.body), bad.status, client.InvalidRequest, bad.words)
	}
	expectRefusal(t, do(t, api, "POST", operations, good, "Content-Type", "application/xml"), 415, client.InvalidRequest, "Content-Type")
	post := "POST /v1" + operations + " HTTP/1.1\r\n"
	expectWords(t, rawHTTP(t, d, post+"Content-Length: 9000000000", good), " 400 ", `"invalid_request"`, "limit 524288")
	const tooLarge = 512<<10 + 1
	expectWords(t, rawHTTP(t, d, post+"Transfer-Encoding: chunked", fmt.Sprintf("%x\r\n%-*s\r\n0\r\n\r\n", tooLarge, tooLarge, good)), " 400 ", "limit 524288")

	// These are all the ways in which a page could show a token without a preflight.
	page := h.API{Address: "x:" + h.Token + "@" + d.RPC}
	simple := do(t, page, "POST", operations+"?access_token="+h.Token, good, "Content-Type", "text/plain", "Origin", "https://app.example", "Cookie", "token="+h.Token)
	expectRefusal(t, simple, 401, client.Unauthorized, "Bearer")
	expectEqual(t, "the challenge", simple.Header.Get("WWW-Authenticate"), "Bearer")
	expectRefusal(t, do(t, api, "POST", operations, good, "Origin", "https://other.example"), 403, client.Unauthorized, "cors_origins")
	preflight := do(t, api.As(""), "OPTIONS", operations, "", "Origin", "https://app.example")
	expectEqual(t, "the preflight", fmt.Sprint(preflight.Status, preflight.Header["Access-Control-Allow-Origin"]), "204 [https://app.example]")
	expectEqual(t, "the next nonce", status(t, d.Sender()).NextNonce, 0)

	expectWords(t, do(t, api.As(""), "GET", "/openapi.json", "").Body, `"openapi":"3.1.0"`)
	var limited h.APIResponse
	h.Eventually(t, "a wrong token is limited", func() bool {
		limited = do(t, api.As("guess"), "GET", "/senders", "")
		return limited.Status != http.StatusUnauthorized
	})
	expectRefusal(t, limited, 429, client.BacklogFull, "1 requests a second")
	expectEqual(t, "a caller's status meanwhile", do(t, api, "GET", "/senders", "").Status, http.StatusOK)
}
