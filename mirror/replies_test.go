package mirror

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

var longHash = "0x" + strings.Repeat("ab", 32) + strings.Repeat("cd", 16)

func TestTimestamp(t *testing.T) {
	for text, want := range map[string]Timestamp{`"1700000000.000000123"`: 1700000000_000000123, `"7"`: 7e9, `"7.5"`: 75e8, `null`: 0} {
		var got, again Timestamp
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want || got.Time().UnixNano() != int64(want) {
			t.Errorf("%s became %d, %v", text, got, err)
		}
		if written, _ := json.Marshal(want); json.Unmarshal(written, &again) != nil || again != want {
			t.Errorf("%d was written as %s", want, written)
		}
	}
	for _, bad := range []string{"", "-1.0", "1.0000000001", "9300000000.0", "1.x"} {
		if new(Timestamp).UnmarshalText([]byte(bad)) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestExecuted(t *testing.T) {
	for _, test := range []struct {
		code           int
		result, fields string
		want           bool
	}{
		{200, "SUCCESS", `"transaction_index":0,"gas_used":21000`, true},
		{200, "CONTRACT_REVERT_EXECUTED", `"transaction_index":0,"gas_used":null`, true},
		{200, "INSUFFICIENT_GAS", `"transaction_index":3,"gas_used":30000`, true},
		{200, "INSUFFICIENT_GAS", `"transaction_index":3,"gas_used":0`, false},
		{200, "A_STATUS_OF_THE_FUTURE", `"transaction_index":3,"gas_used":30000`, true},
		{200, "WRONG_NONCE", `"transaction_index":null`, false},
		{200, "WRONG_NONCE", `"transaction_index":3,"gas_used":21000`, false},
		{206, "SUCCESS", `"transaction_index":0,"call_result":null`, true},
		{206, "SUCCESS", `"transaction_index":0,"block_number":null,"block_hash":null`, false},
	} {
		body := fmt.Sprintf(`{"result":%q,"block_number":7,"block_hash":%q,%s}`, test.result, longHash, test.fields)
		got, err := serve(t, always(test.code, body)).Result(t.Context(), common.Hash{1})
		if err != nil || got.Executed() != test.want || got.Partial != (test.code == 206) || got.Succeeded() != (test.result == "SUCCESS") {
			t.Errorf("%+v: executed %t, partial %t, %v", test, got.Executed(), got.Partial, err)
		}
	}
}

func TestResultWithNullsAndWideAmounts(t *testing.T) {
	got, err := serve(t, always(200, `{"result":"SUCCESS","block_number":7,"block_hash":"`+longHash+`","transaction_index":2,
		"amount":123456789012345678901234567890,"gas_price":"0x","chain_id":"0x0127","max_fee_per_gas":"0x5",
		"from":null,"to":null,"type":null,"nonce":null,"v":null,"r":null,"s":null,"access_list":null,"timestamp":"5.0",
		"function_parameters":null,"created_contract_ids":null,"contract_id":null,"error_message":null,
		"logs":[{"address":"0x00000000000000000000000000000000000003e9","data":null,"index":4,"topics":["0x01"]}]}`)).Result(t.Context(), common.Hash{1})
	if err != nil {
		t.Fatal(err)
	}
	if numbers := fmt.Sprint(got.Value, got.GasPrice, got.ChainID, got.MaxFeePerGas, got.V, got.R); numbers != "123456789012345678901234567890 0 295 5 0 0" || got.To != nil {
		t.Errorf("got %s to %v", numbers, got.To)
	}
	want := []Log{{
		Address: common.HexToAddress("0x3e9"), Topics: []common.Hash{{31: 1}}, Index: 4, Timestamp: 5e9,
		BlockHash: common.HexToHash(longHash[:66]), BlockNumber: 7, TransactionHash: common.Hash{1}, TransactionIndex: 2,
	}}
	if !reflect.DeepEqual(got.Logs, want) {
		t.Errorf("got %+v", got.Logs)
	}
}

func TestWrongRepliesAreErrors(t *testing.T) {
	for _, body := range []string{`{"hash":"0x02"}`, `<html>`} {
		client := serve(t, always(200, body))
		_, result := client.Result(t.Context(), common.Hash{1})
		_, account := client.Account(t.Context(), "0.0.2")
		_, block := client.LatestBlock(t.Context())
		_, price := client.GasPrice(t.Context())
		for i, err := range []error{result, account, block, price} {
			if err == nil || errors.Is(err, ErrNotFound) {
				t.Errorf("%s, read %d: %v", body, i, err)
			}
		}
	}
}

func TestAccount(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path + "?transactions=" + r.FormValue("transactions") {
		case "/api/v1/accounts/0.0.8?transactions=false":
			always(200, `{"account":"0.0.8","balance":null,"deleted":null,"ethereum_nonce":null,"evm_address":null,"key":null}`)(w, r)
		case "/api/v1/accounts/0.0.9?transactions=false":
			always(200, `{"account":"0.0.9","balance":{"balance":80},"ethereum_nonce":3,"receiver_sig_required":true,
				"evm_address":"0x09","key":{"_type":"ED25519","key":"aa"}}`)(w, r)
		default:
			always(404, `{"_status":{"messages":[{"message":"Not found"}]}}`)(w, r)
		}
	})
	full := Account{ID: "0.0.9", Balance: 80, EthereumNonce: 3, ReceiverSigRequired: true, EVMAddress: common.Address{19: 9}}
	full.Key.Type, full.Key.Key = "ED25519", "aa"
	for _, want := range []Account{{ID: "0.0.8"}, full} {
		if got, err := client.Account(t.Context(), want.ID); err != nil || got != want {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	if _, err := client.Account(t.Context(), "0.0.10"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if _, err := client.Account(t.Context(), "../blocks"); err == nil || errors.Is(err, ErrNotFound) {
		t.Errorf("a path was sent as an account: %v", err)
	}
}

func TestBalanceAtUndoesRecentTransfers(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api/v1/transactions" && r.FormValue("account.id") == "0.0.9" &&
			strings.HasSuffix(r.URL.Query().Encode(), "&limit=100&order=asc&timestamp=gte%3A4990.000000001&timestamp=lte%3A5000.000000000"):
			always(200, `{"transactions":[{"transfers":[{"account":"0.0.9","amount":-30},{"account":"0.0.3","amount":30}]},
				{"transfers":[{"account":"0.0.9","amount":5}]}]}`)(w, r)
		case r.FormValue("timestamp") == "lte:10.000000000":
			always(200, `{"account":"0.0.9","balance":{"balance":7}}`)(w, r)
		default:
			always(200, `{"account":"0.0.9","balance":{"balance":100,"timestamp":"5000.0"}}`)(w, r)
		}
	})
	for at, want := range map[Timestamp]int64{5000e9: 100, 4990e9: 125, 10e9: 7} {
		if got, err := client.BalanceAt(t.Context(), "0.0.9", at); err != nil || got != want {
			t.Errorf("at %s: got %d, %v, want %d", at, got, err, want)
		}
	}
}

