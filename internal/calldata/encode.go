package calldata

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// Encode returns the call's data. An error begins with the place of the fault, as in "args[1][0]: ".
func (s Signature) Encode(args []json.RawMessage) ([]byte, error) {
	if len(args) != len(s.parameters) {
		return nil, fmt.Errorf("args: %.200s takes %d, and has %d", s, len(s.parameters), len(args))
	}
	encoded, err := encodeMembers(s.asTuple().members(0), args)
	if err != nil {
		return nil, fmt.Errorf("args%w", err)
	}
	selector := s.selector()
	return append(selector[:], encoded...), nil
}

func (s Signature) asTuple() parameter { return parameter{shape: tuple, parts: s.parameters} }

// fault is what is wrong with an argument. Its place grows at the front as it is returned.
type fault struct{ place, problem string }

func (f *fault) Error() string { return f.place + ": " + f.problem }

func faultf(format string, args ...any) *fault { return &fault{problem: fmt.Sprintf(format, args...)} }

func word(number int) []byte { return common.BigToHash(big.NewInt(int64(number))).Bytes() }

// encodeMembers puts each static value and each dynamic value's offset first, and then the dynamic values.
func encodeMembers(members []*parameter, values []json.RawMessage) ([]byte, *fault) {
	encoded := make([][]byte, len(members))
	headBytes, allBytes := 0, 0
	for i, member := range members {
		var wrong *fault
		if encoded[i], wrong = member.encode(bytes.TrimSpace(values[i])); wrong != nil {
			wrong.place = fmt.Sprintf("[%d]%s", i, wrong.place)
			return nil, wrong
		}
		if member.dynamic {
			headBytes += wordBytes
			allBytes += wordBytes
		} else {
			headBytes += len(encoded[i])
		}
		if allBytes += len(encoded[i]); allBytes > maxEncodedBytes {
			return nil, faultf("takes more than the limit of %d KiB once it is encoded", maxEncodedBytes>>10)
		}
	}
	var head, tail []byte
	for i, member := range members {
		if member.dynamic {
			head = append(head, word(headBytes+len(tail))...)
			tail = append(tail, encoded[i]...)
		} else {
			head = append(head, encoded[i]...)
		}
	}
	return append(head, tail...), nil
}

func (p parameter) encode(value json.RawMessage) ([]byte, *fault) {
	if p.shape == single {
		return encodeSingle(p.value, value)
	}
	values, wrong := p.split(value)
	if wrong != nil {
		return nil, wrong
	}
	encoded, wrong := encodeMembers(p.members(len(values)), values)
	if p.shape == openArray {
		encoded = append(word(len(values)), encoded...)
	}
	return encoded, wrong
}

// split returns one value for each member of an array or a tuple.
func (p parameter) split(value json.RawMessage) (values []json.RawMessage, wrong *fault) {
	if p.shape == tuple && bytes.HasPrefix(value, []byte("{")) {
		return p.splitByName(value)
	}
	if json.Unmarshal(value, &values) != nil || values == nil {
		return nil, faultf("%.200s takes a JSON array", p)
	}
	wanted := p.length
	if p.shape == tuple {
		wanted = len(p.parts)
	}
	if p.shape != openArray && len(values) != wanted {
		return nil, faultf("%.200s takes %d values, and has %d", p, wanted, len(values))
	}
	return values, nil
}

func (p parameter) splitByName(object json.RawMessage) ([]json.RawMessage, *fault) {
	if !json.Valid(object) || slices.ContainsFunc(p.parts, func(field parameter) bool { return field.name == "" }) {
		return nil, faultf("%.200s takes a JSON array, or an object if the signature names all its fields", p)
	}
	values := make([]json.RawMessage, len(p.parts))
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, _ = decoder.Token() // the object is valid, so no read of it fails
	for decoder.More() {
		name, _ := decoder.Token()
		i := slices.IndexFunc(p.parts, func(field parameter) bool { return field.name == name })
		if i < 0 {
			return nil, faultf("has the unknown field %.64q", name)
		}
		if values[i] != nil {
			return nil, faultf("has the field %.64q twice", name)
		}
		_ = decoder.Decode(&values[i])
	}
	if i := slices.IndexFunc(values, func(value json.RawMessage) bool { return value == nil }); i >= 0 {
		return nil, faultf("lacks the field %.64q", p.parts[i].name)
	}
	return values, nil
}
