package hedera

import (
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

// The network's one native token.
const (
	TokenSymbol   = "DEV"
	TokenDecimals = 6
	// TokenShare is the units that each funded account starts with.
	TokenShare = 10_000_000_000

	tokenName   = "Dev Token"
	tokenSupply = devnet.FundedAccounts * TokenShare
	tokenNumber = firstUserNumber + devnet.FundedAccounts + 1
)

// TokenAddress is the native token's number as an address. It has no other.
var TokenAddress = longZero(tokenNumber)

// The token service charges a native transaction's price in gas, with a fifth on top.
const (
	tokenViewGas     = 2_607
	tokenTransferGas = 15_284
	// fiveCentsOfGas is the price of an account, of an association and of an allowance.
	fiveCentsOfGas = 705_424
)

var (
	transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))
	approvalTopic = crypto.Keccak256Hash([]byte("Approval(address,address,uint256)"))
)

var tokenMethods = map[selector]method{
	selectorOf("name()"):                     {answer: constant(abiString(tokenName))},
	selectorOf("symbol()"):                   {answer: constant(abiString(TokenSymbol))},
	selectorOf("decimals()"):                 {answer: constant(wordOf(TokenDecimals).Bytes())},
	selectorOf("totalSupply()"):              {answer: constant(wordOf(tokenSupply).Bytes())},
	selectorOf("balanceOf(address)"):         {arguments: 1, answer: tokenCall.balanceOf},
	selectorOf("allowance(address,address)"): {arguments: 2, answer: tokenCall.allowance},
	selectorOf("approve(address,uint256)"):   {arguments: 2, writes: true, answer: tokenCall.approve},
	selectorOf("associate()"):                {writes: true, answer: func(c tokenCall) reply { return c.associate(c.caller) }},
	selectorOf("transfer(address,uint256)"): {arguments: 2, writes: true, answer: func(c tokenCall) reply {
		return c.transfer(c.caller, c.address(0), c.arguments[1], false)
	}},
	selectorOf("transferFrom(address,address,uint256)"): {arguments: 3, writes: true, answer: func(c tokenCall) reply {
		return c.transfer(c.address(0), c.address(1), c.arguments[2], true)
	}},
}

var tokenServiceMethods = map[selector]method{
	selectorOf("associateToken(address,address)"): {arguments: 2, writes: true, answer: func(c tokenCall) reply {
		switch {
		case c.address(1) != TokenAddress:
			return returnsStatus(services.ResponseCodeEnum_INVALID_TOKEN_ID)
		case c.address(0) != c.caller:
			return returnsStatus(services.ResponseCodeEnum_INVALID_FULL_PREFIX_SIGNATURE_FOR_PRECOMPILE)
		}
		return c.associate(c.caller)
	}},
}

// The token keeps its books in storage slots, so that they are reverted, committed and read in the past as a contract's are.
func balanceSlot(holder common.Address) common.Hash {
	return crypto.Keccak256Hash([]byte("balance"), holder[:])
}

func associationSlot(holder common.Address) common.Hash {
	return crypto.Keccak256Hash([]byte("association"), holder[:])
}

func allowanceSlot(owner, spender common.Address) common.Hash {
	return crypto.Keccak256Hash([]byte("allowance"), owner[:], spender[:])
}

func (l *ledger) addToken(at int64) {
	token := l.addNumbered(tokenNumber, at)
	token.contract = newContract(types.AddressToDelegation(tokenService), at)
	for i := range devnet.FundedAccounts {
		holder := devnet.Address(i)
		token.contract.storage[associationSlot(holder)] = history[common.Hash]{{at, wordOf(1)}}
		token.contract.storage[balanceSlot(holder)] = history[common.Hash]{{at, wordOf(TokenShare)}}
	}
}

func (e *entity) isToken() bool { return e != nil && e.number == tokenNumber }

