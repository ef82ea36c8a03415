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

// maxFields bounds the work of encoding the types. It counts each type too.
const maxFields = 256

const domainType = "EIP712Domain"

var (
	identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]{0,63}$`)
	fieldType  = regexp.MustCompile(`^([\w$]+)(\[([1-9]\d{0,3})?\])*$`)
	// domainFields has the type of each field that a domain may have.
	domainFields = []apitypes.Type{
		{Name: "name", Type: "string"}, {Name: "version", Type: "string"}, {Name: "chainId", Type: "uint256"},
		{Name: "verifyingContract", Type: "address"}, {Name: "salt", Type: "bytes32"},
	}
)

// IsTypeName reports whether the text can be the primary type of typed data.
func IsTypeName(text string) bool {
	return identifier.MatchString(text) && text != domainType && text != storage.Personal && !primitive.MatchString(text)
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
	if bytes.HasPrefix(text, []byte(`"`)) {
		return Message{}, errors.New("it is a string: give the object itself, not its JSON text")
	}
	var d document
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&d); err != nil || !json.Valid(text) {
		return Message{}, fmt.Errorf("it is not an object with types, primaryType, domain and message: %.200s", cmp.Or(err, errors.New("more follows it")).Error())
	}
	if err := d.checkTypes(); err != nil {
		return Message{}, err
	}
	return d.hash()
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
		if !identifier.MatchString(name) || primitive.MatchString(name) || fields == nil {
			return fmt.Errorf("types: %.64q is not the name of a struct, with a list of fields", name)
		}
		for i, field := range fields {
			switch {
			case !identifier.MatchString(field.Name):
				return fmt.Errorf("types.%s: %.64q is not a name", name, field.Name)
			case slices.ContainsFunc(fields[:i], func(other apitypes.Type) bool { return other.Name == field.Name }):
				return fmt.Errorf("types.%s: has %s twice", name, field.Name)
			case !d.isType(field.Type):
				return fmt.Errorf("types.%s.%s: %.64q is not a type", name, field.Name, field.Type)
			case name == domainType && !slices.Contains(domainFields, field):
				return fmt.Errorf("types.%s: %.64q %s is not a field of a domain", name, field.Type, field.Name)
			}
		}
	}
	return nil
}

// isType is strict since a type's text is hashed as it is, and so could pass for other fields.
func (d *document) isType(text string) bool {
	parts := fieldType.FindStringSubmatch(text)
	return parts != nil && (d.Types[parts[1]] != nil || isPrimitive(parts[1]))
}

func (d *document) hash() (Message, error) {
	h := newHasher(d.Types)
	separator, err := h.hashStruct(domainType, d.Domain, "domain", 1)
	if err != nil {
		return Message{}, err
	}
	body, err := h.hashStruct(d.PrimaryType, d.Message, "message", 1)
	if err != nil {
		return Message{}, err
	}
	// What is stored and shown to a remote signer has each key once, as it was hashed.
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(d); err != nil {
		return Message{}, err
	}
	m := Message{
		record: storage.Message{Type: d.PrimaryType, Digest: crypto.Keccak256Hash([]byte{0x19, 0x01}, separator, body), Content: bytes.TrimSpace(content.Bytes())},
		domain: domainOf(reader{h.library, d.Domain}),
	}
	m.record.Grants, m.unreadable = grantsOf(reader{h.library, d.Message}, d.PrimaryType, m.domain)
	return m, nil
}

// reader gives the fields of a struct that has been hashed, as the hasher read them.
type reader struct {
	hasher *apitypes.TypedData
	fields apitypes.TypedDataMessage
}

// word is nil for a field that the struct lacks.
func (r reader) word(typeName, name string) []byte {
	word, _ := r.hasher.EncodePrimitiveValue(typeName, r.fields[name], 1)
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
