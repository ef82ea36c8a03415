package storage

import (
	"cmp"
	"context"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Format is that of the data which this dispatcher writes. It also reads format 1, and migrates it.
const Format = 2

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
	// WholeFrom is later than all that happened to any operation which has expired. It is zero while none has.
	WholeFrom time.Time `cbor:"10,keyasint,omitzero"`
	// Migrating is set from when members of the earlier format are fenced until the migration has ended.
	Migrating bool `cbor:"11,keyasint,omitempty"`
	// ShortsThrough is for a backend that keeps short records in a log: it must reach that position.
	ShortsThrough uint64 `cbor:"12,keyasint,omitempty"`
	// Level is the lowest feature level that a member must have to use the store. It only rises.
	Level int `cbor:"13,keyasint,omitempty"`
	// Names holds every name that a sender has had. It only grows.
	Names Names `cbor:"14,keyasint,omitempty"`
	// Learned is the last Epoch in which every group was found to know all ids that its members hold.
	Learned time.Time `cbor:"15,keyasint,omitzero"`
	// Events is how far the event log has come, for a store that can outlive it.
	Events LogMark `cbor:"16,keyasint,omitzero"`
}

// LogMark names a page of an event log.
type LogMark struct {
	LogID string `cbor:"1,keyasint"`
	Page  uint64 `cbor:"2,keyasint"`
	Stamp int64  `cbor:"3,keyasint"`
}

// Current reports whether the store needs no migration.
func (m *Manifest) Current() bool { return m.Format == Format && !m.Migrating }

// AwaitsGroups reports whether a group may have lost ids, which it can learn only from its members' whole operations.
func (m *Manifest) AwaitsGroups() bool { return m.RolledBack && !m.Learned.Equal(m.Epoch) }

// NoteExpired moves WholeFrom past those operations.
func (m *Manifest) NoteExpired(entries ...*Entry) {
	for _, entry := range entries {
		m.noteMissing(entry.CreatedAt) // a clock may have gone back between the two
		m.noteMissing(entry.FinalAt)
	}
}

// noteMissing keeps WholeFrom at a whole second, which people can type.
func (m *Manifest) noteMissing(at time.Time) {
	if !at.Before(m.WholeFrom) {
		m.WholeFrom = at.UTC().Truncate(time.Second).Add(time.Second)
	}
}

// MarkRolledBack begins an epoch that is later than its own and than seen, whatever the clock says.
func (m *Manifest) MarkRolledBack(seen time.Time) {
	latest := slices.MaxFunc([]time.Time{time.Now(), m.Epoch, seen}, time.Time.Compare)
	m.Epoch = latest.UTC().Truncate(time.Microsecond).Add(time.Microsecond)
	m.RolledBack = true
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
			bound = chain
			m.Chains = append(m.Chains, chain)
		}
		return nil
	})
	return bound, err
}

// Inspection is what a backend shows of a store without changing it.
type Inspection struct {
	// Manifest is zero when there is no store yet.
	Manifest Manifest
	// Warnings name the server's settings under which acknowledged commits can be lost, or say that it will not tell.
	Warnings []string
	// Senders holds what is stored of those that were asked for. Signed bytes stay as they are stored.
	Senders map[Key]Live
}
