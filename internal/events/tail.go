package events

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	watchInterval = time.Second
	// maxCachedPages is 16 MiB of full pages.
	maxCachedPages = 32
)

// tail is what this member knows of the end of the log. It caches the newest pages, so that a reader which
// keeps up with this member's senders reads and decodes nothing.
//
// An operator's NATS can come back empty, or without its last writes, and then gives old numbers to new pages.
// Whenever that may have happened a new era begins. Within an era a number means one page, and last only rises.
type tail struct {
	mu sync.Mutex
	tailView
	// reconnects is the connection's count when the era began.
	reconnects uint64
	cache      lru.BasicLRU[uint64, *page]
}

type tailView struct {
	era   int
	logID string
	// The log has dropped the pages before first, and has had those up to last. Both may lag.
	first, last uint64
	// changed is closed when last or era is no longer as shown here.
	changed chan struct{}
}

func newTail() *tail {
	return &tail{tailView: tailView{changed: make(chan struct{})}, cache: lru.NewBasicLRU[uint64, *page](maxCachedPages)}
}

func (t *tail) look() tailView {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tailView
}

func (t *tail) cached(number uint64) (*page, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cache.Get(number)
}

// add notes that the log had a page of that number in that era. p is nil if its content is not known.
func (t *tail) add(era int, number uint64, p *page) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if era != t.era {
		return
	}
	if p != nil {
		t.cache.Add(number, p)
	}
	if number > t.last {
		t.last = number
		t.wake()
	}
}

// update takes the server's answer to a question that was asked when the tail was as before shows it.
func (t *tail) update(before tailView, info *jetstream.StreamInfo, reconnects uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.first = info.State.FirstSeq
	switch last := info.State.LastSeq; {
	case info.Config.Description != t.logID || last < before.last || reconnects != t.reconnects:
		t.era++
		t.logID = info.Config.Description
		t.last = last
		t.reconnects = reconnects
		t.cache.Purge()
		t.wake()
	case last > t.last:
		t.last = last
		t.wake()
	}
}

// forget frees the cached pages.
func (t *tail) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cache.Purge()
}

// wake needs t.mu.
func (t *tail) wake() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// watch finds the pages whose hint was lost, and a log that has gone.
func (l *Log) watch() {
	for last := uint64(0); sleep(l.stopping, watchInterval); {
		_ = l.refresh(l.stopping) // a lasting failure shows in Publish and in the readers
		now := l.tail.look().last
		if now == last {
			l.tail.forget()
		}
		last = now
	}
}

// refresh asks the server where the log begins and ends. It creates the log anew for a server that has come back empty.
func (l *Log) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	select {
	case l.refreshing <- struct{}{}:
		defer func() { <-l.refreshing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	before := l.tail.look()
	reconnects := l.config.Conn.Stats().Reconnects
	stream, err := l.js.Stream(ctx, logStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = l.createPages(ctx)
	}
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return jetstream.ErrNoStreamResponse // during an election a copy that lags may answer
	}
	l.tail.update(before, info, reconnects)
	return nil
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
