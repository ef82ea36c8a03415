package storage

import (
	"cmp"
	"context"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Manifest describes a store as a whole.
type Manifest struct {
	Format int `cbor:"1,keyasint"`
	// Cluster identifies the dispatchers that may use a store which lies outside their NATS.
	Cluster string  `cbor:"2,keyasint,omitempty"`
	Shards  int     `cbor:"3,keyasint"`
	Chains  []Chain `cbor:"4,keyasint,omitempty"`
	// Epoch is when the store was created or, with RolledBack, when it was last found to have lost commits.
	Epoch      time.Time `cbor:"5,keyasint"`
	RolledBack bool      `cbor:"6,keyasint,omitempty"`
	// Restoring is the time of the backup that is being restored, until all of it is in.
	Restoring time.Time `cbor:"7,keyasint,omitzero"`
	// ExpiredBelow is for a backend that keeps history in a log: records before that position were removed on purpose.
	ExpiredBelow uint64 `cbor:"8,keyasint,omitempty"`
	// SealedWith names the key with which signed bytes are encrypted, and is empty when they are not.
	SealedWith string `cbor:"9,keyasint,omitempty"`
}

// MarkRolledBack begins an epoch that is later than its own and than seen, whatever the clock says.
func (m *Manifest) MarkRolledBack(seen time.Time) {
	latest := slices.MaxFunc([]time.Time{time.Now(), m.Epoch, seen}, time.Time.Compare)
	m.Epoch, m.RolledBack = latest.UTC().Truncate(time.Microsecond).Add(time.Microsecond), true
}

// Chain identifies a chain that the store holds data for.
type Chain struct {
	ID uint64 `cbor:"1,keyasint"`
	// Genesis is the hash of block 0, or zero when the provider does not serve it.
	Genesis common.Hash `cbor:"2,keyasint"`
	// UsualPrice is the first price of gas that was seen, where the default ceilings follow from that.
	UsualPrice *big.Int `cbor:"3,keyasint,omitempty"`
}

// BindChain records the chain unless its ID is known, and its usual price unless it has one. It
// returns what is recorded.
func BindChain(ctx context.Context, store Storage, chain Chain) (bound Chain, err error) {
	_, err = store.Manifest(ctx, func(m *Manifest) error {
		if i := slices.IndexFunc(m.Chains, func(known Chain) bool { return known.ID == chain.ID }); i >= 0 {
			m.Chains = slices.Clone(m.Chains)
			m.Chains[i].UsualPrice = cmp.Or(m.Chains[i].UsualPrice, chain.UsualPrice)
			bound = m.Chains[i]
		} else {
			bound, m.Chains = chain, append(m.Chains, chain)
		}
		return nil
	})
	return bound, err
}

// Inspection is what a backend shows of a store without changing it.
type Inspection struct {
	// Manifest is zero when there is no store yet.
	Manifest Manifest
	// Warnings name the server's settings under which acknowledged commits can be lost.
	Warnings []string
}
