package message

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/ethereum/go-ethereum/signer/core/apitypes"
)

// FuzzTypedData holds that the stored content has the digest that was signed, for us and for go-ethereum.
func FuzzTypedData(f *testing.F) {
	f.Add([]byte(mail))
	for text := range samples {
		if len(text) < 1000 {
			f.Add([]byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := Typed(text)
		if err != nil || len(m.Content()) > MaxBytes {
			return
		}
		if again, err := Typed(m.Content()); err != nil || again.Digest() != m.Digest() {
			t.Fatalf("%s reads as %s, %v", m.Content(), again.Digest(), err)
		}
		var theirs apitypes.TypedData
		if json.Unmarshal(m.Content(), &theirs) != nil {
			return
		}
		// The library refuses some sound data, such as a domain with an empty name.
		if digest, _, err := apitypes.TypedDataAndHash(theirs); err == nil && !bytes.Equal(digest, m.Digest().Bytes()) {
			t.Fatalf("the digest of %s is %s, want %x", m.Content(), m.Digest(), digest)
		}
	})
}
