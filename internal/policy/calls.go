package policy

import (
	"errors"
	"math/big"
	"regexp"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
)

const selectorBytes, wordBytes = 4, 32

// Selector is the first four bytes of a call.
type Selector [selectorBytes]byte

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

func selectorOf(signature string) Selector { return Selector(crypto.Keccak256([]byte(signature))) }

// tokenMethods counts the arguments of each. The last two are the recipient and the amount.
var tokenMethods = map[Selector]int{
	selectorOf("transfer(address,uint256)"):             2,
	selectorOf("approve(address,uint256)"):              2,
	selectorOf("transferFrom(address,address,uint256)"): 3,
}

// grants are other common ways to let their first argument take tokens. No budget can count them.
var grants = []Selector{
	selectorOf("increaseAllowance(address,uint256)"), selectorOf("increaseApproval(address,uint256)"), selectorOf("setApprovalForAll(address,bool)"),
}

// tokenCall has a nil recipient for any other call, and a nil amount for a grant too.
type tokenCall struct {
	recipient *common.Address
	amount    *big.Int
	// malformed is set for one of those methods whose arguments a contract could read in a way of its own.
	malformed bool
}

// decodeTokenCall ignores bytes after the arguments, as contracts do. Some wallets put a tag there.
func decodeTokenCall(data []byte) tokenCall {
	if len(data) < selectorBytes {
		return tokenCall{}
	}
	arguments, isGrant := tokenMethods[Selector(data)], slices.Contains(grants, Selector(data))
	if isGrant {
		arguments = 2
	}
	if arguments == 0 {
		return tokenCall{}
	}
	end := selectorBytes + arguments*wordBytes
	if len(data) < end {
		return tokenCall{malformed: true}
	}
	recipient, amount := data[end-2*wordBytes:end-wordBytes], data[end-wordBytes:end]
	if len(common.TrimLeftZeroes(recipient)) > common.AddressLength {
		return tokenCall{malformed: true}
	}
	call := tokenCall{recipient: new(common.BytesToAddress(recipient))}
	if !isGrant {
		call.amount = new(big.Int).SetBytes(amount)
	}
	return call
}
