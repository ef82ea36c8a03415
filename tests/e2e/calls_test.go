package e2e

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/text/encoding/unicode"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// vault is testdata/Vault.sol, compiled.
type vault struct {
	ABI json.RawMessage
	EVM struct{ Bytecode struct{ Object string } }
}

func compileVault(t *testing.T) vault {
	t.Helper()
	solc := exec.CommandContext(t.Context(), filepath.Join(h.Clients(t), "solc.mjs"))
	solc.Stdin = strings.NewReader(fmt.Sprintf(
		`{"language": "Solidity", "sources": {"file": {"content": %s}}, "settings": {"evmVersion": "cancun", "outputSelection": {"*": {"*": ["abi", "evm.bytecode.object"]}}}}`,
		h.Must(json.Marshal(readProjectFile(t, "tests/e2e/testdata/Vault.sol")))(t)))
	var compiled struct {
		Contracts struct{ File struct{ Vault vault } }
	}
	h.Check(t, json.Unmarshal(h.Must(solc.Output())(t), &compiled))
	return compiled.Contracts.File.Vault
}

func (v vault) code() []byte { return common.FromHex(v.EVM.Bytecode.Object) }

func spelledCall(id string, contract common.Address, signature string, args ...string) client.SubmitRequest {
	request := client.SubmitRequest{ID: id, To: new(client.Address(contract)), Call: &client.Call{Signature: signature}}
	for _, arg := range args {
		request.Call.Args = append(request.Call.Args, json.RawMessage(arg))
	}
	return request
}

func spelledTransfer(id string, token, to common.Address, units int64) client.SubmitRequest {
	return client.SubmitRequest{ID: id, Transfer: &client.Transfer{Token: client.Address(token), To: client.Address(to), Amount: client.NewWei(big.NewInt(units))}}
}

func expectJSON[T any](t *testing.T, what string, got T, want string) {
	t.Helper()
	expectEqual(t, what, string(h.Must(json.Marshal(got))(t)), want)
}

func TestTokensAndCallsWithoutHex(t *testing.T) {
	t.Parallel()
	compiled := compileVault(t)
	t.Run("go-ethereum", func(t *testing.T) {
		t.Parallel()
		chain := h.Geth(t, fastBlocks)
		proxy := h.NewProxy(t, chain)
		d := h.Start(t, h.On(chain).Through(proxy))
		token := deploy(t, d.Sender(), "vault", compiled.code())
		booksShowTokens(t, d, token, deploy(t, d.Sender(), "forger", compiled.code()))
		spellingsAreOneIntent(t, d, token)
		badSpellingsTakeNoNonce(t, d, token)
		customErrorsAreDecoded(t, d, token, compiled)

		proxy.SetDown(true)
		d.Crash()
		expectExit(t, command(t, d, "get", "whole"), 0, "12500000 base units")
	})
	t.Run("Hedera", func(t *testing.T) {
		d := prepareHedera(t, quick).start("").d
		token := deploy(t, d.Sender(), "vault", compiled.code())
		spellingsAreOneIntent(t, d, token)
		customErrorsAreDecoded(t, d, token, compiled)
		expectExit(t, command(t, d, "send", "--from", h.Sender.Hex(), "--id", "native", "--erc20", hedera.TokenAddress.Hex(), "--to", wallet.Hex(), "--amount", "1.5", "--wait", "final"),
			0, "1.5 DEV of "+hedera.TokenAddress.Hex())
	})
}

func spellingsAreOneIntent(t *testing.T, d *h.Dispatcher, token common.Address) {
	sender, to := d.Sender(), devnet.Address(18)
	first := submit(t, sender, spelledTransfer("pay", token, to, 7))
	for _, same := range []client.SubmitRequest{
		tokenTransfer("pay", token, to, 7, estimated),
		spelledCall("pay", token, "function transfer(address to, uint amount) external returns (bool)", `"`+to.Hex()+`"`, `"0x7"`),
	} {
		expectEqual(t, "the nonce of a repeat", *submit(t, sender, same).Nonce, *first.Nonce)
	}
	expectCode(t, refusalOf(t, sender, spelledTransfer("pay", token, to, 8)), client.IntentMismatch, "data")
	paid := await(t, sender, "pay", client.StateSucceeded)
	expectJSON(t, "the transfer", paid.Transfer, fmt.Sprintf(`{"token":"%s","to":"%s","amount":"7"}`, token, to))
	expectJSON(t, "the transfers", paid.Receipt.Transfers, fmt.Sprintf(`[{"token":"%s","from":"%s","to":"%s","amount":"7"}]`, token, h.Sender, to))
	balance := spelledCall("", token, "balanceOf(address)", `"`+to.Hex()+`"`)
	output := h.Must(sender.Estimate(patient(t), client.EstimateRequest{To: balance.To, Call: balance.Call}))(t).Output
	expectEqual(t, "the payee's balance", new(big.Int).SetBytes(output).Int64(), 7)

	_, err := sender.Estimate(patient(t), client.EstimateRequest{Transfer: spelledTransfer("", token, to, 2e9).Transfer})
	expectCode(t, err, client.WouldRevert, "execution reverted: ERC20InsufficientBalance(sender: "+h.Sender.Hex())
}

