package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// connect is a plain NATS client, with its default inbox.
func connect(t *testing.T, d *h.Dispatcher, caller, token string, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn := h.Must(nats.Connect(d.NATS, append(options, nats.UserInfo(caller, token))...))(t)
	t.Cleanup(conn.Close)
	return conn
}

func subject(verb string) string { return fmt.Sprintf("dispatcher.v1.1337.%s.%s", h.Sender, verb) }

// rawRequest returns the reply's error, which is zero for a success.
func rawRequest(t *testing.T, conn *nats.Conn, subject, token, body string) client.Error {
	t.Helper()
	request := &nats.Msg{Subject: subject, Data: []byte(body), Header: nats.Header{}}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply := h.Must(conn.RequestMsgWithContext(patient(t), request))(t)
	refusal := client.ErrorReply{Error: &client.Error{}}
	h.Check(t, json.Unmarshal(reply.Data, &refusal))
	expectEqual(t, "micro's error code", reply.Header.Get(micro.ErrorCodeHeader), string(refusal.Error.Code))
	return *refusal.Error
}

// readEvents reads until done says so.
func readEvents(t *testing.T, c *client.Client, consumer string, done func(client.Operation) bool) {
	t.Helper()
	enough := errors.New("enough")
	err := c.Events(patient(t), consumer, func(event client.Operation) error {
		if done(event) {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) {
		t.Fatalf("events ended early: %v", err)
	}
}

type badRequest struct{ verb, body, words string }

func badRequests() []badRequest {
	const to = `"to": "0x70997970C51812dc3A010C7d01b50e0d17dc79C8"`
	with := func(fields string) string { return `{"id": "x", ` + to + `, ` + fields + `}` }
	return []badRequest{
		{"submit", `{"id": "x"`, "not JSON"},
		{"submit", `[]`, "JSON object"},
		{"submit", with(`"value": "1"`) + `{}`, "not JSON"},
		{"submit", "{\"id\": \"\xff\", " + to + "}", "not UTF-8"},
		{"submit", `{"id": "\ud800", ` + to + `}`, "id:"},
		{"submit", `{` + to + `}`, "id:"},
		{"submit", `{"id": 17, ` + to + `}`, "id:"},
		{"submit", `{"id": "` + strings.Repeat("é", 129) + `", ` + to + `}`, "id:"},
		{"submit", `{"id": "x", "value": "1"}`, "to:"},
		{"submit", `{"id": "x", "to": "", "data": "0x00"}`, "to:"},
		{"submit", `{"id": "x", "to": "0x1234"}`, "to:"},
		{"submit", `{"id": "x", "to": "0x70997970c51812dc3A010C7d01b50e0d17dc79C8"}`, "checksum"},
		{"submit", with(`"value": "-1"`), "value:"},
		{"submit", with(`"value": 1.5`), "value:"},
		{"submit", with(`"value": 1e18`), "value:"},
		{"submit", with(`"value": "1,000"`), "value:"},
		{"submit", with(`"value": ""`), "value:"},
		{"submit", with(`"value": "0x1` + strings.Repeat("0", 64) + `"`), "256 bits"},
		{"submit", with(`"value": "1", "value": "2"`), "value: given twice"},
		{"submit", with(`"Value": "1"`), `"Value": unknown field`},
		{"submit", with(`"a\r\nb": 1`), "unknown field"},
		{"submit", with(`"data": "0xabc"`), "data:"},
		{"submit", with(`"data": "0x` + strings.Repeat("00", 128<<10) + `"`), "data: oversized"},
		{"submit", with(`"data": "0x` + strings.Repeat("00", 300<<10) + `"`), "limit"},
		{"submit", with(`"gas": 0`), "gas:"},
		{"submit", with(`"gas": 20999`), "gas: intrinsic gas too low"},
		{"submit", with(`"gas": 21000, "data": "0x01"`), "gas: intrinsic gas too low"},
		{"submit", with(`"gas": 16777217`), "gas: transaction gas limit too high"},
		{"submit", with(`"max_fee_per_gas": "0"`), "max_fee_per_gas:"},
		{"submit", with(`"metadata": "` + strings.Repeat("m", 1024) + `"`), "metadata:"},
		{"submit", with(`"wait": "mined"`), "wait:"},
		{"submit", with(`"wait_timeout": "soon"`), "wait_timeout:"},
		{"submit", `{"id": "x", "transfer": {"Amount": "1"}}`, `"transfer.Amount": unknown field`},
		{"submit", `{"id": "x", "transfer": {"amount": "1", "amount": "2"}}`, "transfer.amount: given twice"},
		{"estimate", `{"transfer": {"token": "0x12"}}`, "transfer.token:"},
		{"estimate", `{"call": {"signature": "f(uint256)", "args": 5}}`, "call.args:"},
		{"estimate", `{"call": "f()"}`, "call: expected a JSON object"},
		{"get", `{}`, "id or hash"},
		{"get", `{"hash": "0x12"}`, "hash:"},
		{"list", `{"state": "done"}`, "state:"},
		{"list", `{"since": "yesterday"}`, "since:"},
		{"list", `{"limit": 1001}`, "limit:"},
		{"list", `{"cursor": "?"}`, "cursor:"},
		{"status", `{"verbose": true}`, "unknown field"},
	}
}

func TestBadRequestsAreNamedAndTakeNoNonce(t *testing.T) {
	t.Parallel()
	d := h.Start(t, h.On(h.Geth(t, h.Manual)))
	conn := connect(t, d, h.Caller, h.Token)
	expect := func(subject, token, body string, code client.Code, words string) {
		t.Helper()
		got := rawRequest(t, conn, subject, token, body)
		if got.Code != code || !strings.Contains(got.Message, words) || got.Retryable {
			t.Errorf("%.100s gave %+v, want %s and %q", body, got, code, words)
		}
		status := map[client.Code]int{client.InvalidRequest: 400, client.Unauthorized: 401, client.UnknownSender: 404}[code]
		expectRefusal(t, overHTTP(t, d, subject, token, body), status, code, strings.ReplaceAll(got.Message, "the subject", "the path"))
	}
	for _, bad := range badRequests() {
		expect(subject(bad.verb), h.Token, bad.body, client.InvalidRequest, bad.words)
	}
	for body, words := range map[string]string{`{"cursor": "17"}`: "cursor:", `{"limit": -1}`: "limit:", `{"wait_timeout": "11m"}`: "wait_timeout:"} {
		expect("dispatcher.v1.events", h.Token, body, client.InvalidRequest, words)
	}
	good := fmt.Sprintf(`{"id": "x", "to": "%s", "value": "1"}`, h.NewAddress())
	expect(subject("submit"), "", good, client.Unauthorized, "Authorization")
	expect(subject("submit"), "guess", good, client.Unauthorized, "Authorization")
	expect("dispatcher.v1.1."+h.Sender.Hex()+".submit", h.Token, good, client.UnknownSender, "chain id")
	expect("dispatcher.v1.main."+h.Sender.Hex()+".submit", h.Token, good, client.InvalidRequest, "chain id")
	expect("dispatcher.v1.1337."+h.NewAddress().Hex()+".submit", h.Token, good, client.UnknownSender, "sender")
	expect("dispatcher.v1.1337.0x12.submit", h.Token, good, client.InvalidRequest, "sender")

	sender := d.Sender()
	expectEqual(t, "stored operations", len(h.Must(sender.List(patient(t), client.ListRequest{}))(t).Operations), 0)
	expectEqual(t, "the next nonce", status(t, sender).NextNonce, 0)
}

func TestIntentIsComparedByValue(t *testing.T) {
	t.Parallel()
	d := h.Start(t, h.On(h.Geth(t, h.Manual)))
	conn := connect(t, d, h.Caller, h.Token)
	const id = "pay.*.> \n<b>ü</b>"
	for address, fields := range map[string]string{
		h.Sender.Hex():                  `"to": "0x70997970C51812dc3A010C7d01b50e0d17dc79C8", "value": "1000", "metadata": {"a": [1]}`,
		strings.ToLower(h.Sender.Hex()): `"to": "0x70997970c51812dc3a010c7d01b50e0d17dc79c8", "value": "0x03e8", "data": "0x", "metadata": {"a": [1]}`,
		strings.ToUpper(h.Sender.Hex()): `"to": "0x70997970C51812DC3A010C7D01B50E0D17DC79C8", "value": 1000, "data": null, "gas": "30000", "metadata": {"a": [1]}`,
	} {
		body := fmt.Sprintf(`{"id": %s, %s}`, h.Must(json.Marshal(id))(t), fields)
		expectEqual(t, "the error", rawRequest(t, conn, "dispatcher.v1.1337."+address+".submit", h.Token, body).Message, "")
	}
	sender := d.Sender()
	expectEqual(t, "the next nonce", status(t, sender).NextNonce, 1)
	expectEqual(t, "the metadata", string(get(t, sender, id).Metadata), `{"a":[1]}`)
}

func TestAWaitThatTimesOutReturnsTheOperation(t *testing.T) {
	t.Parallel()
	sender := h.Start(t, h.On(h.Geth(t, h.Manual))).Sender()
	request := payment("slow", h.NewAddress(), 1)
	request.Wait = client.WaitSent
	expectEqual(t, "the state", submit(t, sender, request).State, client.StateSent)
	request.Wait, request.WaitTimeout = client.WaitFinal, client.Duration(100*time.Millisecond)
	expectEqual(t, "the state", submit(t, sender, request).State, client.StateSent)
}

func TestListPagesThroughLiveAndFinishedOperations(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	sender := h.Start(t, h.On(chain)).Sender()
	var created []time.Time
	for i := range 7 {
		created = append(created, submit(t, sender, payment(fmt.Sprint(i), h.NewAddress(), 1)).CreatedAt)
		if i == 3 {
			chain.AwaitPending(h.Sender, 4)
			chain.Mine(1)
			await(t, sender, "3", client.StateSucceeded)
		}
	}
	await(t, sender, "6", client.StateSent)
	pages := func(request client.ListRequest) (text string) {
		for {
			page := h.Must(sender.List(patient(t), request))(t)
			for _, operation := range page.Operations {
				text += operation.ID
			}
			if request.Cursor = page.Cursor; page.Cursor == "" {
				return text
			}
			text += "|"
		}
	}
	expectEqual(t, "all", pages(client.ListRequest{Limit: 2}), "65|43|21|0")
	expectEqual(t, "succeeded", pages(client.ListRequest{State: client.StateSucceeded, Limit: 2}), "32|10")
	expectEqual(t, "sent", pages(client.ListRequest{State: client.StateSent}), "654")
	expectEqual(t, "a span", pages(client.ListRequest{Since: created[2], Until: created[5]}), "432")
}

func TestRetentionAndItsLimit(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Configure(t, h.On(chain)).With("[storage]\nmax_retained = 2").Start()
	sender := d.Sender()
	for _, id := range []string{"a", "b"} {
		submit(t, sender, payment(id, to, 1))
	}
	await(t, sender, "b", client.StateSucceeded)
	_, err := sender.Submit(patient(t), payment("c", to, 1))
	expectCode(t, err, client.BacklogFull, "max_retained")
	expectEqual(t, "a retry at the limit", submit(t, sender, payment("a", to, 1)).State, client.StateSucceeded)

	d.With(`retention = "1s"`).Crash()
	h.Eventually(t, "b has expired", func() bool { return get(t, sender, "b").Expired })
	expectEqual(t, "the nonce", *submit(t, sender, payment("c", to, 1)).Nonce, 2)
}

func TestCallersReachOnlyWhatIsTheirs(t *testing.T) {
	t.Parallel()
	chain, other := h.Geth(t, fastBlocks), devnet.Key(11)
	d := h.Configure(t, h.On(chain)).
		WithCaller("narrow", fmt.Sprintf(`senders = ["%s"]`, h.Address(other))).
		WithCaller("reader", `role = "read"`, `senders = ["*"]`)
	d.Keys = append(d.Keys, other)
	d.Start()
	if _, err := nats.Connect(d.NATS, nats.UserInfo("dispatcher", h.Token)); !errors.Is(err, nats.ErrAuthorization) {
		t.Fatalf("joining the internal account gave %v", err)
	}

	violations := make(chan error, 10)
	narrowConn := connect(t, d, "narrow", h.TokenOf("narrow"), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { violations <- err }))
	overheard := h.Must(connect(t, d, "narrow", h.TokenOf("narrow")).SubscribeSync(">"))(t)
	for _, forbidden := range []string{"dispatcher.journal.shard.0", "dispatcher.forward.x", "dispatcher.events.v1.1337.x", "$JS.API.STREAM.DELETE." + client.EventStream} {
		h.Check(t, narrowConn.Publish(forbidden, nil))
		expectError(t, <-violations, "Permissions Violation", forbidden)
	}
	streams := h.Must(jetstream.New(narrowConn))(t).StreamNames(patient(t))
	for name := range streams.Name() {
		expectEqual(t, "a stream in reach", name, client.EventStream)
	}
	h.Check(t, streams.Err())

	sender := d.Sender()
	submit(t, sender, payment("private", h.NewAddress(), 1))
	await(t, sender, "private", client.StateSucceeded)
	narrow := client.New(narrowConn, h.TokenOf("narrow"))
	defer narrow.Close()
	_, err := narrow.Sender(chain.ID, client.Address(h.Sender)).Get(patient(t), client.GetRequest{ID: "private"})
	expectCode(t, err, client.Unauthorized, "sender")
	expectEqual(t, "senders in sight", len(h.Must(narrow.Senders(patient(t)))(t)), 1)

	submit(t, narrow.Sender(chain.ID, client.Address(h.Address(other))), payment("own", h.NewAddress(), 1))
	readEvents(t, narrow, "audit", func(event client.Operation) bool {
		expectEqual(t, "an event's id", event.ID, "own")
		return true
	})
	for ownEvent := "dispatcher.events.v1.1337." + strings.ToLower(h.Address(other).Hex()); ; {
		msg := h.Must(overheard.NextMsgWithContext(patient(t)))(t)
		if strings.Contains(string(msg.Data), "private") || msg.Header.Get("Authorization") != "" {
			t.Fatalf("overheard %s: %s", msg.Subject, msg.Data)
		}
		if msg.Subject == ownEvent {
			break
		}
	}

	reader := connect(t, d, "reader", h.TokenOf("reader"))
	expectEqual(t, "a reader's get", rawRequest(t, reader, subject("get"), h.TokenOf("reader"), `{"id": "private"}`).Message, "")
	expectEqual(t, "a reader's submit", rawRequest(t, reader, subject("submit"), h.TokenOf("reader"), `{}`).Code, client.Unauthorized)
}

func TestTheServiceIsDiscoverable(t *testing.T) {
	t.Parallel()
	d := h.Start(t, h.On(h.Geth(t, h.Manual)))
	var info micro.Info
	h.Check(t, json.Unmarshal(h.Must(connect(t, d, h.Caller, h.Token).RequestWithContext(patient(t), "$SRV.INFO.dispatcher", nil))(t).Data, &info))
	if !slices.ContainsFunc(info.Endpoints, func(e micro.EndpointInfo) bool { return e.Subject == "dispatcher.v1.*.*.submit" }) {
		t.Fatalf("endpoints are %+v", info.Endpoints)
	}
}

func TestAConsumerGoesOnFromWhereItStopped(t *testing.T) {
	t.Parallel()
	d := h.Start(t, h.On(h.Geth(t, fastBlocks), "confirmations = 5"))
	sender, c := d.Sender(), d.Connect()
	submit(t, sender, payment("pay", h.NewAddress(), 1))
	var last client.Operation
	readEvents(t, c, "ledger", func(event client.Operation) bool {
		if event.Revision <= last.Revision || event.Receipt == nil {
			t.Errorf("%+v came after %+v", event, last)
		}
		last = event
		return event.Final
	})
	// The handler failed on the final event, so that one comes again.
	readEvents(t, c, "ledger", func(event client.Operation) bool {
		expectEqual(t, "the revision", event.Revision, last.Revision)
		return true
	})
}
