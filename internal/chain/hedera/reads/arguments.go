package reads

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/math"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/holiman/uint256"
)

type arguments []json.RawMessage

var latest = rpc.BlockNumberOrHashWithNumber(rpc.LatestBlockNumber)

func (a arguments) has(index int) bool { return index < len(a) && string(a[index]) != "null" }

func required[T any](args arguments, index int, name string) (T, error) {
	var zero T
	if !args.has(index) {
		return zero, errorf(codeInvalidParams, "missing value for required argument %d (%s)", index, name)
	}
	return optional(args, index, name, zero)
}

func optional[T any](args arguments, index int, name string, absent T) (T, error) {
	if !args.has(index) {
		return absent, nil
	}
	var value T
	if err := json.Unmarshal(args[index], &value); err != nil {
		return absent, invalid(index, name, err)
	}
	return value, nil
}

func (a arguments) blockAndIndex() (rpc.BlockNumberOrHash, uint64, error) {
	name, err := required[rpc.BlockNumberOrHash](a, 0, "block")
	if err != nil {
		return name, 0, err
	}
	index, err := required[hexutil.Uint64](a, 1, "index")
	return name, uint64(index), err
}

// isHead is true of latest, pending, safe and finalized: every Hedera block is final, and none is pending.
func isHead(name rpc.BlockNumberOrHash) bool {
	number, ok := name.Number()
	return ok && number < 0 && number != rpc.EarliestBlockNumber
}

// quantity is a JSON number, or a string in decimal or in hex with any number of leading zeros.
type quantity struct{ uint256.Int }

func (q *quantity) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	if text == "0x" {
		text = "0"
	}
	value, ok := math.ParseBig256(text)
	if !ok || value.Sign() < 0 {
		return errors.New("not a number of at most 256 bits")
	}
	q.SetFromBig(value)
	return nil
}
