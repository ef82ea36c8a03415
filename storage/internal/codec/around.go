package codec

import "github.com/fxamacker/cbor/v2"

// arrayType turns the encoding of a number into the head of an array of that length.
const arrayType = 4 << 5

// Around returns what comes before and after the items of one of a struct's arrays, so that those can be
// encoded one by one. The value must lack that field, and have fewer than 23 others, numbered in order.
func Around[T any](value T, field, items int) (before, after []byte) {
	encoded := Encode(value)
	if items == 0 {
		return encoded, nil
	}
	// The first byte counts the fields, and each field's number is a byte.
	after = encoded[1:]
	for len(after) > 0 && int(after[0]) < field {
		after = must(Decoding.UnmarshalFirst(after[1:], new(cbor.RawMessage)))
	}
	head := Encode(items)
	head[0] |= arrayType
	before = append([]byte{encoded[0] + 1}, encoded[1:len(encoded)-len(after)]...)
	return append(append(before, byte(field)), head...), after
}
