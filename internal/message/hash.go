package message

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/math"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/signer/core/apitypes"
)

// The limits of the values in typed data.
const (
	maxDepth  = 8
	maxValues = 4096
)

const byteBits = 8

var (
	// primitive matches all that looks like a type of Solidity's own, with its kind and its size.
	primitive = regexp.MustCompile(`^(address|bool|string|bytes|u?int)(\d*)$`)
	integer   = regexp.MustCompile(`^(-?\d{1,80}|0x[\da-fA-F]{1,80})$`)
)

// isPrimitive is false for uint and int, which some wallets hash as written and others with their size.
func isPrimitive(typeName string) bool {
	parts := primitive.FindStringSubmatch(typeName)
	if parts == nil {
		return false
	}
	kind, digits := parts[1], parts[2]
	size, err := strconv.Atoi(digits)
	switch sized := err == nil && digits[0] != '0'; kind {
	case "int", "uint":
		return sized && size%byteBits == 0 && size/byteBits <= common.HashLength
	case "bytes":
		return digits == "" || (sized && size <= common.HashLength)
	}
	return digits == ""
}

// hasher walks values by their types, and leaves the encoding of types and primitives to go-ethereum. That library's
// own walk names no field, checks neither an array's shape nor a signed range, and encodes each type again for every struct.
type hasher struct {
	library    *apitypes.TypedData
	typeHashes map[string][]byte
	values     int
}

// newHasher takes types that have been checked.
func newHasher(types apitypes.Types) *hasher {
	return &hasher{library: &apitypes.TypedData{Types: types}, typeHashes: map[string][]byte{}}
}

// hashStruct also replaces each JSON number by its text, which no reader of the record rounds.
func (h *hasher) hashStruct(typeName string, fields apitypes.TypedDataMessage, path string, depth int) ([]byte, error) {
	declared := h.library.Types[typeName]
	if fields == nil {
		return nil, fmt.Errorf("%s: must be an object of the type %s", path, typeName)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.ContainsFunc(declared, func(field apitypes.Type) bool { return field.Name == name }) {
			return nil, fmt.Errorf("%s.%.64s: is not a field of %s, so it would not be signed", path, name, typeName)
		}
	}
	if h.typeHashes[typeName] == nil {
		h.typeHashes[typeName] = h.library.TypeHash(typeName)
	}
	words := [][]byte{h.typeHashes[typeName]}
	for _, field := range declared {
		value := fields[field.Name]
		word, err := h.word(field.Type, &value, path+"."+field.Name, depth)
		if err != nil {
			return nil, err
		}
		fields[field.Name] = value
		words = append(words, word)
	}
	return crypto.Keccak256(words...), nil
}

// word is the 32 bytes that stand for a JSON value in the struct or the array that has it.
func (h *hasher) word(typeName string, value *any, path string, depth int) ([]byte, error) {
	switch h.values++; {
	case h.values > maxValues:
		return nil, fmt.Errorf("it has more than %d values", maxValues)
	case depth > maxDepth:
		return nil, fmt.Errorf("%s: is nested more than %d deep", path, maxDepth)
	case *value == nil:
		return nil, fmt.Errorf("%s: is missing", path)
	case strings.HasSuffix(typeName, "]"):
		return h.hashArray(typeName, *value, path, depth+1)
	case h.library.Types[typeName] != nil:
		fields, _ := (*value).(apitypes.TypedDataMessage)
		return h.hashStruct(typeName, fields, path, depth+1)
	}
	isInteger := strings.Contains(typeName, "int")
	if number, isNumber := (*value).(json.Number); isNumber && isInteger {
		*value = string(number)
	}
	if text, _ := (*value).(string); isInteger && !integer.MatchString(text) {
		return nil, fmt.Errorf("%s: must be a whole number, in digits or in hex", path)
	}
	word, err := h.library.EncodePrimitiveValue(typeName, *value, depth)
	if err != nil || (strings.HasPrefix(typeName, "int") && !fitsSigned(typeName, (*value).(string))) {
		return nil, fmt.Errorf("%s: is not a value of the type %s", path, typeName)
	}
	return word, nil
}

func (h *hasher) hashArray(typeName string, value any, path string, depth int) ([]byte, error) {
	bracket := strings.LastIndexByte(typeName, '[')
	itemType, length := typeName[:bracket], typeName[bracket+1:len(typeName)-1]
	items, isArray := value.([]any)
	if !isArray || (length != "" && length != strconv.Itoa(len(items))) {
		return nil, fmt.Errorf("%s: must be an array of the type %.80s", path, typeName)
	}
	words := make([][]byte, len(items))
	for i := range items {
		var err error
		if words[i], err = h.word(itemType, &items[i], fmt.Sprintf("%s[%d]", path, i), depth); err != nil {
			return nil, err
		}
	}
	return crypto.Keccak256(words...), nil
}

// fitsSigned takes the text of an integer that the library has read.
func fitsSigned(typeName, text string) bool {
	bits, _ := strconv.Atoi(strings.TrimPrefix(typeName, "int"))
	number, _ := math.ParseBig256(text)
	if number.Sign() < 0 {
		number.Not(number)
	}
	return number.BitLen() < bits
}
