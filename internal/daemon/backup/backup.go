// Package backup copies a store of any backend to a file, and that file into an empty store of any other.
//
// The file is gzip around a sequence of CBOR items: a header, records, and a record that marks the end.
// It holds the records of package storage and nothing of a backend's layout, which is why any backend can take it.
//
// The store may be in use while it is read. Each key is then as of one commit, though not all as of the same one,
// and every id that the key had at that commit is in the file as live, finished or short. A restored store has
// forgotten what came later, so it is marked as rolled back, which pauses its senders.
//
// Groups are read before any sender, so none is ahead of its members, and it learns the rest from their operations.
package backup

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	signature = "dispatcher backup"
	// step is the most entries in one record, and so in one commit of a restore.
	step = 200
	// shortStep is the most short records in one.
	shortStep = 4000
)

// The options are constants, so building the modes cannot fail.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

type header struct {
	Signature string `cbor:"1,keyasint"`
	// Format is the store's, so the dispatcher that wrote a store can restore its backup.
	Format  int             `cbor:"2,keyasint"`
	TakenAt time.Time       `cbor:"3,keyasint"`
	Chains  []storage.Chain `cbor:"4,keyasint,omitempty"`
	// SealedWith is the manifest's. Signed bytes are copied as they are stored.
	SealedWith string `cbor:"5,keyasint,omitempty"`
}

type record struct {
	Key      storage.Key      `cbor:"1,keyasint"`
	Sender   storage.Sender   `cbor:"2,keyasint"`
	Live     []*storage.Entry `cbor:"3,keyasint,omitempty"`
	Finished []*storage.Entry `cbor:"4,keyasint,omitempty"`
	End      bool             `cbor:"5,keyasint,omitempty"`
	// Shorts come in records of their own, with no sender.
	Shorts []storage.Short `cbor:"6,keyasint,omitempty"`
	// WholeFrom is the manifest's. It comes at the end, since operations expire while a backup is written.
	WholeFrom        time.Time            `cbor:"7,keyasint,omitzero"`
	Payer            storage.PayerShare   `cbor:"8,keyasint,omitzero"`
	LiveSlotless     []*storage.Operation `cbor:"9,keyasint,omitempty"`
	FinishedSlotless []*storage.Operation `cbor:"10,keyasint,omitempty"`
	// Level is the manifest's. It comes at the end too, since it may rise meanwhile.
	Level int `cbor:"11,keyasint,omitempty"`
	// Names are the manifest's. They come at the end, so that no id in the file was paid under a name that it lacks.
	Names storage.Names `cbor:"12,keyasint,omitempty"`
	// Events is the manifest's, and shows a data folder that is older than the backup.
	Events storage.LogMark `cbor:"13,keyasint,omitzero"`
}

// change is what a restore commits for the record.
func (r record) change() storage.Change {
	return storage.Change{
		Key: r.Key, Sender: r.Sender, Put: r.Live, Finish: r.Finished, PutSlotless: r.LiveSlotless, FinishSlotless: r.FinishedSlotless, Payer: r.Payer,
	}
}

// Summary describes a backup.
type Summary struct {
	TakenAt               time.Time
	Live, Finished, Short int
	// Level is the feature level of the store that was copied.
	Level int
}

func (s Summary) String() string {
	return fmt.Sprintf("%d short records, %d finished operations and %d unfinished entries, as of %s", s.Short, s.Finished, s.Live, s.TakenAt.Format(time.RFC3339))
}

// Write copies a store that may be in use. Each sender is as of one commit after TakenAt.
func Write(ctx context.Context, store storage.Storage, w io.Writer) error {
	manifest, err := store.Manifest(ctx, nil)
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	out := encoding.NewEncoder(zipped)
	takenAt := time.Now().UTC()
	if err := out.Encode(header{signature, formatOf(manifest), takenAt, manifest.Chains, manifest.SealedWith}); err != nil {
		return err
	}
	usesGroups, err := writeKeys(ctx, store, formatOf(manifest), out)
	if err != nil {
		return err
	}
	// These come last: an operation that expired before it was listed is among them by now.
	if manifest.Current() {
		if err := writeShorts(ctx, store, out); err != nil {
			return err
		}
	}
	after, err := store.Manifest(ctx, nil)
	if err != nil {
		return err
	}
	if formatOf(after) != formatOf(manifest) {
		return errors.New("the store was migrated meanwhile: take the backup again")
	}
	// A group cannot learn an id from a member's short record.
	if usesGroups && after.WholeFrom.After(manifest.WholeFrom) && after.WholeFrom.After(takenAt) {
		return errors.New("the backup took longer than storage.retention, so it may lack ids of a group: raise that, and take it again")
	}
	return errors.Join(out.Encode(record{End: true, WholeFrom: after.WholeFrom, Level: after.Level, Names: after.Names, Events: after.Events}), zipped.Close())
}

// writeKeys reads the shards twice: for the groups, and then for all else.
func writeKeys(ctx context.Context, store storage.Storage, format int, out *cbor.Encoder) (usesGroups bool, err error) {
	for _, groups := range []bool{true, false} {
		for shard := range store.Shards() {
			keys, err := store.Load(ctx, shard)
			if err != nil {
				return false, err
			}
			for _, live := range keys {
				isGroup := live.Key.Kind == storage.KindGroup
				if usesGroups = usesGroups || isGroup; isGroup != groups {
					continue
				}
				if live.Key.Kind == storage.KindPayer && format == 1 {
					live = storage.PayerToFormat1(live, store.Shards())
				}
				if err := writeKey(ctx, store, live, out); err != nil {
					return false, err
				}
			}
		}
	}
	return usesGroups, nil
}

