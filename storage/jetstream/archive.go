package jetstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
	"github.com/dispatcher/dispatcher/storage/internal/turns"
)

// followInterval keeps an idle member's index close enough for a quick takeover.
const followInterval = 500 * time.Millisecond

// archived is a finished operation. An archive message is a sequence of them.
type archived struct {
	Key   storage.Key    `cbor:"1,keyasint"`
	Entry *storage.Entry `cbor:"2,keyasint"`
}

// archive keeps finished operations. It needs no fence: a final operation never changes,
// so whoever writes one writes the truth, and the index ignores repeats.
type archive struct {
	index   *index
	stream  stream
	journal stream
	// shorts is nil until that stream exists.
	shorts   atomic.Pointer[stream]
	log      *slog.Logger
	manifest func(context.Context, func(*storage.Manifest) error) (storage.Manifest, error)

	// writing orders writes to the index.
	writing *turns.Turns
	// removed counts the operations that have left the index since it was last compacted. Only expiry uses it.
	removed int
	// rebuilds is odd while the index lacks what it once had.
	rebuilds atomic.Uint64

	stopExpiry    func()
	stopFollowing context.CancelFunc
	following     sync.WaitGroup
}

func (s *store) openArchive(ctx context.Context, index *index, m storage.Manifest) (*archive, error) {
	stream, err := openRequired(ctx, s.js, archiveStream)
	if err != nil {
		return nil, err
	}
	a := &archive{index: index, stream: stream, journal: s.journal, log: s.options.Logger, manifest: s.Manifest, writing: turns.New(1)}
	last := stream.handle.CachedInfo().State.LastSeq
	lastShorts, err := a.openShorts(ctx, m.ShortsThrough > 0)
	if err != nil {
		return nil, err
	}
	if index.progress.Applied > last || index.progress.Shorts > lastShorts || !index.progress.Epoch.Equal(m.Epoch) || index.progress.format() > m.Format {
		err = a.rebuild(ctx, m)
	}
	if err == nil {
		err = a.catchUp(ctx, m, last)
	}
	if err != nil {
		return nil, err
	}
	ctx, a.stopFollowing = context.WithCancel(context.WithoutCancel(ctx))
	a.following.Go(func() { a.keepFollowing(ctx) })
	return a, nil
}

// packFinished returns what the changes finish, in messages.
func packFinished(ctx context.Context, changes []storage.Change) (messages [][]encoded) {
	size := 0
	for _, change := range changes {
		for _, entry := range change.Finished() {
			record := archived{change.Key, entry}
			data := codec.Encode(record)
			storage.Progress(ctx)
			if size += len(data); len(messages) == 0 || size > maxMessageBytes {
				messages, size = append(messages, nil), len(data)
			}
			messages[len(messages)-1] = append(messages[len(messages)-1], encoded{record, data})
		}
	}
	return messages
}

// add archives what the changes finish, and returns the last sequence it wrote, or 0.
func (a *archive) add(ctx context.Context, changes []storage.Change) (last uint64, err error) {
	for _, records := range packFinished(ctx, changes) {
		pieces := make([][]byte, len(records))
		for i, record := range records {
			pieces[i] = record.data
		}
		data := slices.Concat(pieces...)
		known := a.index.applied.Load()
		last, err = persistLarge(ctx, len(data), func(ctx context.Context) (uint64, error) { return a.stream.publish(ctx, archiveSubject, data) })
		if err != nil {
			return 0, fmt.Errorf("archiving: %w", err)
		}
		err = a.writing.Take(ctx, func() error {
			if last <= known {
				return errors.Join(a.reportLoss(ctx, 0), fmt.Errorf("stream %s has gone back to message %d", archiveStream, last))
			}
			if err := a.follow(ctx, last-1); err != nil {
				return err
			}
			if a.index.progress.Applied >= last {
				return nil
			}
			return a.index.applyDecoded(last, records)
		})
		if err != nil {
			return 0, err
		}
		a.writing.Step(ctx)
	}
	return last, nil
}

