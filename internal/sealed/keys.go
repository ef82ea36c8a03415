package sealed

import (
	"cmp"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/dispatcher/dispatcher/storage"
)

const idLength = 16

// Key encrypts with XChaCha20-Poly1305, whose random nonces are long enough for any number of commits.
type Key struct {
	// ID is derived from the key, and may be shown.
	ID   string
	aead func() cipher.AEAD // a function, so that no formatting verb can print the key
}

// ParseKey reads 32 bytes in hex.
func ParseKey(text string) (*Key, error) {
	secret, err := hex.DecodeString(strings.TrimPrefix(text, "0x"))
	if err != nil || len(secret) != chacha20poly1305.KeySize {
		return nil, errors.New("expected 64 hex digits, as `openssl rand -hex 32` prints")
	}
	aead, err := chacha20poly1305.NewX(secret)
	id := sha256.Sum256(append([]byte("dispatcher storage key "), secret...))
	return &Key{ID: hex.EncodeToString(id[:idLength/2]), aead: func() cipher.AEAD { return aead }}, err
}

// Keys are those that a member has. It writes with Current, or in the clear if that is nil, and reads with any.
type Keys struct {
	Current *Key
	Others  []*Key
}

func (k Keys) currentID() string { return cmp.Or(k.Current, &Key{}).ID }

func (k Keys) find(id string) (*Key, error) {
	for _, key := range append([]*Key{k.Current}, k.Others...) {
		if key != nil && key.ID == id {
			return key, nil
		}
	}
	return nil, fmt.Errorf("the store holds signed bytes that are encrypted with another key than any in the configuration (its id is %q): "+
		"give that key as storage.encryption_key, or while you rotate, in storage.decryption_keys", id)
}

// Check refuses a store whose key is missing.
func (k Keys) Check(manifest storage.Manifest) (err error) {
	if manifest.SealedWith != "" {
		_, err = k.find(manifest.SealedWith)
	}
	return err
}

// seal returns the key's id, a nonce, and the ciphertext. The attempt's hash ties it to its place.
func (k *Key) seal(attempt storage.Attempt) []byte {
	nonce := make([]byte, chacha20poly1305.NonceSizeX)
	rand.Read(nonce)
	return k.aead().Seal(slices.Concat([]byte(k.ID), nonce), nonce, attempt.Raw, attempt.Hash[:])
}

func (k Keys) open(attempt storage.Attempt) (raw []byte, id string, err error) {
	const start = idLength + chacha20poly1305.NonceSizeX
	if data := attempt.Sealed; len(data) >= start {
		key, err := k.find(string(data[:idLength]))
		if err != nil {
			return nil, "", err
		}
		if raw, err = key.aead().Open(nil, data[idLength:start], data[start:], attempt.Hash[:]); err == nil {
			return raw, key.ID, nil
		}
	}
	return nil, "", fmt.Errorf("the signed bytes of %s do not decrypt", attempt.Hash)
}
