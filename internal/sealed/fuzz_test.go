package sealed

import (
	"bytes"
	"encoding/hex"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

func FuzzKeysAndSealedBytes(f *testing.F) {
	key, err := ParseKey(strings.Repeat("ab", 32))
	if err != nil {
		f.Fatal(err)
	}
	f.Add("0x"+strings.Repeat("Cd", 32), []byte("signed"), uint16(0), byte(1))
	f.Add("abc", append([]byte(key.ID), make([]byte, 60)...), uint16(45), byte(128))
	keys, syntax := Keys{Others: []*Key{key}}, regexp.MustCompile(`^(0x)?[0-9a-fA-F]{64}$`)
	f.Fuzz(func(t *testing.T, text string, data []byte, place uint16, flip byte) {
		if parsed, err := ParseKey(text); (err == nil) != syntax.MatchString(text) || err == nil && len(parsed.ID) != idLength {
			t.Fatalf("the key gave %v", err)
		}
		attempt := storage.Attempt{Hash: common.Hash{1}, Raw: data}
		attempt.Sealed = key.seal(attempt)
		if raw, id, err := keys.open(attempt); err != nil || id != key.ID || !bytes.Equal(raw, data) {
			t.Fatalf("came back as %x, %v", raw, err)
		}
		changed := bytes.Clone(attempt.Sealed)
		changed[int(place)%len(changed)] ^= max(flip, 1)
		for name, forged := range map[string]storage.Attempt{
			"made up": {Hash: attempt.Hash, Sealed: data},
			"changed": {Hash: attempt.Hash, Sealed: changed},
			"cut":     {Hash: attempt.Hash, Sealed: attempt.Sealed[:int(place)%len(changed)]},
			"moved":   {Hash: common.Hash{2}, Sealed: attempt.Sealed},
		} {
			if raw, _, err := keys.open(forged); err == nil {
				t.Fatalf("bytes that were %s opened as %s", name, hex.EncodeToString(raw))
			}
		}
	})
}