func badSpellingsTakeNoNonce(t *testing.T, d *h.Dispatcher, token common.Address) {
	sender, conn := d.Sender(), connect(t, d, h.Caller, h.Token)
	before := status(t, sender).NextNonce
	fill := strings.NewReplacer("TOKEN", `"`+token.Hex()+`"`, "PAYEE", `"`+wallet.Hex()+`"`)
	const transfer = `"transfer":{"token":TOKEN,"to":PAYEE,"amount":"1"}`
	for fields, want := range map[string]string{
		`"transfer":{"token":TOKEN,"amount":"1"}`:                         "transfer.to: ",
		`"transfer":{"token":TOKEN,"to":null,"amount":"1"}`:               "transfer.to: ",
		`"transfer":{"token":TOKEN,"to":TOKEN,"amount":"1"}`:              "transfer.to: ",
		`"transfer":{"to":PAYEE,"amount":"1"}`:                            "transfer.token: ",
		`"transfer":{"token":TOKEN,"to":PAYEE}`:                           "transfer.amount: ",
		transfer + `,"to":PAYEE`:                                          "to: ",
		transfer + `,"value":"1"`:                                         "value: ",
		transfer + `,"data":"0x01"`:                                       "data: ",
		transfer + `,"call":{"signature":"f()"}`:                          "call: ",
		`"call":{"signature":"f()"}`:                                      "to: ",
		`"to":TOKEN,"data":"0x01","call":{"signature":"f()"}`:             "data: ",
		`"to":TOKEN,"call":{}`:                                            "call.signature: ",
		`"to":TOKEN,"call":{"signature":"f(uint8)"}`:                      "call.args: ",
		`"to":TOKEN,"call":{"signature":"f(uint8,uint8)","args":[1,256]}`: "call.args[1]: ",
	} {
		for verb, start := range map[string]string{"submit": `{"id":"bad",`, "estimate": "{"} {
			if got := rawRequest(t, conn, subject(verb), h.Token, start+fill.Replace(fields)+"}"); got.Code != client.InvalidRequest || !strings.HasPrefix(got.Message, want) {
				t.Errorf("%s %s: got %v, want %q", verb, fields, &got, want)
			}
		}
	}
	d.Policy = fmt.Sprintf("recipients = [%q]", devnet.Address(17))
	expectWords(t, d.Reload(), reloaded)
	expectCode(t, refusalOf(t, sender, spelledTransfer("denied", token, wallet, 1)), client.PolicyDenied, "")
	expectCode(t, refusalOf(t, sender, spelledCall("denied", token, "rename(string)", `"A"`)), client.PolicyDenied, "")
	d.Policy = ""
	expectWords(t, d.Reload(), reloaded)
	expectEqual(t, "the next nonce", status(t, sender).NextNonce, before)
}

func customErrorsAreDecoded(t *testing.T, d *h.Dispatcher, token common.Address, compiled vault) {
	sender := d.Sender()
	request := spelledCall("early", token, "place((address to, int24[] steps, string note) order, bytes2 code)",
		fmt.Sprintf(`{"to":"%s","steps":[-1,2],"note":"a\nb"}`, wallet), `"0xbeef"`)
	revert := fmt.Sprintf(`{"name":"Rejected","args":[["%s",["-1","2"],"a\nb"],"0xbeef"]}`, wallet)
	words := fmt.Sprintf(`Rejected(order: ["%s",["-1","2"],"a\nb"], code: 0xbeef)`, wallet)
	refusal := func(request client.SubmitRequest) *client.Error {
		err := refusalOf(t, sender, request)
		expectCode(t, err, client.WouldRevert, "execution reverted: ")
		refused, _ := errors.AsType[*client.Error](err)
		return refused
	}
	mine := func(id string) client.Operation {
		forced := request
		forced.ID, forced.Gas = id, tokenGas
		submit(t, sender, forced)
		return await(t, sender, id, client.StateReverted)
	}
	unknown := refusal(request)
	expectJSON(t, "the revert with no ABI", unknown.Revert, "null")
	expectEqual(t, "the reason with no ABI", mine("early").Receipt.RevertReason, unknown.RevertData.String())
	expectEqual(t, "a hostile message", refusal(spelledCall("say", token, "say(string)", `"no\n\u001b[2J"`)).Message, `execution reverted: no\n\x1b[2J`)

	d.Chains[0].Settings += "\nabis = [\"Vault.json\"]"
	d.Secret("Vault.json", `{"bytecode": "0x"}`)
	expectExit(t, d.Spawn("check"), 1, `chains.abis: "Vault.json": holds no ABI`)
	// As PowerShell saves a program's output.
	d.Secret("Vault.json", h.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(fmt.Sprintf("{\"abi\": %s}\r\n", compiled.ABI)))(t))
	expectExit(t, d.Spawn("check"), 0, "custom errors in Vault.json: 2")
	expectWords(t, d.Reload(), reloaded)

	request.ID = "refused"
	known := refusal(request)
	expectEqual(t, "the message", known.Message, "execution reverted: "+words)
	expectJSON(t, "the error's revert", known.Revert, revert)
	overHTTP := h.Must(d.API().Do(patient(t), http.MethodPost, fmt.Sprintf("/chains/%d/senders/%s/operations", d.Chains[0].ID, h.Sender), string(h.Must(json.Marshal(request))(t))))(t)
	expectJSON(t, "the error over HTTP", overHTTP.Refusal(), string(h.Must(json.Marshal(known))(t)))
	shown := []client.Operation{get(t, sender, "early"), mine("late")}
	readEvents(t, d.Connect(), "reverts", func(event client.Operation) bool {
		if event.ID == "late" && event.Final {
			shown = append(shown, event)
		}
		return len(shown) == 3
	})
	for _, operation := range shown {
		expectJSON(t, "the receipt's revert", operation.Receipt.Revert, revert)
		expectEqual(t, "the detail", operation.Detail, words)
		expectEqual(t, "the data", operation.Receipt.RevertData.String(), unknown.RevertData.String())
	}
}

