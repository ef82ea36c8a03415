package storage_test

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// A sender that moved to another shard would lose its nonces and its live operations.
func TestPlacementIsPartOfTheFormat(t *testing.T) {
	address := common.HexToAddress("0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266")
	for chain, want := range map[uint64]int{1: 181, 1337: 364} {
		if got := (storage.Key{Chain: chain, Address: address}).Shard(1024); got != want {
			t.Errorf("chain %d: shard %d, want %d", chain, got, want)
		}
	}
}
