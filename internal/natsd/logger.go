package natsd

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
)

const (
	// repeatPause is the least time between equal lines: a server complains of an absent peer every second.
	repeatPause = time.Minute
	maxNoted    = 256
)

// logger passes on warnings and errors. Traces, which contain message bodies, are never on.
type logger struct {
	log   *slog.Logger
	fatal chan error
	noted *lru.Cache[string, time.Time]
	// writeFailed is set once a stream, a consumer or a Raft group has stopped writing.
	writeFailed atomic.Bool
}

func (l *logger) Noticef(string, ...any) {}
func (l *logger) Debugf(string, ...any)  {}
func (l *logger) Tracef(string, ...any)  {}

func (l *logger) Warnf(format string, args ...any) {
	l.write(slog.LevelWarn, fmt.Sprintf(format, args...))
}

// lastingWriteError is how the server logs each write error that it keeps. Its health check misses
// those of a stream's files, and in a cluster without a leader all others too.
var lastingWriteError = regexp.MustCompile(`[Cc]ritical write error`)

func (l *logger) Errorf(format string, args ...any) {
	// The arguments can contain a client's words, so only the format counts.
	if lastingWriteError.MatchString(format) {
		l.writeFailed.Store(true)
	}
	l.write(slog.LevelError, fmt.Sprintf(format, args...))
}

// write removes these from a line. An anonymous client could otherwise fill the log with lines that differ only in its address,
// and a client that mixes up its settings sends its token as its name.
var (
	clientAddress = regexp.MustCompile(`^\S+ - cid:\d+ - `)
	loginName     = regexp.MustCompile(`(?s)(authentication error).*`)
)

func (l *logger) write(level slog.Level, line string) {
	line = loginName.ReplaceAllString(clientAddress.ReplaceAllString(line, "a client: "), "$1")
	if at, _ := l.noted.Get(line); time.Since(at) >= repeatPause {
		l.noted.Add(line, time.Now())
		l.log.Log(context.Background(), level, "NATS: "+line)
	}
}

func (l *logger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}
