package backup

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

// FuzzBackups zips its input, or the checksum would stop every change before the records.
func FuzzBackups(f *testing.F) {
	at := time.Unix(1e9, 0)
	entry := func(id string, nonce uint64, state storage.State) []*storage.Entry {
		return []*storage.Entry{{
			Operation: storage.Operation{ID: id, Intent: storage.Intent{Value: big.NewInt(1)}},
			Slot:      storage.Slot{Nonce: nonce, State: state, Attempts: []storage.Attempt{{Raw: []byte{1}}}},
		}}
	}
	head, _ := encoding.Marshal(header{Signature: signature, Format: storage.Format, TakenAt: at})
	body, _ := encoding.Marshal(record{Key: storage.Key{Chain: 1}, Sender: storage.Sender{NextNonce: 2}, Live: entry("b", 1, storage.Sent), Finished: entry("a", 0, storage.Succeeded)})
	end, _ := encoding.Marshal(record{End: true})
	f.Add(slices.Concat(head, body, end), uint16(20))
	f.Add(slices.Concat(head, body), uint16(0))
	shorts, _ := encoding.Marshal(record{Shorts: []storage.Short{storage.Shrink(storage.Key{Chain: 1}, entry("c", 2, storage.Reverted)[0])}})
	f.Add(slices.Concat(head, body, shorts, end), uint16(40))
	hollow, _ := encoding.Marshal(record{Live: []*storage.Entry{nil}})
	f.Add(slices.Concat(head, hollow, end), uint16(0))
	zipper, _ := gzip.NewWriterLevel(nil, gzip.NoCompression)
	f.Fuzz(func(t *testing.T, items []byte, cut uint16) {
		var file bytes.Buffer
		zipper.Reset(&file)
		if _, err := zipper.Write(items); errors.Join(err, zipper.Close()) != nil {
			t.Fatal("it could not be zipped")
		}
		if _, err := Verify(bytes.NewReader(file.Bytes()[:int(cut)%file.Len()])); err == nil {
			t.Fatal("a file that was cut short passed")
		}
		summary, err := Verify(bytes.NewReader(file.Bytes()))
		if err != nil {
			return
		}
		store := memory.New(memory.Options{Shards: 2, Retention: time.Hour})
		if err := Restore(t.Context(), store, &file); err != nil {
			t.Fatalf("it passed, and was not restored: %v", err)
		}
		live := 0
		for shard := range store.Shards() {
			senders, err := store.Load(t.Context(), shard)
			if err != nil {
				t.Fatal(err)
			}
			for _, sender := range senders {
				live += len(sender.Entries)
			}
		}
		if live > summary.Live {
			t.Fatalf("%d entries were restored from %s", live, summary)
		}
	})
}
