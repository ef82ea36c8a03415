package signer

import (
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/crypto"
)

func TestAKeystoreThatCannotBeOpenedSaysWhy(t *testing.T) {
	key, err := crypto.GenerateKey()
	if err != nil {
		t.Fatal(err)
	}
	file, err := keystore.EncryptKey(&keystore.Key{PrivateKey: key}, "right", 2, 1)
	if err != nil {
		t.Fatal(err)
	}
	if local, err := Decrypt(file, "right"); err != nil || local.Address() != crypto.PubkeyToAddress(key.PublicKey) {
		t.Fatalf("the right password gave %v", err)
	}
	for text, want := range map[string]string{
		string(file):      "the password is wrong",
		string(file[:50]): "not a keystore",
		strings.Replace(string(file), `"salt"`, `"pepper"`, 1): "not a keystore",
	} {
		if _, err := Decrypt([]byte(text), "wrong"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
