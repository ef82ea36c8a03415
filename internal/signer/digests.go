package signer

import (
	"context"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/message"
	"github.com/dispatcher/dispatcher/internal/signer/kms"
)

// Digests signs with a key that is shown only hashes.
type Digests struct {
	// sign returns r, s and the recovery id. It closes over the key, so that no formatting verb can print it.
	sign    func(ctx context.Context, digest common.Hash) ([]byte, error)
	address common.Address
	atOnce  int
}

// InKMS makes no call. Whatever the key signs is checked against the address.
func InKMS(key *kms.Key, address common.Address) *Digests {
	return &Digests{
		sign:    func(ctx context.Context, digest common.Hash) ([]byte, error) { return key.Sign(ctx, address, digest) },
		address: address,
		atOnce:  remoteAtOnce,
	}
}

// Address is the account that the key controls.
func (d *Digests) Address() common.Address { return d.address }

// SignTx signs the transaction for one chain only.
func (d *Digests) SignTx(ctx context.Context, chainID *big.Int, tx *types.Transaction) (*types.Transaction, error) {
	scheme := types.NewLondonSigner(chainID)
	signature, err := d.sign(ctx, scheme.Hash(tx))
	if err != nil {
		return nil, err
	}
	return tx.WithSignature(scheme, signature)
}

// SignMessage implements Signer.
func (d *Digests) SignMessage(ctx context.Context, m message.Message) ([]byte, error) {
	signature, err := d.sign(ctx, m.Digest())
	if err == nil {
		signature[crypto.RecoveryIDOffset] += messageV
	}
	return signature, err
}

// AtOnce implements Signer.
func (d *Digests) AtOnce() int { return d.atOnce }
