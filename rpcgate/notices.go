package rpcgate

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/storage"
)

// notice is what every member's gate is told of an address.
type notice struct {
	Key storage.Key
	// Counted is a pending count that was given out.
	Counted *uint64     `cbor:",omitzero"`
	Hash    common.Hash `cbor:",omitzero"`
	// Answered is set when a wallet was given that hash, to how long its call took.
	Answered *time.Duration `cbor:",omitzero"`
	// HungUp takes that back: the wallet left before its reply.
	HungUp bool `cbor:",omitzero"`
	// Pending is that transaction, once it is on its way. Operation is set if the dispatcher signed it.
	Pending   []byte `cbor:",omitzero"`
	Operation bool   `cbor:",omitzero"`
}

func (g *gate) tell(n notice) {
	g.hear(n)
	g.peers.tell(n)
}

func (g *gate) hear(n notice) {
	switch {
	case n.Counted != nil:
		g.wallets.noteCount(n.Key, *n.Counted)
	case n.HungUp:
		g.wallets.forgetAnswer(n.Key.Chain, n.Hash)
	case n.Answered != nil:
		g.wallets.noteAnswer(n.Key.Chain, n.Hash, *n.Answered)
	case n.Operation || g.wallets.isNew(n.Key.Chain, n.Hash):
		inFull := sync.OnceValue(func() json.RawMessage {
			_, rendered, _ := pendingTransaction(n.Key.Address, n.Pending) // it has been decoded once
			return rendered
		})
		g.filters.givePending(n.Key.Chain, n.Hash, inFull, func(viewer string) bool {
			return !n.Operation || g.Service.ShowsAttemptsTo(viewer, n.Key.Address)
		})
	}
}

func (g *gate) NoteAttempt(key storage.Key, hash common.Hash, raw []byte) {
	g.tell(notice{Key: key, Hash: hash, Pending: raw, Operation: true})
}

func (s *session) noteWalletSend(from common.Address, tx *types.Transaction, raw []byte) {
	if tx.BlobTxSidecar() != nil {
		raw, _ = tx.WithoutBlobTxSidecar().MarshalBinary() // it has been decoded once
	}
	s.tell(notice{Key: s.key(from), Hash: tx.Hash(), Pending: raw})
}
