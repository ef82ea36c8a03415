// Package strictjson decodes requests that move money. Where encoding/json would guess (a repeated field, another
// letter case, invalid UTF-8) it refuses, at any depth, and its errors name the field.
package strictjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"
)

// Text is a field that was written outside the JSON, as in a URL.
type Text struct{ Name, Value string }

// Decode reads the texts, and then a JSON object, into a struct. A null leaves its field unset, and an empty input sets none.
func Decode[T any](data []byte, texts ...Text) (T, error) {
	var result T
	root := newObject(reflect.ValueOf(&result).Elem(), "")
	for _, text := range texts {
		if err := root.decodeText(text); err != nil {
			return result, err
		}
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return result, nil
	}
	if _, err := CheckShape(data); err != nil {
		return result, err
	}
	if !utf8.Valid(data) {
		return result, errors.New("the body is not UTF-8")
	}
	if !json.Valid(data) {
		return result, fmt.Errorf("the body is not JSON: %w", json.Unmarshal(data, new(json.RawMessage)))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return result, errors.New("expected a JSON object")
	}
	err := root.decodeFields(decoder)
	return result, err
}

// object is a struct that is being filled.
type object struct {
	value  reflect.Value
	fields map[string]field
	// prefix leads to the object from the outermost one, as "transfer." does.
	prefix string
	seen   []bool
}

func newObject(value reflect.Value, prefix string) object {
	fields := fieldsOf(value.Type())
	return object{value: value, fields: fields, prefix: prefix, seen: make([]bool, len(fields))}
}

// claim returns the field with that name, once.
func (o object) claim(name string) (field, error) {
	f, known := o.fields[name]
	switch {
	case !known:
		return f, fmt.Errorf("%.64q: unknown field", o.prefix+name)
	case o.seen[f.number]:
		return f, fmt.Errorf("%s%s: given twice", o.prefix, name)
	}
	o.seen[f.number] = true
	return f, nil
}

// decodeFields reads from after the object's opening brace to after its closing one.
func (o object) decodeFields(decoder *json.Decoder) error {
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := key.(string)
		f, err := o.claim(name)
		if err != nil {
			return err
		}
		target := o.value.FieldByIndex(f.index)
		if f.isObject {
			err = decodeNested(decoder, target, o.prefix+name)
		} else if err = decodeValue(decoder, target); err != nil {
			err = fmt.Errorf("%s%s: %s", o.prefix, name, plain(err))
		}
		if err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// decodeValue goes through a pointer, which takes a null that the field's own type might refuse.
func decodeValue(decoder *json.Decoder, target reflect.Value) error {
	pointer := reflect.New(target.Addr().Type())
	pointer.Elem().Set(target.Addr())
	return decoder.Decode(pointer.Interface())
}

func decodeNested(decoder *json.Decoder, target reflect.Value, path string) error {
	switch open, err := decoder.Token(); {
	case err == nil && open == nil:
		return nil
	case err != nil || open != json.Delim('{'):
		return fmt.Errorf("%s: expected a JSON object", path)
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	return newObject(target, path+".").decodeFields(decoder)
}

// decodeText reads the text as a JSON string, or as a number where its field is one, and so has the errors of a body.
func (o object) decodeText(text Text) error {
	f, err := o.claim(text.Name)
	if err != nil {
		return err
	}
	if !utf8.ValidString(text.Value) {
		return fmt.Errorf("%s: is not UTF-8", text.Name)
	}
	value := []byte(text.Value)
	if isDigits := strings.Trim(text.Value, "-0123456789") == "" && json.Valid(value); !f.isInteger || !isDigits {
		value, _ = json.Marshal(text.Value) // any string can be written
	}
	if err := json.Unmarshal(value, o.value.FieldByIndex(f.index).Addr().Interface()); err != nil {
		return fmt.Errorf("%s: %s", text.Name, plain(err))
	}
	return nil
}

// field is how one name of an object is decoded.
type field struct {
	number int
	index  []int
	// Neither of these is set for a type that decodes itself.
	isObject, isInteger bool
}

// knownFields holds what fieldsOf has returned, by type.
var knownFields sync.Map

func fieldsOf(t reflect.Type) map[string]field {
	if known, ok := knownFields.Load(t); ok {
		return known.(map[string]field)
	}
	fields := map[string]field{}
	for _, declared := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
		if name == "" {
			continue
		}
		base := declared.Type
		if base.Kind() == reflect.Pointer {
			base = base.Elem()
		}
		f := field{number: len(fields), index: declared.Index}
		switch value := reflect.New(base); value.Interface().(type) {
		case json.Unmarshaler, encoding.TextUnmarshaler:
		default:
			f.isObject = base.Kind() == reflect.Struct
			f.isInteger = value.Elem().CanInt() || value.Elem().CanUint()
		}
		fields[name] = f
	}
	knownFields.Store(t, fields)
	return fields
}

// plain leaves out the names of Go types.
func plain(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Type.Kind() == reflect.Slice && mismatch.Type.Elem().Kind() != reflect.Uint8 {
			return fmt.Sprintf("cannot take this value (%.80s): it takes a list", mismatch.Value)
		}
		return fmt.Sprintf("cannot take this value (%.80s)", mismatch.Value)
	}
	return fmt.Sprintf("%.200s", err)
}