// catchUp brings the index up to the given message. In another epoch, the same sequences hold other messages.
func (a *archive) catchUp(ctx context.Context, m storage.Manifest, through uint64) error {
	return a.writing.Take(ctx, func() error {
		if a.rebuilds.Load()%2 == 1 || m.Epoch.After(a.index.progress.Epoch) {
			if err := a.rebuild(ctx, m); err != nil {
				return err
			}
		}
		if m.Format > a.index.progress.format() {
			if err := a.adoptIndex(ctx, m); err != nil {
				return err
			}
		}
		if m.ShortsThrough > a.index.progress.Shorts {
			if err := a.followShorts(ctx); err != nil {
				return err
			}
		}
		return a.follow(ctx, through)
	})
}

// rebuild goes on from where an earlier one for the same epoch was interrupted.
func (a *archive) rebuild(ctx context.Context, m storage.Manifest) error {
	if a.rebuilds.Or(1)%2 == 0 || !a.index.progress.isOf(m) {
		if err := a.index.reset(m); err != nil {
			return err
		}
	}
	if err := a.followShorts(ctx); err != nil {
		return err
	}
	state, err := a.stream.state(ctx)
	if err == nil {
		err = a.follow(ctx, state.LastSeq)
	}
	if err == nil {
		a.rebuilds.Add(1)
	}
	return err
}

func (a *archive) follow(ctx context.Context, through uint64) error {
	for misses := 0; a.index.progress.Applied < through; {
		wanted := a.index.progress.Applied + 1
		msg, err := a.stream.next(ctx, archiveSubject, wanted)
		switch {
		case errors.Is(err, natsjs.ErrMsgNotFound), err == nil && msg.Sequence != wanted:
			// A leader that has just been cut off answers from what it had.
			if err = a.skipFront(ctx, wanted); errors.Is(err, storage.ErrDamaged) && misses < maxStaleReads {
				misses++
				err = nil
				time.Sleep(firstTry)
			}
		case err == nil:
			err = a.index.apply(wanted, msg.Data)
			a.writing.Step(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// skipFront accepts a missing message only at the front of the stream, where expiry removes them.
func (a *archive) skipFront(ctx context.Context, missing uint64) error {
	state, err := a.stream.state(ctx)
	if err != nil {
		return err
	}
	if missing >= state.FirstSeq {
		return fmt.Errorf("%w: stream %s lacks message %d: restore the data from a backup", storage.ErrDamaged, archiveStream, missing)
	}
	if err := a.reportLoss(ctx, state.FirstSeq); err != nil {
		return err
	}
	// Whoever removed them had stored their short records.
	if err := a.followShorts(ctx); err != nil {
		return err
	}
	return a.index.apply(state.FirstSeq-1, nil)
}

// reportLoss begins a new epoch, which pauses the senders, because the archive has lost its end
// or, unless expiry explains that, all that came before the message first.
func (a *archive) reportLoss(ctx context.Context, first uint64) error {
	lost := false
	_, err := a.manifest(ctx, func(m *storage.Manifest) error {
		if lost = first > m.ExpiredBelow || (first == 0 && m.Epoch.Equal(a.index.progress.Epoch)); lost {
			m.MarkRolledBack(time.Time{})
			m.ExpiredBelow = max(m.ExpiredBelow, first)
		}
		return nil
	})
	if err == nil && lost {
		a.logLoss(archiveStream)
	}
	return err
}

func (a *archive) logLoss(stream string) {
	a.log.Error("acknowledged records are missing, and a retry could pay again. Every configured sender is paused until it is resumed", "stream", stream)
}

// keepFollowing leaves its failures to the next claim or commit, which has them too and reports them.
func (a *archive) keepFollowing(ctx context.Context) {
	ticker := time.NewTicker(followInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		round, cancel := context.WithTimeout(ctx, longestTry)
		if fresh, err := openStream(round, a.stream.js, archiveStream); err == nil {
			info := fresh.handle.CachedInfo()
			_ = a.writing.Take(round, func() error { return a.follow(round, info.State.LastSeq) })
			joinLeaders(round, a.stream.js, info)
		}
		if a.shorts.Load() != nil {
			if fresh, err := openStream(round, a.stream.js, shortsStream); err == nil {
				joinLeaders(round, a.stream.js, fresh.handle.CachedInfo())
			}
		}
		cancel()
	}
}

func (a *archive) Close() error {
	a.stopExpiry()
	a.stopFollowing()
	a.following.Wait()
	return a.index.close()
}
