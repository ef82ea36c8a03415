package amount

import "math/big"

// WeiPerTinybar is Hedera's smallest unit, in the 18 decimals that its EVM shows.
const WeiPerTinybar = 10_000_000_000

// IsWholeTinybar reports whether Hedera can hold the amount.
func IsWholeTinybar(wei *big.Int) bool {
	return new(big.Int).Mod(wei, big.NewInt(WeiPerTinybar)).Sign() == 0
}
