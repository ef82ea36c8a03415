package mirror

import (
	"math/big"
	"strings"
	"testing"
)

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1700000000.000000001", "1.5", "7", "9223372036.854775808", "-1.0", "0x", "0xabc", "AB", "0x" + strings.Repeat("1f", 48)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var stamp, again Timestamp
		if stamp.UnmarshalText([]byte(text)) == nil {
			if want, ok := new(big.Rat).SetString(text + "e9"); !ok || stamp < 0 || want.Cmp(big.NewRat(int64(stamp), 1)) != 0 {
				t.Fatalf("read as %d, want %s", stamp, want)
			}
			if err := again.UnmarshalText([]byte(stamp.String())); err != nil || again != stamp {
				t.Fatalf("%s came back as %s, %v", stamp, again, err)
			}
		}
		var data hexBytes
		digits := strings.TrimPrefix(text, "0x")
		want, isHex := new(big.Int).SetString("0"+digits, 16)
		if err := data.UnmarshalText([]byte(text)); isHex != (err == nil) || isHex && (data.number().Cmp(want) != 0 || len(data) != (len(digits)+1)/2) {
			t.Fatalf("read as %x, %v", []byte(data), err)
		}
		if isHex && data.hash().Big().Cmp(want.Rsh(want, 8*uint(max(0, len(data)-32)))) != 0 {
			t.Fatalf("the hash is %s", data.hash())
		}
	})
}
