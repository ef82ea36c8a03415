package jetstream

import (
	"bytes"
	"slices"
	"testing"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

func TestARecordInPiecesHasTheBytesOfTheWhole(t *testing.T) {
	// The head of an array grows at 24 items and at 256.
	for _, count := range []int{0, 1, 23, 24, 256} {
		entries := slices.Repeat([]*storage.Entry{entry(1, 10)}, count)
		for _, ch := range []change{{Put: entries}, {Key: key, Sender: storage.Sender{NextNonce: 7, Paused: true}, Put: entries, Remove: []uint64{3, 300}}} {
			changes := slices.Repeat([]change{ch}, count)
			for _, r := range []record{{Changes: changes}, {Changes: []change{ch}, Commits: 1}, {Changes: changes, Archived: 500, Commits: 2}} {
				if !bytes.Equal(bytes.Join(slices.Collect(r.encode), nil), codec.Encode(r)) {
					t.Fatalf("the bytes differ for %d changes of %d entries", len(r.Changes), count)
				}
			}
		}
	}
}
