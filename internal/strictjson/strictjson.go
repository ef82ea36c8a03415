// Package strictjson decodes requests that move money. Where encoding/json would guess (a
// repeated field, another letter case, invalid UTF-8) it refuses, and its errors name the field.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
)

// Decode reads a JSON object into a struct. A null leaves its field unset, and an empty input sets none.
func Decode[T any](data []byte) (T, error) {
	var result T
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
	target := reflect.ValueOf(&result).Elem()
	seen := make([]bool, target.NumField())
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return result, err
		}
		name, _ := key.(string)
		index := fieldIndex(target.Type(), name)
		switch {
		case index < 0:
			return result, fmt.Errorf("%.64q: unknown field", name)
		case seen[index]:
			return result, fmt.Errorf("%s: given twice", name)
		}
		seen[index] = true
		if err := decoder.Decode(target.Field(index).Addr().Interface()); err != nil {
			return result, fmt.Errorf("%s: %s", name, plain(err))
		}
	}
	return result, nil
}

func fieldIndex(t reflect.Type, name string) int {
	for i := range t.NumField() {
		if tag, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ","); tag == name {
			return i
		}
	}
	return -1
}

// plain leaves out the names of Go types.
func plain(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("cannot take this value (%.80s)", mismatch.Value)
	}
	return fmt.Sprintf("%.200s", err)
}
