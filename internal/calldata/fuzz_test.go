package calldata

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
)

func FuzzCallsAndReverts(f *testing.F) {
	f.Add("function f((int8 a, string b)[] c, bytes2[1]) returns (bool)", []byte(`[[{"a":-1,"b":"é"}],["0x0102"]]`))
	f.Add("f(uint[][],address,bool)", []byte(`[[["0x5"],[]],"`+address+`",true]`))
	f.Add("f(string[])", bytes.Join([][]byte{word(32), word(1), word(32), word(1), word(0)}, nil))
	f.Add("f()", []byte(`{"abi":[{"type":"error","name":"E","inputs":[{"type":"tuple[]","components":[{"type":"bool"}]}]}]}`))
	f.Fuzz(func(t *testing.T, text string, input []byte) {
		_, _ = ErrorsIn(input)
		signature, err := Parse(text)
		if err != nil {
			return
		}
		// Written out, a signature can pass the limit, since uint becomes uint256.
		if again, err := Parse("function " + signature.String()); len(signature.String()) < maxSignatureBytes/2 && (err != nil || again.String() != signature.String()) {
			t.Fatalf("%s was read again as %s, %v", signature, again, err)
		}
		selector := signature.selector()
		data, encoded := append(selector[:], input...), false
		var args []json.RawMessage
		if json.Unmarshal(input, &args) == nil {
			if data, err = signature.Encode(args); err != nil && !strings.HasPrefix(err.Error(), "args") {
				t.Fatalf("the error names no place: %v", err)
			}
			encoded = err == nil
		}
		revert, line := NewErrors([]Signature{signature}).Decode(data)
		if revert == nil {
			if encoded {
				t.Fatalf("%x was encoded, and cannot be decoded", data)
			}
			return
		}
		if again, err := signature.Encode(revert.Args); err != nil || !bytes.HasPrefix(data, again) || (encoded && len(again) != len(data)) {
			t.Fatalf("%x was decoded as %s, %v", data, revert.Args, err)
		}
		if strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("%q is not printable", line)
		}
	})
}
