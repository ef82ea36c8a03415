package jetstream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

// The index's keys. A place is an archive sequence and an offset in that message, so
// records lie in the order in which they expire.
//
//	p                       progress
//	r place                 the archived record
//	i chain address id      place
//	t chain address id      place of that operation's retry
//	h chain hash            place
//	n chain address nonce   place, creation time, state
const (
	progressTag = 'p'
	recordTag   = 'r'
	idTag       = 'i'
	retryTag    = 't'
	hashTag     = 'h'
	nonceTag    = 'n'

	placeBytes = 12
	// expiryStep is the most operations expired under one hold of the lock.
	expiryStep = 2000
)

type progress struct {
	Epoch    time.Time `cbor:"1,keyasint"`
	Applied  uint64    `cbor:"2,keyasint"`
	Retained int64     `cbor:"3,keyasint"`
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
		Logger:        pebbleLogger{log},
		EventListener: &pebble.EventListener{BackgroundError: work.noteFailure},
	}
	for i := range options.Levels {
		// Every new id is a lookup that finds nothing.
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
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

func (x *index) reset(epoch time.Time) error {
	batch := x.db.NewBatch()
	if err := batch.DeleteRange([]byte{0}, []byte{math.MaxUint8}, nil); err != nil {
		return err
	}
	if err := x.commit(batch, progress{Epoch: epoch}); err != nil {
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

// apply indexes one archive message.
func (x *index) apply(sequence uint64, message []byte) error {
	batch := x.db.NewBatch()
	next := x.progress
	next.Applied = sequence
	for offset := 0; offset < len(message); {
		var record archived
		rest, err := codec.Decoding.UnmarshalFirst(message[offset:], &record)
		if err != nil {
			return fmt.Errorf("%w: message %d of %s cannot be read: %w", storage.ErrDamaged, sequence, archiveStream, err)
		}
		place := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, sequence), uint32(offset))
		data := message[offset : len(message)-len(rest)]
		offset += len(data)

		known, err := x.find(idKey(record.Key, record.Entry.ID))
		if err == nil && known.Entry.Nonce == record.Entry.Nonce {
			continue
		}
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		err = batch.Set(append([]byte{recordTag}, place...), data, nil)
		for _, key := range record.keys() {
			value := place
			if key[0] == nonceTag {
				value = binary.BigEndian.AppendUint64(bytes.Clone(place), uint64(record.Entry.CreatedAt.UnixNano()))
				value = append(value, record.Entry.State...)
			}
			err = errors.Join(err, batch.Set(key, value, nil))
		}
		if err != nil {
			return err
		}
		next.Retained++
	}
	return x.commit(batch, next)
}

// removeOldest removes up to expiryStep expired operations, and returns the first archive message still needed.
func (x *index) removeOldest(finalBefore time.Time) (removed int, keepFrom uint64, err error) {
	records, err := x.db.NewIter(&pebble.IterOptions{LowerBound: []byte{recordTag}, UpperBound: []byte{recordTag + 1}})
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, records.Close()) }()

	batch := x.db.NewBatch()
	for records.First(); records.Valid() && removed < expiryStep; records.Next() {
		record, err := codec.Decode[archived](records.Value(), "a record of the index")
		if err != nil {
			return 0, 0, err
		}
		if !record.Entry.FinalAt.Before(finalBefore) {
			break
		}
		if err := x.remove(batch, records.Key(), record); err != nil {
			return 0, 0, err
		}
		removed++
	}
	if removed == 0 || records.Error() != nil {
		return 0, 0, batch.Close()
	}
	keepFrom = x.progress.Applied + 1
	if records.Valid() {
		keepFrom = binary.BigEndian.Uint64(records.Key()[1:])
	}
	next := x.progress
	next.Retained -= int64(removed)
	return removed, keepFrom, x.commit(batch, next)
}

func (x *index) remove(batch *pebble.Batch, recordKey []byte, record archived) error {
	for _, key := range record.keys() {
		value, err := x.get(key)
		// An id that was used again after it expired points at the newer record.
		if err == nil && bytes.HasPrefix(value, recordKey[1:]) {
			err = batch.Delete(key, nil)
		}
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
	}
	return batch.Delete(recordKey, nil)
}

func (r archived) keys() [][]byte {
	keys := [][]byte{idKey(r.Key, r.Entry.ID), nonceKey(r.Key, r.Entry.Nonce)}
	for _, attempt := range r.Entry.Attempts {
		keys = append(keys, hashKey(r.Key.Chain, attempt.Hash))
	}
	if r.Entry.RetryOf != "" {
		keys = append(keys, retryKey(r.Key, r.Entry.RetryOf))
	}
	return keys
}

func senderPrefix(tag byte, key storage.Key) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{tag}, key.Chain), key.Address[:]...)
}

func idKey(key storage.Key, id string) []byte { return append(senderPrefix(idTag, key), id...) }

func retryKey(key storage.Key, id string) []byte { return append(senderPrefix(retryTag, key), id...) }

func nonceKey(key storage.Key, nonce uint64) []byte {
	return binary.BigEndian.AppendUint64(senderPrefix(nonceTag, key), nonce)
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
