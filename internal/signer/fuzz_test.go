package signer

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
)

// FuzzRepliesAndKeys relies on the fuzzer being unable to sign: only the honest transaction may pass.
func FuzzRepliesAndKeys(f *testing.F) {
	local, chainID := New(crypto.ToECDSAUnsafe(common.Hash{1}.Bytes())), big.NewInt(1337)
	asked := []*types.Transaction{
		types.NewTx(&types.LegacyTx{Nonce: 1, Gas: 60_000, Data: []byte{1}}),
		types.NewTx(&types.DynamicFeeTx{ChainID: chainID, Nonce: 1, To: &common.Address{2}, Value: big.NewInt(3)}),
	}
	var honest []common.Hash
	for _, tx := range asked {
		signed, err := local.SignTx(f.Context(), chainID, tx)
		if err != nil {
			f.Fatal(err)
		}
		raw, _ := signed.MarshalBinary()
		if _, err := verified(fmt.Appendf(nil, `"%#x"`, raw), local.Address(), chainID, tx); err != nil {
			f.Fatal(err)
		}
		honest = append(honest, signed.Hash())
		f.Add(raw)
		f.Add(fmt.Appendf(nil, `{"raw":"%#x","tx":{}}`, raw))
	}
	f.Add([]byte("0x" + strings.Repeat("aB", 32)))
	quotesHex := regexp.MustCompile(`[0-9a-fA-F]{8}`)
	f.Fuzz(func(t *testing.T, data []byte) {
		for i, tx := range asked {
			// As hex too, so that changes reach the transaction's fields.
			for _, reply := range []json.RawMessage{data, fmt.Appendf(nil, `"0x%x"`, data)} {
				if signed, err := verified(reply, local.Address(), chainID, tx); err == nil && signed.Hash() != honest[i] || err != nil && quotesHex.MatchString(err.Error()) {
					t.Fatalf("%s gave %v, %v", reply, signed, err)
				}
			}
		}
		key, err := Parse(string(data))
		if err == nil && !strings.HasSuffix(strings.ToLower(string(data)), fmt.Sprintf("%x", crypto.FromECDSA(key))) || err != nil && quotesHex.MatchString(err.Error()) {
			t.Fatalf("the key was misread or quoted: %v", err)
		}
	})
}
