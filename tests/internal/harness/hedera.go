package harness

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
)

// Network is a local Hedera network. What its consensus holds is the judge of what was paid.
type Network struct {
	*hedera.Network
	t testing.TB
}

// Hedera starts a network on free ports.
func Hedera(t testing.TB, config hedera.Config) Network {
	t.Helper()
	config.MirrorListen, config.ConsensusListen = "127.0.0.1:0", "127.0.0.1:0"
	network := Must(hedera.Start(config))(t)
	t.Cleanup(func() { Check(t, network.Close()) })
	return Network{network, t}
}

// Setup returns the network's [[chains]] table.
func (n Network) Setup(settings ...string) ChainSetup {
	var nodes []string
	for address, account := range n.Nodes() {
		nodes = append(nodes, fmt.Sprintf("%q = %q", address, account))
	}
	return HederaSetup(hedera.ChainID, append(settings, fmt.Sprintf("mirror_url = %q\nnodes = { %s }", n.MirrorURL(), strings.Join(nodes, ", ")))...)
}

// HederaSetup returns a table with the local payer.
func HederaSetup(id uint64, settings ...string) ChainSetup {
	payer := fmt.Sprintf("kind = \"hedera\"\npayer_id = %q\npayer_key = \"env:PAYER_KEY\"\npayer_key_format = \"HEX_ECDSA\"\n", hedera.PayerID)
	return ChainSetup{ID: id, Settings: payer + strings.Join(settings, "\n")}
}

// Tinybar returns the amount in wei.
func Tinybar(count int64) *big.Int { return new(big.Int).Mul(big.NewInt(count), big.NewInt(1e10)) }

// Await waits until consensus has used that many of the sender's nonces, and checks what the recipient holds.
func (n Network) Await(from common.Address, nonces uint64, to common.Address, tinybar int64) {
	n.t.Helper()
	Eventually(n.t, fmt.Sprintf("consensus has used %d nonces", nonces), func() bool { return n.Nonce(from) >= nonces })
	if used, received := n.Nonce(from), n.Balance(to); used != nonces || received != tinybar {
		n.t.Fatalf("consensus shows %d nonces used and %d tinybar received, want %d and %d", used, received, nonces, tinybar)
	}
}

// WrongNonces counts the envelopes that failed for their nonce.
func (n Network) WrongNonces() int { return n.Stats().Outcomes["WRONG_NONCE"] }
