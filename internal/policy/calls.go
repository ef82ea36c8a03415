package policy

import (
	"errors"
	"math/big"
	"regexp"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/erc20"
)

const selectorBytes, wordBytes = 4, common.HashLength

// Selector is the first four bytes of a call.
type Selector = erc20.Method

var (
	signatureSyntax = regexp.MustCompile(`^[A-Za-z_$][\w$]*\([a-z0-9,()\[\]]*\)$`)
	// shortType would hash to a selector that no contract has.
	shortType = regexp.MustCompile(`[(,]u?int[,)\[]`)
)

// ParseSelector reads four bytes in hex, or a signature.
func ParseSelector(text string) (Selector, error) {
	if data, err := hexutil.Decode(text); err == nil && len(data) == selectorBytes {
		return Selector(data), nil
	}
	if !signatureSyntax.MatchString(text) || shortType.MatchString(text) {
		return Selector{}, errors.New(`expected a selector such as "0xa9059cbb", or a signature with full types and no spaces or names, such as "transfer(address,uint256)"`)
	}
	return selectorOf(text), nil
}

func selectorOf(signature string) Selector { return erc20.MethodOf(signature) }

// insight is how much of a call's effect its arguments show.
type insight int

const (
	// opaque shows nothing.
	opaque insight = iota
	// partial shows a token and who gets it, but may do more, such as run the recipient's code.
	partial
	// grant only lets the recipient take a token, in an amount that no budget can count.
	grant
	// counted only gives the recipient an amount of a token, or an allowance for it.
	counted
)

// layout says where a method's arguments lie, counted from 0. The amount of a counted one follows its recipient.
type layout struct {
	insight   insight
	recipient int
	// tokenFirst is set where the first argument names the token. Otherwise the token is the contract that is called.
	tokenFirst bool
}

// tokenMethods need not be complete for safety: a method that it lacks is opaque, and is denied unless the policy lists it.
var tokenMethods = map[Selector]layout{
	erc20.Transfer:     {counted, 0, false},
	erc20.Approve:      {counted, 0, false},
	erc20.TransferFrom: {counted, 1, false},

	selectorOf("increaseAllowance(address,uint256)"): {grant, 0, false},
	selectorOf("increaseApproval(address,uint256)"):  {grant, 0, false},
	selectorOf("setApprovalForAll(address,bool)"):    {grant, 0, false},

	// ERC-677 and ERC-1363
	selectorOf("transferAndCall(address,uint256)"):                   {partial, 0, false},
	selectorOf("transferAndCall(address,uint256,bytes)"):             {partial, 0, false},
	selectorOf("transferFromAndCall(address,address,uint256)"):       {partial, 1, false},
	selectorOf("transferFromAndCall(address,address,uint256,bytes)"): {partial, 1, false},
	selectorOf("approveAndCall(address,uint256)"):                    {partial, 0, false},
	selectorOf("approveAndCall(address,uint256,bytes)"):              {partial, 0, false},
	// ERC-223 and ERC-777
	selectorOf("transfer(address,uint256,bytes)"):                   {partial, 0, false},
	selectorOf("send(address,uint256,bytes)"):                       {partial, 0, false},
	selectorOf("operatorSend(address,address,uint256,bytes,bytes)"): {partial, 1, false},
	selectorOf("authorizeOperator(address)"):                        {partial, 0, false},
	// ERC-721 and ERC-1155
	selectorOf("safeTransferFrom(address,address,uint256)"):                        {partial, 1, false},
	selectorOf("safeTransferFrom(address,address,uint256,bytes)"):                  {partial, 1, false},
	selectorOf("safeTransferFrom(address,address,uint256,uint256,bytes)"):          {partial, 1, false},
	selectorOf("safeBatchTransferFrom(address,address,uint256[],uint256[],bytes)"): {partial, 1, false},
	// Permit2
	selectorOf("approve(address,address,uint160,uint48)"): {partial, 1, true},
	// Hedera's token service
	selectorOf("transferToken(address,address,address,int64)"):     {partial, 2, true},
	selectorOf("transferNFT(address,address,address,int64)"):       {partial, 2, true},
	selectorOf("transferFrom(address,address,address,uint256)"):    {partial, 2, true},
	selectorOf("transferFromNFT(address,address,address,uint256)"): {partial, 2, true},
	selectorOf("approve(address,address,uint256)"):                 {partial, 1, true},
	selectorOf("approveNFT(address,address,uint256)"):              {partial, 1, true},
	selectorOf("setApprovalForAll(address,address,bool)"):          {partial, 1, true},
}

// tokenCall is what a call shows of the tokens that it moves. An opaque call has the contract as its token, and no recipient.
type tokenCall struct {
	insight          insight
	token, recipient common.Address
	// amount is nil unless the call is counted.
	amount *big.Int
	// malformed is set for one of tokenMethods whose arguments a contract could read in a way of its own.
	malformed bool
}

// decodeTokenCall ignores bytes after the arguments, as contracts do. Some wallets put a tag there.
func decodeTokenCall(contract common.Address, data []byte) tokenCall {
	call := tokenCall{token: contract}
	if len(data) < selectorBytes {
		return call
	}
	method := tokenMethods[Selector(data)]
	word := func(index int) []byte {
		start := selectorBytes + index*wordBytes
		if len(data) < start+wordBytes {
			call.malformed = true
			return nil
		}
		return data[start : start+wordBytes]
	}
	address := func(index int) common.Address {
		digits := common.TrimLeftZeroes(word(index))
		if len(digits) > common.AddressLength {
			call.malformed = true
		}
		return common.BytesToAddress(digits)
	}
	call.insight = method.insight
	if call.insight != opaque {
		call.recipient = address(method.recipient)
	}
	if method.tokenFirst {
		call.token = address(0)
	}
	if call.insight == counted {
		call.amount = new(big.Int).SetBytes(word(method.recipient + 1))
	}
	return call
}
