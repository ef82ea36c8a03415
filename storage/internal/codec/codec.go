// Package codec is the encoding of every stored record.
package codec

import (
	"fmt"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/dispatcher/dispatcher/storage"
)

var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode())
	// Decoding reads whatever was written, whatever its size or its text.
	Decoding = must(cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode())
)

// must is for calls that fail only on a programming error, such as encoding our own types.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Encode is for our own types, which cannot fail.
func Encode[T any](value T) []byte { return must(encoding.Marshal(value)) }

// Decode names what it reads in its error.
func Decode[T any](data []byte, what string) (T, error) {
	var value T
	if err := Decoding.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%w: %s cannot be read: %w", storage.ErrDamaged, what, err)
	}
	return value, nil
}
