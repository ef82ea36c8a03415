package strictjson

import (
	"testing"
	"time"
)

func TestNestedObjectsAndTextsAreAsStrictAsTheRest(t *testing.T) {
	type inner struct {
		At    time.Time `json:"at"`
		Count uint64    `json:"count"`
	}
	type outer struct {
		Inner *inner `json:"inner"`
		ID    string `json:"id"`
		Limit int    `json:"limit"`
	}
	for body, want := range map[string]string{
		`{"inner": {"Count": 1}}`:             `"inner.Count": unknown field`,
		`{"inner": {"count": 1, "count": 2}}`: "inner.count: given twice",
		`{"inner": {"count": -1}}`:            "inner.count: cannot take this value (number -1)",
		`{"inner": {}, "inner": {}}`:          "inner: given twice",
		`{"inner": [{}]}`:                     "inner: expected a JSON object",
		`{"inner": null, "id": "b"}`:          "id: given twice",
	} {
		if _, err := Decode[outer]([]byte(body), Text{"id", "a"}); err == nil || err.Error() != want {
			t.Errorf("%s gave %v, want %s", body, err, want)
		}
	}
	got, err := Decode[outer]([]byte(`{"inner": {"count": 2, "at": "2026-01-05T10:00:00Z"}, "limit": 3}`), Text{"id", "17"})
	if err != nil || got.ID != "17" || got.Inner.Count != 2 || got.Inner.At.Year() != 2026 || got.Limit != 3 {
		t.Errorf("got %+v and %v", got, err)
	}
}
