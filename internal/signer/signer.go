package signer

import (
	"context"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/message"
)

// Signer is a Digests or a Remote.
type Signer interface {
	Address() common.Address
	SignTx(ctx context.Context, chainID *big.Int, tx *types.Transaction) (*types.Transaction, error)
	// SignMessage returns r, s and v, with a v of 27 or 28.
	SignMessage(ctx context.Context, m message.Message) ([]byte, error)
	// AtOnce is how many signatures are worth asking for at the same time.
	AtOnce() int
}

// remoteAtOnce keeps a signer that takes 30 ms good for 1,000 signatures a second.
const remoteAtOnce = 32

// messageV is added to the recovery id in the signature of a message.
const messageV = 27
