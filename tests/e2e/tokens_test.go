package e2e

import (
	"encoding/json"
	"fmt"
	"math/big"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/erc20"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// The manners of testdata/Token.sol.
const (
	reverts byte = iota
	returnsFalse
	returnsNothing
	logsNothing
)

const tokenGas = 100_000

var compiledToken struct {
	sync.Mutex
	code []byte
}

func tokenCode(t *testing.T, manner byte) []byte {
	t.Helper()
	compiledToken.Lock()
	defer compiledToken.Unlock()
	if compiledToken.code == nil {
		source := h.Must(json.Marshal(readProjectFile(t, "tests/e2e/testdata/Token.sol")))(t)
		solc := exec.CommandContext(t.Context(), filepath.Join(h.Clients(t), "solc.mjs"))
		solc.Stdin = strings.NewReader(fmt.Sprintf(
			`{"language": "Solidity", "sources": {"file": {"content": %s}}, "settings": {"evmVersion": "cancun", "outputSelection": {"*": {"*": ["evm.bytecode.object"]}}}}`, source))
		var compiled struct {
			Contracts struct {
				File struct {
					Token struct {
						EVM struct{ Bytecode struct{ Object string } }
					}
				}
			}
		}
		h.Check(t, json.Unmarshal(h.Must(solc.Output())(t), &compiled))
		compiledToken.code = common.FromHex(compiled.Contracts.File.Token.EVM.Bytecode.Object)
	}
	return slices.Concat(compiledToken.code, common.Hash{common.HashLength - 1: manner}.Bytes())
}

func callOf(id string, contract common.Address, signature string, to common.Address, number int64, gas uint64) client.SubmitRequest {
	data := erc20.MethodOf(signature).Call(erc20.Word(to), common.BigToHash(big.NewInt(number)))
	return client.SubmitRequest{ID: id, To: new(client.Address(contract)), Data: data, Gas: gas}
}

func tokenTransfer(id string, token, to common.Address, units int64, gas uint64) client.SubmitRequest {
	return callOf(id, token, "transfer(address,uint256)", to, units, gas)
}

func tokensOf(t *testing.T, chain *h.Chain, token, holder common.Address) int64 {
	t.Helper()
	output := h.Must(chain.CallContract(t.Context(), ethereum.CallMsg{To: &token, Data: erc20.BalanceOf.Call(erc20.Word(holder))}, nil))(t)
	return new(big.Int).SetBytes(output).Int64()
}

func refusalOf(t *testing.T, sender client.Sender, request client.SubmitRequest) error {
	t.Helper()
	_, err := sender.Submit(patient(t), request)
	return err
}

func retrying(request client.SubmitRequest) client.SubmitRequest {
	request.ID, request.RetryOf = request.ID+"-again", request.ID
	return request
}

// onManual is a dispatcher on default settings, with a chain that mines only when told to.
type onManual struct {
	t      *testing.T
	chain  *h.Chain
	d      *h.Dispatcher
	sender client.Sender
	to     common.Address
}

func startManual(t *testing.T) onManual {
	t.Helper()
	t.Parallel()
	chain := finalizingAnvil(t, "--no-mining")
	chain.Mine(3)
	d := h.Start(t, h.OnDefaults(chain.ID, chain.URL))
	return onManual{t, chain, d, d.Sender(), h.NewAddress()}
}

func (o onManual) mine(id string, state client.State) client.Operation {
	o.t.Helper()
	return mineUntil(o.t, o.chain, o.sender, id, state)
}

// deployTokens returns one for each manner.
func (o onManual) deployTokens(manners ...byte) (tokens []common.Address) {
	o.t.Helper()
	for _, manner := range manners {
		submit(o.t, o.sender, client.SubmitRequest{ID: fmt.Sprint("token-", manner), Data: tokenCode(o.t, manner)})
	}
	for _, manner := range manners {
		tokens = append(tokens, common.Address(*o.mine(fmt.Sprint("token-", manner), client.StateSucceeded).Receipt.ContractAddress))
	}
	return tokens
}

// freeze is sent by someone else, at a price that puts it first in its block.
func (o onManual) freeze(token common.Address, state int64) {
	o.t.Helper()
	tx := &types.LegacyTx{Nonce: o.chain.Nonce(devnet.Address(0)), To: &token, Gas: tokenGas, GasPrice: gwei(400)}
	tx.Data = callOf("", token, "freeze(address,bool)", o.to, state, 0).Data
	h.Check(o.t, o.chain.SendTransaction(o.t.Context(), types.MustSignNewTx(devnet.Key(0), types.LatestSignerForChainID(new(big.Int).SetUint64(o.chain.ID)), tx)))
}

func TestATokenTransferIsJudgedByWhatMoved(t *testing.T) {
	o := startManual(t)
	tokens := o.deployTokens(returnsFalse, returnsNothing, logsNothing)
	fickle, mute, silent := tokens[0], tokens[1], tokens[2]

	o.freeze(fickle, 1)
	o.chain.Mine(1)
	for _, gas := range []uint64{estimated, tokenGas} {
		expectCode(t, refusalOf(t, o.sender, tokenTransfer("refused", fickle, o.to, 5, gas)), client.WouldRevert, "would return false")
		expectCode(t, refusalOf(t, o.sender, tokenTransfer("refused", h.NewAddress(), o.to, 5, gas)), client.WouldRevert, "no contract")
		expectCode(t, refusalOf(t, o.sender, tokenTransfer("refused", mute, common.Address{}, 5, gas)), client.InvalidRequest, "zero address")
	}
	o.freeze(fickle, 0)
	o.chain.Mine(1)

	// The silent one gives all that the sender has, so that a replay after its block returns false.
	late, unlogged := tokenTransfer("late", fickle, o.to, 5, estimated), tokenTransfer("unlogged", silent, o.to, 1000, estimated)
	for _, request := range []client.SubmitRequest{late, unlogged, tokenTransfer("mute", mute, o.to, 7, estimated)} {
		pooled(t, o.chain, o.sender, request)
	}
	o.freeze(fickle, 1)
	expectEqual(t, "the verdict of one that returned false", o.mine("late", client.StateNoTransfer).Verdict, client.VerdictNever)
	expectEqual(t, "the verdict of one that logged nothing", o.mine("unlogged", client.StateNoTransfer).Verdict, client.VerdictOpen)
	expectEqual(t, "the verdict of one that returned nothing", o.mine("mute", client.StateSucceeded).Verdict, client.VerdictPaid)

	// Funded in its own block, and emptied again, it returns false both before and after.
	pooled(t, o.chain, o.sender, callOf("mint", silent, "mint(address,uint256)", h.Sender, 50, estimated))
	pooled(t, o.chain, o.sender, tokenTransfer("minted", silent, o.to, 50, tokenGas))
	expectEqual(t, "the verdict of one that was funded just before", o.mine("minted", client.StateNoTransfer).Verdict, client.VerdictOpen)

	o.freeze(fickle, 0)
	o.chain.Mine(1)
	expectCode(t, refusalOf(t, o.sender, retrying(unlogged)), client.Conflict, "may have moved money")
	o.mine(submit(t, o.sender, retrying(late)).ID, client.StateSucceeded)
	for token, want := range map[common.Address]int64{fickle: 5, mute: 7, silent: 1050} {
		expectEqual(t, "the recipient's tokens", tokensOf(t, o.chain, token, o.to), want)
	}
}

func TestTransfersThatAddUpToMoreTokensThanThereAreAreRefused(t *testing.T) {
	o := startManual(t)
	token := o.deployTokens(reverts)[0]
	expectCode(t, refusalOf(t, o.sender, tokenTransfer("alone", token, o.to, 1001, estimated)), client.InsufficientFunds, "has 1000 units")
	for i, gas := range []uint64{estimated, tokenGas, tokenGas} {
		submit(t, o.sender, tokenTransfer(fmt.Sprint(i), token, o.to, 300, gas))
	}
	for _, gas := range []uint64{estimated, tokenGas} {
		expectCode(t, refusalOf(t, o.sender, tokenTransfer("over", token, o.to, 101, gas)), client.InsufficientFunds, "open operations need 900 units")
	}

	submit(t, o.sender, callOf("mint", token, "mint(address,uint256)", h.Sender, 500, estimated))
	submit(t, o.sender, tokenTransfer("after the mint", token, o.to, 600, tokenGas))
	o.mine("after the mint", client.StateSucceeded)
	expectEqual(t, "the recipient's tokens", tokensOf(t, o.chain, token, o.to), 1500)
}

func TestOnHederaTokensAreCheckedToo(t *testing.T) {
	o := startHedera(t, quick)
	sender := o.d.Sender()
	token := deploy(t, sender, "token", tokenCode(t, returnsFalse))
	expectCode(t, refusalOf(t, sender, tokenTransfer("refused", o.to, o.to, 5, tokenGas)), client.WouldRevert, "no contract")
	o.PauseConsensus()
	submit(t, sender, tokenTransfer("most", token, o.to, 600, estimated))
	expectCode(t, refusalOf(t, sender, tokenTransfer("over", token, o.to, 600, estimated)), client.InsufficientFunds, "600 units")
	submit(t, sender, callOf("freeze", token, "freeze(address,bool)", o.to, 1, estimated))
	submit(t, sender, tokenTransfer("frozen", token, o.to, 1, tokenGas))
	o.ResumeConsensus()
	await(t, sender, "most", client.StateSucceeded)
	expectEqual(t, "the verdict", await(t, sender, "frozen", client.StateNoTransfer).Verdict, client.VerdictNever)
}
