package actors

import (
	"encoding/binary"
	"testing"
)

const hederaMainnet = 295

// A shard serves nobody until its purse has a key.
func TestAPurseFindsItsShardInFewTries(t *testing.T) {
	for _, shards := range []int{1, 16, 64, 1024} {
		for _, shard := range []int{0, shards / 3, shards / 2, shards - 1} {
			key := purseKey(hederaMainnet, shard, shards)
			if !isPurse(key) || key.Shard(shards) != shard {
				t.Fatalf("%s is no purse of shard %d of %d", key, shard, shards)
			}
			if tries := int(binary.LittleEndian.Uint32(key.Address[len(pursePrefix):])); tries > 10*shards {
				t.Errorf("shard %d of %d took %d tries", shard, shards, tries)
			}
		}
	}
}

// Under another key, a start would forget what the payer has spent.
func TestAPursesKeyStaysAsStored(t *testing.T) {
	if got, want := purseKey(hederaMainnet, 7, 16).String(), "295/0x646973706174636865722f706179657207000000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
