package jetstream

import (
	"fmt"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/dispatcher/dispatcher/storage"
)

// maxMessageBytes keeps every message below the 1 MiB that a NATS server accepts by default.
const maxMessageBytes = 512 << 10

var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode())
	// What was written must be readable, whatever its size or its text.
	decoding = must(cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode())
)

// must is for calls that fail only on a programming error, such as encoding our own types.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encode[T any](value T) []byte { return must(encoding.Marshal(value)) }

func decode[T any](data []byte, what string) (T, error) {
	var value T
	if err := decoding.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%w: %s cannot be read: %w", storage.ErrDamaged, what, err)
	}
	return value, nil
}