// formatOf is 1 until a migration has ended, so that the dispatcher of format 1 can restore a store whose migration failed.
func formatOf(manifest storage.Manifest) int {
	if manifest.Current() {
		return storage.Format
	}
	return 1
}

func writeShorts(ctx context.Context, store storage.Storage, out *cbor.Encoder) error {
	var unwritten []storage.Short
	err := store.Shorts(ctx, func(shorts []storage.Short) error {
		for unwritten = append(unwritten, shorts...); len(unwritten) > shortStep; unwritten = unwritten[shortStep:] {
			if err := out.Encode(record{Shorts: unwritten[:shortStep]}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || len(unwritten) == 0 {
		return err
	}
	return out.Encode(record{Shorts: unwritten})
}

func writeKey(ctx context.Context, store storage.Storage, live storage.Live, out *cbor.Encoder) error {
	if err := out.Encode(record{Key: live.Key, Sender: live.Sender, Payer: live.Payer}); err != nil {
		return err
	}
	for entries := range slices.Chunk(live.Entries, step) {
		if err := out.Encode(record{Key: live.Key, Sender: live.Sender, Live: entries}); err != nil {
			return err
		}
	}
	for operations := range slices.Chunk(live.Slotless, step) {
		if err := out.Encode(record{Key: live.Key, Sender: live.Sender, LiveSlotless: operations}); err != nil {
			return err
		}
	}
	if err := writeFinished(ctx, store, live, storage.Query{Below: &live.Sender.NextNonce, Limit: step}, out); err != nil || !live.Sender.HadSlotless {
		return err
	}
	return writeFinished(ctx, store, live, storage.Query{Slotless: true, Limit: step}, out)
}

// writeFinished leaves out what has finished since the live state was read, so that no operation is in both or in neither.
func writeFinished(ctx context.Context, store storage.Storage, live storage.Live, query storage.Query, out *cbor.Encoder) error {
	liveNonces, liveIDs := map[uint64]bool{}, map[string]bool{}
	for _, entry := range live.Entries {
		liveNonces[entry.Nonce] = entry.IsOperation()
		liveIDs[entry.ID] = true // it may since have given up its slot
	}
	for _, operation := range live.Slotless {
		liveIDs[operation.ID] = true
	}
	for {
		page, err := store.List(ctx, live.Key, query)
		if err != nil || len(page) == 0 {
			return err
		}
		r := record{Key: live.Key, Sender: live.Sender}
		for _, entry := range page {
			switch {
			case liveIDs[entry.ID]:
			case entry.Assignment != nil && entry.Assignment.Generation > live.Sender.Generation:
				// The group learns it from its member, and only so charges its budgets and ends what it replaced.
			case !entry.HasSlot():
				r.FinishedSlotless = append(r.FinishedSlotless, &entry.Operation)
			case !liveNonces[entry.Nonce]:
				r.Finished = append(r.Finished, entry)
			}
		}
		if err := out.Encode(r); err != nil {
			return err
		}
		query = query.After(page[len(page)-1])
	}
}

// Verify reads a whole backup.
func Verify(r io.Reader) (summary Summary, err error) {
	err = read(r, func(h header) error {
		summary.TakenAt = h.TakenAt
		return nil
	}, func(r record) error {
		summary.Live += len(r.Live) + len(r.LiveSlotless)
		summary.Finished += len(r.Finished) + len(r.FinishedSlotless)
		summary.Short += len(r.Shorts)
		summary.Level = max(summary.Level, r.Level)
		return nil
	})
	return summary, err
}

// Recognises reports whether the file begins as a backup does, of any format.
func Recognises(r io.Reader) bool {
	_, _, err := readHeader(r)
	return err == nil
}

func readHeader(r io.Reader) (h header, rest *cbor.Decoder, _ error) {
	zipped, err := gzip.NewReader(r)
	rest = decoding.NewDecoder(zipped)
	if err != nil || rest.Decode(&h) != nil || h.Signature != signature {
		return h, nil, errors.New("it is not a file that `dispatcher backup` wrote")
	}
	return h, rest, nil
}

func read(r io.Reader, begin func(header) error, each func(record) error) error {
	h, in, err := readHeader(r)
	if err != nil {
		return err
	}
	if h.Format < 1 || h.Format > storage.Format {
		return fmt.Errorf("it has format %d and this dispatcher reads format %d: run the newer dispatcher that wrote it", h.Format, storage.Format)
	}
	if err := begin(h); err != nil {
		return err
	}
	for ended := false; ; {
		var r record
		// Reading to the end has gzip compare its checksum.
		switch err := in.Decode(&r); {
		case errors.Is(err, io.EOF) && ended:
			return nil
		case err != nil:
			return fmt.Errorf("it is damaged or cut short: %w", err)
		default:
			if err := storage.CheckChanges(r.change()); err != nil {
				return fmt.Errorf("it is damaged: %w", err)
			}
			ended = ended || r.End
			if err := each(r); err != nil {
				return err
			}
		}
	}
}
