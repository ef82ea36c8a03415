package storage

import (
	"bytes"
	"encoding/binary"
)

// format1PayerPrefix begins the addresses under which format 1 stored the shares of a payer's budget, as if they were senders.
const format1PayerPrefix = "dispatcher/payer"

// IsFormat1Payer reports whether the key is one under which format 1 stored a share of a payer's budget.
func (k Key) IsFormat1Payer() bool { return bytes.HasPrefix(k.Address[:], []byte(format1PayerPrefix)) }

// format1PayerKey counts up until the key falls in the shard, as format 1 did.
func format1PayerKey(chain uint64, shard, shards int) Key {
	key := Key{Chain: chain}
	copy(key.Address[:], format1PayerPrefix)
	for n := uint32(1); key.Shard(shards) != shard; n++ {
		binary.LittleEndian.PutUint32(key.Address[len(format1PayerPrefix):], n)
	}
	return key
}

// PayerFromFormat1 returns the change that stores such a share as a record of its own, in the same shard of that many.
// There is none for a share that a restore brought from a store with more shards, which format 1 ignored too.
func PayerFromFormat1(key Key, record Sender, shards int) (_ Change, inUse bool) {
	shard := key.Shard(shards)
	if key != format1PayerKey(key.Chain, shard, shards) || len(record.Spending) == 0 {
		return Change{}, false
	}
	return Change{Key: PayerKey(key.Chain, shard), Payer: PayerShare{Spent: record.Spending[0]}}, true
}

// PayerToFormat1 undoes PayerFromFormat1, for the backup of a store whose migration has not ended.
func PayerToFormat1(payer Live, shards int) Live {
	key := format1PayerKey(payer.Key.Chain, payer.Key.Shard(shards), shards)
	return Live{Key: key, Sender: Sender{Spending: []Spending{payer.Payer.Spent}}}
}
