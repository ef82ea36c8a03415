package e2e

import (
	"fmt"
	"math/big"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/xuri/excelize/v2"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/erc20"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// payoutToken keeps a fee of each transfer, in its smallest unit, and returns false for an odd amount.
// Everyone starts with 1,000 tokens, and its storage holds what they have received.
func payoutToken(symbol string, decimals, fee int) []byte {
	p := program.New()
	when := func(condition func(), body *program.Program) {
		const jumpBytes = 4
		condition()
		p.Op(vm.ISZERO)
		end := p.Size() + jumpBytes + body.Size()
		p.Op(vm.PUSH2).Append([]byte{byte(end >> 8), byte(end)}).Op(vm.JUMPI).Append(body.Bytes()).Op(vm.JUMPDEST)
	}
	called := func(method erc20.Method) func() {
		return func() { p.Push(0).Op(vm.CALLDATALOAD).Push(224).Op(vm.SHR).Push(method[:]).Op(vm.EQ) }
	}
	returning := func(body *program.Program) *program.Program { return body.Push(0).Op(vm.MSTORE).Return(0, 32) }
	supply := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(decimals)+3), nil)
	when(called(erc20.Decimals), returning(program.New().Push(decimals)))
	when(called(erc20.MethodOf("symbol()")), returning(program.New().Push(common.RightPadBytes([]byte(symbol), 32))))
	when(called(erc20.BalanceOf), returning(program.New().Push(4).Op(vm.CALLDATALOAD, vm.SLOAD).Push(supply).Op(vm.ADD)))
	when(func() { called(erc20.Transfer)(); p.Op(vm.ISZERO) }, program.New().Push(0).Push(0).Op(vm.REVERT))
	when(func() { p.Push(36).Op(vm.CALLDATALOAD).Push(1).Op(vm.AND) }, returning(program.New().Push(0)))
	p.Push(fee).Push(36).Op(vm.CALLDATALOAD, vm.SUB, vm.DUP1).Push(0).Op(vm.MSTORE)
	p.Push(4).Op(vm.CALLDATALOAD, vm.SLOAD, vm.ADD).Push(4).Op(vm.CALLDATALOAD, vm.SSTORE)
	p.Push(4).Op(vm.CALLDATALOAD, vm.CALLER).Push(erc20.TransferTopic).Push(32).Push(0).Op(vm.LOG3)
	return program.New().ReturnViaCodeCopy(returning(p.Push(1)).Bytes()).Bytes()
}

func expectTokensReceived(t *testing.T, chain *h.Chain, token, holder common.Address, decimals int, want string) {
	t.Helper()
	node := h.Must(ethclient.Dial(chain.URL))(t)
	defer node.Close()
	balance := func(holder common.Address) *big.Int {
		return new(big.Int).SetBytes(h.Must(node.CallContract(patient(t), ethereum.CallMsg{To: &token, Data: erc20.BalanceOf.Call(erc20.Word(holder))}, nil))(t))
	}
	expectEqual(t, "tokens received", amount.Decimal(new(big.Int).Sub(balance(holder), balance(common.Address{})), decimals), want)
}

