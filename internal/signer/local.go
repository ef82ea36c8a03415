// Package signer holds the keys that the dispatcher signs with.
package signer

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// New returns a signer for a key in this process's memory. It signs one digest at a time, since nothing is waited for.
func New(key *ecdsa.PrivateKey) *Digests {
	return &Digests{
		sign:    func(_ context.Context, digest common.Hash) ([]byte, error) { return crypto.Sign(digest[:], key) },
		address: crypto.PubkeyToAddress(key.PublicKey),
		atOnce:  1,
	}
}

// Parse reads a private key in hex, with or without 0x.
func Parse(text string) (*ecdsa.PrivateKey, error) {
	key, err := crypto.HexToECDSA(strings.TrimPrefix(strings.ToLower(text), "0x"))
	if err != nil {
		// The library's error quotes part of the key.
		return nil, errors.New("it is not a private key: expected 64 hex digits, with or without 0x")
	}
	return key, nil
}
