package config

import (
	"fmt"
	"math/big"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

// publicChains are the ids of well-known networks and their testnets.
var publicChains = []uint64{
	1, 17000, 560048, 11155111, // Ethereum
	295, 296, 297, // Hedera
	10, 11155420, 8453, 84532, 130, 480, 7777777, // Optimism, Base, Unichain, World Chain, Zora
	42161, 42170, 421614, // Arbitrum
	137, 80002, 1101, // Polygon
	56, 97, 43114, 43113, // BNB Chain, Avalanche
	100, 146, 250, 324, 5000, 42220, 59144, 81457, 534352, // Gnosis, Sonic, Fantom, ZKsync, Mantle, Celo, Linea, Blast, Scroll
}

// testAccounts are those whose keys are printed in tools' manuals.
var testAccounts = sync.OnceValue(func() (accounts []common.Address) {
	const derived = 100
	for i := range derived {
		small := crypto.ToECDSAUnsafe(common.BigToHash(big.NewInt(int64(i + 1))).Bytes())
		accounts = append(accounts, devnet.Address(i), crypto.PubkeyToAddress(small.PublicKey))
	}
	for _, text := range []string{
		"0x71562b71999873DB5b286dF957af199Ec94617F7", // geth --dev
		"0xfe3b557e8fb62b89f4916b721be55ceb828dbd73", // Besu and Web3Signer
		// ganache --deterministic
		"0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1", "0xFFcf8FDEE72ac11b5c542428B35EEF5769C409f0", "0x22d491Bde2303f2f43325b2108D26f1eAbA1e32b",
		"0xE11BA2b4D45Eaed5996Cd0823791E0C93114882d", "0xd03ea8624C8C5987235048901fB614fDcA89b117", "0x95cED938F7991cd0dFcb48F0a06a40FA1aF46EBC",
		"0x3E5e9111Ae8eB78Fe1CC3bb8915d5D461F3Ef9A9", "0x28a8746e75304c0780E011BEd21C72cD78cd535E", "0xACa94ef8bD5ffEE41947b4585a84BdA5a3d3DA6E",
		"0x1dF62f291b2E969fB0849d99D9Ce41e2F137006e",
		// Hedera's local node
		"0x67D8d32E9Bf1a9968a5ff53B87d777Aa8EBBEe69", "0x05FbA803Be258049A27B820088bab1cAD2058871", "0x927E41Ff8307835A1C081e0d7fD250625F2D4D0E",
		"0xc37f417fA09933335240FCA72DD257BFBdE9C275", "0xD927017F5a6a7A92458b81468Dc71FCE6115B325", "0x5C41A21F14cFe9808cBEc1d91b55Ba75ed327Eb6",
		"0xcdaD5844f865F379beA057fb435AEfeF38361B68", "0x6e5D3858f53FC66727188690946631bDE0466B1A",
	} {
		accounts = append(accounts, common.HexToAddress(text))
	}
	return accounts
})

func (c *checker) refuseTestKey(key string, address common.Address, chain uint64) {
	if err := testKeyOnPublicChain(address, chain); err != nil {
		c.failf(key, "%s", err)
	}
}

func testKeyOnPublicChain(address common.Address, chain uint64) error {
	if slices.Contains(publicChains, chain) && slices.Contains(testAccounts(), address) {
		return fmt.Errorf("%s has a well-known test key, and chain %d is public, so anyone can take its funds: use a new key, or give a local fork the id 31337", address, chain)
	}
	return nil
}
