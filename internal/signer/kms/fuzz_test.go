package kms

import (
	"encoding/asn1"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// FuzzAnswer checks that whatever a service answers, only a low signature by the address gets through.
func FuzzAnswer(f *testing.F) {
	key, _ := crypto.ToECDSA(common.Hash{31: 7}.Bytes())
	address, digest := crypto.PubkeyToAddress(key.PublicKey), common.Hash{1}
	low, _ := crypto.Sign(digest[:], key)
	r, s, order := new(big.Int).SetBytes(low[:32]), new(big.Int).SetBytes(low[32:64]), crypto.S256().Params().N
	for other, isGood := range map[*big.Int]bool{
		s: true, new(big.Int).Sub(order, s): true, new(big.Int).Add(order, s): false, new(big.Int).Neg(s): false, new(big.Int): false, r: false,
	} {
		der, _ := asn1.Marshal(struct{ R, S *big.Int }{r, other})
		if signature, err := recoverable(der, digest, address); isGood != (err == nil) || isGood && string(signature) != string(low) {
			f.Errorf("an s of %x gives %x, %v", other, signature, err)
		}
		f.Add(der)
	}
	f.Add(low)
	f.Fuzz(func(t *testing.T, der []byte) {
		_, _ = addressOf(der)
		signature, err := recoverable(der, digest, address)
		if err == nil && !crypto.VerifySignature(crypto.FromECDSAPub(&key.PublicKey), digest[:], signature[:64]) {
			t.Fatalf("%x was taken", der)
		}
	})
}
