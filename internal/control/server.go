package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	maxRequestSize = 32 << 10
	// silenceTimeout keeps a client that neither writes nor reads from holding up the next.
	silenceTimeout = 5 * time.Second
)

// acceptPauses outlast a lack of file descriptors.
var acceptPauses = retry.Schedule{First: 10 * time.Millisecond, Longest: time.Second}

// Call is a request that waits for its reply.
type Call struct {
	Request
	// Reply takes one reply without blocking. Whoever receives a call must send it.
	Reply chan<- Reply
}

// Serve passes on the requests that come through the folder, one at a time, until stop is called. Others wait in the system's queue.
func Serve(ctx context.Context, folder string, calls chan<- Call) (stop func() error, err error) {
	// A dispatcher that keeps its store in memory has neither made nor locked the folder.
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(folder, "control.lock"))
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, errors.New("another dispatcher has the same data_dir"))
	}
	listener, err := listen(ctx, filepath.Join(folder, socketName))
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		accept(ctx, listener, calls)
	}()
	return func() error {
		err := listener.Close()
		cancel()
		<-stopped
		return errors.Join(err, lock.Unlock())
	}, nil
}

func listen(ctx context.Context, path string) (net.Listener, error) {
	_ = os.Remove(path) // a killed process leaves it behind
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func accept(ctx context.Context, listener net.Listener, calls chan<- Call) {
	for failures := 0; ; {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			failures++
			time.Sleep(acceptPauses.After(failures))
		default:
			failures = 0
			answer(ctx, conn, calls)
		}
	}
}

// answer reports no failure of the connection: only the client could act on it, and the client sees it too.
func answer(ctx context.Context, conn net.Conn, calls chan<- Call) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetReadDeadline(time.Now().Add(silenceTimeout))
	var request Request
	if json.NewDecoder(io.LimitReader(conn, maxRequestSize)).Decode(&request) != nil {
		return
	}
	replies := make(chan Reply, 1)
	select {
	case calls <- Call{request, replies}:
	case <-ctx.Done():
		return
	}
	reply := <-replies
	_ = conn.SetWriteDeadline(time.Now().Add(silenceTimeout))
	_ = json.NewEncoder(conn).Encode(reply) //nolint:errchkjson // see above
}
