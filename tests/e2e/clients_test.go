package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	clientsSecret = "whsec_Y2xpZW50cycgY2FzZXMgc2hhcmUgdGhpcyBvbmUh"
	otherSecret   = "whsec_YW5kIHRoaXMgb25lIHNpZ25zIG5vdGhpbmcgaGVyZSE="
	casesPolicy   = `policy = { sign = [{ type = "personal" }, { type = "Permit", domain = { name = "Cases" } }, { type = "Note", domain = { name = "Cases" } }] }`
)

// clientCases is clients/cases.json.
type clientCases struct {
	NoncesUsed      uint64   `json:"nonces_used"`
	GroupNoncesUsed uint64   `json:"group_nonces_used"`
	WeiReceived     *big.Int `json:"wei_received"`
	Cases           []struct {
		Name  string
		Steps []clientStep
	}
}

// clientStep is one call. In On, Args and Want, $NAME is a variable, and amounts are JSON integers.
type clientStep struct {
	clientCall
	// Faults befall the call's first requests, in order, and Always all the rest. See faultPlan.
	Faults []string
	Always string
	// HTTPOnly leaves out the Go client, which meets no redirects or proxies, and has no inexact amounts.
	HTTPOnly bool `json:"http_only"`
	// Want is a part of the answer, which has a result, or is refused, open, or rejected by the client itself.
	Want json.RawMessage
	// AnyOrder is for the ids of events that were not awaited one by one: only one operation's events have an order.
	AnyOrder bool `json:"any_order"`
	// Keep sets variables from paths in the result.
	Keep map[string]string
}

func TestTheClients(t *testing.T) {
	t.Parallel()
	languages := []clientLanguage{goClient(), packagedTypeScript(t), packagedPython(t)}
	t.Run("share one set of cases", func(t *testing.T) { testSharedCases(t, languages) })
	t.Run("pay once through a cluster that loses a member", func(t *testing.T) { testLosingAMember(t, languages) })
}

func testSharedCases(t *testing.T, languages []clientLanguage) {
	chain := h.Geth(t, fastBlocks)
	d := h.Configure(t, h.On(chain))
	d.SenderSettings = `policy = { budgets = [{ asset = "native", amount = "1ether", per = "24h" }] }`
	addSender := func(index int) common.Address {
		d.With(fmt.Sprintf("[[senders]]\nkey = %q\nchains = [%d]\ntop_up = { from = %q, below = \"1ether\", to = \"2ether\" }",
			d.Secret(fmt.Sprint("sender-", index), h.KeyText(devnet.Key(index))), chain.ID, h.Sender))
		return devnet.Address(index)
	}
	var runs []*caseRun
	for i, language := range languages {
		run := &caseRun{language: language, from: addSender(11 + i), group: language.name + "-group", to: h.NewAddress()}
		run.members = [2]common.Address{addSender(14 + i), addSender(17 + i)}
		d.With(fmt.Sprintf("[[groups]]\nname = %q\nsenders = [%q, %q]", run.group, run.members[0], run.members[1]))
		receiver := httptest.NewServer(http.HandlerFunc(run.receive))
		t.Cleanup(receiver.Close)
		d.WithCaller(language.name, fmt.Sprintf("senders = [%q, %q]\n%s\n[[callers.webhooks]]\nurl = %q\nsecret = %q",
			run.from, run.group, casesPolicy, receiver.URL, d.Secret("hook", clientsSecret)))
		runs = append(runs, run)
	}
	d.Start()
	// The runs mostly wait for blocks, so they share this test's turn, and do not take one each with t.Parallel.
	var running sync.WaitGroup
	for _, run := range runs {
		running.Go(func() { t.Run(run.language.name, func(t *testing.T) { run.takeAll(t, d, chain) }) })
	}
	running.Wait()
}

// caseRun is one client's way through the cases.
type caseRun struct {
	language  clientLanguage
	from, to  common.Address
	group     string
	members   [2]common.Address
	faults    faultPlan
	driver    clientDriver
	variables []string
	// deliveries has a delivery for each id.
	deliveries sync.Map
}

