package storage

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/fnv"

	"github.com/ethereum/go-ethereum/common"
)

// KeyKind says what a key names.
type KeyKind uint8

// The kinds of key. Their numbers are stored.
const (
	// KindSender is one address on one chain. It alone has nonces.
	KindSender KeyKind = iota
	// KindGroup is a named set of senders on one chain.
	KindGroup
	// KindPayer is one shard's share of the budget of a chain's payer.
	KindPayer
)

// Key names what a shard stores records under. Each kind uses one of Address, Name and Share, and leaves the
// other two zero, so that keys can be compared. The zero kind is a sender.
type Key struct {
	Chain uint64 `cbor:"1,keyasint"`
	// Address is a sender's.
	Address common.Address `cbor:"2,keyasint"`
	Kind    KeyKind        `cbor:"3,keyasint,omitempty" json:",omitempty"`
	// Name is a group's.
	Name string `cbor:"4,keyasint,omitempty" json:",omitempty"`
	// Share is the number of the shard whose share of a payer's budget this is.
	Share uint32 `cbor:"5,keyasint,omitempty" json:",omitempty"`
}

// GroupKey names a group.
func GroupKey(chain uint64, name string) Key { return Key{Chain: chain, Kind: KindGroup, Name: name} }

// PayerKey names that shard's share of the budget of the chain's payer.
func PayerKey(chain uint64, shard int) Key {
	return Key{Chain: chain, Kind: KindPayer, Share: uint32(shard)}
}

func (k Key) String() string {
	switch k.Kind {
	case KindGroup:
		return fmt.Sprintf("%d/group/%s", k.Chain, k.Name)
	case KindPayer:
		return fmt.Sprintf("%d/payer/%d", k.Chain, k.Share)
	default:
		return fmt.Sprintf("%d/%s", k.Chain, k.Address)
	}
}

// Label is how messages name a sender or a group: by its address, or by its name.
func (k Key) Label() string {
	if k.Kind == KindGroup {
		return k.Name
	}
	return k.Address.Hex()
}

// Shard places the key in one of count shards. Stored data depends on the result.
func (k Key) Shard(count int) int {
	hash := fnv.New64a()
	switch k.Kind {
	case KindPayer:
		return int(k.Share % uint32(count))
	case KindGroup:
		// Names often differ only in their last letter, which hardly moves FNV's high bits. Their digests do.
		_, _ = hash.Write(k.AppendBytes(nil))
	default:
		_, _ = fmt.Fprintf(hash, "%d/%x", k.Chain, k.Address[:])
	}
	// FNV's low bits depend only on the low bits of its input.
	return int(hash.Sum64() >> 32 % uint64(count))
}

// AppendBytes appends the 28 bytes that stand for the key in digests and indexes: the chain, and then a sender's
// address or a digest of any other key. The size is fixed so that an id can follow. Stored data depends on the result.
func (k Key) AppendBytes(data []byte) []byte {
	data = binary.BigEndian.AppendUint64(data, k.Chain)
	if k.Kind == KindSender {
		return append(data, k.Address[:]...)
	}
	sum := sha256.Sum256([]byte(k.String()))
	return append(data, sum[:common.AddressLength]...)
}

// wellFormed reports whether the key has a known kind, and only that kind's field.
func (k Key) wellFormed() bool {
	switch k.Kind {
	case KindSender:
		return k == Key{Chain: k.Chain, Address: k.Address}
	case KindGroup:
		return k == GroupKey(k.Chain, k.Name) && k.Name != ""
	case KindPayer:
		return k == PayerKey(k.Chain, int(k.Share))
	}
	return false
}
