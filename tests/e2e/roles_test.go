package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// Each of these has the token h.TokenOf(name). The outsiders have another sender, "wrong" is no caller, and "none" sends no token.
var bearers = []string{"none", "wrong", "read", "operate", "send", "outside_read", "outside_operate", "outside_send"}

const (
	lookers   = "read operate send"
	operators = "operate send"
	callers   = lookers + " outside_read outside_operate outside_send"
)

var outsideKey = devnet.Key(11)

func tokenOf(bearer string) string {
	if bearer == "none" {
		return ""
	}
	return h.TokenOf(bearer)
}

func among(names, bearer string) bool { return slices.Contains(strings.Fields(names), bearer) }

func startWithRoles(t *testing.T, chain *h.Chain) *h.Dispatcher {
	d := h.Configure(t, h.On(chain)).With(poolOn)
	d.Keys = append(d.Keys, outsideKey)
	for role := range strings.FieldsSeq(lookers) {
		d.WithCaller(role, fmt.Sprintf("role = %q\nsenders = [\"%s\"]", role, h.Sender))
		d.WithCaller("outside_"+role, fmt.Sprintf("role = %q\nsenders = [\"%s\"]", role, h.Address(outsideKey)))
	}
	return d.Start()
}

// ask returns the headers and the body of a reply as one text.
func ask(t *testing.T, conn *nats.Conn, subject, token, body string) (code client.Code, text string) {
	t.Helper()
	request := &nats.Msg{Subject: subject, Data: []byte(body), Header: nats.Header{}}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply := h.Must(conn.RequestMsgWithContext(patient(t), request))(t)
	return client.Code(reply.Header.Get(micro.ErrorCodeHeader)), fmt.Sprintf("%v %s", reply.Header, reply.Data)
}

func TestEveryRoleAgainstEveryVerb(t *testing.T) {
	t.Parallel()
	for _, entrance := range []string{"NATS", "HTTP"} {
		t.Run(entrance, func(t *testing.T) {
			t.Parallel()
			chain := h.Geth(t, h.Manual)
			d := startWithRoles(t, chain)
			// The connection is that of a caller who may do everything, so only the request's token can refuse.
			conn := connect(t, d, h.Caller, h.Token)
			ask := map[string]asker{"NATS": natsAsker(t, conn), "HTTP": httpAsker(t, d)}[entrance]
			var info micro.Info
			h.Check(t, json.Unmarshal(h.Must(conn.RequestWithContext(patient(t), "$SRV.INFO.dispatcher", nil))(t).Data, &info))
			expectEqual(t, "the verbs in the table", checkVerbs(t, chain, d, ask), len(info.Endpoints))
			checkViews(t, ask)
			expectRefusal(t, overHTTP(t, d, subject("pause"), tokenOf("read"), ""), http.StatusForbidden, client.Unauthorized, "role")
		})
	}
}

