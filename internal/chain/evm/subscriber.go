package evm

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/internal/retry"
)

// subscriptionLinger keeps a subscription between payments that follow each other closely.
const subscriptionLinger = 3 * time.Second

// subscribePause follows a refusal. Meanwhile the head is polled.
var subscribePause = retry.Schedule{First: time.Second, Longest: 10 * time.Minute}

// subscriber has a provider on a WebSocket announce new heads. Notifications are billed too,
// so it subscribes only while transactions are on their way.
type subscriber struct {
	*watcher
	wake signal

	mu sync.Mutex
	// wanted is the provider that should announce heads, as of wantedAt.
	wanted   *provider
	wantedAt time.Time
	held     subscription
}

type subscription struct {
	provider *provider
	session  uint64
	id       json.RawMessage
	since    time.Time
}

func (s subscription) isLive() bool {
	return s.provider != nil && s.provider.Limits().Session == s.session
}

func (s *subscriber) want(p *provider, needed bool) {
	if !needed || p == nil || p.Limits().Session == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wanted, s.wantedAt = p, time.Now(); s.held.provider != p {
		s.wake.send()
	}
}

// covers reports whether every block since then has been announced.
func (s *subscriber) covers(since time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held.isLive() && s.held.since.Before(since)
}

func (s *subscriber) run(ctx context.Context) {
	var failures int
	var retryAt time.Time
	for ; ctx.Err() == nil; s.wake.sleep(ctx, time.Now().Add(time.Second)) {
		s.mu.Lock()
		held, wanted := s.held, s.wanted
		if time.Since(s.wantedAt) > subscriptionLinger {
			wanted = nil
		}
		s.mu.Unlock()
		if held.isLive() && held.provider != wanted {
			// If this fails, the notices merely go on until the socket ends.
			_ = held.provider.One(ctx, link.Head, link.NewCall(new(json.RawMessage), "eth_unsubscribe", held.id))
		}
		if !held.isLive() || held.provider != wanted {
			held = subscription{}
		}
		if held.provider == nil && wanted != nil && !time.Now().Before(retryAt) {
			if failures++; wanted.One(ctx, link.Head, link.NewCall(&held.id, "eth_subscribe", "newHeads")) == nil {
				failures = 0
				held.provider, held.session, held.since = wanted, wanted.Limits().Session, time.Now()
			}
			retryAt = time.Now().Add(subscribePause.After(failures))
		}
		s.mu.Lock()
		s.held = held
		s.mu.Unlock()
	}
}
