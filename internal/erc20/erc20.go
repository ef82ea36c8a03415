// Package erc20 reads and writes the calls of a token, and its Transfer log.
package erc20

import (
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

const selectorBytes, wordBytes = 4, common.HashLength

// TransferTopic is the first topic of a Transfer log.
var TransferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))

// Method is a selector.
type Method [selectorBytes]byte

// MethodOf takes a signature such as "transfer(address,uint256)".
func MethodOf(signature string) Method { return Method(crypto.Keccak256([]byte(signature))) }

// The methods of a token that the dispatcher knows.
var (
	Transfer     = MethodOf("transfer(address,uint256)")
	TransferFrom = MethodOf("transferFrom(address,address,uint256)")
	Approve      = MethodOf("approve(address,uint256)")
	BalanceOf    = MethodOf("balanceOf(address)")
	Decimals     = MethodOf("decimals()")
	Symbol       = MethodOf("symbol()")
)

// Word is an address as an argument or a topic.
func Word(address common.Address) common.Hash { return common.BytesToHash(address[:]) }

// Call encodes a call whose arguments are one word each.
func (m Method) Call(arguments ...common.Hash) []byte {
	data := slices.Clone(m[:])
	for _, argument := range arguments {
		data = append(data, argument[:]...)
	}
	return data
}

// Payment is a call that moves tokens.
type Payment struct {
	// Method is Transfer or TransferFrom.
	Method    Method
	Recipient common.Address
	Amount    *big.Int
}

// DecodePayment reads a transfer or a transferFrom. It ignores bytes after the arguments, as contracts do.
func DecodePayment(data []byte) (payment Payment, ok bool) {
	end := selectorBytes + 2*wordBytes
	if len(data) < end {
		return payment, false
	}
	method := Method(data)
	if method == TransferFrom {
		end += wordBytes
	}
	if (method != Transfer && method != TransferFrom) || len(data) < end {
		return payment, false
	}
	recipient, amount := data[end-2*wordBytes:end-wordBytes], data[end-wordBytes:end]
	return Payment{Method: method, Recipient: common.BytesToAddress(recipient), Amount: new(big.Int).SetBytes(amount)}, true
}

// IsFalse reports whether a call's output is the boolean false. Some tokens return nothing when they succeed.
func IsFalse(output []byte) bool {
	return len(output) == wordBytes && common.Hash(output) == common.Hash{}
}
