package jetstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	appendTimeout = 2 * time.Second
	appendPause   = 20 * time.Millisecond
)

type recordKind uint8

const (
	claimRecord recordKind = iota + 1
	commitRecord
	snapshotRecord
)

// part is one message of a shard's log. A record too large for a message spans several
// parts, and counts only if its last part was written.
type part struct {
	Kind recordKind `cbor:"1,keyasint"`
	// Writer is unique to a claim, so a writer can recognise its own message.
	Writer string `cbor:"2,keyasint"`
	// Previous is the sequence of the shard's previous message. It shows a missing one.
	Previous uint64 `cbor:"3,keyasint,omitempty"`
	// Base is where the last whole snapshot before this message starts, or 0.
	Base uint64 `cbor:"4,keyasint,omitempty"`
	// First is the sequence of the record's first part, or 0 in that part itself.
	First uint64 `cbor:"5,keyasint,omitempty"`
	More  bool   `cbor:"6,keyasint,omitempty"`
	Body  []byte `cbor:"7,keyasint,omitempty"`
}

// journal is a position at the end of one shard's log.
type journal struct {
	js      natsjs.JetStream
	stream  natsjs.Stream
	subject string
	writer  string
	last    uint64
	base    uint64
}

func shardSubject(shard int) string { return journalPrefix + "shard." + strconv.Itoa(shard) }

func (j *journal) advance(p part, sequence uint64) {
	j.last, j.base = sequence, p.Base
	if p.Kind == snapshotRecord && !p.More {
		j.base = p.First
		if p.First == 0 {
			j.base = sequence
		}
	}
}

// claim appends a record at the end of the log, wherever that is, which fails every other writer's guard.
func (j *journal) claim(ctx context.Context) error {
	for {
		msg, err := j.stream.GetLastMsgForSubject(ctx, j.subject)
		if err == nil {
			var p part
			if p, err = j.parse(msg); err == nil {
				j.advance(p, msg.Sequence)
			}
		}
		if err != nil && !errors.Is(err, natsjs.ErrMsgNotFound) {
			return err
		}
		if err := j.write(ctx, claimRecord, nil); !errors.Is(err, storage.ErrFenced) {
			return err
		}
	}
}

func (j *journal) write(ctx context.Context, kind recordKind, body []byte) error {
	var first uint64
	for {
		size := min(len(body), maxMessageBytes)
		p := part{Kind: kind, Writer: j.writer, Previous: j.last, Base: j.base, First: first, More: size < len(body), Body: body[:size]}
		sequence, err := j.append(ctx, encode(p))
		if err != nil {
			return err
		}
		j.advance(p, sequence)
		if !p.More {
			return nil
		}
		if first == 0 {
			first = sequence
		}
		body = body[size:]
	}
}

// append repeats a guarded publish until its outcome is known. An append that timed out can
// still land, so only the message that follows ours in the log tells who won.
func (j *journal) append(ctx context.Context, data []byte) (uint64, error) {
	for {
		attempt, cancel := context.WithTimeout(ctx, appendTimeout)
		ack, err := j.js.Publish(attempt, j.subject, data, natsjs.WithExpectLastSequencePerSubject(j.last))
		cancel()
		if err == nil {
			return ack.Sequence, nil
		}
		if isWrongSequence(err) {
			if next, err := j.next(ctx, j.last+1); err == nil {
				if bytes.Equal(next.Data, data) {
					return next.Sequence, nil
				}
				return 0, storage.ErrFenced
			}
		}
		select {
		case <-ctx.Done():
			return 0, fmt.Errorf("appending to %s: %w", j.subject, err)
		case <-time.After(appendPause):
		}
	}
}

func (j *journal) next(ctx context.Context, from uint64) (*natsjs.RawStreamMsg, error) {
	return j.stream.GetMsg(ctx, from, natsjs.WithGetMsgSubject(j.subject))
}

func (j *journal) parse(msg *natsjs.RawStreamMsg) (part, error) {
	return decode[part](msg.Data, fmt.Sprintf("message %d of %s", msg.Sequence, j.subject))
}

// replay passes each whole record, from the last snapshot to this position, to apply.
// It reads message by message: creating a consumer can hang while a server is cut off.
func (j *journal) replay(ctx context.Context, apply func(kind recordKind, body []byte) error) error {
	var previous uint64
	var body []byte
	for from := max(j.base, 1); from <= j.last; from = previous + 1 {
		msg, err := j.next(ctx, from)
		if err != nil {
			return fmt.Errorf("reading %s from %d: %w", j.subject, from, err)
		}
		p, err := j.parse(msg)
		if err != nil {
			return err
		}
		whole := p.Previous == previous
		if from == j.base {
			whole = msg.Sequence == j.base
		}
		if !whole {
			return j.explainGap(ctx, msg.Sequence)
		}
		previous = msg.Sequence
		if p.First == 0 {
			body = nil
		}
		body = append(body, p.Body...)
		if p.Kind != claimRecord && !p.More {
			if err := apply(p.Kind, body); err != nil {
				return err
			}
		}
	}
	return nil
}

// explainGap tells damage from a later owner that trimmed the log while we read it.
func (j *journal) explainGap(ctx context.Context, before uint64) error {
	last, err := j.stream.GetLastMsgForSubject(ctx, j.subject)
	if err != nil {
		return err
	}
	if last.Sequence != j.last {
		return storage.ErrFenced
	}
	return fmt.Errorf("%w: %s lacks a message before %d: restore the data from a backup", storage.ErrDamaged, j.subject, before)
}

// trim removes what the last snapshot has replaced. The log's last message always stays:
// an empty subject would accept a guard of 0 again.
func (j *journal) trim(ctx context.Context) error {
	return j.stream.Purge(ctx, natsjs.WithPurgeSubject(j.subject), natsjs.WithPurgeSequence(j.base))
}
