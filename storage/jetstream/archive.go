package jetstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
	"github.com/dispatcher/dispatcher/storage/internal/expiry"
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
	index    *index
	stream   stream
	manifest func(context.Context, func(*storage.Manifest) error) (storage.Manifest, error)

	// writing orders writes to the index. It is a channel so that a wait for it can be given up.
	writing chan struct{}
	// rebuilds is odd while the index lacks what it once had.
	rebuilds atomic.Uint64

	stopExpiry    func()
	stopFollowing context.CancelFunc
	following     sync.WaitGroup
}

func (s *store) openArchive(ctx context.Context, index *index, epoch time.Time) (*archive, error) {
	stream, err := openStream(ctx, s.js, archiveStream)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil, fmt.Errorf("%w: stream %s is missing: restore the data from a backup", storage.ErrDamaged, archiveStream)
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", archiveStream, err)
	}
	a := &archive{index: index, stream: stream, manifest: s.Manifest, writing: make(chan struct{}, 1)}
	last := stream.handle.CachedInfo().State.LastSeq
	if index.progress.Applied > last || !index.progress.Epoch.Equal(epoch) {
		err = a.rebuild(ctx, epoch)
	}
	if err == nil {
		err = a.catchUp(ctx, epoch, last)
	}
	if err != nil {
		return nil, err
	}
	a.stopExpiry = expiry.Start(s.options.Retention, s.options.Logger, a.expire)
	ctx, a.stopFollowing = context.WithCancel(context.WithoutCancel(ctx))
	a.following.Go(func() { a.keepFollowing(ctx) })
	return a, nil
}

func (a *archive) exclusively(ctx context.Context, write func() error) error {
	select {
	case a.writing <- struct{}{}:
		defer func() { <-a.writing }()
		return write()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// add archives what the changes finish, and returns the last sequence it wrote, or 0.
func (a *archive) add(ctx context.Context, changes []storage.Change) (last uint64, err error) {
	var messages [][]byte
	for _, change := range changes {
		for _, entry := range change.Finish {
			data := codec.Encode(archived{change.Key, entry})
			if last := len(messages) - 1; last >= 0 && len(messages[last])+len(data) <= maxMessageBytes {
				messages[last] = append(messages[last], data...)
			} else {
				messages = append(messages, data)
			}
		}
	}
	for _, data := range messages {
		known := a.index.applied.Load()
		last, err = persist(ctx, func(ctx context.Context) (uint64, error) { return a.stream.publish(ctx, archiveSubject, data) })
		if err != nil {
			return 0, fmt.Errorf("archiving: %w", err)
		}
		err = a.exclusively(ctx, func() error {
			if last <= known {
				return a.rebuild(ctx, a.index.progress.Epoch) // the stream has gone back
			}
			if err := a.follow(ctx, last-1); err != nil {
				return err
			}
			if a.index.progress.Applied >= last {
				return nil
			}
			return a.index.apply(last, data)
		})
		if err != nil {
			return 0, err
		}
	}
	return last, nil
}

// catchUp brings the index up to the given message. In another epoch, the same sequences hold other messages.
func (a *archive) catchUp(ctx context.Context, epoch time.Time, through uint64) error {
	return a.exclusively(ctx, func() error {
		if a.rebuilds.Load()%2 == 1 || epoch.After(a.index.progress.Epoch) {
			if err := a.rebuild(ctx, epoch); err != nil {
				return err
			}
		}
		return a.follow(ctx, through)
	})
}

// rebuild goes on from where an earlier one for the same epoch was interrupted.
func (a *archive) rebuild(ctx context.Context, epoch time.Time) error {
	if a.rebuilds.Or(1)%2 == 0 || !epoch.Equal(a.index.progress.Epoch) {
		if err := a.index.reset(epoch); err != nil {
			return err
		}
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
	for a.index.progress.Applied < through {
		wanted := a.index.progress.Applied + 1
		msg, err := a.stream.next(ctx, archiveSubject, wanted)
		switch {
		case errors.Is(err, natsjs.ErrMsgNotFound), err == nil && msg.Sequence != wanted:
			err = a.skipExpired(ctx, wanted)
		case err == nil:
			err = a.index.apply(wanted, msg.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// skipExpired accepts a missing message only at the front of the stream, where expiry removes them.
func (a *archive) skipExpired(ctx context.Context, missing uint64) error {
	state, err := a.stream.state(ctx)
	if err != nil {
		return err
	}
	if missing >= state.FirstSeq {
		return fmt.Errorf("%w: stream %s lacks message %d: restore the data from a backup", storage.ErrDamaged, archiveStream, missing)
	}
	return a.index.apply(state.FirstSeq-1, nil)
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
			_ = a.exclusively(round, func() error { return a.follow(round, info.State.LastSeq) })
			joinLeaders(round, a.stream.js, info.Cluster)
		}
		cancel()
	}
}

// expire works in short steps, so that commits go on beside it.
func (a *archive) expire(ctx context.Context, finalBefore time.Time) error {
	for {
		var removed int
		var keepFrom uint64
		var epoch time.Time
		err := a.exclusively(ctx, func() (err error) {
			epoch = a.index.progress.Epoch
			removed, keepFrom, err = a.index.removeOldest(finalBefore)
			return err
		})
		if err != nil || removed == 0 {
			return err
		}
		if err := a.purge(ctx, epoch, keepFrom); err != nil {
			return err
		}
	}
}

// purge leaves the stream alone if the sequence is one of an earlier epoch.
func (a *archive) purge(ctx context.Context, epoch time.Time, keepFrom uint64) error {
	m, err := a.manifest(ctx, nil)
	if err != nil || !m.Epoch.Equal(epoch) {
		return err
	}
	return a.stream.handle.Purge(ctx, natsjs.WithPurgeSequence(keepFrom))
}

func (a *archive) Close() error {
	a.stopExpiry()
	a.stopFollowing()
	a.following.Wait()
	return a.index.close()
}
