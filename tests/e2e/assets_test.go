package e2e

import (
	"fmt"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestNoTokenLeavesPastAPolicyThatDoesNotNameIt(t *testing.T) {
	t.Parallel()
	const transfer, transferAndCall, multicall = "0xa9059cbb", "0x4000aea0", "0xac9650d8"
	const coinLimits = "max_value = \"1ether\"\nbudgets = [{ asset = \"native\", amount = \"5ether\", per = \"24h\" }%s]"
	chain, friend, foe := h.Geth(t, fastBlocks), h.NewAddress(), h.NewAddress()
	d := h.Start(t, h.On(chain))
	sender := d.Sender()
	token := deploy(t, sender, "token", tokenCode(t, reverts))
	govern := func(policy string, args ...any) {
		t.Helper()
		d.Policy = fmt.Sprintf(policy, args...)
		expectWords(t, d.Reload(), reloaded)
	}
	denied := func(request client.SubmitRequest, words string) {
		t.Helper()
		expectDenied(t, sender, request, words)
		object := fmt.Sprintf(`{"from": "%s", "to": "%s", "data": "%s"}`, h.Sender, token, hexutil.Encode(request.Data))
		expectWords(t, post(t, d.URL(), rpcBody("eth_sendTransaction", object), asCaller...), `"policy_denied"`, words)
	}

	govern(`recipients = ["%s", "%s"]`, friend, token)
	denied(tokenCall("x", token, transferAndCall, foe, 2), "who would get the tokens")
	denied(tokenCall("x", token, multicall, friend, 2), "must be in methods")

	govern(coinLimits, "")
	denied(tokenCall("x", token, transfer, foe, 2), "is not among the assets that may leave")
	denied(tokenCall("x", token, multicall, foe, 2), "must be in methods")
	expectDenied(t, sender, client.SubmitRequest{ID: "x", Data: announcer}, "deploy:")
	submit(t, sender, payment("coin", foe, 1))

	govern(coinLimits, fmt.Sprintf(`, { asset = "%s", amount = "unlimited" }`, token))
	submit(t, sender, tokenCall("named", token, transfer, friend, 2))
	await(t, sender, "named", client.StateSucceeded)
	chain.Expect(h.Sender, 3, foe, 1)
}
