package natsd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const identityStream = "DISPATCHER_CLUSTER"

// AwaitQuorum repeats a request of JetStream's API for as long as too few servers are up to answer it.
func AwaitQuorum(ctx context.Context, log *slog.Logger, request func(context.Context) error) error {
	const try, reportEvery = time.Second, 10 * time.Second
	// A server loads a JWT's account on first use, and for a moment says that it has no JetStream. If that lasts, it is true.
	const accountLoad = 3 * time.Second
	var firstDenied time.Time
	for reported := time.Now(); ; {
		once, cancel := context.WithTimeout(ctx, try)
		err := request(once)
		cancel()
		denied := errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
		if denied && firstDenied.IsZero() {
			firstDenied = time.Now()
		}
		if loading := denied && time.Since(firstDenied) < accountLoad; !loading && !isPassing(err) {
			return err
		}
		if time.Since(reported) >= reportEvery {
			reported = time.Now()
			log.Warn("waiting for JetStream: a new cluster needs all of its servers up, and after that most of them", "error", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for JetStream: %w", err)
		case <-time.After(try / 20):
		}
	}
}

// isPassing reports whether a failure ends by itself once enough servers are up. "Stream not found" counts,
// since one of two members that create a stream at once can get that answer.
func isPassing(err error) bool {
	const noPeers, noLeader, noResources, offline jetstream.ErrorCode = 10005, 10008, 10023, 10118
	if api, refused := errors.AsType[*jetstream.APIError](err); refused {
		return slices.Contains([]jetstream.ErrorCode{noPeers, noLeader, noResources, offline, jetstream.JSErrCodeStreamNotFound}, api.ErrorCode)
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) ||
		errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, nats.ErrReconnectBufExceeded)
}

// ClusterID returns what tells these servers' dispatchers from all others. It is kept as the
// description of an empty stream. Unless replicas is 0, the first to ask creates it.
func ClusterID(ctx context.Context, conn *nats.Conn, replicas int, log *slog.Logger) (id string, err error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return "", err
	}
	err = AwaitQuorum(ctx, log, func(ctx context.Context) error {
		stream, err := js.Stream(ctx, identityStream)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			if replicas == 0 {
				return nil
			}
			stream, err = js.CreateStream(ctx, jetstream.StreamConfig{
				Name: identityStream, Description: rand.Text(), Subjects: []string{"dispatcher.cluster"}, MaxMsgs: 1, Replicas: replicas,
			})
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return context.DeadlineExceeded // another member was first, so look again
		}
		if err == nil {
			id = stream.CachedInfo().Config.Description
		}
		return err
	})
	if err != nil {
		return "", fmt.Errorf("reading the cluster's id: %w", err)
	}
	return id, nil
}
