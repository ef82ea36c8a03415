package e2e

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/accounts/abi/bind"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const nativeABI = `[
	{"type": "function", "name": "symbol", "stateMutability": "view", "outputs": [{"type": "string"}]},
	{"type": "function", "name": "balanceOf", "stateMutability": "view", "inputs": [{"type": "address"}], "outputs": [{"type": "uint256"}]},
	{"type": "function", "name": "transfer", "inputs": [{"type": "address"}, {"type": "uint256"}], "outputs": [{"type": "bool"}]},
	{"type": "function", "name": "associateToken", "inputs": [{"type": "address"}, {"type": "address"}], "outputs": [{"type": "int64"}]}]`

// unassociated is account 0.0.1001, which takes no token that it has not asked for.
var unassociated = common.HexToAddress("0x3e9")

func TestNativeTokensAndNewAddressesOnDefaults(t *testing.T) {
	o := prepareHedera(t, quick).start("")
	t.Run("W9 bindings", func(t *testing.T) { bindingsUseTheNativeToken(t, o) })
	t.Run("operations", func(t *testing.T) { operationsPayTheNativeToken(t, o) })
	t.Run("payout", func(t *testing.T) { aPayoutPaysTheNativeToken(t, o) })
	t.Run("new addresses", func(t *testing.T) { estimatesCoverANewAccount(t, o) })
}

// These are the calls that abigen's code makes.
func bindingsUseTheNativeToken(t *testing.T, o *onHedera) {
	parsed := h.Must(abi.JSON(strings.NewReader(nativeABI)))(t)
	token := bind.NewBoundContract(hedera.TokenAddress, parsed, o.gate, o.gate, o.gate)
	options := h.Must(bind.NewKeyedTransactorWithChainID(walletKey, big.NewInt(hedera.ChainID)))(t)
	land := func(tx *types.Transaction, err error) {
		t.Helper()
		h.Check(t, err)
		expectEqual(t, "the status", awaitReceipt(t, o, tx).Status, types.ReceiptStatusSuccessful)
	}
	newcomer := h.NewAddress()
	var symbol, balance []any
	h.Check(t, token.Call(&bind.CallOpts{From: newcomer}, &symbol, "symbol"))
	expectEqual(t, "the symbol, to a caller with no account", symbol[0].(string), hedera.TokenSymbol)
	expectError(t, token.Call(nil, &balance, "balanceOf", newcomer), "execution reverted: INVALID_ACCOUNT_ID")

	land(token.Transact(options, "transfer", newcomer, big.NewInt(5)))
	h.Check(t, token.Call(nil, &balance, "balanceOf", newcomer))
	expectEqual(t, "the balance", balance[0].(*big.Int).Int64(), 5)
	expectEqual(t, "the balance at consensus", o.TokenBalance(newcomer), 5)

	_, err := token.Transact(options, "transfer", unassociated, big.NewInt(5))
	expectError(t, err, "execution reverted: TOKEN_NOT_ASSOCIATED_TO_ACCOUNT")
	_, err = token.Transact(options, "transfer", newcomer, big.NewInt(hedera.TokenShare))
	expectError(t, err, "execution reverted: INSUFFICIENT_TOKEN_BALANCE")

	service := bind.NewBoundContract(common.HexToAddress("0x167"), parsed, o.gate, o.gate, o.gate)
	land(service.Transact(options, "associateToken", wallet, hedera.TokenAddress))
}

func awaitReceipt(t *testing.T, o *onHedera, tx *types.Transaction) (receipt *types.Receipt) {
	t.Helper()
	h.Eventually(t, "there is a receipt", func() bool {
		receipt, _ = o.gate.TransactionReceipt(t.Context(), tx.Hash())
		return receipt != nil
	})
	return receipt
}

func operationsPayTheNativeToken(t *testing.T, o *onHedera) {
	sender, token, newcomer := o.d.Sender(), hedera.TokenAddress, h.NewAddress()
	expectCode(t, refusalOf(t, sender, tokenTransfer("refused", token, unassociated, 5, estimated)), client.WouldRevert, "execution reverted: TOKEN_NOT_ASSOCIATED_TO_ACCOUNT")
	expectCode(t, refusalOf(t, sender, tokenTransfer("refused", token, o.to, hedera.TokenShare+1, estimated)), client.InsufficientFunds, "units")
	expectCode(t, refusalOf(t, sender, client.SubmitRequest{ID: "refused", To: new(client.Address(token)), Value: client.NewWei(h.Tinybar(1))}), client.InvalidRequest, "no such account")

	submit(t, sender, tokenTransfer("holder", token, o.to, 7, estimated))
	submit(t, sender, tokenTransfer("newcomer", token, newcomer, 9, estimated))
	submit(t, sender, tokenTransfer("unestimated", token, unassociated, 5, tokenGas))
	for _, id := range []string{"holder", "newcomer"} {
		expectEqual(t, "the verdict", await(t, sender, id, client.StateSucceeded).Verdict, client.VerdictPaid)
	}
	failed := await(t, sender, "unestimated", client.StateReverted)
	expectEqual(t, "the reason", failed.Receipt.RevertReason, "TOKEN_NOT_ASSOCIATED_TO_ACCOUNT")
	expectEqual(t, "the balances", [3]int64{o.TokenBalance(o.to), o.TokenBalance(newcomer), o.TokenBalance(unassociated)}, [3]int64{hedera.TokenShare + 7, 9, 0})
}

func aPayoutPaysTheNativeToken(t *testing.T, o *onHedera) {
	f := newPayoutFile(t, o.d, "--batch", "june", "--erc20", hedera.TokenAddress.Hex(), "--yes")
	holder, newcomer := devnet.Address(18), h.NewAddress()
	holdersNumber := common.BigToAddress(big.NewInt(1002 + 18))
	rows := fmt.Sprintf("to,amount\n%s,1 DEV\n%s,0.5 DEV\n%s,2 DEV\n%s,3 DEV\n", holder, holdersNumber, newcomer, unassociated)
	expectExit(t, f.send(rows), 5, "3 rows are paid")
	expectEqual(t, "whether a row arrived as another amount", strings.Contains(f.results(), "paid_other_amount"), false)
	expectWords(t, f.results(), "TOKEN_NOT_ASSOCIATED_TO_ACCOUNT")
	expectEqual(t, "the balances", [2]int64{o.TokenBalance(holder), o.TokenBalance(newcomer)}, [2]int64{hedera.TokenShare + 1_500_000, 2_000_000})
}

func estimatesCoverANewAccount(t *testing.T, o *onHedera) {
	sender, paid := o.d.Sender(), h.NewAddress()
	submit(t, sender, client.SubmitRequest{ID: "new", To: new(client.Address(paid)), Value: client.NewWei(h.Tinybar(3))})
	await(t, sender, "new", client.StateSucceeded)
	expectEqual(t, "what the operation paid", o.Balance(paid), 3)

	// A wallet signs the estimate as it is. The second call has a constructor pay two new addresses.
	direct, first, second := h.NewAddress(), h.NewAddress(), h.NewAddress()
	splitter := program.New().Call(nil, first, 1, 0, 0, 0, 0).Call(nil, second, 1, 0, 0, 0, 0).Op(vm.STOP).Bytes()
	for nonce, call := range []ethereum.CallMsg{{To: &direct}, {Data: splitter}} {
		call.From, call.Value = devnet.Address(5), h.Tinybar(2)
		gas := h.Must(o.gate.EstimateGas(t.Context(), call))(t)
		tx := o.signed(devnet.Key(5), uint64(nonce), 2, func(tx *types.DynamicFeeTx) { tx.To, tx.Data, tx.Gas = call.To, call.Data, gas })
		h.Check(t, o.try(tx))
		expectEqual(t, "the status", awaitReceipt(t, o, tx).Status, types.ReceiptStatusSuccessful)
	}
	expectEqual(t, "what the wallet paid", [3]int64{o.Balance(direct), o.Balance(first), o.Balance(second)}, [3]int64{2, 1, 1})
}

func TestBareRevertsAndHarmlessReadsOnBothKindsOfChain(t *testing.T) {
	t.Parallel()
	chain, network := h.Geth(t, fastBlocks), h.Hedera(t, quick)
	d := h.Start(t, h.OnDefaults(chain.ID, chain.URL), network.Setup())
	for _, id := range []uint64{chain.ID, hedera.ChainID} {
		url := fmt.Sprintf("http://%s/%d", d.RPC, id)
		gate, reverting := h.Dial(t, url), ethereum.CallMsg{From: wallet, Data: program.New().Push(0).Push(0).Op(vm.REVERT).Bytes()}
		_, called := gate.CallContract(t.Context(), reverting, nil)
		_, estimated := gate.EstimateGas(t.Context(), reverting)
		for _, err := range []error{called, estimated} {
			expectError(t, err, "execution reverted")
			failure, _ := errors.AsType[rpc.DataError](err)
			expectEqual(t, "the data of a bare revert", failure.ErrorData(), "0x")
		}
		for _, read := range [][3]string{
			{"eth_config", "", fmt.Sprintf(`"chainId":"%#x"`, id)},
			{"eth_baseFee", "", `"result":"0x`},
			{"eth_getStorageValues", fmt.Sprintf(`{%q: [%q]}, "latest"`, wallet, common.Hash{}), fmt.Sprintf(`[%q]`, common.Hash{})},
			{"eth_mining", "", `"result":false`},
			{"hardhat_metadata", "", `"code":-32601`},
		} {
			expectWords(t, post(t, url, rpcBody(read[0], read[1])), read[2])
		}
	}
}
