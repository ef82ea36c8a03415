package jetstream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/expiry"
)

// shortsPerMessage bounds what the search for an expired retry must read.
const shortsPerMessage = 1000

// appendShort writes the id's digest, twice the outcome's length plus one for a retry, the retry's digest, and the outcome.
func appendShort(message []byte, short storage.Short) []byte {
	message, size := append(message, short.ID[:]...), 2*uint64(len(short.Outcome))
	if short.RetryOf == (storage.RetryDigest{}) {
		return append(binary.AppendUvarint(message, size), short.Outcome...)
	}
	return append(append(binary.AppendUvarint(message, size+1), short.RetryOf[:]...), short.Outcome...)
}

func decodeShorts(message []byte) (shorts []storage.Short, err error) {
	for len(message) > 0 {
		var short storage.Short
		message = message[copy(short.ID[:], message):]
		size, read := binary.Uvarint(message)
		if message = message[max(read, 0):]; size%2 == 1 {
			message = message[copy(short.RetryOf[:], message):]
		}
		if read <= 0 || size/2 > uint64(len(message)) {
			return nil, fmt.Errorf("%w: a message of %s cannot be read", storage.ErrDamaged, shortsStream)
		}
		short.Outcome = message[:size/2]
		message = message[size/2:]
		shorts = append(shorts, short)
	}
	return shorts, nil
}

// shortsMessage accepts no gap, since nothing ever leaves that stream.
func shortsMessage(ctx context.Context, shorts stream, sequence uint64) ([]byte, error) {
	for misses := 0; misses < maxStaleReads; misses++ {
		msg, err := shorts.next(ctx, shortsSubject, sequence)
		if err == nil && msg.Sequence == sequence {
			return msg.Data, nil
		}
		if err != nil && !errors.Is(err, natsjs.ErrMsgNotFound) {
			return nil, fmt.Errorf("reading stream %s: %w", shortsStream, err)
		}
		time.Sleep(firstTry) // a leader that has just been cut off answers from what it had
	}
	return nil, fmt.Errorf("%w: stream %s lacks message %d: restore the data from a backup", storage.ErrDamaged, shortsStream, sequence)
}

func readShorts(ctx context.Context, shorts stream, sequence uint64) ([]storage.Short, error) {
	message, err := shortsMessage(ctx, shorts, sequence)
	if err != nil {
		return nil, err
	}
	return decodeShorts(message)
}

func (a *archive) readShort(ctx context.Context, sequence uint64, isWanted func(storage.Short) bool) (storage.Short, error) {
	shorts, err := readShorts(ctx, *a.shorts.Load(), sequence)
	if err != nil {
		return storage.Short{}, err
	}
	for _, short := range slices.Backward(shorts) {
		if isWanted(short) {
			return short, nil
		}
	}
	return storage.Short{}, fmt.Errorf("%w: message %d of %s is not the one that was indexed", storage.ErrDamaged, sequence, shortsStream)
}

// openShorts returns the end of the stream, which need not exist while nothing rests on it.
func (a *archive) openShorts(ctx context.Context, required bool) (last uint64, err error) {
	open := openStream
	if required {
		open = openRequired
	}
	shorts, err := open(ctx, a.stream.js, shortsStream)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	a.shorts.Store(&shorts)
	return shorts.handle.CachedInfo().State.LastSeq, nil
}

// createShorts is for a store that was migrated. A new stream needs the servers of all its replicas, and a migration must not wait for a member that is down.
func (a *archive) createShorts(ctx context.Context, m storage.Manifest) error {
	if m.ShortsThrough > 0 {
		return nil
	}
	_, err := openStream(ctx, a.stream.js, shortsStream)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		_, err = createStream(ctx, a.stream.js, shortsStream, shortsSubject, a.stream.handle.CachedInfo().Config.Replicas)
	}
	return err
}