// checkVerbs returns how many verbs it has checked.
func checkVerbs(t *testing.T, chain *h.Chain, d *h.Dispatcher, ask asker) int {
	sender, to := d.Sender(), h.NewAddress()
	submit(t, sender, payment("mined", to, 1))
	mineUntil(t, chain, sender, "mined", client.StateSucceeded)
	h.Dial(t, d.URL()).Send(walletKey, 0, to, 1)
	for _, bearer := range bearers {
		pooled(t, chain, sender, payment(bearer, to, 1))
	}
	acted := func(count int) func(string) bool {
		return func(bearer string) bool { return len(get(t, sender, bearer).Acts) >= count }
	}
	isPaused := func(string) bool { return status(t, sender).Paused }
	// In a body, $ is the bearer's name.
	rows := []struct {
		subject, body, allowed string
		before                 string
		// answer is the code that those get who are allowed.
		answer client.Code
		done   func(bearer string) bool
	}{
		{subject: subject("get"), body: `{"id": "$"}`, allowed: lookers},
		{subject: subject("list"), allowed: lookers},
		{subject: subject("status"), allowed: lookers},
		{subject: subject("estimate"), body: fmt.Sprintf(`{"to": "%s"}`, to), allowed: lookers},
		{subject: "dispatcher.v1.senders", allowed: callers},
		{subject: "dispatcher.v1.operations", body: `{"id": "$"}`, allowed: callers},
		{subject: "dispatcher.v1.events", allowed: callers},
		{subject: "dispatcher.v1.token", body: fmt.Sprintf(`{"chain_id": 1337, "address": "%s"}`, to), allowed: callers, answer: client.NotFound},
		{subject: "dispatcher.v1.webhooks", allowed: callers},
		{subject: "dispatcher.v1.webhooks.replay", body: `{"since": "2026-01-05T10:00:00Z", "name": "none"}`, allowed: operators + " outside_operate outside_send", answer: client.NotFound},
		{subject: subject("submit"), body: fmt.Sprintf(`{"id": "new-$", "to": "%s"}`, to), allowed: "send", done: func(bearer string) bool {
			_, err := sender.Get(patient(t), client.GetRequest{ID: "new-" + bearer})
			return !errors.Is(err, client.NotFound)
		}},
		{subject: subject("sign"), body: `{"message": "$"}`, allowed: "send", answer: client.PolicyDenied},
		{subject: subject("bump"), body: `{"id": "$"}`, allowed: operators, done: acted(1)},
		{subject: subject("cancel"), body: `{"id": "$"}`, allowed: operators, done: acted(2)},
		{subject: subject("pause"), allowed: operators, before: "resume", done: isPaused},
		{subject: subject("resume"), allowed: operators, before: "pause", done: func(bearer string) bool { return !isPaused(bearer) }},
	}
	for _, row := range rows {
		for _, bearer := range bearers {
			if row.before != "" {
				code, _ := ask(subject(row.before), h.Token, "")
				expectEqual(t, row.before, code, "")
			}
			want, allowed := client.Unauthorized, among(row.allowed, bearer)
			if allowed {
				want = row.answer
			}
			if code, text := ask(row.subject, tokenOf(bearer), strings.ReplaceAll(row.body, "$", bearer)); code != want {
				t.Errorf("%s on %s got %s, want the code %q", bearer, row.subject, text, want)
			} else if row.done != nil && row.done(bearer) != allowed {
				t.Errorf("%s on %s: whether it took effect is not %t", bearer, row.subject, allowed)
			}
		}
	}
	return len(rows)
}

// checkViews is for the verbs that every caller may use, and that show each only its own.
func checkViews(t *testing.T, ask asker) {
	_, published := ask("dispatcher.v1.events", h.Token, `{"wait_timeout": "1m"}`)
	expectWords(t, published, `"mined"`)
	for _, bearer := range bearers {
		for subject, body := range map[string]string{"dispatcher.v1.operations": `{"id": "mined"}`, "dispatcher.v1.events": ""} {
			_, shown := ask(subject, tokenOf(bearer), body)
			expectEqual(t, bearer+" finds the operation at "+subject, strings.Contains(shown, `"mined"`), among(lookers, bearer))
		}
		seesWallets := among("operate outside_operate", bearer)
		_, listed := ask("dispatcher.v1.senders", tokenOf(bearer), "")
		expectEqual(t, bearer+" lists the sender", strings.Contains(listed, h.Sender.Hex()), among(lookers, bearer))
		expectEqual(t, bearer+" lists the wallet", strings.Contains(listed, wallet.Hex()), seesWallets)
		code, _ := ask("dispatcher.v1.1337."+wallet.Hex()+".status", tokenOf(bearer), "")
		expectEqual(t, bearer+" gets the wallet's status", code == "", seesWallets)
	}
}

