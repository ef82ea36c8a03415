package e2e

import (
	"context"
	"crypto/ecdsa"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/accounts"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/signer/core/apitypes"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	signsAll  = `sign = [{ type = "personal" }, { type = "Permit", domain = { name = "Coin" } }, { type = "PermitBatchTransferFrom", domain = { name = "Permit2" } }, { type = "Order", domain = { name = "Exchange" } }]`
	hasSigned = `"result":"0x`
)

func permitPolicy(coin, spender common.Address) string {
	return fmt.Sprintf("%s\nrecipients = [\"%s\"]\nbudgets = [{ asset = \"%s\", amount = \"100\", per = \"1h\" }]", signsAll, spender, coin)
}

func permitData(coin, spender common.Address, value string, nonce int) string {
	return fmt.Sprintf(`{"primaryType": "Permit", "domain": {"name": "Coin", "chainId": 1337, "verifyingContract": "%s"},
		"types": {"Permit": [{"name": "owner", "type": "address"}, {"name": "spender", "type": "address"}, {"name": "value", "type": "uint256"},
			{"name": "nonce", "type": "uint256"}, {"name": "deadline", "type": "uint256"}]},
		"message": {"owner": "%s", "spender": "%s", "value": %s, "nonce": %d, "deadline": 1}}`, coin, h.Sender, spender, value, nonce)
}

func batchData(coin, spender common.Address, each int) string {
	return fmt.Sprintf(`{"primaryType": "PermitBatchTransferFrom", "domain": {"name": "Permit2", "chainId": 1337, "verifyingContract": "%s"},
		"types": {"TokenPermissions": [{"name": "token", "type": "address"}, {"name": "amount", "type": "uint256"}],
			"PermitBatchTransferFrom": [{"name": "permitted", "type": "TokenPermissions[]"}, {"name": "spender", "type": "address"},
				{"name": "nonce", "type": "uint256"}, {"name": "deadline", "type": "uint256"}]},
		"message": {"permitted": [{"token": "%s", "amount": %d}, {"token": "%[2]s", "amount": %[3]d}], "spender": "%s", "nonce": 0, "deadline": 1}}`,
		common.Address{2}, coin, each, spender)
}

