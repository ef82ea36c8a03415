package jetstream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

// The index's keys. A place is an archive sequence and an offset in that message, so
// records lie in the order in which they expire. A group has a digest in place of the address.
//
//	p                       progress
//	r place                 the archived record
//	i chain address id      place
//	t chain address id      place of that operation's retry
//	h chain hash            place
//	n chain address nonce   place, creation time, state
//	o chain address position the same, for an operation that never had a slot
//	x digest of an id       outcome. Reading it from the stream would have the server cache 8 MiB for each.
//	y digest of an id       sequence of the message that holds the short record of that operation's retry
const (
	progressTag = 'p'
	recordTag   = 'r'
	idTag       = 'i'
	retryTag    = 't'
	hashTag     = 'h'
	nonceTag    = 'n'
	slotlessTag = 'o'
	// These sort last, so that their tables lie apart from those that expiry rewrites.
	shortTag      = 'x'
	shortRetryTag = 'y'

	placeBytes = 12
	// expiryStep is the most operations expired under one hold of the lock.
	expiryStep      = 2000
	expiryStepBytes = 8 << 20
)

type progress struct {
	Epoch    time.Time `cbor:"1,keyasint"`
	Applied  uint64    `cbor:"2,keyasint"`
	Retained int64     `cbor:"3,keyasint"`
	// Shorts is to the stream of short records what Applied is to the archive.
	Shorts uint64 `cbor:"4,keyasint,omitempty"`
	Format int    `cbor:"5,keyasint,omitempty"`
}

func (p progress) format() int { return max(p.Format, 1) }

func (p progress) isOf(m storage.Manifest) bool {
	return p.Epoch.Equal(m.Epoch) && p.format() == m.Format
}

// index is the local copy of the archive. Reads are safe at any time; writes need a lock.
type index struct {
	db         *pebble.DB
	background *background
	progress   progress
	// These repeat parts of progress for those who do not hold the lock.
	retained atomic.Int64
	applied  atomic.Uint64
}

func openIndex(dir string, log *slog.Logger) (*index, error) {
	work := &background{log: log}
	options := &pebble.Options{
		// Progress is written with the records, so what a crash loses is read from the archive again.
		DisableWAL:    true,
		CacheSize:     32 << 20,
		MemTableSize:  8 << 20,
		FS:            privateFS{vfs.Default},
		Logger:        pebbleLogger{log},
		EventListener: &pebble.EventListener{BackgroundError: work.noteFailure},
	}
	for i := range options.Levels {
		// Every new id is a lookup that finds nothing.
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	if err := makePrivate(dir); err != nil {
		return nil, fmt.Errorf("making the index private: %w", err)
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, fmt.Errorf("opening the index in %s (if it is damaged, remove that folder and it is rebuilt): %w", dir, err)
	}
	x := &index{db: db, background: work}
	data, err := x.get([]byte{progressTag})
	if err == nil {
		x.progress, err = codec.Decode[progress](data, "the index's progress")
	}
	if err != nil && !errors.Is(err, storage.ErrNotFound) {
		return nil, errors.Join(err, db.Close())
	}
	x.retained.Store(x.progress.Retained)
	x.applied.Store(x.progress.Applied)
	return x, nil
}

func (x *index) close() error { return errors.Join(x.flush(), x.db.Close()) }

func (x *index) flush() error {
	if err := x.background.failure(); err != nil {
		return err
	}
	flushed, err := x.db.AsyncFlush()
	if err != nil {
		return err
	}
	return x.background.await(flushed)
}

func (x *index) reset(m storage.Manifest) error {
	batch := x.db.NewBatch()
	if err := batch.DeleteRange([]byte{0}, []byte{math.MaxUint8}, nil); err != nil {
		return err
	}
	if err := x.commit(batch, progress{Epoch: m.Epoch, Format: m.Format}); err != nil {
		return err
	}
	return x.flush()
}

func (x *index) commit(batch *pebble.Batch, next progress) error {
	if err := x.background.failure(); err != nil {
		return errors.Join(err, batch.Close())
	}
	if err := errors.Join(batch.Set([]byte{progressTag}, codec.Encode(next), nil), batch.Commit(pebble.NoSync), batch.Close()); err != nil {
		return fmt.Errorf("writing the index: %w", err)
	}
	x.progress = next
	x.retained.Store(next.Retained)
	x.applied.Store(next.Applied)
	return nil
}

// encoded is an operation of an archive message, with its bytes.
type encoded struct {
	archived
	data []byte
}

func decodeArchived(sequence uint64, message []byte) (records []encoded, err error) {
	for len(message) > 0 {
		var record archived
		rest, err := codec.Decoding.UnmarshalFirst(message, &record)
		if err != nil {
			return nil, fmt.Errorf("%w: message %d of %s cannot be read: %w", storage.ErrDamaged, sequence, archiveStream, err)
		}
		records = append(records, encoded{record, message[:len(message)-len(rest)]})
		message = rest
	}
	return records, nil
}

// withPlaces yields the operations of an archive message, each after its place.
func withPlaces(sequence uint64, records []encoded) iter.Seq2[[]byte, encoded] {
	return func(yield func([]byte, encoded) bool) {
		offset := 0
		for _, record := range records {
			if !yield(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, sequence), uint32(offset)), record) {
				return
			}
			offset += len(record.data)
		}
	}
}

// apply indexes the next archive message.
func (x *index) apply(sequence uint64, message []byte) error {
	records, err := decodeArchived(sequence, message)
	if err != nil {
		return err
	}
	return x.applyDecoded(sequence, records)
}