// associatesFreely is true of an account that a payment to its address has created. Others must associate first.
func (e *entity) associatesFreely() bool { return e.contract == nil && e.address != longZero(e.number) }

// TokenBalance is the account's units of the native token at consensus.
func (n *Network) TokenBalance(holder common.Address) (units int64) {
	n.locked(func() {
		units = n.ledger.byNumber[tokenNumber].contract.storage[balanceSlot(holder)].at(latest).Big().Int64()
	})
	return units
}

// tokenCall is one call of the token, or of its system contract.
type tokenCall struct {
	*execution
	store     vm.StateDB
	caller    common.Address
	arguments []common.Hash
}

// address reads an argument. The token service knows an account by either of its addresses, and logs the EVM's.
func (c tokenCall) address(index int) common.Address {
	return c.before.ledger.canonical(common.BytesToAddress(c.arguments[index][:]), c.before.at)
}

func (c tokenCall) get(slot common.Hash) int64 {
	return c.store.GetState(TokenAddress, slot).Big().Int64()
}

func (c tokenCall) set(slot common.Hash, value int64) {
	c.store.SetState(TokenAddress, slot, wordOf(value))
}

func (c tokenCall) associated(address common.Address) bool {
	return c.get(associationSlot(address)) != 0
}

// exists also counts the accounts and contracts that this run has made.
func (c tokenCall) exists(address common.Address) bool {
	return address != TokenAddress && (c.before.entity(address) != nil || !c.store.Empty(address) || c.associated(address))
}

func (c tokenCall) log(topic common.Hash, from, to common.Address, amount int64) {
	c.store.AddLog(&types.Log{
		Address: TokenAddress, Data: wordOf(amount).Bytes(),
		Topics: []common.Hash{topic, common.BytesToHash(from[:]), common.BytesToHash(to[:])},
	})
}

func (c tokenCall) balanceOf() reply {
	if !c.exists(c.address(0)) {
		return revertsByName(services.ResponseCodeEnum_INVALID_ACCOUNT_ID)
	}
	return reply{gas: tokenViewGas, output: wordOf(c.get(balanceSlot(c.address(0)))).Bytes()}
}

func (c tokenCall) allowance() reply {
	if !c.exists(c.address(0)) {
		return revertsByName(services.ResponseCodeEnum_INVALID_ALLOWANCE_OWNER_ID)
	}
	return reply{gas: tokenViewGas, output: wordOf(c.get(allowanceSlot(c.address(0), c.address(1)))).Bytes()}
}

func (c tokenCall) approve() reply {
	spender, amount := c.address(0), c.arguments[1].Big()
	switch {
	case !amount.IsInt64():
		return reply{err: errUndecodable}
	case !c.exists(spender):
		return revertsByNumber(services.ResponseCodeEnum_INVALID_ALLOWANCE_SPENDER_ID, fiveCentsOfGas)
	case !c.associated(c.caller):
		return revertsByNumber(services.ResponseCodeEnum_TOKEN_NOT_ASSOCIATED_TO_ACCOUNT, fiveCentsOfGas)
	}
	return reply{gas: fiveCentsOfGas, output: wordOf(1).Bytes(), change: func() {
		c.set(allowanceSlot(c.caller, spender), amount.Int64())
		c.log(approvalTopic, c.caller, spender, amount.Int64())
	}}
}

func (c tokenCall) associate(holder common.Address) reply {
	if c.associated(holder) {
		return returnsStatus(services.ResponseCodeEnum_TOKEN_ALREADY_ASSOCIATED_TO_ACCOUNT)
	}
	done := returnsStatus(success)
	done.change = func() { c.set(associationSlot(holder), 1) }
	return done
}