func askToSign(t *testing.T, d *h.Dispatcher, method, first, second string) string {
	t.Helper()
	return post(t, d.URL(), fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":[%s,%s]}`, method, first, second), "Authorization", "Bearer "+h.Token)
}

func signTyped(t *testing.T, d *h.Dispatcher, from common.Address, data string) string {
	t.Helper()
	return askToSign(t, d, "eth_signTypedData_v4", `"`+from.Hex()+`"`, data)
}

func signText(t *testing.T, d *h.Dispatcher, from common.Address, text string) string {
	t.Helper()
	return askToSign(t, d, "personal_sign", `"`+hexutil.Encode([]byte(text))+`"`, `"`+from.Hex()+`"`)
}

func permitTokenCode(t *testing.T) []byte {
	solc := exec.CommandContext(t.Context(), filepath.Join(h.Clients(t), "solc.mjs"))
	solc.Stdin = strings.NewReader(fmt.Sprintf(
		`{"language": "Solidity", "sources": {"file": {"content": %s}}, "settings": {"evmVersion": "cancun", "outputSelection": {"*": {"*": ["evm.bytecode.object"]}}}}`,
		h.Must(json.Marshal(readProjectFile(t, "tests/e2e/testdata/PermitToken.sol")))(t)))
	output := h.Must(solc.Output())(t)
	code := regexp.MustCompile(`"object":"(\w+)"`).FindSubmatch(output)
	if code == nil {
		t.Fatalf("solc says %s", output)
	}
	return common.FromHex(string(code[1]))
}

func TestEthersAndViemSignUnmodifiedAndATokenTakesTheirPermits(t *testing.T) {
	t.Parallel()
	chain, spender := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Start(t, h.OnDefaults(chain.ID, chain.URL))
	sender := d.Sender()
	submit(t, sender, client.SubmitRequest{ID: "coin", Data: permitTokenCode(t)})
	h.Eventually(t, "the token is deployed", func() bool { return chain.Nonce(h.Sender) == 1 })
	coin := crypto.CreateAddress(h.Sender, 0)
	expectWords(t, signText(t, d, h.Sender, "hello"), "policy_denied", "sign: neither the policy")
	expectWords(t, signTyped(t, d, h.Sender, permitData(coin, spender, "1", 0)), "policy_denied", "names the type Permit")

	d.Policy = permitPolicy(coin, spender)
	expectWords(t, d.Reload(), reloaded)
	cmd := exec.CommandContext(t.Context(), "node", "sign.mjs", d.URL(), h.Token, h.KeyText(d.Keys[0]), h.KeyText(devnet.Key(1)), coin.Hex(), spender.Hex())
	cmd.Dir = h.Clients(t)
	expectExit(t, h.Spawn(t, cmd), 0)
	expectWords(t, signTyped(t, d, h.Sender, permitData(coin, spender, "71", 2)), "has 70 units")
	// Both libraries had the same four messages and the same order signed, and a permit each.
	expectEqual(t, "the records", len(h.Must(sender.List(patient(t), client.ListRequest{State: client.StateSigned}))(t).Operations), 7)
	expectEqual(t, "the sender's nonce", chain.Nonce(h.Sender), 1)
}

func TestAPermitIsSpendingAndWhatIsUnsoundIsNotSigned(t *testing.T) {
	t.Parallel()
	chain, coin, friend, longName := h.Geth(t, fastBlocks), h.NewAddress(), h.NewAddress(), strings.Repeat("n", 64)
	d := h.Configure(t, h.OnDefaults(chain.ID, chain.URL)).WithCaller(longName, `senders = ["*"]`).WithCaller("oncall", `role = "operate"`, `senders = ["*"]`)
	d.SenderSettings = "[senders.policy]\n" + permitPolicy(coin, friend)
	sender, path := d.Start().Sender(), h.SenderPath(chain.ID, h.Sender)
	sign := func(data string) string { return signTyped(t, d, h.Sender, data) }
	sixty := permitData(coin, friend, "60", 0)
	expectUnsoundRefused(t, d, sixty)
	expectWords(t, sign(permitData(coin, h.NewAddress(), "1", 0)), "policy_denied", "who would get the tokens")
	expectWords(t, sign(batchData(h.NewAddress(), friend, 1)), "policy_denied", "not among the assets")
	expectWords(t, sign(batchData(coin, friend, 51)), "policy_denied", "may cost 102 units")

	first := sign(sixty)
	expectWords(t, first, hasSigned)
	d.Crash()
	expectWords(t, sign(permitData(coin, friend, "41", 1)), "policy_denied", "has 40 units")
	expectEqual(t, "a repeat in other words", sign(strings.Replace(sixty, `"value": 60`, `"value": "0x3c"`, 1)), first)
	var signed atomic.Int64
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() { signed.Add(int64(strings.Count(sign(permitData(coin, friend, "10", i/2)), hasSigned))) })
	}
	callers.Wait()
	expectEqual(t, "signatures, two for each permit that fits", signed.Load(), 8)
	expectDenied(t, sender, tokenCall("x", coin, "0x095ea7b3", friend, 1), "has 0 units")
	readEvents(t, d.Connect(), "audit", func(event client.Operation) bool {
		return event.State == client.StateSigned && event.Message.Grants[0].Amount.String() == "60"
	})

	text := h.Must(h.Ask[client.Signature](patient(t), d.API().As(h.TokenOf(longName)), http.MethodPost, path+"/sign", `{"message": "hello"}`))(t)
	record := get(t, sender, text.ID)
	expectEqual(t, "the record", fmt.Sprint(record.State, " ", record.Final, " ", string(record.Message.Data), " ", len(record.ID)), "signed true hello 128")
	oncall := d.API().As(h.TokenOf("oncall"))
	_, err := h.Ask[client.Operation](patient(t), oncall, http.MethodPost, path+"/bump", fmt.Sprintf(`{"id": %q}`, text.ID))
	expectCode(t, err, client.Conflict, "signed")
	_, err = h.Ask[client.Signature](patient(t), oncall, http.MethodPost, path+"/sign", `{"message": "hello"}`)
	expectError(t, err, "role")

	h.Must(h.Ask[client.Status](patient(t), oncall, http.MethodPost, path+"/pause", ""))(t)
	expectWords(t, sign(sixty), `"paused"`)
	expectWords(t, signText(t, d, h.Sender, "new"), `"paused"`)
	h.Must(h.Ask[client.Status](patient(t), oncall, http.MethodPost, path+"/resume", ""))(t)
	expectEqual(t, "a repeat after the pause", sign(sixty), first)
	expectEqual(t, "the records", len(h.Must(sender.List(patient(t), client.ListRequest{State: client.StateSigned}))(t).Operations), 6)
}

