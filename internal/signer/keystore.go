package signer

import (
	"crypto/ecdsa"
	"encoding/json"
	"errors"
	"runtime/debug"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/google/uuid"
)

var errNotAKeystore = errors.New("it is not a keystore file, as `dispatcher keys`, geth and cast write them")

// Encrypt returns a keystore file of version 3, with geth's standard scrypt cost.
func Encrypt(key *ecdsa.PrivateKey, password string) ([]byte, error) {
	return keystore.EncryptKey(&keystore.Key{Id: uuid.New(), Address: crypto.PubkeyToAddress(key.PublicKey), PrivateKey: key},
		password, keystore.StandardScryptN, keystore.StandardScryptP)
}

// Decrypt opens a keystore file.
func Decrypt(file []byte, password string) (local *Digests, err error) {
	// The library asserts the types of the file's parameters.
	defer func() {
		if recover() != nil {
			err = errNotAKeystore
		}
	}()
	defer debug.FreeOSMemory() // scrypt takes 256 MB
	switch key, err := keystore.DecryptKey(file, password); {
	case errors.Is(err, keystore.ErrDecrypt):
		return nil, errors.New("the password is wrong")
	case err != nil:
		return nil, errNotAKeystore
	default:
		return New(key.PrivateKey), nil
	}
}

// KeystoreAddress returns the address that a keystore file names. Only its password can prove it.
func KeystoreAddress(file []byte) (common.Address, error) {
	var fields struct{ Address string }
	if json.Unmarshal(file, &fields) != nil || !common.IsHexAddress(fields.Address) {
		return common.Address{}, errors.New("it is not a keystore file that names its address")
	}
	return common.HexToAddress(fields.Address), nil
}
