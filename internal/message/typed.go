package message

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/signer/core/apitypes"

	"github.com/dispatcher/dispatcher/storage"
)

// These bound the work of hashing, which reads every type again for each struct.
const (
	maxDepth  = 8
	maxValues = 4096
	maxFields = 256
)

const domainType = "EIP712Domain"

var (
	identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]{0,63}$`)
	// domainFields has the type of each field that a domain may have.
	domainFields = []apitypes.Type{
		{Name: "name", Type: "string"}, {Name: "version", Type: "string"}, {Name: "chainId", Type: "uint256"},
		{Name: "verifyingContract", Type: "address"}, {Name: "salt", Type: "bytes32"},
	}
)

// IsTypeName reports whether the text can be the primary type of typed data.
func IsTypeName(text string) bool {
	return identifier.MatchString(text) && text != domainType && text != storage.Personal
}

// document is typed data as eth_signTypedData_v4 has it. Its domain is a map, so that no field of it is dropped or read in another letter case.
type document struct {
	Types       apitypes.Types            `json:"types"`
	PrimaryType string                    `json:"primaryType"`
	Domain      apitypes.TypedDataMessage `json:"domain"`
	Message     apitypes.TypedDataMessage `json:"message"`
}

// Typed reads the JSON that eth_signTypedData_v4 takes. The types may leave out that of the domain.
func Typed(text []byte) (Message, error) {
	if len(text) > MaxBytes {
		return Message{}, fmt.Errorf("it has %d bytes, limit %d", len(text), MaxBytes)
	}
	var d document
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&d); err != nil || !json.Valid(text) {
		return Message{}, fmt.Errorf("it is not an object with types, primaryType, domain and message: %.200s", cmp.Or(err, errors.New("more follows it")))
	}
	if err := d.checkTypes(); err != nil {
		return Message{}, err
	}
	// What is stored and shown to a remote signer has each key once, as it was hashed.
	content, err := json.Marshal(d)
	if err != nil {
		return Message{}, err
	}
	values := 0
	if err := cmp.Or(exactFields(d.Domain, "domain", 1, &values), exactFields(d.Message, "message", 1, &values)); err != nil {
		return Message{}, err
	}
	return d.hash(content)
}

func (d *document) checkTypes() error {
	if !IsTypeName(d.PrimaryType) || d.Types[d.PrimaryType] == nil {
		return fmt.Errorf("primaryType: %.64q is not one of the types that can be signed", d.PrimaryType)
	}
	if d.Types[domainType] == nil {
		d.Types[domainType] = slices.DeleteFunc(slices.Clone(domainFields), func(field apitypes.Type) bool { return d.Domain[field.Name] == nil })
	}
	count := 0
	for _, name := range slices.Sorted(maps.Keys(d.Types)) {
		fields := d.Types[name]
		if count += 1 + len(fields); count > maxFields {
			return fmt.Errorf("types: there are more than %d types and fields", maxFields)
		}
		if !identifier.MatchString(name) {
			return fmt.Errorf("types: %.64q is not a name", name)
		}
		for i, field := range fields {
			switch {
			case !identifier.MatchString(field.Name):
				return fmt.Errorf("types.%s: %.64q is not a name", name, field.Name)
			case slices.ContainsFunc(fields[:i], func(other apitypes.Type) bool { return other.Name == field.Name }):
				return fmt.Errorf("types.%s: has %s twice", name, field.Name)
			case name == domainType && !slices.Contains(domainFields, field):
				return fmt.Errorf("types.%s: %.64q %s is not a field of a domain", name, field.Type, field.Name)
			}
		}
	}
	return nil
}

// exactFields replaces each JSON number by a big integer, since the hasher would round it, and refuses a null, on which that panics.
func exactFields(fields apitypes.TypedDataMessage, path string, depth int, values *int) (err error) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name], err = exact(fields[name], fmt.Sprintf("%s.%.64s", path, name), depth, values); err != nil {
			return err
		}
	}
	return nil
}

// exact takes and returns a JSON value in the form that the hasher reads.
func exact(value any, path string, depth int, values *int) (_ any, err error) {
	if *values++; *values > maxValues {
		return nil, fmt.Errorf("it has more than %d values", maxValues)
	}
	if depth > maxDepth {
		return nil, fmt.Errorf("%s: is nested more than %d deep", path, maxDepth)
	}
	switch value := value.(type) {
	case nil:
		return nil, fmt.Errorf("%s: is null", path)
	case json.Number:
		const longest = 80
		if len(value) <= longest {
			if number, whole := new(big.Int).SetString(string(value), 10); whole {
				return number, nil
			}
		}
		return nil, fmt.Errorf("%s: %.80s is not a whole number of up to 256 bits, written in digits", path, value)
	case apitypes.TypedDataMessage:
		return value, exactFields(value, path, depth+1, values)
	case []any:
		for i := range value {
			if value[i], err = exact(value[i], fmt.Sprintf("%s[%d]", path, i), depth+1, values); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}

func (d *document) hash(content []byte) (Message, error) {
	// The hasher checks that its own domain is not empty, and is given ours by the calls below.
	hasher := &apitypes.TypedData{Types: d.Types, Domain: apitypes.TypedDataDomain{Name: domainType}}
	if err := cmp.Or(d.checkFields(domainType, d.Domain, "domain"), d.checkFields(d.PrimaryType, d.Message, "message")); err != nil {
		return Message{}, err
	}
	separator, err := hasher.HashStruct(domainType, d.Domain)
	if err != nil {
		return Message{}, fmt.Errorf("domain or types: %.200s", err)
	}
	body, err := hasher.HashStruct(d.PrimaryType, d.Message)
	if err != nil {
		return Message{}, fmt.Errorf("message: %.200s", err)
	}
	m := Message{
		record: storage.Message{Type: d.PrimaryType, Digest: crypto.Keccak256Hash([]byte{0x19, 0x01}, separator, body), Content: content},
		domain: domainOf(reader{hasher, d.Domain}),
	}
	m.record.Grants, m.unreadable = grantsOf(reader{hasher, d.Message}, d.PrimaryType, m.domain)
	return m, nil
}

// checkFields names a field that is missing or not declared, which the hasher does not.
func (d *document) checkFields(typeName string, fields apitypes.TypedDataMessage, path string) error {
	declared := d.Types[typeName]
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.ContainsFunc(declared, func(field apitypes.Type) bool { return field.Name == name }) {
			return fmt.Errorf("%s.%.64s: is not a field of %s, so it would not be signed", path, name, typeName)
		}
	}
	for _, field := range declared {
		switch inner, isStruct := fields[field.Name].(apitypes.TypedDataMessage); {
		case fields[field.Name] == nil:
			return fmt.Errorf("%s.%s: is missing", path, field.Name)
		case isStruct && d.Types[field.Type] != nil:
			if err := d.checkFields(field.Type, inner, path+"."+field.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// reader gives the fields of a struct that has been hashed, as the hasher read them.
type reader struct {
	hasher *apitypes.TypedData
	fields apitypes.TypedDataMessage
}

// word is nil for a field that the struct lacks.
func (r reader) word(fieldType, name string) []byte {
	word, _ := r.hasher.EncodePrimitiveValue(fieldType, r.fields[name], 1)
	return word
}

func (r reader) address(name string) common.Address {
	return common.BytesToAddress(r.word("address", name))
}

func (r reader) number(name string) *big.Int { return new(big.Int).SetBytes(r.word("uint256", name)) }

func domainOf(r reader) (domain Domain) {
	domain.Name, _ = r.fields["name"].(string)
	domain.Version, _ = r.fields["version"].(string)
	if r.fields["chainId"] != nil {
		domain.ChainID = r.number("chainId")
	}
	if r.fields["verifyingContract"] != nil {
		domain.VerifyingContract = new(r.address("verifyingContract"))
	}
	if r.fields["salt"] != nil {
		domain.Salt = new(common.Hash(r.word("bytes32", "salt")))
	}
	return domain
}
