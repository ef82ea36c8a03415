package strictjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

type sample struct {
	ID    string           `json:"id"`
	Count *int64           `json:"count,omitempty"`
	Extra *json.RawMessage `json:"extra"`
}

// measure walks valid JSON with the library's tokenizer. The keys are those of an outermost object.
func measure(data []byte) (deepest, elements int, keys []string) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	isObject := bytes.HasPrefix(bytes.TrimSpace(data), []byte("{"))
	for depth := 0; ; {
		token, err := decoder.Token()
		if err != nil {
			if isObject {
				elements = len(keys)
			}
			return deepest, elements, keys
		}
		if token == json.Delim(']') || token == json.Delim('}') {
			depth--
			continue
		}
		if depth == 1 {
			if isObject && elements%2 == 0 {
				keys = append(keys, token.(string))
			}
			elements++
		}
		if _, opens := token.(json.Delim); opens {
			depth++
			deepest = max(deepest, depth)
		}
	}
}

func FuzzDecodeAndCheckShape(f *testing.F) {
	for _, seed := range []string{
		``, `{}`, `[1,[2,3],{"a":",]"}]`, `{"id":"a\"\\","count":7,"extra":{"id":[1]}}`, `{"id":"a","\u0069d":"b"}`, `{"ID":"a"}`, `{"id":null} 1`, "{\"id\":\"\xff\"}",
		strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := Decode[sample](data)
		if !json.Valid(data) {
			if err == nil && len(bytes.TrimSpace(data)) > 0 {
				t.Fatal("broken JSON was accepted")
			}
			return
		}
		deepest, elements, keys := measure(data)
		counted, shapeErr := CheckShape(data)
		if len(data) < maxValues && (shapeErr != nil) != (deepest > maxDepth) {
			t.Fatalf("a depth of %d gave %v", deepest, shapeErr)
		}
		// An empty array or object counts as one.
		if shapeErr == nil && counted != max(elements, min(deepest, 1)) {
			t.Fatalf("counted %d elements of %d", counted, elements)
		}
		var want sample
		acceptable := json.Unmarshal(data, &want) == nil && shapeErr == nil && utf8.Valid(data) && bytes.TrimSpace(data)[0] == '{'
		unused := map[string]bool{"id": true, "count": true, "extra": true}
		for _, key := range keys {
			acceptable, unused[key] = acceptable && unused[key], false
		}
		if acceptable != (err == nil) || acceptable && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %v, want %+v if it is acceptable (%t)", got, err, want, acceptable)
		}
	})
}
