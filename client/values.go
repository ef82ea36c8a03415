package client

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// Address is an account. It is written with its EIP-55 checksum.
type Address common.Address

// ParseAddress reads 0x and 40 hex digits. In mixed case they must match the checksum.
func ParseAddress(text string) (Address, error) {
	digits, prefixed := strings.CutPrefix(text, "0x")
	if !prefixed || len(digits) != 2*common.AddressLength || !common.IsHexAddress(text) {
		return Address{}, errors.New("an address is 0x and 40 hex digits")
	}
	address := Address(common.HexToAddress(text))
	if digits != strings.ToLower(digits) && digits != strings.ToUpper(digits) && text != address.String() {
		return Address{}, fmt.Errorf("%s does not match its checksum: look for a typing mistake", text)
	}
	return address, nil
}

func (a Address) String() string { return common.Address(a).Hex() }

// MarshalText implements encoding.TextMarshaler.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAddress(string(text))
	return err
}

// Wei is an amount. It is written as a decimal string, and read from that, from a hex
// string, or from a JSON integer.
type Wei big.Int

// NewWei returns the amount, which it does not copy. It returns nil for nil.
func NewWei(amount *big.Int) *Wei { return (*Wei)(amount) }

// Int returns the amount, which it does not copy. It returns nil for nil.
func (w *Wei) Int() *big.Int { return (*big.Int)(w) }

func (w *Wei) String() string { return w.Int().String() }

// MarshalJSON implements json.Marshaler.
func (w *Wei) MarshalJSON() ([]byte, error) { return []byte(`"` + w.String() + `"`), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (w *Wei) UnmarshalJSON(data []byte) error {
	const maxLength = 100 // parsing takes quadratic time
	text, base := strings.Trim(string(data), `"`), 10
	if digits, isHex := strings.CutPrefix(text, "0x"); isHex {
		text, base = digits, 16
	}
	if len(text) <= maxLength {
		if _, ok := w.Int().SetString(text, base); !ok || strings.ContainsAny(text, "+-") {
			return errors.New(`expected a whole number that is not negative, such as "1000", "0x3e8" or 1000`)
		}
	}
	if len(text) > maxLength || w.Int().BitLen() > 256 {
		return errors.New("the number does not fit in 256 bits")
	}
	return nil
}