type webhookDelivery struct {
	Secret  string            `json:"secret"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

func (r *caseRun) receive(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	var event client.WebhookEvent
	if json.Unmarshal(body, &event) == nil {
		headers := map[string]string{}
		for name := range request.Header {
			headers[name] = request.Header.Get(name)
		}
		r.deliveries.Store(event.Data.ID, webhookDelivery{clientsSecret, headers, string(body)})
	}
}

func (r *caseRun) takeAll(t *testing.T, d *h.Dispatcher, chain *h.Chain) {
	var file clientCases
	h.Check(t, json.Unmarshal([]byte(readProjectFile(t, "clients/cases.json")), &file))
	name := r.language.name
	// Nothing listens at the first address.
	addresses := []string{h.FreeAddress(t), r.language.proxy(t, &r.faults, d, name)}
	r.driver = r.language.start(t, clientTarget{addresses: addresses, caller: name, token: h.TokenOf(name), from: r.from})
	r.variables = []string{
		"$TOKEN", devnet.TokenAddress.Hex(), "$TO", r.to.Hex(), "$FROM", r.from.Hex(), "$FUNDER", h.Sender.Hex(),
		"$GROUP", r.group, "$SHOUTED_GROUP", strings.ToUpper(r.group), "$FIRST", r.members[0].Hex(), "$SECOND", r.members[1].Hex(),
		"$EARLIER", time.Now().Add(-time.Minute).Format(time.RFC3339), "$LATER", time.Now().Add(time.Hour).Format(time.RFC3339),
	}
	for _, c := range file.Cases {
		for i, step := range c.Steps {
			if !step.HTTPOnly || name != "go" {
				r.take(t, fmt.Sprintf("%s, step %d", c.Name, i+1), step)
			}
		}
	}
	expectEqual(t, "nonces used", chain.Nonce(r.from), file.NoncesUsed)
	expectEqual(t, "the group's nonces used", chain.Nonce(r.members[0])+chain.Nonce(r.members[1]), file.GroupNoncesUsed)
	expectEqual(t, "wei received", chain.Balance(r.to).String(), file.WeiReceived.String())
}

func (r *caseRun) take(t *testing.T, where string, step clientStep) {
	fill := strings.NewReplacer(r.variables...).Replace
	step.On = fill(step.On)
	step.Args = []byte(fill(cmp.Or(string(step.Args), "{}")))
	if step.Verb == "verify" {
		step.Args = r.delivery(t, step.Args)
	}
	r.faults.set(step.Faults, step.Always)
	answer := h.Must(r.driver(step.clientCall))(t)
	got, want := exactJSON(t, answer), exactJSON(t, []byte(fill(string(step.Want))))
	if step.AnyOrder {
		sortIDs(got)
		sortIDs(want)
	}
	if !hasJSON(got, want, r.language.name == "go") {
		t.Fatalf("%s: %s %s\nanswered %s\nwant %s", where, step.Verb, step.Args, answer, fill(string(step.Want)))
	}
	if left := r.faults.left(); len(left) > 0 {
		t.Fatalf("%s: no request met %q", where, left)
	}
	for name, path := range step.Keep {
		value := got
		for key := range strings.SplitSeq("result."+path, ".") {
			value = value.(map[string]any)[key]
		}
		r.variables = append(r.variables, "$"+name, value.(string))
	}
}

func sortIDs(answer any) {
	result, _ := answer.(map[string]any)["result"].(map[string]any)
	ids, _ := result["ids"].([]any)
	slices.SortFunc(ids, func(a, b any) int { return cmp.Compare(a.(string), b.(string)) })
}

// delivery waits for an id's real webhook, and spoils it as the step says.
func (r *caseRun) delivery(t *testing.T, args []byte) []byte {
	var step struct{ ID, Spoil string }
	h.Check(t, json.Unmarshal(args, &step))
	var stored any
	h.Eventually(t, "the webhook arrives", func() (arrived bool) {
		stored, arrived = r.deliveries.Load(step.ID)
		return arrived
	})
	delivery := stored.(webhookDelivery)
	switch step.Spoil {
	case "body":
		delivery.Body = strings.Replace(delivery.Body, `"paid"`, `"never"`, 1)
	case "secret":
		delivery.Secret = otherSecret
	case "headers":
		delivery.Headers = map[string]string{}
	case "age":
		id, then := delivery.Headers["Webhook-Id"], time.Now().Add(-10*time.Minute)
		signature := h.Must(h.Must(standardwebhooks.NewWebhook(clientsSecret))(t).Sign(id, then, []byte(delivery.Body)))(t)
		delivery.Headers = map[string]string{"Webhook-Id": id, "Webhook-Timestamp": fmt.Sprint(then.Unix()), "Webhook-Signature": signature}
	}
	return h.Must(json.Marshal(delivery))(t)
}

// Pydantic drops a field that its model lacks, and TypeScript hides it, so no case would miss one that it does not name.
func TestTheClientsKnowEveryField(t *testing.T) {
	t.Parallel()
	python, typeScript := readProjectFile(t, "clients/python/dispatcher_client/models.py"), readProjectFile(t, "clients/typescript/src/types.ts")
	for _, value := range []any{
		client.Operation{}, client.Attempt{}, client.Receipt{}, client.Status{}, client.Group{}, client.Held{}, client.TopUp{}, client.SenderList{},
		client.Signature{}, client.Message{}, client.Grant{},
	} {
		wire := reflect.TypeOf(value)
		model := regexp.MustCompile(`(?s)class ` + wire.Name() + `\(.*?\n\n\n`).FindString(python)
		shape := regexp.MustCompile(`(?s)interface ` + wire.Name() + ` .*?\n}`).FindString(typeScript)
		for field := range wire.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if declared := regexp.MustCompile(`(?m)^ +` + name + `[_?]?: `); !declared.MatchString(model) || !declared.MatchString(shape) {
				t.Errorf("a client lacks %s of %s", name, wire.Name())
			}
		}
	}
}

func exactJSON(t *testing.T, text []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return value
}

// hasJSON lets objects have more fields than are wanted, and compares numbers digit for digit.
// An amount must come back as a number, or the client has left it a string. Only Go's Wei is written quoted.
func hasJSON(got, want any, quotedAmounts bool) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, has := got.(map[string]any)
		for name, field := range want {
			has = has && hasJSON(fields[name], field, quotedAmounts)
		}
		return has
	case []any:
		items, has := got.([]any)
		has = has && len(items) == len(want)
		for i, item := range want {
			has = has && hasJSON(items[i], item, quotedAmounts)
		}
		return has
	case json.Number:
		return got == want || (quotedAmounts && got == want.String())
	}
	return got == want
}

func testLosingAMember(t *testing.T, languages []clientLanguage) {
	const payments, beforeTheKill = 200, 60
	chain := h.Geth(t, fastBlocks)
	cluster := h.ConfigureCluster(t, nil, false, h.On(chain)).Start()
	// All three begin at the member that runs the sender, so its death takes their connections and the sender's owner at once.
	owner := status(t, cluster.Members[0].Sender()).Owner
	var members []*h.Dispatcher
	for i, member := range cluster.Members {
		if members = append(members, member); h.Names[i] == owner {
			members[0], members[i] = members[i], members[0]
		}
	}
	var paying errgroup.Group
	var payees []common.Address
	var underWay sync.WaitGroup
	for _, language := range languages {
		target, to := clientTarget{caller: h.Caller, token: h.Token, from: h.Sender}, h.NewAddress()
		for _, member := range members {
			target.addresses = append(target.addresses, language.address(member))
		}
		driver := language.start(t, target)
		payees = append(payees, to)
		underWay.Add(1)
		paying.Go(func() error {
			arrive := sync.OnceFunc(underWay.Done)
			defer arrive()
			for i := range payments {
				if i == beforeTheKill {
					arrive()
					underWay.Wait()
				}
				if err := driver.expect(`"nonce":`, "submit", `{"id": "%s-%d", "to": %q, "value": %d}`, language.name, i, to, i+1); err != nil {
					return err
				}
			}
			for i := range payments {
				if err := driver.expect(`"verdict":"paid"`, "outcome", `{"id": "%s-%d"}`, language.name, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	underWay.Wait()
	members[0].Kill()
	h.Check(t, paying.Wait())
	for _, to := range payees {
		chain.Expect(h.Sender, uint64(len(payees)*payments), to, payments*(payments+1)/2)
	}
}