func TestEveryRoleAgainstEveryMethod(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := startWithRoles(t, chain)
	hash := pooled(t, chain, d.Sender(), payment("unmined", to, 1)).Hash().Hex()
	for _, row := range []struct{ request, allowed, shown, otherwise string }{
		{rpcBody("eth_accounts", ""), lookers, strings.ToLower(h.Sender.Hex()), ""},
		{rpcBody("eth_accounts", ""), callers + " none", `"result":[`, `"code":"unauthorized"`},
		{rpcBody("eth_getTransactionByHash", `"`+hash+`"`), lookers, hash, `"result":null`},
		{rpcBody("dispatcher_getTransactionStatus", `"`+hash+`"`), lookers, `"pending"`, `"unknown"`},
		{rpcBody("txpool_status", ""), lookers, `"pending":"0x1"`, `"pending":"0x0"`},
		{rpcBody("txpool_content", ""), lookers, hash, `"pending":{}`},
		{rpcBody("txpool_contentFrom", `"`+h.Sender.Hex()+`"`), lookers, hash, `"pending":{}`},
		{rpcBody("eth_getBlockByNumber", `"pending",true`), "", hash, `"transactions":[]`},
		{sendBody(to, `,"id":"by-role"`), "send", `"result":"0x`, `"code":"unauthorized"`},
	} {
		for _, bearer := range bearers {
			var headers []string
			if token := tokenOf(bearer); token != "" {
				headers = []string{"Authorization", "Bearer " + token}
			}
			for entrance, reply := range map[string]string{
				"a bearer token":        post(t, d.URL(), row.request, headers...),
				"a password in a batch": post(t, fmt.Sprintf("http://x:%s@%s", tokenOf(bearer), d.RPC), "["+row.request+"]"),
			} {
				if allowed := among(row.allowed, bearer); strings.Contains(reply, row.shown) != allowed || !allowed && !strings.Contains(reply, row.otherwise) {
					t.Errorf("%s with %s: %s got %s", bearer, entrance, row.request, reply)
				}
			}
		}
	}
	expectEqual(t, "the next nonce", status(t, d.Sender()).NextNonce, 2)
}

// The publishing permissions are in TestCallersReachOnlyWhatIsTheirs. These are the ways around them.
func TestACallerCannotReadOrWriteOutsideItsAccount(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, fastBlocks)
	d := startWithRoles(t, chain)
	if _, err := nats.Connect(d.NATS, nats.UserInfo("send", tokenOf("outside_send"))); !errors.Is(err, nats.ErrAuthorization) {
		t.Fatalf("joining another caller's account gave %v", err)
	}
	const inbox = "_INBOX.known"
	outsider, owner := connect(t, d, "outside_operate", tokenOf("outside_operate")), connect(t, d, "send", tokenOf("send"))
	overheard := make(chan *nats.Msg, 1000)
	for _, pattern := range []string{inbox, "dispatcher.journal.>", "dispatcher.archive", "dispatcher.forward.>", "dispatcher.members", "dispatcher.events.>", "$SYS.>"} {
		h.Must(outsider.ChanSubscribe(pattern, overheard))(t)
	}
	// The service may publish where a caller may not, so a reply must not go there.
	for _, replyTo := range []string{"dispatcher.events.v1.1337.x", "dispatcher.journal.shard.0", "$JS.API.STREAM.DELETE." + client.EventStream} {
		h.Check(t, outsider.PublishRequest("dispatcher.v1.senders", replyTo, nil))
	}
	h.Check(t, outsider.Flush())

	replies := h.Must(owner.SubscribeSync(inbox))(t)
	h.Check(t, owner.PublishMsg(&nats.Msg{
		Subject: subject("submit"), Reply: inbox, Header: nats.Header{"Authorization": {"Bearer " + tokenOf("send")}},
		Data: fmt.Appendf(nil, `{"id": "private", "to": "%s", "wait": "final"}`, h.NewAddress()),
	}))
	expectWords(t, string(h.Must(replies.NextMsgWithContext(patient(t)))(t).Data), "private", "succeeded")
	submit(t, d.Connect().Sender(chain.ID, client.Address(h.Address(outsideKey))), payment("outside", h.NewAddress(), 1))
	for bearer := range strings.FieldsSeq(callers) {
		want := map[bool]string{true: "private", false: "outside"}[among(lookers, bearer)]
		stream := h.Must(h.Must(jetstream.New(connect(t, d, bearer, tokenOf(bearer))))(t).Stream(patient(t), client.EventStream))(t)
		var last uint64
		h.Eventually(t, bearer+" has an event", func() bool {
			last = h.Must(stream.Info(patient(t)))(t).State.LastSeq
			return last > 0
		})
		for sequence := range last {
			expectWords(t, string(h.Must(stream.GetMsg(patient(t), sequence+1))(t).Data), `"id":"`+want+`"`)
		}
	}
	h.Check(t, outsider.Flush())
	if len(overheard) == 0 {
		t.Fatal("not even its own event was heard")
	}
	for range len(overheard) {
		if msg := <-overheard; !strings.HasSuffix(msg.Subject, strings.ToLower(h.Address(outsideKey).Hex())) {
			t.Errorf("overheard %s: %s", msg.Subject, msg.Data)
		}
	}
}