func (c tokenCall) transfer(from, to common.Address, word common.Hash, allowed bool) reply {
	if !word.Big().IsInt64() {
		return reply{err: errUndecodable}
	}
	amount, gas := word.Big().Int64(), uint64(tokenTransferGas)
	if !c.exists(to) {
		gas += c.creationGas(fiveCentsOfGas)
	}
	if status := c.checkTransfer(from, to, amount, allowed); status != success {
		return revertsByNumber(status, gas)
	}
	if !c.associated(to) {
		gas += fiveCentsOfGas
	}
	return reply{gas: gas, output: wordOf(1).Bytes(), change: func() {
		if slot := allowanceSlot(from, c.caller); allowed {
			c.set(slot, c.get(slot)-amount)
		}
		c.set(balanceSlot(from), c.get(balanceSlot(from))-amount)
		c.set(balanceSlot(to), c.get(balanceSlot(to))+amount)
		c.set(associationSlot(to), 1)
		c.tokenHolders = append(c.tokenHolders, to)
		c.log(transferTopic, from, to, amount)
	}}
}

func (c tokenCall) checkTransfer(from, to common.Address, amount int64, allowed bool) code {
	recipient, allowance := c.before.entity(to), c.get(allowanceSlot(from, c.caller))
	mustAssociate := c.store.GetNonce(to) > 0 // a contract that this run has made
	if recipient != nil {
		mustAssociate = !recipient.associatesFreely()
	}
	switch {
	case from == to:
		return services.ResponseCodeEnum_ACCOUNT_REPEATED_IN_ACCOUNT_AMOUNTS
	case !c.exists(from):
		return services.ResponseCodeEnum_INVALID_ACCOUNT_ID
	case !c.exists(to) && isLongZero(to):
		return services.ResponseCodeEnum_INVALID_ALIAS_KEY
	case recipient != nil && recipient.receiverSigRequired:
		return services.ResponseCodeEnum_INVALID_SIGNATURE
	case !c.associated(from), mustAssociate && !c.associated(to):
		return services.ResponseCodeEnum_TOKEN_NOT_ASSOCIATED_TO_ACCOUNT
	case allowed && allowance == 0:
		return services.ResponseCodeEnum_SPENDER_DOES_NOT_HAVE_ALLOWANCE
	case allowed && allowance < amount:
		return services.ResponseCodeEnum_AMOUNT_EXCEEDS_ALLOWANCE
	case c.get(balanceSlot(from)) < amount:
		return services.ResponseCodeEnum_INSUFFICIENT_TOKEN_BALANCE
	}
	return success
}

// commitTokenHolders creates the accounts that hold nothing but the token, unless their transfer was reverted.
func (x *execution) commitTokenHolders(at int64) {
	for _, holder := range x.tokenHolders {
		if x.state.GetState(TokenAddress, associationSlot(holder)) != (common.Hash{}) {
			x.before.ledger.ensure(holder, at)
		}
	}
}

func constant(output []byte) func(tokenCall) reply {
	return func(tokenCall) reply { return reply{gas: tokenViewGas, output: output} }
}

// revertsByName is how a view fails: with the bare text of the status, not an Error(string).
func revertsByName(status code) reply {
	return reply{gas: tokenViewGas, output: []byte(status.String()), err: vm.ErrExecutionReverted}
}

// revertsByNumber is how an ERC-20 call fails once it has become a native transaction.
func revertsByNumber(status code, gas uint64) reply {
	return reply{gas: gas, output: wordOf(int64(status)).Bytes(), err: vm.ErrExecutionReverted}
}

// returnsStatus is how an association ends. It does not revert when it fails.
func returnsStatus(status code) reply {
	return reply{gas: fiveCentsOfGas, output: wordOf(int64(status)).Bytes()}
}

func wordOf(number int64) common.Hash { return common.BigToHash(big.NewInt(number)) }

// abiString takes at most a word of text.
func abiString(text string) []byte {
	return slices.Concat(wordOf(common.HashLength).Bytes(), wordOf(int64(len(text))).Bytes(), common.RightPadBytes([]byte(text), common.HashLength))
}
