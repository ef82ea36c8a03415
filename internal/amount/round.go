package amount

import "math/big"

// RoundUp keeps two significant digits, for an amount that is suggested to a person. It adds less than a tenth.
func RoundUp(units *big.Int) *big.Int {
	step := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(0, len(units.String())-2))), nil)
	rounded := new(big.Int).Add(units, step)
	rounded.Sub(rounded, big.NewInt(1))
	return rounded.Sub(rounded, new(big.Int).Mod(rounded, step))
}
