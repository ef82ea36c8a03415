package evm

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// refusing is a provider that gives every call one error.
type refusing struct {
	status, code  int
	message, data string
}

func (r refusing) RoundTrip(*http.Request) (*http.Response, error) {
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"error":{"code":%d,"message":%q,"data":%q}}`, r.code, r.message, r.data)
	return &http.Response{StatusCode: r.status, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func (r refusing) provider(t *testing.T) *provider {
	c, err := New(Config{URLs: []string{"http://provider.test"}, BatchSize: 1, Transport: r})
	if err != nil {
		t.Fatal(err)
	}
	return c.providers[0]
}

func (r refusing) response(t *testing.T) (response sender.Response) {
	synctest.Test(t, func(t *testing.T) {
		p, calls := r.provider(t), []link.Call{link.NewCall(new(json.RawMessage), sendRaw)}
		_ = p.Do(t.Context(), link.Send, calls)
		response = p.judge(common.Hash{}, calls[0])
	})
	return response
}

func TestEveryClientsSendErrorsAreClassified(t *testing.T) {
	for _, class := range []struct {
		outcome sender.Outcome
		// words are what wallets must find in the message, whichever client spoke.
		words string
		texts []string
	}{
		{sender.NonceUsed, "nonce too low", []string{"nonce too low: next nonce 5, tx nonce 3", "Nonce too low", "OldNonce", "INTERNAL_ERROR: nonce too low", "incorrect account sequence"}},
		{sender.AlreadyKnown, "already known", []string{
			"already known", "Known transaction", "AlreadyKnown", "ALREADY_EXISTS: existing txn with same hash", "transaction already imported", "tx already exists in cache"}},
		{sender.ReplacementUnderpriced, "replacement transaction underpriced", []string{
			"replacement transaction underpriced", "Replacement transaction underpriced", "ReplacementNotAllowed", "could not replace existing tx", "An existing transaction had higher priority"}},
		{sender.Underpriced, "transaction underpriced", []string{"transaction underpriced", "FeeTooLow", "FeeTooLowToCompete", "underpriced", "fee too low", "Gas price too low", "insufficient fee"}},
		{sender.Underpriced, "below minimum", []string{"transaction gas price below minimum", "Gas price below configured minimum gas price",
			"gas tip cap 1, minimum needed 25", "transaction priority fee below minimum required priority fee 25"}},
		{sender.Underpriced, "less than block base fee", []string{"max fee per gas less than block base fee", "Gas price below current base fee"}},
		{sender.InsufficientFunds, "insufficient funds", []string{
			"insufficient funds for gas * price + value: balance 0", "Upfront cost exceeds account balance", "InsufficientFunds",
			"insufficient funds", "Insufficient funds for gas * price + value", "Upfront gas cost exceeds account balance", "Signer had insufficient balance"}},
		{sender.PoolFull, "", []string{
			"txpool is full", "account limit exceeded", "pending sub-pool is full", "spammer", "blobs limit in txpool is full",
			"in-flight transaction limit reached for delegated accounts", "gapped-nonce tx from delegated accounts",
			"authority already reserved", "delegation nonce gap", "Transaction pool is full"}},
		{sender.NonceGap, "nonce too high", []string{
			"nonce too high: address A, tx: 7 state: 5", "Nonce too high", "Transaction nonce is too distant from current sender nonce",
			"NonceGap", "nonce too far in future"}},
		{sender.Invalid, "", []string{
			"intrinsic gas too low: gas 20000, minimum needed 21000", "insufficient gas for floor data gas cost", "exceeds block gas limit", "oversized data", "invalid sender",
			"transaction gas limit too high", "gas limit too high", "gas limit is too high", "Transaction gas limit cap exceeded",
			"Transaction size exceeds the maximum allowed size", "Max priority fee per gas exceeds max fee per gas", "Wrong chainId", "ChainId is required",
			"exceeds max transaction gas limit", "intrinsic gas too high", "gas limit reached", "transaction too large", "IntrinsicGas", "initcode too large",
			"sender or to in black list", "Gas limit too low", "Exceeds transaction gas limit", "Encoded length limit exceeded"}},
		{sender.Rejected, "", []string{
			"tx fee (2.00 ether) exceeds the configured cap (1.00 ether)", "Transaction fee cap exceeded",
			"execution reverted: nonce too low", "unknown transaction type", "execution reverted: rate limit exceeded"}},
	} {
		for _, text := range class.texts {
			// Besu and Monad refuse with the codes of a rate limit and of a failure.
			for _, way := range []refusing{{status: 200, code: -32000}, {status: 400, code: -32005}, {status: 500, code: -32603}, {status: 403, code: -32009}} {
				way.message = text
				if response := way.response(t); response.Outcome != class.outcome || !strings.Contains(response.Message, class.words) {
					t.Errorf("%+v gave %+v, want outcome %d and %q", way, response, class.outcome, class.words)
				}
			}
		}
	}
}

func TestOtherAnswersToASendFailSafe(t *testing.T) {
	for way, want := range map[refusing]sender.Outcome{
		{status: 200, code: 429, message: "slow down"}:                          sender.Busy,
		{status: 402, code: -32000, message: "insufficient funds on your plan"}: sender.Busy,
		{status: 200, code: -32000, message: "upstream request timeout"}:        sender.Unknown,
		{status: 502, code: -32000, message: "the moon is in the way"}:          sender.Unknown,
		{status: 200, code: -32603, message: "the moon is in the way"}:          sender.Unrecognised,
		{status: 200, code: -32005, message: "the moon is in the way"}:          sender.Unrecognised,
		{status: 200, code: -32000, message: "unknown transaction"}:             sender.Unrecognised,
		{status: 403, code: -32000, message: "sender is not authorized"}:        sender.Unrecognised,
	} {
		if response := way.response(t); response.Outcome != want || !strings.Contains(response.Message, way.message) {
			t.Errorf("%+v gave %+v, want outcome %d", way, response, want)
		}
	}
}

func TestAStatedMinimumIsRead(t *testing.T) {
	for message, want := range map[string]string{
		"transaction underpriced: gas tip cap 100000000, minimum needed 25000000000":                                "25000000000 <nil>",
		"transaction gas price below minimum: tip needed 7, tip permitted 1":                                        "7 <nil>",
		"transaction gas price below minimum: gas tip cap 1, minimum needed 9":                                      "9 <nil>",
		"provided fee < minimum global fee (23100000 < 42000000). Please increase the gas price.: insufficient fee": "<nil> <nil>",
		"nothing is stated": "<nil> <nil>",
		"transaction priority fee below minimum required priority fee 1000": "1000 <nil>",
		"gas price must be at least 2.5 gwei":                               "<nil> 2500000000",
		"Gas price too low (min: 7000000)":                                  "<nil> 7000000",
		"insufficient fee; got: 10usei required: 2100usei":                  "<nil> <nil>",
		"the minimum balance is 100":                                        "<nil> <nil>",
		"the fee cap is below the minimum of 5 tokens":                      "<nil> <nil>",
	} {
		if tip, price := statedMinimum(message); fmt.Sprint(tip, " ", price) != want {
			t.Errorf("%q gave a tip of %v and a price of %v, want %s", message, tip, price, want)
		}
	}
}

func TestOnlyEvidenceOfARevertCountsAgainstACall(t *testing.T) {
	for way, reverts := range map[refusing]bool{
		{status: 200, code: 3, message: "execution reverted: too many requests"}:   true,
		{status: 400, code: -32000, message: "Execution reverted"}:                 true,
		{status: 200, code: 3, message: "failed", data: "0xdeadbeef"}:              true,
		{status: 200, code: -32000, message: "gas required exceeds allowance (9)"}: true,
		{status: 200, code: -32000, message: "insufficient funds for transfer"}:    true,
		{status: 200, code: 3, message: "Unknown block"}:                           false,
		{status: 200, code: -32007, message: "25/second request limit reached"}:    false,
		{status: 200, code: -32011, message: "no healthy backend"}:                 false,
		{status: 200, code: -32000, message: "the moon is in the way"}:             false,
		{status: 402, code: -32000, message: "insufficient funds on your plan"}:    false,
	} {
		synctest.Test(t, func(t *testing.T) {
			result, err := askEstimate(t.Context(), way.provider(t), common.Address{}, storage.Intent{})
			if failure, _ := errors.AsType[*link.Error](err); (result.failure != nil) != reverts || (!reverts && !strings.Contains(failure.Error(), way.message)) {
				t.Errorf("%+v gave %+v and %v", way, result, err)
			}
		})
	}
}

func TestErrorsHoldNoSecret(t *testing.T) {
	const apiKey = "0f9e8d7c6b5a"
	signedBytes := strings.Repeat("ab", 110)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		echo := r.URL.String() + " " + r.Header.Get("Authorization") + " refused 0x" + signedBytes
		if strings.Contains(r.URL.Path, "plain") {
			http.Error(w, echo, http.StatusForbidden)
		} else {
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":%q}}`, echo)
		}
	}))
	defer server.Close()
	for _, form := range []string{"http://%s/rpc", "http://%s/plain", "ws://%s/plain", "http://%s/closed", "ws://%s/closed"} {
		if strings.HasSuffix(form, "closed") {
			server.Close()
		}
		url := fmt.Sprintf(form, "me:"+apiKey+"@"+server.Listener.Addr().String()) + "/" + apiKey + "?key=" + apiKey
		c, err := New(Config{URLs: []string{url}, BatchSize: 1})
		if err != nil {
			t.Fatal(err)
		}
		err = c.providers[0].One(t.Context(), link.Send, link.NewCall(new(string), sendRaw))
		for _, secret := range []string{apiKey, signedBytes, base64.StdEncoding.EncodeToString([]byte("me:" + apiKey))} {
			if err == nil || strings.Contains(err.Error(), secret) {
				t.Errorf("at %s the error is %v", form, err)
			}
		}
	}
}
