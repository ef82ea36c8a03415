package message

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

// mail is the example of EIP-712.
const mail = `{"types": {"Person": [{"name": "name", "type": "string"}, {"name": "wallet", "type": "address"}],
	"Mail": [{"name": "from", "type": "Person"}, {"name": "to", "type": "Person"}, {"name": "contents", "type": "string"}]},
	"primaryType": "Mail",
	"domain": {"name": "Ether Mail", "version": "1", "chainId": 1, "verifyingContract": "0xCcCCccccCCCCcCCCCCCcCcCccCcCCCcCcccccccC"},
	"message": {"from": {"name": "Cow", "wallet": "0xCD2a3d9F938E13CD947Ec05AbC7FE734Df8DD826"},
		"to": {"name": "Bob", "wallet": "0xbBbBBBBbbBBBbbbBbbBbbbbBBbBbbbbBbBbbBBbB"}, "contents": "Hello, Bob!"}}`

var contract, spender, token = common.Address{1}, common.Address{2}, common.Address{3}

// typed takes the structs as they are encoded, the primary one first.
func typed(encoding, fields string) string {
	var types []string
	for _, text := range strings.Split(strings.TrimSuffix(encoding, ")"), ")") {
		name, list, _ := strings.Cut(text, "(")
		var declared []string
		for field := range strings.SplitSeq(list, ",") {
			typeName, fieldName, _ := strings.Cut(field, " ")
			declared = append(declared, fmt.Sprintf(`{"name": %q, "type": %q}`, fieldName, typeName))
		}
		types = append(types, fmt.Sprintf("%q: [%s]", name, strings.Join(declared, ",")))
	}
	primary, _, _ := strings.Cut(encoding, "(")
	return fmt.Sprintf(`{"types": {%s}, "primaryType": %q, "domain": {"chainId": 1, "verifyingContract": "%s"}, "message": {%s}}`,
		strings.Join(types, ","), primary, contract, fields)
}

func TestTheExampleOfTheStandardHasItsDigest(t *testing.T) {
	m, err := Typed([]byte(mail))
	if err != nil || m.Digest().Hex() != "0xbe609aee343fb3c4b28e1df9e632fca64fcfaede20f02e86244efddf30957bd2" {
		t.Fatalf("got %s, %v", m.Digest(), err)
	}
	if d := m.Domain(); d.Name != "Ether Mail" || d.Version != "1" || d.ChainID.Int64() != 1 || d.VerifyingContract[0] != 0xcc || d.Salt != nil || m.IsPermit() {
		t.Fatalf("the domain is %+v", d)
	}
}

func TestNoPersonalMessageCanBeAHash(t *testing.T) {
	for length, want := range map[int]string{0: "<nil>", 31: "<nil>", 32: "may be a hash", 33: "<nil>", MaxBytes: "<nil>", MaxBytes + 1: "limit 65536"} {
		if _, err := Personal([]byte(strings.Repeat("a", length))); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d bytes: got %v, want %s", length, err, want)
		}
	}
}

func nested(depth int) string {
	return typed("A(bool"+strings.Repeat("[]", depth-1)+" a)", `"a": `+strings.Repeat("[", depth-1)+"true"+strings.Repeat("]", depth-1))
}

// samples has the words of each one's refusal, or "<nil>".
var samples = map[string]string{
	nested(maxDepth):     "<nil>",
	nested(maxDepth + 1): "is nested more than 8 deep",
	typed("A(int8 a,int8 b,uint8 c)", `"a": -128, "b": "0x7f", "c": "255"`): "<nil>",
	typed("A(B[2][] a)B(bytes b)", `"a": [[{"b": "0x"}, {"b": "0x01"}]]`):   "<nil>",
	typed("A(int8 a)", `"a": 128`):                                          "message.a: is not a value of the type int8",
	typed("A(int8 a)", `"a": -129`):                                         "message.a: is not a value",
	typed("A(uint8 a)", `"a": 256`):                                         "message.a: is not a value",
	typed("A(uint256 a)", `"a": -1`):                                        "message.a: is not a value",
	typed("A(uint256 a)", `"a": ""`):                                        "message.a: must be a whole number",
	typed("A(uint256 a)", `"a": 1e18`):                                      "message.a: must be a whole number",
	typed("A(string a)", `"a": 1`):                                          "message.a: is not a value",
	typed("A(bytes2 a)", `"a": "0x01"`):                                     "message.a: is not a value",
	typed("A(bool[2] a)", `"a": [true]`):                                    "message.a: must be an array of the type bool[2]",
	typed("A(bool[] a)", `"a": [[true]]`):                                   "message.a[0]: is not a value",
	typed("A(bool[][] a)", `"a": [true]`):                                   "message.a[0]: must be an array",
	typed("A(bool[] a)", `"a": [null]`):                                     "message.a[0]: is missing",
	typed("A(B[] a)B(bool b)", `"a": [{"c": true}]`):                        "message.a[0].c: is not a field of B",
	typed("A(B a)B(bool b)", `"a": "0x01"`):                                 "message.a: must be an object",
	typed("A(bool a)", ``):                                                  "message.a: is missing",
	typed("A(bool a,bool a)", `"a": true`):                                  "has a twice",
	typed("A(uint a)", `"a": 1`):                                            `types.A.a: "uint" is not a type`,
	typed("A(B a)", `"a": {}`):                                              `"B" is not a type`,
	typed("A(bool[x] a)", `"a": []`):                                        `"bool[x]" is not a type`,
	typed("A(address a)address(bool b)", `"a": {}`):                         `"address" is not the name of a struct`,
	typed("EIP712Domain(uint256 chainId)", `"chainId": 1`):                  "primaryType",
	typed("A(bool a)EIP712Domain(uint256 chainId)", `"a": true`):            "domain.verifyingContract: is not a field",
	typed("A(bool a)EIP712Domain(string chainId)", `"a": true`):             "is not a field of a domain",
	typed("A(uint8[] a)", `"a": [`+strings.Repeat("1,", maxValues)+"1]"):    "more than 4096 values",
	typed("A("+strings.Repeat("bool a,", maxFields)+"bool a)", ""):          "more than 256 types and fields",
	typed("A(string a)", `"a": "`+strings.Repeat("a", MaxBytes)+`"`):        "limit 65536",
	mail + "{}": "more follows it",
	"null":      "primaryType",
}

