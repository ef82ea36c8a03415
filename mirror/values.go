package mirror

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Timestamp is a consensus time in nanoseconds since 1970. In JSON it is "seconds.nanoseconds".
type Timestamp int64

// Time returns the timestamp in UTC.
func (t Timestamp) Time() time.Time { return time.Unix(0, int64(t)).UTC() }

// String writes the timestamp as the mirror does.
func (t Timestamp) String() string { return fmt.Sprintf("%d.%09d", t/1e9, t%1e9) }

// MarshalText implements encoding.TextMarshaler.
func (t Timestamp) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Timestamp) UnmarshalText(text []byte) error {
	seconds, fraction, _ := strings.Cut(string(text), ".")
	if seconds != "" && len(fraction) <= 9 {
		nanos, err := strconv.ParseUint(seconds+fraction+strings.Repeat("0", 9-len(fraction)), 10, 64)
		if err == nil && nanos <= math.MaxInt64 {
			*t = Timestamp(nanos)
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a timestamp", text)
}

// hexBytes is laxer than Ethereum's hex: the prefix and a leading zero may be missing.
type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	digits := strings.TrimPrefix(string(text), "0x")
	if len(digits)%2 == 1 {
		digits = "0" + digits
	}
	*b, err = hex.DecodeString(digits)
	return err
}

// hash cuts Hedera's 48 bytes to the 32 that Ethereum's tools are given.
func (b hexBytes) hash() common.Hash {
	return common.BytesToHash(b[:min(len(b), common.HashLength)])
}

func (b hexBytes) number() *big.Int { return new(big.Int).SetBytes(b) }

func (b hexBytes) address() *common.Address {
	if len(b) == 0 {
		return nil
	}
	return new(common.BytesToAddress(b))
}
