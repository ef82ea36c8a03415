package devnet

import (
	"crypto/ecdsa"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha512"
	"encoding/binary"
	"math/big"
	"sync"

	"github.com/ethereum/go-ethereum/accounts"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// Mnemonic is the test mnemonic of anvil and Hardhat. Its keys are public.
const Mnemonic = "test test test test test test test test test test test junk"

// FundedAccounts is how many of the mnemonic's accounts the local chains fund.
const FundedAccounts = 20

// Key returns the mnemonic's key at m/44'/60'/0'/0/index.
func Key(index int) *ecdsa.PrivateKey { return accountRoot().child(uint32(index)).private() }

// Address returns the account of Key(index).
func Address(index int) common.Address { return crypto.PubkeyToAddress(Key(index).PublicKey) }

// extendedKey is a BIP-32 private key followed by its chain code.
type extendedKey []byte

var accountRoot = sync.OnceValue(func() extendedKey {
	seed, err := pbkdf2.Key(sha512.New, Mnemonic, []byte("mnemonic"), 2048, 64)
	if err != nil {
		panic(err)
	}
	key := extendedKey(hmac512([]byte("Bitcoin seed"), seed))
	for _, index := range accounts.DefaultRootDerivationPath {
		key = key.child(index)
	}
	return key
})

func (k extendedKey) private() *ecdsa.PrivateKey { return crypto.ToECDSAUnsafe(k[:32]) }

func (k extendedKey) child(index uint32) extendedKey {
	const hardened = 1 << 31
	data := append([]byte{0}, k[:32]...)
	if index < hardened {
		data = crypto.CompressPubkey(&k.private().PublicKey)
	}
	child := hmac512(k[32:], binary.BigEndian.AppendUint32(data, index))
	sum := new(big.Int).Add(new(big.Int).SetBytes(child[:32]), new(big.Int).SetBytes(k[:32]))
	sum.Mod(sum, crypto.S256().Params().N).FillBytes(child[:32])
	return child
}

func hmac512(key, data []byte) []byte {
	mac := hmac.New(sha512.New, key)
	mac.Write(data)
	return mac.Sum(nil)
}
