package chain

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

func FuzzDecodeRevert(f *testing.F) {
	const limit = 4 << 10
	asError := func(t testing.TB, message string) []byte {
		packed, err := abi.Arguments{{Type: abi.Type{T: abi.StringTy}}}.Pack(message)
		if err != nil {
			t.Fatal(err)
		}
		return slices.Concat(errorSelector, packed)
	}
	for _, seed := range [][]byte{nil, []byte("0xabc"), asError(f, "no\xff"), hexutil.MustDecode("0x4e487b71" + strings.Repeat("0", 62) + "11"), make([]byte, limit+1)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, returned []byte) {
		reason, data := DecodeRevert(hexutil.Encode(returned))
		if !bytes.Equal(data, returned[:min(len(returned), limit)]) || !utf8.ValidString(reason) || len(reason) > 2*limit+2 {
			t.Fatalf("got %q and %x", reason, data)
		}
		if reason, data := DecodeRevert(string(returned)); data == nil && reason != "" || data != nil && !strings.HasPrefix(strings.ToLower(string(returned)), hexutil.Encode(data)) {
			t.Fatalf("as text it gave %q and %x", reason, data)
		}
		if packed := asError(t, string(returned)); len(packed) <= limit {
			if reason, _ := DecodeRevert(hexutil.Encode(packed)); reason != strings.ToValidUTF8(string(returned), "\uFFFD") {
				t.Fatalf("the message came back as %q", reason)
			}
		}
	})
}
