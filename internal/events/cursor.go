package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// cursorStream keeps the last message of each subject: a cursor for each reader, the records of workers, and the progress of the rebuild.
	cursorStream   = "DISPATCHER_EVENT_CURSORS"
	cursorPrefix   = "dispatcher.eventlog.cursors."
	cursorSubjects = cursorPrefix + ">"
)

// ErrOvertaken means that another member has written a record since this one read it.
var ErrOvertaken = errors.New("another member has moved the cursor")

// cursor is how far a reader has come. A reader that has none is at the start of the log.
type cursor struct {
	// Added is where the log ended when the reader was added. No event before it is for that reader.
	Added Position `cbor:"1,keyasint"`
	// Accepted is after the last page that the reader has accepted.
	Accepted Position `cbor:"2,keyasint"`
}

func (l *Log) createCursors(ctx context.Context) (jetstream.Stream, error) {
	config := jetstream.StreamConfig{Name: cursorStream, Subjects: []string{cursorSubjects}, MaxMsgsPerSubject: 1, Replicas: l.config.Replicas}
	if l.config.InMemory {
		config.Storage = jetstream.MemoryStorage
	}
	return l.js.CreateOrUpdateStream(ctx, config)
}

// loadRecord returns the zero record and version 0 if there is none of that name.
func loadRecord[R any](ctx context.Context, l *Log, name string) (record R, version uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	msg, err := l.cursors.GetLastMsgForSubject(ctx, cursorPrefix+name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = l.createCursors(ctx) // the server has come back empty
		return record, 0, err
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return record, 0, nil
	}
	if err != nil {
		return record, 0, fmt.Errorf("reading the stream %s: %w", cursorStream, err)
	}
	return record, msg.Sequence, cbor.Unmarshal(msg.Data, &record)
}

// storeRecord replaces that version of the record and returns the new one, or ErrOvertaken.
func storeRecord[R any](ctx context.Context, l *Log, name string, record R, version uint64) (uint64, error) {
	data, err := cbor.Marshal(record)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	ack, err := l.js.Publish(ctx, cursorPrefix+name, data, jetstream.WithExpectLastSequencePerSubject(version))
	// A replicated stream has a code of its own for a subject with another write under way.
	const writeUnderWay jetstream.ErrorCode = 10164
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == writeUnderWay) {
		return 0, ErrOvertaken
	}
	if err != nil {
		return 0, fmt.Errorf("writing to the stream %s: %w", cursorStream, err)
	}
	return ack.Sequence, nil
}

// AddReader gives the reader of that name a cursor at the end of the log, unless it has one, and so spares
// it the log's past. It must come before the reader's caller is in any audience.
func (l *Log) AddReader(ctx context.Context, name string) error {
	end, err := l.End(ctx)
	if err != nil {
		return err
	}
	if _, err = storeRecord(ctx, l, readerJob(name), cursor{Added: end, Accepted: end}, 0); errors.Is(err, ErrOvertaken) {
		return nil
	}
	return err
}

// Rewind moves a cursor back to where its reader was added. It is for a reader that has lost what it had accepted.
func (l *Log) Rewind(ctx context.Context, name string) error {
	for {
		c, version, err := loadRecord[cursor](ctx, l, readerJob(name))
		if err != nil || c.Accepted == c.Added {
			return err
		}
		c.Accepted = c.Added
		if _, err = storeRecord(ctx, l, readerJob(name), c, version); !errors.Is(err, ErrOvertaken) {
			return err
		}
	}
}
