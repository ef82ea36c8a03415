package jetstream

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/cockroachdb/pebble/v2"

	"github.com/dispatcher/dispatcher/storage"
)

// adoptIndex makes an index of format 1 into one of the current format. It needs the turn to write.
//
// Such an index may lack operations that the archive has: a member of format 1 goes on removing them from its
// own index after it is fenced, and leaves no short record. But it removes the oldest first, so the index is a
// whole copy of the archive from some record on, and only its front needs mending. A rebuild would fetch every
// message, and a quiet store has one for each operation. Whatever is not as expected here is left to a rebuild.
func (a *archive) adoptIndex(ctx context.Context, m storage.Manifest) error {
	state, err := a.stream.state(ctx)
	if err != nil {
		return err
	}
	first := max(state.FirstSeq, 1)
	if first > max(m.ExpiredBelow, 1) {
		return a.rebuild(ctx, m)
	}
	if err := a.index.removeBefore(first); err != nil {
		return err
	}
	front, err := a.index.frontMessage()
	if err != nil {
		return err
	}
	// Going backwards leaves no hole in the index, wherever a crash stops it.
	for sequence := front; sequence >= first; sequence-- {
		msg, err := a.stream.next(ctx, archiveSubject, sequence)
		if errors.Is(err, natsjs.ErrMsgNotFound) || (err == nil && msg.Sequence != sequence) {
			return a.rebuild(ctx, m)
		}
		if err == nil {
			err = a.index.applyEarlier(sequence, msg.Data)
		}
		if err != nil {
			return err
		}
		a.writing.Step(ctx)
	}
	next := a.index.progress
	next.Format = m.Format
	return a.index.commit(a.index.db.NewBatch(), next)
}

// removeBefore drops the operations of the messages that another member has purged, so that all members list the same.
func (x *index) removeBefore(sequence uint64) error {
	for {
		purged, _, err := x.oldest(time.Time{}, sequence)
		if err != nil || len(purged) == 0 {
			return err
		}
		if err := x.removeAll(purged); err != nil {
			return err
		}
	}
}

// frontMessage is the message of the index's oldest record or, if it has none, the last one that it applied.
func (x *index) frontMessage() (uint64, error) {
	records, err := x.records()
	if err != nil {
		return 0, err
	}
	sequence := x.progress.Applied
	if records.First() {
		sequence = binary.BigEndian.Uint64(records.Key()[1:])
	}
	return sequence, records.Close()
}

// applyEarlier indexes what is missing of a message that is no later than any in the index.
// A key that is taken belongs to a later operation, as when format 1 let an id be used again, and keeps its value.
func (x *index) applyEarlier(sequence uint64, message []byte) error {
	records, err := decodeArchived(sequence, message)
	if err != nil {
		return err
	}
	batch := x.db.NewBatch()
	next := x.progress
	for place, record := range withPlaces(sequence, records) {
		// Each operation has one key in the listing, which a repeat of it in another message shares.
		_, err := x.get(record.listingKey())
		if errors.Is(err, storage.ErrNotFound) {
			next.Retained++
			err = x.setMissing(batch, place, record)
		}
		if err != nil {
			return errors.Join(err, batch.Close())
		}
	}
	return x.commit(batch, next)
}

func (x *index) setMissing(batch *pebble.Batch, place []byte, record encoded) error {
	err := batch.Set(recordKey(place), record.data, nil)
	for _, key := range record.keys() {
		_, lookup := x.get(key)
		if errors.Is(lookup, storage.ErrNotFound) {
			lookup = batch.Set(key, record.valueOf(key, place), nil)
		}
		err = errors.Join(err, lookup)
	}
	return err
}
