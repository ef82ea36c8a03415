package calldata

import (
	"encoding/json"
	"math/big"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
)

// Every integer is packed as an int256, and every bytesN as a bytes32, which gives the same word.
var (
	int256  = abi.Type{T: abi.IntTy, Size: 256}
	bytes32 = abi.Type{T: abi.FixedBytesTy, Size: wordBytes}
)

// integerSyntax bounds the digits, since parsing takes quadratic time.
var integerSyntax = regexp.MustCompile(`^(-?)(?:([0-9]{1,100})|0x([0-9a-fA-F]{1,100}))$`)

func encodeSingle(t abi.Type, value json.RawMessage) ([]byte, *fault) {
	var text string
	isText := strings.HasPrefix(string(value), `"`) && json.Unmarshal(value, &text) == nil
	switch {
	case t.T == abi.BoolTy:
		if string(value) != "true" && string(value) != "false" {
			return nil, faultf("bool takes true or false, without quotes")
		}
		return pack(t, string(value) == "true")
	case t.T == abi.IntTy || t.T == abi.UintTy:
		if !isText {
			text = string(value)
		}
		return encodeInteger(t, text)
	case !isText:
		return nil, faultf("%s takes a JSON string", t)
	case t.T == abi.StringTy:
		// Decoders turn every broken character into U+FFFD, which is not what was sent.
		if strings.ContainsRune(text, utf8.RuneError) {
			return nil, faultf("holds a broken character")
		}
		return pack(t, text)
	case t.T == abi.AddressTy:
		address, err := client.ParseAddress(text)
		if err != nil {
			return nil, faultf("%s", err)
		}
		return pack(t, common.Address(address))
	}
	return encodeBytes(t, text)
}

func encodeInteger(t abi.Type, text string) ([]byte, *fault) {
	match := integerSyntax.FindStringSubmatch(text)
	if match == nil {
		return nil, faultf(`%s takes a whole number, such as "1000", "0x3e8" or 1000`, t)
	}
	base := 10
	if match[3] != "" {
		base = 16
	}
	number, _ := new(big.Int).SetString(match[1]+match[2]+match[3], base)
	least, beyond := new(big.Int), new(big.Int).Lsh(common.Big1, uint(t.Size))
	if t.T == abi.IntTy {
		least.Neg(beyond.Rsh(beyond, 1))
	}
	if number.Cmp(least) < 0 || number.Cmp(beyond) >= 0 {
		return nil, faultf("%s is out of range: %s holds %s to %s", text, t, least, beyond.Sub(beyond, common.Big1))
	}
	return pack(int256, number)
}

func encodeBytes(t abi.Type, text string) ([]byte, *fault) {
	data, err := hexutil.Decode(text)
	switch {
	case err != nil:
		return nil, faultf("%s takes 0x and an even number of hex digits", t)
	case t.T == abi.BytesTy:
		return pack(t, data)
	case len(data) != t.Size:
		return nil, faultf("%s takes exactly %d bytes, and has %d", t, t.Size, len(data))
	}
	return pack(bytes32, [wordBytes]byte(common.RightPadBytes(data, wordBytes)))
}

// pack leaves out the offset that abi puts before a dynamic value.
func pack[T any](t abi.Type, value T) ([]byte, *fault) {
	packed, err := abi.Arguments{{Type: t}}.Pack(value)
	if err != nil {
		return nil, faultf("%s", err)
	}
	if t.T == abi.StringTy || t.T == abi.BytesTy {
		return packed[wordBytes:], nil
	}
	return packed, nil
}