func TestMalformedDataIsRefusedByName(t *testing.T) {
	for text, want := range samples {
		if _, err := Typed([]byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.300s: got %v, want %s", text, err, want)
		}
	}
}

func TestGrantsAreReadOnlyFromTheStandardForms(t *testing.T) {
	const large, erc2612 = "9007199254740993", "Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)"
	permitted := fmt.Sprintf(`{"token": "%s", "amount": %s}`, token, large)
	detail := strings.Replace(permitted, "}", `, "expiration": 0, "nonce": 0}`, 1)
	terms, single := fmt.Sprintf(`, "spender": "%s", "nonce": 0, "deadline": 0`, spender), fmt.Sprintf(`, "spender": "%s", "sigDeadline": 0`, spender)
	plain := fmt.Sprintf(`"owner": "%s", "value": %s`, token, large) + terms
	transfer := fmt.Sprintf(`"from": "%s", "to": "%s", "value": "0x20000000000001", "validAfter": 0, "validBefore": 0, "nonce": "%s"`, token, spender, common.Hash{})
	const rest, allowance = " permitted,address spender,uint256 nonce,uint256 deadline", " details,address spender,uint256 sigDeadline)"
	for _, c := range []struct {
		encoding, fields string
		token            common.Address
		grants           int
	}{
		{erc2612, plain, contract, 1},
		{"TransferWithAuthorization" + authorization, transfer, contract, 1},
		{"ReceiveWithAuthorization" + authorization, transfer, contract, 1},
		{"PermitSingle(PermitDetails" + allowance + details, `"details": ` + detail + single, token, 1},
		{"PermitBatch(PermitDetails[]" + allowance + details, `"details": [` + detail + "," + detail + "]" + single, token, 2},
		{"PermitTransferFrom(TokenPermissions" + rest + ")" + permissions, `"permitted": ` + permitted + terms, token, 1},
		{"PermitBatchTransferFrom(TokenPermissions[]" + rest + ")" + permissions, `"permitted": [` + permitted + "]" + terms, token, 1},
		{"PermitWitnessTransferFrom(TokenPermissions" + rest + ",bool w)" + permissions, `"w": true, "permitted": ` + permitted + terms, token, 1},
		{"PermitBatchWitnessTransferFrom(TokenPermissions[]" + rest + ",bool w)" + permissions, `"w": true, "permitted": [` + permitted + "]" + terms, token, 1},
		{encoding: strings.Replace(erc2612, ")", ",bool allowed)", 1), fields: plain + `, "allowed": true`},
		{encoding: strings.Replace(erc2612, "Permit", "PermitForAll", 1), fields: plain},
		{encoding: "PermitTransferFrom(TokenPermissions" + rest + ")TokenPermissions(uint256 amount,address token)", fields: `"permitted": ` + permitted + terms},
	} {
		m, err := Typed([]byte(typed(c.encoding, c.fields)))
		grants := m.Record().Grants
		if err != nil || len(grants) != c.grants || m.IsUnreadablePermit() != (c.grants == 0) || m.HasWitness() != strings.Contains(c.encoding, "Witness") {
			t.Errorf("%s: got %v, %v", c.encoding, grants, err)
		}
		for _, grant := range grants {
			if grant.Token != c.token || grant.Spender != spender || grant.Amount.String() != large {
				t.Errorf("%s: got %v", c.encoding, grant)
			}
		}
	}
}
