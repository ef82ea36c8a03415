package hedera_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/getkin/kin-openapi/openapi3"

	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
)

func loadSpec(t *testing.T) *openapi3.T {
	path := os.Getenv("MIRROR_OPENAPI")
	if path == "" {
		const remedy = "set MIRROR_OPENAPI to the path of the Mirror Node's openapi.yaml, which every mirror serves at /api/v1/docs/openapi.yml"
		if os.Getenv("CI") == "true" {
			t.Fatal(remedy)
		}
		fmt.Println("Skipping", t.Name()+":", remedy)
		t.SkipNow()
	}
	spec := must(openapi3.NewLoader().LoadFromFile(path))
	for _, schema := range spec.Components.Schemas {
		for _, property := range schema.Value.Properties {
			allowDescribedNull(property.Value)
		}
	}
	return spec
}

// allowDescribedNull mends the spec's way of describing a nullable reference, allOf: [reference, description].
// Read strictly, the description refuses the null that the real mirror sends and the reference allows.
func allowDescribedNull(schema *openapi3.Schema) {
	if all := schema.AllOf; len(all) == 2 && all[0].Value.Nullable && all[1].Value.Type == nil {
		schema.AllOf = all[:1]
	}
}

// exchange is a request, the spec's name for its path, and the status it must get.
type exchange struct {
	route, path, body string
	status            int
}

func TestRepliesFollowTheSpec(t *testing.T) {
	spec := loadSpec(t)
	f := start(t, hedera.Config{Nodes: 2})
	for _, e := range f.everyExchange() {
		status, body := f.request("/api/v1/"+e.path, e.body)
		equal(t, e.path+" "+string(body), status, e.status)
		item := spec.Paths.Value("/api/v1/" + e.route)
		operation := item.Get
		if e.body != "" {
			operation = item.Post
		}
		var reply any
		equal(t, e.path, json.Unmarshal(body, &reply), nil)
		schema := operation.Responses.Status(status).Value.Content.Get("application/json").Schema.Value
		if err := schema.VisitJSON(reply, openapi3.MultiErrors()); err != nil {
			t.Errorf("%s: %.600s", e.path, err)
		}
		if strings.Contains(string(body), `s":[],"links":{"next":null}}`) && !strings.HasPrefix(e.path, "accounts") {
			t.Errorf("%s: an empty list proves nothing", e.path)
		}
	}
	status, _ := f.request("/health/readiness", "")
	equal(t, "readiness", status, http.StatusOK)
}

func (f *fixture) everyExchange() []exchange {
	contract := f.deploy()
	called := f.invoke(1, contract, 7)
	listed := invocation(2, &contract, nil)
	listed.AccessList = types.AccessList{{Address: bob}}
	reverted := f.run(wrap(sign(aliceKey, listed)), "CONTRACT_REVERT_EXECUTED")
	aborted := f.run(wrap(sign(aliceKey, &types.LegacyTx{Nonce: 3, Gas: 60_000, GasPrice: listed.GasFeeCap, Data: []byte{0xfe}})), "CONTRACT_EXECUTION_EXCEPTION")
	refused := f.run(pay(9), "WRONG_NONCE")
	f.imported(refused)
	const (
		account, block, code = "accounts/{idOrAliasOrEvmAddress}", "blocks/{hashOrNumber}", "contracts/{contractIdOrAddress}"
		result, call         = "contracts/results/{transactionIdOrHash}", "contracts/call"
	)
	at, result1 := "contracts/"+contract.Hex(), f.result(hashOf(called))
	return []exchange{
		{account, "accounts/" + alice.Hex(), "", 200},
		{account, "accounts/0.0.2?transactions=false", "", 200},
		{account, "accounts/" + contract.Hex() + "?limit=1", "", 200},
		{account, "accounts/0.0.999999", "", 404},
		{account, "accounts/nobody", "", 400},
		{"balances", "balances?account.id=" + alice.Hex() + "&timestamp=" + result1.Timestamp, "", 200},
		{"blocks", "blocks?limit=1&order=desc", "", 200},
		{"blocks", "blocks?colour=red", "", 400},
		{block, "blocks/0", "", 200},
		{block, "blocks/" + result1.BlockHash, "", 200},
		{block, "blocks/999999999", "", 404},
		{code, at, "", 200},
		{code, "contracts/" + alice.Hex(), "", 404},
		{code + "/state", at + "/state", "", 200},
		{code + "/results/logs", at + "/results/logs", "", 200},
		{"contracts/results/logs", "contracts/results/logs?limit=1", "", 200},
		{"contracts/results", "contracts/results?hbar=false", "", 200},
		{"contracts/results", fmt.Sprint("contracts/results?block.number=", result1.BlockNumber), "", 200},
		{result, "contracts/results/" + hashOf(called), "", 200},
		{result, "contracts/results/" + hashOf(reverted), "", 200},
		{result, "contracts/results/" + hashOf(aborted), "", 200},
		{result, "contracts/results/" + mirrorID(refused), "", 200},
		{result, "contracts/results/" + word(1).Hex(), "", 404},
		{call, call, fmt.Sprintf(`{"to":"%s","data":"0x01"}`, contract), 200},
		{call, call, fmt.Sprintf(`{"to":"%s","estimate":true}`, bob), 200},
		{call, call, fmt.Sprintf(`{"to":"%s"}`, contract), 400},
		{"network/fees", "network/fees", "", 200},
		{"network/nodes", "network/nodes?limit=1", "", 200},
		{"transactions/{transactionId}", "transactions/" + mirrorID(called) + "?nonce=0", "", 200},
		{"transactions/{transactionId}", "transactions/0.0.2-1-1", "", 404},
		{"tokens/{tokenId}", "tokens/0.0.1002", "", 404},
		{"tokens/{tokenId}", "tokens/" + hedera.TokenAddress.Big().String(), "", 200},
		{code, "contracts/" + hedera.TokenAddress.Hex(), "", 404},
		{account, "accounts/" + hedera.TokenAddress.Hex(), "", 404},
		{call, call, fmt.Sprintf(`{"to":"%s","gas":20999}`, bob), 400},
		{call, call, fmt.Sprintf(`{"to":"%s","from":"%s"}`, bob, contract), 400},
	}
}
