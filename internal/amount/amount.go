// Package amount reads and writes amounts of the native coin for people.
package amount

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// CoinDecimals is the power of ten that a whole coin is in wei.
const CoinDecimals = 18

var (
	syntax = regexp.MustCompile(`^([0-9]*)(?:\.([0-9]+))? ?([a-z]*)$`)
	// Hedera's Ethereum transactions count an hbar as 10^18 wei too.
	decimals = map[string]int{"": 0, "wei": 0, "gwei": 9, "eth": CoinDecimals, "ether": CoinDecimals, "tinybar": 10, "hbar": CoinDecimals}
)

// Parse reads an amount such as "0.5ether" or "2 gwei" into wei. A bare integer is wei.
func Parse(text string) (*big.Int, error) {
	match := syntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil || match[1]+match[2] == "" {
		return nil, fmt.Errorf("%q is not an amount: write digits, an optional decimal point and a unit, such as 0.5ether or 2gwei", text)
	}
	whole, fraction, unit := match[1], match[2], match[3]
	places, ok := decimals[unit]
	if !ok {
		return nil, fmt.Errorf("%q has an unknown unit: use wei, gwei, ether, tinybar or hbar", text)
	}
	if unit == "" && fraction != "" {
		return nil, fmt.Errorf("%q needs a unit, such as ether or gwei", text)
	}
	return scale(text, whole, fraction, places, "wei")
}

// ParseWithUnit wants a unit on every amount but 0, and also returns it, in lower case.
func ParseWithUnit(text string) (wei *big.Int, unit string, err error) {
	if match := syntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); match != nil && match[1]+match[2] != "" {
		if unit = match[3]; unit == "" && strings.Trim(match[1]+match[2], "0") == "" {
			return new(big.Int), "", nil
		} else if unit == "" {
			return nil, "", fmt.Errorf("%q needs a unit, such as ether, gwei or wei", text)
		}
	}
	wei, err = Parse(text)
	return wei, unit, err
}

// Scale reads digits with an optional decimal point, as a count of the smallest unit, which lies that many places down.
func Scale(number string, places int) (*big.Int, error) {
	whole, fraction, _ := strings.Cut(number, ".")
	return scale(number, whole, fraction, places, "the smallest unit")
}

func scale(text, whole, fraction string, places int, smallest string) (*big.Int, error) {
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > places {
		return nil, fmt.Errorf("%.100q is not a whole number of %s", text, smallest)
	}
	units, ok := new(big.Int).SetString("0"+whole+fraction+strings.Repeat("0", places-len(fraction)), 10)
	if !ok || units.BitLen() > 256 {
		return nil, fmt.Errorf("%.100q does not fit in 256 bits", text)
	}
	return units, nil
}

// ParseCeiling wants a unit: a ceiling meant as gwei and read as wei would stop its sender.
func ParseCeiling(text string) (*big.Int, error) {
	wei, err := Parse(text)
	if err == nil && (wei.Sign() == 0 || strings.Trim(text, "0123456789 ") == "") {
		return nil, errors.New(`must be above 0 and have a unit, such as "30gwei"`)
	}
	return wei, err
}

// Coin is a chain's own currency.
type Coin string

// The coins.
const (
	Ether Coin = "ether"
	Hbar  Coin = "hbar"
)

// Format writes wei exactly, as in "0.31 ether".
func (c Coin) Format(wei *big.Int) string {
	return Decimal(wei, CoinDecimals) + " " + string(cmp.Or(c, Ether))
}

// Places returns the power of ten that a unit is in wei, if it is one of this coin's units or its symbol.
// On every EVM chain "ether" is a whole coin, as it is to wallets. "ETH" is not: elsewhere it is a token with another price.
func (c Coin) Places(unit string) (places int, ok bool) {
	c = cmp.Or(c, Ether)
	switch unit = strings.ToLower(unit); unit {
	case strings.ToLower(string(c)):
		return CoinDecimals, true
	case "wei", "gwei":
		ok = true
	case "ether":
		ok = c != Hbar
	case "eth":
		ok = c == Ether
	case "tinybar":
		ok = c == Hbar
	}
	return decimals[unit], ok
}

// CoinOf returns the coin that an amount's unit names, or "" for wei and gwei, which every chain has.
func CoinOf(text string) Coin {
	switch text = strings.ToLower(text); {
	case strings.Contains(text, "bar"):
		return Hbar
	case strings.Contains(text, "eth"):
		return Ether
	}
	return ""
}

// Gwei writes wei exactly, as in "2.5 gwei".
func Gwei(wei *big.Int) string { return Decimal(wei, decimals["gwei"]) + " gwei" }

// Decimal writes a count of a smallest unit exactly.
func Decimal(units *big.Int, places int) string {
	digits := fmt.Sprintf("%0*d", places+1, units)
	point := len(digits) - places
	return strings.TrimSuffix(digits[:point]+"."+strings.TrimRight(digits[point:], "0"), ".")
}
