package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// A request is lost without a word when a stream changes its leader, so the first try is given up early.
	firstTry   = 100 * time.Millisecond
	longestTry = time.Second
	// slowTries is how many tries are short before a slow server gets all the time that it needs.
	slowTries   = 16
	retryPause  = 10 * time.Millisecond
	creationLag = 3 * time.Second
)

var tryTimes = retry.Schedule{First: firstTry, Longest: longestTry}

// errUnsettled asks persist for another try.
var errUnsettled = errors.New("the server has not settled the request")

// persist repeats a request, which must be safe to repeat, until the stream answers it or ctx ends.
func persist[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return persistLarge(ctx, 0, request)
}

// persistLarge gives each try the time for that many bytes too. Repeats of a message that is still on its way would crowd it out.
func persistLarge[T any](ctx context.Context, bytes int, request func(context.Context) (T, error)) (T, error) {
	for timeouts, pause := 0, retryPause; ; pause = min(pause+retryPause, firstTry) {
		patience := tryTimes.After(timeouts + 1)
		if timeouts >= slowTries {
			patience *= 10
		}
		// A repeat waits behind the earlier tries, and then reads back the one that landed.
		transfers := 1 + 4*min(timeouts, 4)
		try, cancel := context.WithTimeout(ctx, patience+storage.TransferTime(transfers*bytes))
		answer, err := request(try)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			timeouts++
		} else if !isPassing(err) {
			return answer, err
		}
		select {
		case <-ctx.Done():
			return answer, err
		case <-time.After(pause):
		}
	}
}

func isPassing(err error) bool {
	const (
		noLeader      natsjs.ErrorCode = 10008
		streamOffline natsjs.ErrorCode = 10118
		writeInFlight natsjs.ErrorCode = 10164
	)
	if api, ok := errors.AsType[*natsjs.APIError](err); ok {
		return api.ErrorCode == noLeader || api.ErrorCode == streamOffline || api.ErrorCode == writeInFlight
	}
	return errors.Is(err, errUnsettled) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, natsjs.ErrNoStreamResponse) ||
		errors.Is(err, nats.ErrReconnectBufExceeded)
}

func isWrongSequence(err error) bool {
	api, ok := errors.AsType[*natsjs.APIError](err)
	return ok && api.ErrorCode == natsjs.JSErrCodeStreamWrongLastSequence
}

// stream is a handle whose requests persist.
type stream struct {
	js     natsjs.JetStream
	handle natsjs.Stream
}

func openStream(ctx context.Context, js natsjs.JetStream, name string) (stream, error) {
	handle, err := persist(ctx, func(ctx context.Context) (natsjs.Stream, error) { return js.Stream(ctx, name) })
	return stream{js, handle}, err
}

// openCreated is for a stream that should exist. A server that has not yet heard of a new one says that it does not.
func openCreated(ctx context.Context, js natsjs.JetStream, name string) (stream, error) {
	for until := time.Now().Add(creationLag); ; time.Sleep(firstTry) {
		if s, err := openStream(ctx, js, name); !errors.Is(err, natsjs.ErrStreamNotFound) || time.Now().After(until) {
			return s, err
		}
	}
}

// openRequired is for a stream without which the store is not whole.
func openRequired(ctx context.Context, js natsjs.JetStream, name string) (stream, error) {
	s, err := openCreated(ctx, js, name)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return s, fmt.Errorf("%w: stream %s is missing: restore the data from a backup", storage.ErrDamaged, name)
	}
	if err != nil {
		return s, fmt.Errorf("opening stream %s: %w", name, err)
	}
	return s, nil
}

// state asks anew, through a handle of its own: Stream.Info is not safe beside a handle's other calls.
func (s stream) state(ctx context.Context) (natsjs.StreamState, error) {
	fresh, err := openCreated(ctx, s.js, s.handle.CachedInfo().Config.Name)
	if err != nil {
		return natsjs.StreamState{}, err
	}
	return fresh.handle.CachedInfo().State, nil
}

// next returns the subject's first message at or after that sequence.
func (s stream) next(ctx context.Context, subject string, from uint64) (*natsjs.RawStreamMsg, error) {
	return persistLarge(ctx, maxMessageBytes, func(ctx context.Context) (*natsjs.RawStreamMsg, error) {
		return s.handle.GetMsg(ctx, from, natsjs.WithGetMsgSubject(subject))
	})
}

func (s stream) last(ctx context.Context, subject string) (*natsjs.RawStreamMsg, error) {
	return persist(ctx, func(ctx context.Context) (*natsjs.RawStreamMsg, error) {
		return s.handle.GetLastMsgForSubject(ctx, subject)
	})
}

// publish makes one try. The library's own retries would wait 250 ms for a new leader.
func (s stream) publish(ctx context.Context, subject string, data []byte, options ...natsjs.PublishOpt) (uint64, error) {
	ack, err := s.js.Publish(ctx, subject, data, append(options, natsjs.WithRetryAttempts(0))...)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