// followShorts brings the index to the end of the stream of short records. It needs the turn to write.
func (a *archive) followShorts(ctx context.Context) error {
	if a.index.progress.format() == 1 {
		return nil
	}
	last, err := a.lastShorts(ctx)
	for err == nil && a.index.progress.Shorts < last {
		var message []byte
		sequence := a.index.progress.Shorts + 1
		if message, err = shortsMessage(ctx, *a.shorts.Load(), sequence); err == nil {
			err = a.index.applyShorts(sequence, message)
			a.writing.Step(ctx)
		}
	}
	return err
}

// lastShorts returns the end of the stream. If that has gone back, it begins a new epoch, which pauses the senders.
func (a *archive) lastShorts(ctx context.Context) (last uint64, err error) {
	known, err := a.manifest(ctx, nil)
	if err != nil {
		return 0, err
	}
	for range maxStaleReads {
		needed := max(known.ShortsThrough, a.index.progress.Shorts)
		if last, err = a.openShorts(ctx, needed > 0); err != nil || last >= needed {
			return last, err
		}
		time.Sleep(firstTry)
	}
	lost := false
	_, err = a.manifest(ctx, func(m *storage.Manifest) error {
		if lost = m.Epoch.Equal(a.index.progress.Epoch); lost {
			m.MarkRolledBack(time.Time{})
			m.ShortsThrough = last
		}
		return nil
	})
	if err == nil && lost {
		a.logLoss(shortsStream)
	}
	if err == nil && last < a.index.progress.Shorts {
		err = fmt.Errorf("stream %s has gone back to message %d", shortsStream, last)
	}
	return last, err
}

func (a *archive) AddShorts(ctx context.Context, shorts []storage.Short) error {
	m, err := a.manifest(ctx, nil)
	if err == nil {
		err = a.createShorts(ctx, m)
	}
	if err != nil {
		return err
	}
	return a.writing.Take(ctx, func() error { return a.addShorts(ctx, shorts, nil) })
}

// addShorts returns once they are stored and indexed, and the manifest says that those operations have expired. It needs the turn to write.
func (a *archive) addShorts(ctx context.Context, shorts []storage.Short, expired []*storage.Entry) error {
	for some := range slices.Chunk(shorts, shortsPerMessage) {
		if err := a.publishShorts(ctx, some); err != nil {
			return err
		}
	}
	_, err := a.manifest(ctx, func(m *storage.Manifest) error {
		if !a.index.progress.isOf(*m) {
			return errRebuilding
		}
		m.ShortsThrough = max(m.ShortsThrough, a.index.progress.Shorts)
		return expiry.Note(m, expired)
	})
	return err
}

// publishShorts writes only at the end that it has indexed, so each is stored once, however many members shrink it.
func (a *archive) publishShorts(ctx context.Context, shorts []storage.Short) error {
	for {
		if err := a.followShorts(ctx); err != nil {
			return err
		}
		var message []byte
		for _, short := range shorts {
			if _, err := a.index.get(shortKey(short.ID)); errors.Is(err, storage.ErrNotFound) {
				message = appendShort(message, short)
			} else if err != nil {
				return err
			}
		}
		if message == nil {
			return nil
		}
		sequence, err := persistLarge(ctx, len(message), func(ctx context.Context) (uint64, error) {
			return a.stream.publish(ctx, shortsSubject, message, natsjs.WithExpectLastSequence(a.index.progress.Shorts))
		})
		if err == nil {
			return a.index.applyShorts(sequence, message)
		}
		if !isWrongSequence(err) {
			return fmt.Errorf("storing short records: %w", err)
		}
	}
}

func (a *archive) Shorts(ctx context.Context, visit func([]storage.Short) error) error {
	var last uint64
	err := a.writing.Take(ctx, func() error {
		err := a.followShorts(ctx)
		last = a.index.progress.Shorts
		return err
	})
	for sequence := uint64(1); err == nil && sequence <= last; sequence++ {
		var shorts []storage.Short
		if shorts, err = readShorts(ctx, *a.shorts.Load(), sequence); err == nil {
			err = visit(shorts)
		}
	}
	return err
}