func booksShowTokens(t *testing.T, d *h.Dispatcher, token, forger common.Address) {
	payee, frozen := h.NewAddress().Hex(), common.HexToAddress("0xdead").Hex()
	send := func(exitCode int, words, id string, flags ...string) {
		t.Helper()
		expectExit(t, command(t, d, append([]string{"send", "--from", h.Sender.Hex(), "--id", id, "--wait", "final"}, flags...)...), exitCode, words)
	}
	send(0, "succeeded", "rename", "--to", forger.Hex(), "--call", "rename(string)", "--arg", "=USDV, paid\n")
	send(0, "12.5 USDV", "whole", "--erc20", token.Hex(), "--to", payee, "--amount", "12.5")
	send(0, "0.000003 USDV", "base", "--erc20", token.Hex(), "--to", payee, "--amount", "3", "--unit", "base")
	send(5, "100 USDV, not paid", "frozen", "--erc20", token.Hex(), "--to", frozen, "--amount", "100", "--gas", "100000")
	send(0, "2 tokens", "forged", "--erc20", forger.Hex(), "--to", payee, "--amount", "2")
	send(0, "0.5 ether", "coin", "--to", payee, "--amount", "0.5ether")
	send(1, "6 decimals", "bad", "--erc20", token.Hex(), "--to", payee, "--amount", "0.0000001")
	send(3, "not an ERC-20 token", "bad", "--erc20", payee, "--to", frozen, "--amount", "1")
	send(80, "not a number of tokens", "bad", "--erc20", token.Hex(), "--to", payee, "--amount", "1,500")
	send(80, "needs --erc20", "bad", "--to", payee, "--amount", "12.5")
	send(80, "call.args[1]: uint8", "bad", "--to", payee, "--call", "f(string,uint8)", "--arg", "", "--arg", "1,2")

	whole := get(t, d.Sender(), "whole").Receipt
	minedAt := whole.BlockTime.UTC().Format(time.RFC3339)
	expectExit(t, command(t, d, "get", "whole"), 0, "payee     "+payee, "token     "+token.Hex(), minedAt)
	expectExit(t, command(t, d, "list"), 0, payee+"  12.5 USDV", "100 USDV, not paid", minedAt)
	rows := h.Must(csv.NewReader(strings.NewReader(expectExit(t, command(t, d, "list", "--csv"), 0))).ReadAll())(t)
	const earlierColumns, bookColumns = 16, 9
	books := map[string]string{}
	for _, row := range rows {
		books[row[0]] = strings.Join(row[earlierColumns:][:bookColumns], " ")
	}
	expectEqual(t, "the header", books["id"], "payee asset symbol amount_asked amount_paid coin fee_paid coin_spent block_time")
	for id, want := range map[string]string{
		"whole": payee + " " + token.Hex() + " USDV 12.5 12.5", "frozen": frozen + " " + token.Hex() + " USDV 100 0",
		"forged": payee + " " + forger.Hex() + "  2 2", "coin": payee + " ether ether 0.5 0.5",
	} {
		o := get(t, d.Sender(), id)
		fee, spent := o.Receipt.Fee.Int(), new(big.Int).Add(o.Receipt.Fee.Int(), o.Value.Int())
		expectEqual(t, id, books[id], fmt.Sprintf("%s ether %s %s %s", want, amount.Decimal(fee, 18), amount.Decimal(spent, 18), o.Receipt.BlockTime.UTC().Format(time.RFC3339)))
	}
}
