package jetstream

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

const maxStaleReads = 10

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

// partPrefix begins every message since format 2. Format 1 cannot read such a message, and it must
// read a log's last one to claim it. So one of them fences its members for good.
var partPrefix = []byte{2}

func (p part) encode() []byte { return slices.Concat(partPrefix, codec.Encode(p)) }

// journal is a position at the end of one shard's log.
type journal struct {
	stream  stream
	subject string
	writer  string
	last    uint64
	base    uint64
}

func newJournal(log stream, shard int) journal {
	return journal{stream: log, subject: shardSubject(shard), writer: rand.Text()}
}

func shardSubject(shard int) string { return journalPrefix + "shard." + strconv.Itoa(shard) }

func (j *journal) advance(p part, sequence uint64) {
	j.last = sequence
	j.base = p.Base
	if p.Kind == snapshotRecord && !p.More {
		j.base = p.First
		if p.First == 0 {
			j.base = sequence
		}
	}
}

// seekEnd moves to the end of the log, wherever that is.
func (j *journal) seekEnd(ctx context.Context) error {
	msg, err := j.stream.last(ctx, j.subject)
	if errors.Is(err, natsjs.ErrMsgNotFound) {
		j.last = 0
		j.base = 0
		return nil
	}
	if err != nil {
		return err
	}
	p, err := j.parse(msg)
	j.advance(p, msg.Sequence)
	return err
}

// claim appends a record at the end of the log, which fails every other writer's guard.
func (j *journal) claim(ctx context.Context) error {
	for {
		if err := j.seekEnd(ctx); err != nil {
			return err
		}
		if _, err := j.write(ctx, claimRecord, slices.Values([][]byte{})); !errors.Is(err, storage.ErrFenced) {
			return err
		}
	}
}

// write appends the record that the pieces add up to, and returns its size. It holds little more than a message at a time.
func (j *journal) write(ctx context.Context, kind recordKind, pieces iter.Seq[[]byte]) (size int, err error) {
	var first uint64
	appendPart := func(body []byte, more bool) error {
		p := part{Kind: kind, Writer: j.writer, Previous: j.last, Base: j.base, First: first, More: more, Body: body}
		sequence, err := j.append(ctx, p.encode())
		if err == nil {
			j.advance(p, sequence)
			first = cmp.Or(first, sequence)
			storage.Progress(ctx)
		}
		return err
	}
	var unwritten bytes.Buffer
	for piece := range pieces {
		size += len(piece)
		unwritten.Write(piece)
		for unwritten.Len() > maxMessageBytes {
			if err := appendPart(unwritten.Next(maxMessageBytes), true); err != nil {
				return 0, err
			}
		}
	}
	return size, appendPart(unwritten.Bytes(), false)
}

// append repeats a guarded publish until its outcome is known. An append that timed out can
// still land, so only the message that follows ours in the log tells who won.
func (j *journal) append(ctx context.Context, data []byte) (uint64, error) {
	unexplained := 0
	sequence, err := persistLarge(ctx, len(data), func(ctx context.Context) (uint64, error) {
		sequence, err := j.stream.publish(ctx, j.subject, data, natsjs.WithExpectLastSequencePerSubject(j.last))
		if !isWrongSequence(err) {
			return sequence, err
		}
		next, err := j.stream.next(ctx, j.subject, j.last+1)
		switch {
		case errors.Is(err, natsjs.ErrMsgNotFound):
			// The read was stale, or the log has gone back.
			if unexplained++; unexplained < maxStaleReads {
				return 0, errUnsettled
			}
		case err != nil:
			return 0, err
		case bytes.Equal(next.Data, data):
			return next.Sequence, nil
		}
		return 0, storage.ErrFenced
	})
	if err != nil {
		return 0, fmt.Errorf("appending to %s: %w", j.subject, err)
	}
	return sequence, nil
}

func (j *journal) parse(msg *natsjs.RawStreamMsg) (part, error) {
	return codec.Decode[part](bytes.TrimPrefix(msg.Data, partPrefix), fmt.Sprintf("message %d of %s", msg.Sequence, j.subject))
}

// replay passes each whole record, from the last snapshot to this position, to apply.
// It reads message by message: creating a consumer can hang while a server is cut off.
func (j *journal) replay(ctx context.Context, apply func(kind recordKind, body []byte) error) error {
	var previous uint64
	var bodies [][]byte
	for from := max(j.base, 1); from <= j.last; from = previous + 1 {
		msg, err := j.stream.next(ctx, j.subject, from)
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
		storage.Progress(ctx)
		if p.First == 0 {
			bodies = nil
		}
		bodies = append(bodies, p.Body)
		if p.Kind != claimRecord && !p.More {
			// One slice that grew with each part would copy a large record five times over.
			body := bytes.Join(bodies, nil)
			bodies = nil
			storage.Expect(ctx, len(body))
			if err := apply(p.Kind, body); err != nil {
				return err
			}
		}
	}
	return nil
}

// explainGap tells damage from a later owner that trimmed the log while we read it.
func (j *journal) explainGap(ctx context.Context, before uint64) error {
	last, err := j.stream.last(ctx, j.subject)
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
	ctx, cancel := context.WithTimeout(ctx, firstTry)
	defer cancel()
	return j.stream.handle.Purge(ctx, natsjs.WithPurgeSubject(j.subject), natsjs.WithPurgeSequence(j.base))
}