func expectUnsoundRefused(t *testing.T, d *h.Dispatcher, permit string) {
	deep := `{"primaryType": "Order", "domain": {"name": "Exchange", "chainId": 1337}, "types": {"Order": [{"name": "next", "type": "Order[]"}]}, "message": ` +
		strings.Repeat(`{"next": [`, 9) + strings.Repeat("]}", 9) + "}"
	for data, words := range map[string]string{
		strings.Replace(permit, `: 1337`, ": 1", 1):               "domain.chainId: is 1, and this is chain 1337",
		strings.Replace(permit, `"chainId": 1337,`, "", 1):        "domain.chainId: is missing",
		strings.Replace(permit, `"value": 60`, `"value": 0.5`, 1): "message.value: must be a whole number",
		strings.Replace(permit, `"Coin"`, `"Other"`, 1):           "it does not name the type Permit",
		deep:     "is nested more than 8 deep",
		`"0x12"`: "typed_data: it is not an object",
	} {
		expectWords(t, signTyped(t, d, h.Sender, data), words)
	}
	hash := common.Hash{1}
	expectWords(t, signText(t, d, h.Sender, string(hash[:])), "a hash is never signed")
	expectWords(t, askToSign(t, d, "eth_sign", `"`+h.Sender.Hex()+`"`, `"`+hash.Hex()+`"`), "-32601", "a raw hash is never signed")
	expectWords(t, post(t, d.URL(), `{"jsonrpc":"2.0","id":1,"method":"personal_sign","params":["0x00","`+h.Sender.Hex()+`"]}`), "unauthorized")
}

func TestARemoteSignerSignsMessagesOnlyOnceTheyAreRecorded(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, fastBlocks)
	for _, method := range []string{"eth_signTransaction", "account_signTransaction"} {
		signer, from := newSigner(t), h.Address(remoteKey)
		d := h.Configure(t, h.OnDefaults(chain.ID, chain.URL)).With(signer.Table(chain.ID, fmt.Sprintf("method = %q", method)))
		d.Policy = signsAll
		sender := remoteSender(d.Start())
		var recorded atomic.Int64
		signer.SetFault(func(ctx context.Context, _ *apitypes.SendTxArgs) (*ecdsa.PrivateKey, error) {
			page, err := sender.List(ctx, client.ListRequest{State: client.StateSigned})
			recorded.Store(int64(len(page.Operations)))
			return walletKey, err
		})
		expectWords(t, signText(t, d, from, "hello"), "unavailable", "not a signature of that message by that address")
		expectEqual(t, "records when the signer was asked", recorded.Load(), 1)

		signer.SetFault(nil)
		want := h.Must(crypto.Sign(accounts.TextHash([]byte("hello")), remoteKey))(t)
		want[crypto.RecoveryIDOffset] += 27
		expectWords(t, signText(t, d, from, "hello"), hexutil.Encode(want))
		// A signer that reads numbers as floats would round this one.
		expectWords(t, signTyped(t, d, from, permitData(wallet, wallet, "9007199254740993", 0)), hasSigned)
	}
}

func TestAPermitIsChargedOnceAcrossMembersAndTheLossOfItsOwner(t *testing.T) {
	t.Parallel()
	chain, coin, friend := h.Geth(t, fastBlocks), h.NewAddress(), h.NewAddress()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			c := h.ConfigureCluster(t, h.Store(t, backend), false, h.On(chain))
			for _, d := range c.Members {
				d.Policy = permitPolicy(coin, friend)
			}
			owner, other := ownerOf(t, c, c.Start().Members[0].Sender())
			sixty := permitData(coin, friend, "60", 0)
			first := signTyped(t, other, h.Sender, sixty)
			expectWords(t, first, hasSigned)
			expectEqual(t, "a repeat at the owner", signTyped(t, owner, h.Sender, sixty), first)

			owner.Kill()
			h.Eventually(t, "a successor gives the same signature", func() bool { return signTyped(t, other, h.Sender, sixty) == first })
			expectWords(t, signTyped(t, other, h.Sender, permitData(coin, friend, "41", 1)), "policy_denied", "has 40 units")
			records := h.Must(other.Sender().List(patient(t), client.ListRequest{State: client.StateSigned}))(t).Operations
			expectEqual(t, "the records", len(records), 1)
			expectEqual(t, "the grant", records[0].Message.Grants[0].Amount.String(), "60")
		})
	}
}