func TestPayoutFilesAsPeopleHaveThem(t *testing.T) {
	t.Parallel()
	chain, ann, ben, zoe := h.Geth(t, fastBlocks), h.NewAddress(), h.NewAddress(), h.NewAddress()
	d := h.Start(t, h.On(chain))
	usdc, dai := deploy(t, d.Sender(), "usdc", payoutToken("USDC", 6, 0)), deploy(t, d.Sender(), "dai", payoutToken("DAI", 18, 0))
	ours := strings.NewReplacer(devnet.Address(1).Hex(), ann.Hex(), devnet.Address(2).Hex(), ben.Hex(), devnet.Address(3).Hex(), zoe.Hex(),
		"0x5FbDB2315678afecb367f032d93F642f64180aa3", usdc.Hex(), "0xe7f1725E7734CE288F8367e1Bb143E90bb3F0512", dai.Hex())
	sample := func(name string) string {
		return ours.Replace(readProjectFile(t, "internal/cli/payout/testdata/"+name+".csv"))
	}
	// Each run but the invoices' has a folder of its own, so that only the dispatcher knows what was paid.
	pay := func(text string, args ...string) *h.Process { return newPayoutFile(t, d, "--yes").send(text, args...) }

	expectExit(t, pay(sample("symbol"), "--unit", "ether"), 1, `line 2: the column "Symbol" says "USDC"`)
	expectExit(t, pay(sample("sorted-with-header"), "--batch", "sorted"), 1, "line 1: holds an address", "line 2: holds an address")
	expectExit(t, pay(sample("missing-unit")), 1, "line 3: the amount needs a unit")
	expectExit(t, pay(sample("no-header")), 1, "--batch")
	expectEqual(t, "nonces taken", status(t, d.Sender()).NextNonce, 2)

	expectExit(t, pay(sample("token-per-row"), "--batch", "tokens"), 0, "3 rows are paid", `to = "receiver"`, `Not used  "id"`)
	expectExit(t, pay(fmt.Sprintf("id,Payee 2,amount,Symbol\nbase,%s,2,USDC\n", ann), "--erc20", usdc.Hex(), "--unit", "base", "--column", "to=Payee 2"), 0)
	expectTokensReceived(t, chain, usdc, ann, 6, "100.000002")
	expectTokensReceived(t, chain, dai, ben, 18, "200")

	invoices := newPayoutFile(t, d, "--yes")
	expectExit(t, invoices.send(sample("invoice-id")), 0, "1 rows are paid by this run")
	expectExit(t, invoices.send(strings.Replace(sample("invoice-id"), "INV-17", "INV-18", 1)), 0, "1 rows are paid by this run", `pays again what "INV-17" paid`)
	expectExit(t, pay(sample("invoice-id")), 0, "0 rows are paid by this run", "INV-17: 1 ether, paid on "+get(t, d.Sender(), "INV-17").FinalAt.UTC().Format(time.DateOnly))

	expectExit(t, pay(sample("no-header"), "--batch", "may"), 0, "2 rows are paid")
	expectExit(t, pay(strings.Replace(sample("no-header"), ",2ether", ",2.5ether", 1), "--batch", "may"), 1, "line 2", "correction")
	expectExit(t, pay(strings.Replace(sample("no-header"), ben.Hex(), zoe.Hex(), 1), "--batch", "may"), 1, "line 2", "correction")
	expectExit(t, pay(sample("inch-mark")), 0, `Not used  "note"`)

	book, path := excelize.NewFile(), filepath.Join(t.TempDir(), "export.xlsx")
	h.Check(t, book.SetSheetRow("Sheet1", "A1", &[]string{"Reference", "Wallet Address", "Amount"}))
	h.Check(t, book.SetSheetRow("Sheet1", "A2", &[]any{"r1", ann.Hex(), 1000.27}))
	h.Check(t, book.SaveAs(path))
	expectExit(t, command(t, d, "send", "--from", h.Sender.Hex(), "--file", path, "--unit", "ether", "--yes"), 0, `Sheet     "Sheet1"`, "1 rows are paid")
	expectExit(t, pay(sample("export"), "--unit", "ether"), 0, "1 rows are paid by this run, and 1 by an earlier one")
	for to, want := range map[common.Address]string{ann: "1004.27 ether", ben: "2.5 ether", zoe: "3 ether"} {
		expectEqual(t, "received", amount.Ether.Format(chain.Balance(to)), want)
	}
}

func TestATokenRowIsJudgedByWhatArrived(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	f := newPayoutFile(t, h.Start(t, h.On(chain)), "--yes")
	token := deploy(t, f.d.Sender(), "token", payoutToken("TAX", 6, 100))
	even, odd := fmt.Sprintf("id;to;amount\neven;%s;1,5\n", to), fmt.Sprintf("odd;%s;0.000101\n", to)
	expectExit(t, f.send(even, "--erc20", h.NewAddress().Hex()), 1, "not an ERC-20 token")
	f.flags = append(f.flags, "--erc20", token.Hex())
	expectExit(t, f.send(even+fmt.Sprintf("much;%s;1000\n", to)), 1, "has 1000 tokens", "too few tokens")
	expectExit(t, f.send(even+odd, "--dry-run"), 5, "1.500101 tokens", "line 3, odd: would_revert")
	expectExit(t, f.send(even), 5, "the recipient got 1.4999 tokens for 1.5 tokens", "do not pay those again")
	expectExit(t, f.send(even+odd), 5, "1 by an earlier one", "1 not sent")
	expectWords(t, f.results(), "even,paid_other_amount", "odd,refused")
	expectExit(t, command(t, f.d, "get", "even"), 0, "1499900 for 1500000")
	expectTokensReceived(t, chain, token, to, 6, "1.4999")
}
