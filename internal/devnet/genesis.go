package devnet

import (
	_ "embed"
	"math/big"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
)

// TokenAddress is that of the ERC-20 token DEV. The local Hedera network has its own DEV at the same address, so one policy fits both.
var TokenAddress = common.HexToAddress("0x3fe")

// TokenShare is each funded account's, in the smallest unit: 10,000 DEV.
const TokenShare = 10_000_000_000

// TokenCode is the runtime code of Token.sol, in hex. It is kept compiled so that building needs no Solidity compiler. A test compares the two.
//
//go:embed token.hex
var TokenCode string

// allocate gives coin and tokens to the test accounts and to the others.
func allocate(genesis types.GenesisAlloc, others []common.Address) {
	funded := slices.Clone(others)
	for i := range FundedAccounts {
		funded = append(funded, Address(i))
	}
	// Token.sol has its balances at slot 0, and its supply at slot 1.
	balances, supply := common.Hash{}, common.BigToHash(common.Big1)
	slots := map[common.Hash]common.Hash{}
	for _, holder := range funded {
		genesis[holder] = types.Account{Balance: new(big.Int).Mul(big.NewInt(10_000), big.NewInt(params.Ether))}
		slots[crypto.Keccak256Hash(common.LeftPadBytes(holder[:], common.HashLength), balances[:])] = common.BigToHash(big.NewInt(TokenShare))
	}
	total := big.NewInt(int64(len(slots)) * TokenShare)
	slots[supply] = common.BigToHash(total)
	genesis[TokenAddress] = types.Account{Balance: new(big.Int), Code: common.FromHex(strings.TrimSpace(TokenCode)), Storage: slots}
}
