package erc20

import (
	"bytes"
	"math/big"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
)

// maxDecimals is the most for which one whole token fits in 256 bits.
const maxDecimals = 77

// DecodeDecimals reads the output of Decimals.
func DecodeDecimals(output []byte) (decimals int, ok bool) {
	number := new(big.Int).SetBytes(output)
	return int(number.Int64()), len(output) == wordBytes && number.Cmp(big.NewInt(maxDecimals)) <= 0
}

// DecodeText takes a string, or the bytes32 of early tokens. It returns "" for anything else.
func DecodeText(output []byte) string {
	if len(output) == common.HashLength {
		return string(bytes.TrimRight(output, "\x00"))
	}
	var text string
	arguments := abi.Arguments{{Type: abi.Type{T: abi.StringTy}}}
	if values, err := arguments.Unpack(output); err != nil || arguments.Copy(&text, values) != nil {
		return ""
	}
	return text
}