// applyDecoded skips an operation that an earlier message had.
func (x *index) applyDecoded(sequence uint64, records []encoded) error {
	batch := x.db.NewBatch()
	next := x.progress
	next.Applied = sequence
	for place, record := range withPlaces(sequence, records) {
		known, err := x.find(idKey(record.Key, record.Entry.ID))
		if err == nil && known.Entry.Nonce == record.Entry.Nonce && known.Entry.HasSlot() == record.Entry.HasSlot() {
			continue
		}
		if err == nil || errors.Is(err, storage.ErrNotFound) {
			next.Retained++
			err = batch.Set(recordKey(place), record.data, nil)
		}
		for _, key := range record.keys() {
			err = errors.Join(err, batch.Set(key, record.valueOf(key, place), nil))
		}
		if err != nil {
			return errors.Join(err, batch.Close())
		}
	}
	return x.commit(batch, next)
}

// applyShorts indexes one message of short records.
func (x *index) applyShorts(sequence uint64, message []byte) error {
	shorts, err := decodeShorts(message)
	if err != nil {
		return err
	}
	batch, value := x.db.NewBatch(), binary.AppendUvarint(nil, sequence)
	for _, short := range shorts {
		err = errors.Join(err, batch.Set(shortKey(short.ID), short.Outcome, nil))
		if short.RetryOf != (storage.RetryDigest{}) {
			err = errors.Join(err, batch.Set(shortRetryKey(short.RetryOf), value, nil))
		}
	}
	if err != nil {
		return err
	}
	next := x.progress
	next.Shorts = sequence
	return x.commit(batch, next)
}

// placed is an archived operation, with its key in the index.
type placed struct {
	archived
	key []byte
}

// oldest returns up to expiryStep operations that are due to expire, and the first archive message that is needed without them.
// Those before the message purged are due whatever their age: the index has their only copy, or soon will.
func (x *index) oldest(finalBefore time.Time, purged uint64) (due []placed, keepFrom uint64, err error) {
	records, err := x.records()
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, records.Close()) }()

	size := 0
	for records.First(); records.Valid(); records.Next() {
		record, err := codec.Decode[archived](records.Value(), "a record of the index")
		if err != nil {
			return nil, 0, err
		}
		sequence := binary.BigEndian.Uint64(records.Key()[1:])
		if len(due) == expiryStep || size > expiryStepBytes || (sequence >= purged && !record.Entry.FinalAt.Before(finalBefore)) {
			return due, sequence, nil
		}
		due = append(due, placed{record, bytes.Clone(records.Key())})
		size += len(records.Value())
	}
	return due, x.progress.Applied + 1, nil
}

// isLatest is false for an operation whose id was used again, as format 1 allowed after the retention.
func (x *index) isLatest(record placed) (bool, error) {
	place, err := x.get(idKey(record.Key, record.Entry.ID))
	if errors.Is(err, storage.ErrNotFound) {
		return false, nil
	}
	return bytes.Equal(place, record.key[1:]), err
}

func (x *index) removeAll(records []placed) error {
	batch := x.db.NewBatch()
	for _, record := range records {
		if err := x.remove(batch, record); err != nil {
			return errors.Join(err, batch.Close())
		}
	}
	next := x.progress
	next.Retained -= int64(len(records))
	return x.commit(batch, next)
}

func (x *index) remove(batch *pebble.Batch, record placed) error {
	for _, key := range record.keys() {
		value, err := x.get(key)
		// An id that format 1 let be used again points at the newer record.
		if err == nil && bytes.HasPrefix(value, record.key[1:]) {
			err = batch.Delete(key, nil)
		}
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
	}
	return batch.Delete(record.key, nil)
}

func (r archived) keys() [][]byte {
	keys := [][]byte{idKey(r.Key, r.Entry.ID), r.listingKey()}
	for _, attempt := range r.Key.Indexed(r.Entry) {
		keys = append(keys, hashKey(r.Key.Chain, attempt.Hash))
	}
	if r.Entry.RetryOf != "" {
		keys = append(keys, retryKey(r.Key, r.Entry.RetryOf))
	}
	return keys
}

// valueOf is the value of one of the record's keys.
func (r archived) valueOf(key, place []byte) []byte {
	if key[0] != nonceTag && key[0] != slotlessTag {
		return place
	}
	return append(binary.BigEndian.AppendUint64(bytes.Clone(place), uint64(r.Entry.CreatedAt.UnixNano())), r.Entry.State...)
}

func (r archived) listingKey() []byte {
	if r.Entry.HasSlot() {
		return nonceKey(r.Key, r.Entry.Nonce)
	}
	return slotlessKey(r.Key, r.Entry.Position())
}

func recordKey(place []byte) []byte { return append([]byte{recordTag}, place...) }

func senderPrefix(tag byte, key storage.Key) []byte {
	return key.AppendBytes([]byte{tag})
}

func idKey(key storage.Key, id string) []byte { return append(senderPrefix(idTag, key), id...) }

func retryKey(key storage.Key, id string) []byte { return append(senderPrefix(retryTag, key), id...) }

func shortKey(id storage.IDDigest) []byte { return append([]byte{shortTag}, id[:]...) }

func shortRetryKey(id storage.RetryDigest) []byte { return append([]byte{shortRetryTag}, id[:]...) }

func nonceKey(key storage.Key, nonce uint64) []byte {
	return binary.BigEndian.AppendUint64(senderPrefix(nonceTag, key), nonce)
}

func slotlessKey(key storage.Key, position storage.Position) []byte {
	return position.AppendBytes(senderPrefix(slotlessTag, key))
}

func hashKey(chain uint64, hash common.Hash) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{hashTag}, chain), hash[:]...)
}

type pebbleLogger struct{ log *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }

func (l pebbleLogger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return: Pebble calls it when it cannot go on safely.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.log.Error("the index cannot go on, so the process ends. If the disk is full, free it", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