func TestNonceAtSkipsWhatUsedNoNonce(t *testing.T) {
	const placed = `"block_number":1,"block_hash":"0x01","transaction_index":0`
	nonce, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("from") != "0.0.9" {
			always(200, `{"account":"0.0.9","ethereum_nonce":9}`)(w, r)
			return
		}
		always(200, `{"results":[{"result":"WRONG_NONCE","nonce":1,"r":"0x01",`+placed+`},{"result":"SUCCESS","nonce":null,"r":null,`+placed+`},
			{"result":"SUCCESS","nonce":4,"r":"0x01",`+placed+`},{"result":"SUCCESS","nonce":5,"r":"0x01",`+placed+`}]}`)(w, r)
	}).NonceAt(t.Context(), "0.0.9", 1e9)
	if err != nil || nonce != 4 {
		t.Errorf("got %d, %v", nonce, err)
	}
}

func TestCall(t *testing.T) {
	output, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method != http.MethodPost || string(body) != `{"data":"0x01","value":2,"estimate":true}` {
			t.Errorf("sent %s %s", r.Method, body)
		}
		always(200, `{"result":"0x15208"}`)(w, r)
	}).Call(t.Context(), Call{Data: []byte{1}, Value: 2, Estimate: true})
	if err != nil || string(output) != "\x01\x52\x08" {
		t.Errorf("got %x, %v", output, err)
	}
	for message, want := range map[string]*CallError{
		"CONTRACT_REVERT_EXECUTED": {Status: "CONTRACT_REVERT_EXECUTED", Detail: "no", Data: []byte{0xab}},
		"Bad Request":              nil,
	} {
		body := `{"_status":{"messages":[{"message":"` + message + `","detail":"no","data":"0xab"}]}}`
		_, err := serve(t, always(400, body)).Call(t.Context(), Call{})
		if got, _ := errors.AsType[*CallError](err); err == nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v", message, err)
		}
	}
}

func TestNodesPreferDomainNames(t *testing.T) {
	nodes, err := serve(t, always(200, `{"nodes":[{"node_account_id":"0.0.3","node_cert_hash":"0xAB","service_endpoints":[
		{"domain_name":"node.example","ip_address_v4":"192.0.2.1","port":50212},{"domain_name":"","ip_address_v4":"192.0.2.2","port":50211}]},
		{"node_account_id":"0.0.4","node_cert_hash":null,"service_endpoints":null}]}`)).Nodes(t.Context())
	want := []Node{{"0.0.3", "0xAB", []Endpoint{{"node.example", 50212}, {"192.0.2.2", 50211}}}, {Account: "0.0.4"}}
	if err != nil || !reflect.DeepEqual(nodes, want) {
		t.Errorf("got %+v, %v", nodes, err)
	}
}
