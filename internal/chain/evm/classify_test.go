package evm

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
)

func TestEveryClientsSendErrorsAreClassified(t *testing.T) {
	for _, class := range []struct {
		outcome sender.Outcome
		// words are what wallets must find in the message, whichever client spoke.
		words string
		texts []string
	}{
		{sender.NonceUsed, "nonce too low", []string{"nonce too low: next nonce 5, tx nonce 3", "Nonce too low", "OldNonce", "INTERNAL_ERROR: nonce too low"}},
		{sender.AlreadyKnown, "already known", []string{
			"already known", "Known transaction", "AlreadyKnown", "ALREADY_EXISTS: existing txn with same hash", "transaction already imported"}},
		{sender.ReplacementUnderpriced, "replacement transaction underpriced", []string{
			"replacement transaction underpriced", "Replacement transaction underpriced", "ReplacementNotAllowed", "could not replace existing tx"}},
		{sender.Underpriced, "transaction underpriced", []string{"transaction underpriced", "FeeTooLow", "FeeTooLowToCompete", "underpriced", "fee too low"}},
		{sender.Underpriced, "below minimum", []string{"transaction gas price below minimum", "Gas price below configured minimum gas price"}},
		{sender.Underpriced, "less than block base fee", []string{"max fee per gas less than block base fee", "Gas price below current base fee"}},
		{sender.InsufficientFunds, "insufficient funds", []string{
			"insufficient funds for gas * price + value: balance 0", "Upfront cost exceeds account balance", "InsufficientFunds",
			"insufficient funds", "Insufficient funds for gas * price + value"}},
		{sender.PoolFull, "", []string{
			"txpool is full", "account limit exceeded", "pending sub-pool is full", "spammer", "blobs limit in txpool is full",
			"in-flight transaction limit reached for delegated accounts", "gapped-nonce tx from delegated accounts",
			"authority already reserved", "delegation nonce gap"}},
		{sender.NonceGap, "nonce too high", []string{
			"nonce too high: address A, tx: 7 state: 5", "Nonce too high", "Transaction nonce is too distant from current sender nonce",
			"NonceGap", "nonce too far in future"}},
		{sender.Invalid, "", []string{
			"intrinsic gas too low", "insufficient gas for floor data gas cost", "exceeds block gas limit", "oversized data", "invalid sender",
			"transaction gas limit too high", "gas limit too high", "gas limit is too high", "Transaction gas limit cap exceeded"}},
		{sender.Rejected, "", []string{
			"tx fee (2.00 ether) exceeds the configured cap (1.00 ether)", "Transaction fee cap exceeded",
			"execution reverted: nonce too low", "unknown transaction type"}},
	} {
		for _, text := range class.texts {
			for _, code := range []int{-32000, -32003, codeInternal} {
				verdict := judge(common.Hash{}, &NodeError{Code: code, Message: text})
				if verdict.Outcome != class.outcome || !strings.Contains(verdict.Message, class.words) {
					t.Errorf("%q with code %d gave %+v, want outcome %d and %q", text, code, verdict, class.outcome, class.words)
				}
			}
		}
	}
}

func TestAFailureIsNoRefusal(t *testing.T) {
	for _, err := range []error{
		errors.New("nonce too low, said a proxy"), &NodeError{Code: 429, Message: "slow down"}, &NodeError{Code: -32000, Message: "upstream request timeout"},
	} {
		if verdict := judge(common.Hash{}, err); verdict.Outcome != sender.Unknown {
			t.Errorf("%v gave outcome %d", err, verdict.Outcome)
		}
	}
}

func TestErrorsHoldNoSecret(t *testing.T) {
	const apiKey = "0f9e8d7c6b5a"
	signedBytes := strings.Repeat("ab", 110)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(`{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"` + r.URL.String() + ` refused 0x` + signedBytes + `"}}`))
	}))
	defer server.Close()
	for _, reachable := range []bool{true, false} {
		if !reachable {
			server.Close()
		}
		p, err := newProvider(server.URL+"/v2/"+apiKey+"?key="+apiKey, 1)
		if err != nil {
			t.Fatal(err)
		}
		err = p.one(t.Context(), newCall(new(string), "eth_sendRawTransaction"))
		if err == nil || strings.Contains(err.Error(), apiKey) || strings.Contains(err.Error(), signedBytes) {
			t.Errorf("the error is %v", err)
		}
	}
}
