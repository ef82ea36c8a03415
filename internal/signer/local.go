// Package signer holds the keys that the dispatcher signs with.
package signer

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/message"
)

// Local signs with a key in this process's memory.
type Local struct {
	// sign closes over the key, so that no formatting verb can print it.
	sign    func(digest common.Hash) ([]byte, error)
	address common.Address
}

// New returns a signer for the key.
func New(key *ecdsa.PrivateKey) *Local {
	return &Local{
		sign:    func(digest common.Hash) ([]byte, error) { return crypto.Sign(digest[:], key) },
		address: crypto.PubkeyToAddress(key.PublicKey),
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

// Address is the account that the key controls.
func (l *Local) Address() common.Address { return l.address }

// SignTx signs the transaction for one chain only.
func (l *Local) SignTx(_ context.Context, chainID *big.Int, tx *types.Transaction) (*types.Transaction, error) {
	scheme := types.NewLondonSigner(chainID)
	signature, err := l.sign(scheme.Hash(tx))
	if err != nil {
		return nil, err
	}
	return tx.WithSignature(scheme, signature)
}

// SignMessage implements Signer.
func (l *Local) SignMessage(_ context.Context, m message.Message) ([]byte, error) {
	signature, err := l.sign(m.Digest())
	if err == nil {
		signature[crypto.RecoveryIDOffset] += messageV
	}
	return signature, err
}

// AtOnce is 1, since nothing is waited for.
func (*Local) AtOnce() int { return 1 }
