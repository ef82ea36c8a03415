package calldata

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

const address = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8"

func encode(t *testing.T, signature, args string) ([]byte, error) {
	t.Helper()
	var values []json.RawMessage
	if err := json.Unmarshal([]byte(args), &values); err != nil {
		t.Fatal(err)
	}
	return mustParse(signature)[0].Encode(values)
}

func TestSignaturesAsPeoplePasteThem(t *testing.T) {
	for text, want := range map[string]string{
		" f ( ) ":                 "f()",
		"balanceOf(address)(int)": "balanceOf(address)",
		"function pay(address payable to, uint amount, bytes calldata note) external payable onlyRole(A.B) returns (bool ok);": "pay(address,uint256,bytes)",
		"function $_1(\r\n\tint[2][] memory a, // the (first\n\taddress payable[] /* b, */\u00a0c\n) public {":                 "$_1(int256[2][],address[])",
		"fill(tuple(uint a, (bool, function)[3] b)[] calldata orders)":                                                         "fill((uint256,(bool,function)[3])[])",
		"receive(uint8[][][][][][][][])": "receive(uint8[][][][][][][][])",
	} {
		if got, err := Parse(text); err != nil || got.String() != want {
			t.Errorf("%q: got %s, %v, want %s", text, got, err, want)
		}
	}
	for words, texts := range map[string][]string{
		"a function's name": {"", "f", "0xa9059cbb", "event E(uint)", "Vault.f()", "fé()", "function (uint)"},
		"no selector":       {"constructor(uint)", "receive() external payable"},
		"is no type":        {"f(IERC20 token)", "f(uint7)", "f(uint264)", "f(uint0)", "f(uint08)", "f(bytes33)", "f(bytes0)", "f(address20)", "f(fixed128x18)"},
		"a comma":           {"f(address uint256)", "f(uint 256)", "f(uint a b)", "f(uint", "f(uint a[])", "f(uint；bool)"},
		"a type":            {"f(uint,)", "f(,uint)"},
		"length":            {"f(uint[0])", "f(uint[01])", "f(uint[-1])", "f(uint[N])", "f(uint[99999999999])"},
		"the end":           {"f(uint),bool)", "f(uint))", "f(uint)[]", "f(); g()"},
		"fields in":         {"f(tuple)"},
		"at least one":      {"f(())"},
		"limit of 8":        {"f(uint" + strings.Repeat("[]", 9) + ")", "f" + strings.Repeat("(", 4000)},
		"limit 4096":        {strings.Repeat("f", 4096) + "()"},
	} {
		for _, text := range texts {
			if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("%.50q: got %s, %v, want %q", text, got, err, words)
			}
		}
	}
}

func TestSpellingsOfOneValueAgree(t *testing.T) {
	for signature, spellings := range map[string][]string{
		"f(uint)":                 {`["9007199254740993"]`, `[9007199254740993]`, `["0x20000000000001"]`, `["09007199254740993"]`},
		"f(int8)":                 {`["-128"]`, `[-128]`, `["-0x80"]`},
		"f(address)":              {`["` + address + `"]`, `["` + strings.ToLower(address) + `"]`},
		"f((uint a, bool b)[] c)": {`[[[1, true]]]`, `[[{"b": true, "a": "1"}]]`},
	} {
		want, _ := encode(t, signature, spellings[0])
		for _, args := range spellings {
			if got, err := encode(t, signature, args); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s %s: got %x, %v, want %x", signature, args, got, err, want)
			}
		}
	}
	args, err := mustParse("f(string,string,bool,uint,int[])")[0].ArgsOf([]string{"true", `"a"`, "true", "5", "[-1, 2]"})
	if got := string(marshal(args)); err != nil || got != `["true","\"a\"",true,"5",[-1,2]]` {
		t.Errorf("a command's words became %s, %v", got, err)
	}
}

