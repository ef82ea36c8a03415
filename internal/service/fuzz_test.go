package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/math"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/strictjson"
)

// FuzzTargetsAndBodies also covers the client's addresses and amounts, which bodies are made of.
func FuzzTargetsAndBodies(f *testing.F) {
	const address = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8"
	for _, body := range []string{
		`{"id":"a","to":"` + address + `","value":"0x5","data":"0x01","gas":21000,"deadline":"2030-01-02T03:04:05+01:00","metadata":{"a":1},"wait":"final","wait_timeout":"1s"}`,
		`{"hash":"` + common.Hash{1}.Hex() + `"}`, `{"nonce":7}`, `{"id":"a","max_fee_per_gas":"1"}`, `{"state":"sent","limit":5,"cursor":"9"}`,
		`{"id":"a","transfer":{"token":"` + address + `","amount":"1"}}`, `{"id":"a","to":"` + address + `","call":{"signature":"f(int8[])","args":[[-1]]}}`,
		`"0x3e8"`, `1000`, `"-1"`, `1e3`, `"1_0"`, `"0x1` + strings.Repeat("0", 64) + `"`,
	} {
		f.Add("1337", address, []byte(body))
	}
	f.Add("1337", address, []byte(`{"id":"a","data":"0x01","deadline":"0000-01-01T00:00:00+01:00"}`))
	f.Add("+1337", strings.ToUpper(address), []byte(nil))
	s := New(Config{Directory: access.NewDirectory(nil, map[uint64][]access.Sender{1337: nil}, nil)})
	f.Fuzz(func(t *testing.T, chain, sender string, body []byte) {
		if key, err := s.resolve(Target{Chain: chain, Sender: sender}); err == nil &&
			(strings.TrimLeft(chain, "0") != strconv.FormatUint(key.Chain, 10) || key.Chain != 1337 || !strings.EqualFold(sender, key.Address.Hex())) {
			t.Fatalf("the target was read as %s", key)
		}
		checkValues(t, sender, body)
		checkSubmit(t, body)
		checkBody[GetBody](t, body)
		checkBody[CancelBody](t, body)
		checkBody[BumpBody](t, body)
		checkBody[client.ListRequest](t, body)
		checkBody[client.EstimateRequest](t, body)
	})
}

func checkValues(t *testing.T, text string, number []byte) {
	digits, checksummed := strings.TrimPrefix(text, "0x"), common.HexToAddress(text).Hex()
	valid := text == checksummed || digits != text && (digits == strings.ToLower(checksummed[2:]) || digits == strings.ToUpper(checksummed[2:]))
	if address, err := client.ParseAddress(text); valid != (err == nil) || valid && address.String() != checksummed {
		t.Fatalf("the address was read as %s, %v", address, err)
	}
	var wei *client.Wei
	if json.Unmarshal(number, &wei) == nil && wei != nil {
		if want, ok := math.ParseBig256(string(bytes.Trim(number, "\" \t\r\n"))); !ok || want.Sign() < 0 || want.Cmp(wei.Int()) != 0 {
			t.Fatalf("the amount was read as %s, want %s", wei, want)
		}
	}
}

// checkBody wants a refusal that blames the request, or what encoding/json reads.
func checkBody[Body any](t *testing.T, data []byte) (Body, bool) {
	body, malformed := strictjson.Decode[Body](data)
	if err := (Request[Body]{Malformed: malformed}).checkDecoded(); err != nil {
		if !errors.Is(err, client.InvalidRequest) {
			t.Fatalf("%T was refused with %v", body, err)
		}
		return body, false
	}
	var want Body
	if err := json.Unmarshal(data, &want); err != nil && len(bytes.TrimSpace(data)) > 0 || !reflect.DeepEqual(body, want) {
		t.Fatalf("got %+v, want %+v, %v", body, want, err)
	}
	return body, true
}

func checkSubmit(t *testing.T, data []byte) {
	body, ok := checkBody[SubmitBody](t, data)
	if !ok {
		return
	}
	if wait, err := parseWait(body.Wait, body.WaitTimeout); err == nil && (wait.Timeout < 0 || wait.Timeout > maxWaitTimeout) {
		t.Fatalf("the wait is %+v", wait)
	}
	order, err := body.order()
	if err != nil {
		return
	}
	// One in the past is the sender's to refuse, before anything is stored.
	if _, err := order.Deadline.UTC().MarshalJSON(); err != nil && order.Deadline.Unix() > 0 {
		t.Fatalf("the deadline cannot be stored: %v", err)
	}
	if order.ID == "" || order.Intent.Value.Sign() < 0 || order.Intent.Value.BitLen() > 256 || body.Gas != nil && new(big.Int).SetUint64(order.Gas).Cmp(body.Gas.Int()) != 0 {
		t.Fatalf("the order is %+v", order)
	}
}
