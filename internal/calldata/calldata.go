// Package calldata turns a Solidity signature and JSON arguments into a call's data, and a contract's revert back into JSON.
//
// go-ethereum's abi package packs and unpacks each single value. Arrays and tuples are laid out here, since both
// signatures and reverts come from outside: abi makes a Go type for each shape, which the runtime never frees, and
// it follows offsets that overlap, so that a few KiB can unpack to gigabytes.
//
// The laws:
//  1. Nothing is guessed, rounded, cut or padded. A value that its type cannot hold exactly is refused, by its place.
//  2. Time and memory are bounded by the input's length times maxDepth.
//  3. The arguments of a decoded revert encode to the bytes that they were read from.
package calldata

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/crypto"
)

const (
	selectorBytes, wordBytes = 4, 32
	maxSignatureBytes        = 4 << 10
	// maxDepth is how many arrays and tuples may lie around a value.
	maxDepth = 8
	// maxEncodedBytes is the largest transaction that nodes accept.
	maxEncodedBytes = 128 << 10
)

// Signature is a function or an error of a contract.
type Signature struct {
	name       string
	parameters []parameter
}

// String is the form whose hash gives the selector.
func (s Signature) String() string { return s.name + listOf(s.parameters) }

// MarshalText lets the members of a cluster compare what they know.
func (s Signature) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Signature) selector() [selectorBytes]byte {
	return [selectorBytes]byte(crypto.Keccak256([]byte(s.String())))
}

type shape int

const (
	single shape = iota
	tuple
	fixedArray
	openArray
)

// parameter is a type of the ABI, with the name that it was given, if any. It takes at least one word.
type parameter struct {
	name  string
	shape shape
	// value is the type of a single.
	value abi.Type
	// parts has the fields of a tuple, or the one element of an array.
	parts []parameter
	// length is that of a fixedArray.
	length int
	depth  int
	// dynamic is set for a type that is encoded behind an offset.
	dynamic bool
}

var singleName = regexp.MustCompile(`^(?:address|bool|string|function|(bytes|u?int)([1-9][0-9]{0,2})?)$`)

// singleOf checks the size itself, since abi.NewType takes uint7 and address20.
func singleOf(name string) (parameter, error) {
	match := singleName.FindStringSubmatch(name)
	if match == nil {
		return parameter{}, fmt.Errorf("%.64q is no type of the ABI: write a contract as address, an enum as uint8, and a struct as its fields in brackets", name)
	}
	switch size, _ := strconv.Atoi(match[2]); {
	case name == "uint" || name == "int":
		name += "256"
	case match[1] == "bytes" && size > wordBytes:
		return parameter{}, fmt.Errorf("%s is no type: the sizes are 1 to 32", name)
	case match[1] != "bytes" && (size%8 != 0 || size > 256):
		return parameter{}, fmt.Errorf("%s is no type: the sizes are 8 to 256, in steps of 8", name)
	}
	value, err := abi.NewType(name, "", nil)
	return parameter{value: value, dynamic: value.T == abi.StringTy || value.T == abi.BytesTy}, err
}

func compose(shape shape, length int, parts ...parameter) (parameter, error) {
	if len(parts) == 0 {
		return parameter{}, errors.New("a tuple has at least one field")
	}
	composed := parameter{shape: shape, parts: parts, length: length, dynamic: shape == openArray}
	for _, part := range parts {
		composed.depth = max(composed.depth, part.depth+1)
		composed.dynamic = composed.dynamic || part.dynamic
	}
	if composed.depth > maxDepth {
		return parameter{}, errTooDeep
	}
	return composed, nil
}

var errTooDeep = fmt.Errorf("arrays and tuples are nested deeper than the limit of %d", maxDepth)

func (p parameter) String() string {
	switch p.shape {
	case tuple:
		return listOf(p.parts)
	case fixedArray:
		return fmt.Sprintf("%s[%d]", p.parts[0], p.length)
	case openArray:
		return p.parts[0].String() + "[]"
	default:
		return p.value.String()
	}
}

// members returns the types of a tuple's fields, or of that many elements of an array.
func (p parameter) members(count int) []*parameter {
	if p.shape != tuple {
		return slices.Repeat([]*parameter{&p.parts[0]}, count)
	}
	fields := make([]*parameter, len(p.parts))
	for i := range fields {
		fields[i] = &p.parts[i]
	}
	return fields
}

func listOf(parameters []parameter) string {
	types := make([]string, len(parameters))
	for i, p := range parameters {
		types[i] = p.String()
	}
	return "(" + strings.Join(types, ",") + ")"
}