func TestABadArgumentIsRefusedByItsPlace(t *testing.T) {
	for _, c := range []struct {
		kind, want string
		values     []string
	}{
		{"uint8", ": uint8 takes a whole", []string{`1.0`, `1e2`, `""`, `"0x"`, `"+1"`, `"1_0"`, `" 1"`, `"1\n"`, `"1ether"`, `null`, `true`, `[1]`}},
		{"uint24", "uint24 holds 0 to 16777215", []string{`-1`, `16777216`}},
		{"int8", "int8 holds -128 to 127", []string{`-129`, `"0x80"`}},
		{"uint", "out of range", []string{`"0x1` + strings.Repeat("0", 64) + `"`}},
		{"bool", "true or false", []string{`"false"`, `0`, `null`}},
		{"address", "checksum", []string{`"` + strings.Replace(address, "C", "c", 1) + `"`}},
		{"address", "40 hex", []string{`""`, `"0x1"`, `"` + address[2:] + `"`}},
		{"string", "JSON string", []string{`5`, `null`}},
		{"string", "broken", []string{`"\ud800"`}},
		{"bytes", "hex digits", []string{`""`, `"ab"`, `"0x1"`, `"0xgg"`}},
		{"bytes2", "exactly 2", []string{`"0x01"`, `"0x010203"`}},
		{"uint[]", "JSON array", []string{`null`, `"[1]"`, `{}`}},
		{"uint[2]", "takes 2 values", []string{`[1]`, `[1,2,3]`}},
		{"(uint,bool)[]", "[1][0]: uint256", []string{`[[1,true],[null,true]]`}},
		{"(uint,bool)", "names all", []string{`{"":1}`}},
		{"(uint a,bool b)", `field "a"`, []string{`{"b":true}`, `{"a":1,"a":2,"b":true}`}},
		{"(uint a)", "unknown field", []string{`{"A":1}`}},
		{"uint[]", "128 KiB", []string{"[" + strings.Repeat("0,", 4096) + "0]"}},
	} {
		for _, value := range c.values {
			_, err := encode(t, "f(bool,"+c.kind+")", "[true,"+value+"]")
			if err == nil || !strings.HasPrefix(err.Error(), "args[1]") || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s %.50s: got %v, want %q", c.kind, value, err, c.want)
			}
		}
	}
}

func TestRevertsAreReadOnlyAsACompilerWritesThem(t *testing.T) {
	known := NewErrors(mustParse("Said(string words, uint8)", "Nested(uint[][][][][][])"))
	said, _ := encode(t, "Said(string,uint8)", `["a\n\u001b[2J\u202e\u009b), b", 7]`)
	if _, text := known.Decode(said); text != `Said(words: "a\n\u001b[2J\u202e\u009b), b", 7)` {
		t.Errorf("the text is %s", text)
	}
	long, _ := encode(t, "Said(string,uint8)", `["`+strings.Repeat("é", 1900)+`", 7]`)
	if _, text := known.Decode(long); !strings.HasSuffix(text, "é…)") || len([]rune(text)) > 510 {
		t.Errorf("the text is %s", text)
	}
	// Its selector is the one that OpenZeppelin's tokens revert with.
	if _, text := (Errors{}).Decode(hexutil.MustDecode(fmt.Sprintf("0xe450d38c%064s%064x%064x", address[2:], 1, 2))); text != "ERC20InsufficientBalance(sender: "+address+", balance: 1, needed: 2)" {
		t.Errorf("the text is %s", text)
	}
	altered := func(at int) []byte {
		data := slices.Clone(said)
		data[selectorBytes+at] = 0xff
		return data
	}
	nested, _ := encode(t, "Nested(uint[][][][][][])", `[[]]`)
	for name, data := range map[string][]byte{
		"short": said[:3], "cut": said[:len(said)-1], "offset": altered(31), "range": altered(62), "length": altered(64), "not UTF-8": altered(96),
		"offsets that overlap": append(nested[:selectorBytes], bytes.Repeat(word(96), 127)...),
	} {
		if revert, _ := known.Decode(data); revert != nil {
			t.Errorf("%s: got %s", name, marshal(revert))
		}
	}
}

func TestErrorsAreFoundInEachKindOfFile(t *testing.T) {
	const bare = `[{"type":"function","name":"f","inputs":[{"type":"Lib.Set storage"}]},
		{"type":"error","name":"E","inputs":[{"name":"a\n","type":"tuple[2][]","components":[{"name":"","type":"uint8"}]}]}]`
	for _, file := range []string{
		bare, `{"_format":"hh-sol-artifact-1","abi":` + bare + `}`, `{"output":{"abi":` + bare + `}}`, `{"status":"1","result":` + string(marshal(bare)) + `}`,
		`["function f()", "error E((uint8)[2][])"]`,
	} {
		if found, err := ErrorsIn([]byte(file)); err != nil || fmt.Sprint(found) != "[E((uint8)[2][])]" || found[0].parameters[0].name != "" {
			t.Errorf("%s: got %s, %v", file, found, err)
		}
	}
	for file, want := range map[string]string{
		"": "not JSON", bare[:50]: "not JSON", `{"name":"a package"}`: "no ABI", `null`: "no ABI", `{"result":"Contract source code not verified"}`: "no ABI",
		`[1]`: "entry 1", `[{}]`: "entry 1", `[{"type":"error","name":"a b","inputs":[]}]`: "needs a name", strings.Replace(bare, "uint8", "uint7", 1): "entry 2: error E: uint7",
	} {
		if _, err := ErrorsIn([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}
