// Package wire encodes what members send each other, as CBOR maps keyed by field name.
//
// Members of two releases meet during a roll-out, so it matters what each does with a field that it does not
// know. In a heartbeat or an answer such a field only informs, and Decode ignores it. In a request it may be a
// condition, such as "not before that other payment", and to ignore it would be to do something else than
// was asked. DecodeStrictly refuses it. A field that is added to a request must therefore be left out while
// it is unused (`cbor:",omitempty"`), or older members would refuse every request.
package wire

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// The options are constants, so building the modes cannot fail.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	lenient, _  = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	strict, _   = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, ExtraReturnErrors: cbor.ExtraDecErrorUnknownField}.DecMode()
)

// Encode returns the message's bytes.
func Encode[Message any](message Message) ([]byte, error) { return encoding.Marshal(message) }

// Decode ignores fields that the message's type lacks.
func Decode[Message any](data []byte, message *Message) error {
	return lenient.Unmarshal(data, message)
}

// DecodeStrictly fails on a field that the message's type lacks, at any depth, and names it.
func DecodeStrictly[Message any](data []byte, message *Message) error {
	err := strict.Unmarshal(data, message)
	if _, unknown := errors.AsType[*cbor.UnknownFieldError](err); unknown {
		return fmt.Errorf("unknown field %q", unknownField(data, reflect.TypeFor[Message]()))
	}
	return err
}

// unknownField finds the field's path, which the library's error lacks. It tries each field alone, and descends into the one that fails.
func unknownField(data []byte, t reflect.Type) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var fields map[any]cbor.RawMessage
	if t.Kind() != reflect.Struct || lenient.Unmarshal(data, &fields) != nil {
		return "?"
	}
	failing := map[string]cbor.RawMessage{}
	for key, value := range fields {
		alone, err := encoding.Marshal(map[any]cbor.RawMessage{key: value})
		if err == nil && strict.Unmarshal(alone, reflect.New(t).Interface()) != nil {
			failing[fmt.Sprint(key)] = value
		}
	}
	if len(failing) == 0 {
		return "?"
	}
	name := slices.Min(slices.Collect(maps.Keys(failing)))
	if field, known := t.FieldByName(name); known {
		return name + "." + unknownField(failing[name], field.Type)
	}
	return name
}
