package jetstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
)

// archived is a finished operation. An archive message is a sequence of them.
type archived struct {
	Key   storage.Key    `cbor:"1,keyasint"`
	Entry *storage.Entry `cbor:"2,keyasint"`
}

// archive keeps finished operations. It needs no fence: a final operation never changes,
// so whoever writes one writes the truth, and the index ignores repeats.
type archive struct {
	*index
	js     natsjs.JetStream
	stream natsjs.Stream
	log    *slog.Logger

	mu sync.Mutex // orders writes to the index

	stopExpiry context.CancelFunc
	expiry     sync.WaitGroup
}

func openArchive(ctx context.Context, js natsjs.JetStream, index *index, storeID string, options Options) (*archive, error) {
	stream, err := js.Stream(ctx, archiveStream)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil, fmt.Errorf("%w: stream %s is missing: restore the data from a backup", storage.ErrDamaged, archiveStream)
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", archiveStream, err)
	}
	last := stream.CachedInfo().State.LastSeq
	if index.progress.Store != storeID {
		if err := index.reset(storeID); err != nil {
			return nil, err
		}
	}
	if index.progress.Applied > last {
		return nil, fmt.Errorf("%w: stream %s ends at message %d, but the index in %s has seen %d: restore both from one backup",
			storage.ErrDamaged, archiveStream, last, options.Dir, index.progress.Applied)
	}
	a := &archive{index: index, js: js, stream: stream, log: options.Logger}
	if err := a.catchUp(ctx, last); err != nil {
		return nil, err
	}
	expiryCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	a.stopExpiry = stop
	a.expiry.Go(func() { a.expireEvery(expiryCtx, options.Retention) })
	return a, nil
}

// add archives what the changes finish, and returns the last sequence it wrote, or 0.
func (a *archive) add(ctx context.Context, changes []storage.Change) (uint64, error) {
	var messages [][]byte
	for _, change := range changes {
		for _, entry := range change.Finish {
			data := encode(archived{change.Key, entry})
			if last := len(messages) - 1; last >= 0 && len(messages[last])+len(data) <= maxMessageBytes {
				messages[last] = append(messages[last], data...)
			} else {
				messages = append(messages, data)
			}
		}
	}
	if len(messages) == 0 {
		return 0, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, data := range messages {
		ack, err := a.js.Publish(ctx, archiveSubject, data)
		if err != nil {
			return 0, fmt.Errorf("archiving: %w", err)
		}
		if err := a.follow(ctx, ack.Sequence-1); err != nil {
			return 0, err
		}
		if err := a.apply(ack.Sequence, data); err != nil {
			return 0, err
		}
	}
	return a.progress.Applied, nil
}

// catchUp brings the index up to the given message.
func (a *archive) catchUp(ctx context.Context, through uint64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.follow(ctx, through)
}

func (a *archive) follow(ctx context.Context, through uint64) error {
	for a.progress.Applied < through {
		sequence := a.progress.Applied + 1
		msg, err := a.stream.GetMsg(ctx, sequence)
		switch {
		case errors.Is(err, natsjs.ErrMsgNotFound):
			err = a.skipExpired(ctx, sequence)
		case err == nil:
			err = a.apply(sequence, msg.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// skipExpired accepts a missing message only at the front of the stream, where expiry removes them.
func (a *archive) skipExpired(ctx context.Context, missing uint64) error {
	// A handle of its own, because Stream.Info is not safe beside the handle's other calls.
	stream, err := a.js.Stream(ctx, archiveStream)
	if err != nil {
		return err
	}
	first := stream.CachedInfo().State.FirstSeq
	if missing >= first {
		return fmt.Errorf("%w: stream %s lacks message %d: restore the data from a backup", storage.ErrDamaged, archiveStream, missing)
	}
	return a.apply(first-1, nil)
}

func (a *archive) expireEvery(ctx context.Context, retention time.Duration) {
	ticker := time.NewTicker(min(max(retention/10, 10*time.Millisecond), time.Minute))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := a.expire(ctx, time.Now().Add(-retention)); err != nil && ctx.Err() == nil {
			a.log.Warn("old operations were not expired", "error", err)
		}
	}
}

// expire works in short steps, so that commits go on beside it.
func (a *archive) expire(ctx context.Context, finalBefore time.Time) error {
	for ctx.Err() == nil {
		a.mu.Lock()
		removed, keepFrom, err := a.removeOldest(finalBefore)
		a.mu.Unlock()
		if err != nil || removed == 0 {
			return err
		}
		if err := a.stream.Purge(ctx, natsjs.WithPurgeSequence(keepFrom)); err != nil {
			return err
		}
	}
	return nil
}

func (a *archive) Close() error {
	a.stopExpiry()
	a.expiry.Wait()
	return a.close()
}
