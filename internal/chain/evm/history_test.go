package evm

import (
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

func TestGethGivesItsAncestorsInOneCall(t *testing.T) {
	node, err := devnet.StartEVM(devnet.EVMConfig{Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = node.Close() }()
	second, _, fourth := node.Mine(), node.Mine(), node.Mine()
	node.Mine()
	chain, err := New(Config{ID: devnet.EVMChainID, URLs: []string{node.URL()}, BatchSize: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer chain.Close()

	const unmined = 99
	want := []common.Hash{second, {common.HashLength - 1: unmined}, fourth}
	if got := ancestors(t.Context(), chain.providers[0], []uint64{2, unmined, 4}); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
