package calldata

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
)

// maxTextLength is how many characters of a revert's arguments are written out for people.
const maxTextLength = 500

// standardErrors are Solidity's own two, and those of ERC-6093.
var standardErrors = NewErrors(mustParse(
	"Error(string reason)",
	"Panic(uint256 code)",
	"ERC20InsufficientBalance(address sender, uint256 balance, uint256 needed)",
	"ERC20InvalidSender(address sender)",
	"ERC20InvalidReceiver(address receiver)",
	"ERC20InsufficientAllowance(address spender, uint256 allowance, uint256 needed)",
	"ERC20InvalidApprover(address approver)",
	"ERC20InvalidSpender(address spender)",
	"ERC721InvalidOwner(address owner)",
	"ERC721NonexistentToken(uint256 tokenId)",
	"ERC721IncorrectOwner(address sender, uint256 tokenId, address owner)",
	"ERC721InvalidSender(address sender)",
	"ERC721InvalidReceiver(address receiver)",
	"ERC721InsufficientApproval(address operator, uint256 tokenId)",
	"ERC721InvalidApprover(address approver)",
	"ERC721InvalidOperator(address operator)",
	"ERC1155InsufficientBalance(address sender, uint256 balance, uint256 needed, uint256 tokenId)",
	"ERC1155InvalidSender(address sender)",
	"ERC1155InvalidReceiver(address receiver)",
	"ERC1155MissingApprovalForAll(address operator, address owner)",
	"ERC1155InvalidApprover(address approver)",
	"ERC1155InvalidOperator(address operator)",
	"ERC1155InvalidArrayLength(uint256 idsLength, uint256 valuesLength)",
))

func mustParse(texts ...string) (signatures []Signature) {
	for _, text := range texts {
		signature, err := Parse(text)
		if err != nil {
			panic(err)
		}
		signatures = append(signatures, signature)
	}
	return signatures
}

// Errors decodes reverts. It never changes, and its zero value knows the standard errors.
type Errors struct {
	// bySelector has lists because two signatures can share four bytes.
	bySelector map[[selectorBytes]byte][]Signature
}

// NewErrors keeps the first of the signatures that differ only in their parameters' names.
func NewErrors(signatures []Signature) Errors {
	known := Errors{map[[selectorBytes]byte][]Signature{}}
	for _, signature := range signatures {
		selector := signature.selector()
		if !slices.ContainsFunc(known.bySelector[selector], func(other Signature) bool { return other.String() == signature.String() }) {
			known.bySelector[selector] = append(known.bySelector[selector], signature)
		}
	}
	return known
}

// Decode returns nil unless the data is a known error, encoded as a compiler does it. The text is one printable line.
func (e Errors) Decode(data []byte) (_ *client.Revert, text string) {
	if len(data) < selectorBytes {
		return nil, ""
	}
	selector := [selectorBytes]byte(data)
	for _, signature := range slices.Concat(e.bySelector[selector], standardErrors.bySelector[selector]) {
		r := reader{rest: data[selectorBytes:]}
		args := r.members(signature.asTuple().members(0))
		// The reader ignores offsets, padding and ranges. Encoding again checks them all.
		if again, err := signature.Encode(args); !r.failed && err == nil && bytes.HasPrefix(data, again) {
			return &client.Revert{Name: signature.name, Args: args}, signature.describe(args)
		}
	}
	return nil, ""
}

func (s Signature) describe(args []json.RawMessage) string {
	parts := make([]string, len(args))
	for i, arg := range args {
		p := s.parameters[i]
		if parts[i] = string(arg); !strings.Contains(p.String(), "string") {
			parts[i] = strings.ReplaceAll(parts[i], `"`, "")
		}
		if p.name != "" {
			parts[i] = p.name + ": " + parts[i]
		}
	}
	listed := []rune(Printable(strings.Join(parts, ", ")))
	if len(listed) > maxTextLength {
		listed = append(listed[:maxTextLength], '…')
	}
	return s.name + "(" + string(listed) + ")"
}

// Printable escapes the characters with which a contract's words could break a line, move a cursor or reverse text.
func Printable(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

// reader only moves forward, so it reads no byte twice, whatever the offsets say.
type reader struct {
	rest   []byte
	failed bool
}

// take returns zeros once the data has run out.
func (r *reader) take(count int) []byte {
	if count > len(r.rest) {
		r.failed = true
		return make([]byte, count)
	}
	taken := r.rest[:count]
	r.rest = r.rest[count:]
	return taken
}

// length reads a count of things, each of which takes at least that many bytes of what is left.
func (r *reader) length(eachBytes int) int {
	length := new(big.Int).SetBytes(r.take(wordBytes))
	if length.Cmp(big.NewInt(int64(len(r.rest)/eachBytes))) > 0 {
		r.failed = true
		return 0
	}
	return int(length.Int64())
}

func (r *reader) members(members []*parameter) []json.RawMessage {
	values := make([]json.RawMessage, len(members))
	for i := 0; i < len(members) && !r.failed; i++ {
		if members[i].dynamic {
			r.take(wordBytes)
		} else {
			values[i] = r.value(members[i])
		}
	}
	for i := 0; i < len(members) && !r.failed; i++ {
		if members[i].dynamic {
			values[i] = r.value(members[i])
		}
	}
	return values
}

func (r *reader) value(p *parameter) json.RawMessage {
	switch p.shape {
	case single:
		return r.single(p.value)
	case openArray:
		return marshal(r.members(p.members(r.length(wordBytes))))
	default:
		return marshal(r.members(p.members(p.length)))
	}
}

// single writes every integer as a decimal string, which no reader of JSON rounds.
func (r *reader) single(t abi.Type) json.RawMessage {
	if t.T == abi.StringTy || t.T == abi.BytesTy {
		length := r.length(1)
		data := r.take((length + wordBytes - 1) / wordBytes * wordBytes)[:length]
		if t.T == abi.StringTy {
			return marshal(string(data))
		}
		return marshal(hexutil.Bytes(data))
	}
	word := r.take(wordBytes)
	switch t.T {
	case abi.BoolTy:
		return marshal(word[wordBytes-1] != 0)
	case abi.AddressTy:
		return marshal(client.Address(common.BytesToAddress(word)))
	case abi.IntTy, abi.UintTy:
		number, _ := abi.ReadInteger(abi.Type{T: t.T, Size: 256}, word) // every word fits in 256 bits
		return marshal(fmt.Sprint(number))
	default:
		return marshal(hexutil.Bytes(word[:t.Size]))
	}
}

// marshal is for values that always have a JSON form. It leaves < and > as they are, for people to read.
func marshal[T any](value T) json.RawMessage {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(encoded.Bytes())
}
