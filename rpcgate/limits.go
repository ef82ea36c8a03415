package rpcgate

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
)

const (
	maxBodyBytes = 5 << 20
	maxBatch     = 1000
	// maxBatchReplyBytes bounds the results of one batch.
	maxBatchReplyBytes = 64 << 20
	// These bound the calls in hand, each call of a batch counted.
	maxCallerCalls, maxAnonymousCalls = 10_000, 5_000
	// maxHeldBytes bounds the large requests and results in hand, for all anonymous clients together or for all callers.
	maxHeldBytes = 96 << 20
	// One anonymous client's address gets a part of each, which holds a burst of 1,000 or the largest reply.
	maxCallsPerClient, maxHeldPerClient = 2000, 24 << 20
	// smallBytes is a size that is never refused for lack of room. It is also what one call of the rate limit buys.
	smallBytes = 4 << 10
)

// room is what anonymous clients have in hand, or callers. Neither can use up the other's.
type room struct{ calls, bytes, filters, filterBytes share }

// share is an amount in hand, in all and for each client.
type share struct {
	limit, limitPerClient int

	mu       sync.Mutex
	total    int
	byClient map[netip.Prefix]int
}

func newShare(limit, limitPerClient int) share {
	return share{limit: limit, limitPerClient: limitPerClient, byClient: map[netip.Prefix]int{}}
}

// take returns who is at which limit, and then takes nothing. With regardless, it takes the amount anyway.
func (s *share) take(client netip.Prefix, amount int, regardless bool) (who string, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case regardless:
	case s.total+amount > s.limit:
		return "the endpoint", s.limit
	case s.byClient[client]+amount > s.limitPerClient:
		return "this address", s.limitPerClient
	}
	s.total += amount
	if s.byClient[client] += amount; s.byClient[client] == 0 {
		delete(s.byClient, client)
	}
	return "", 0
}

func (s *share) give(client netip.Prefix, amount int) { s.take(client, -amount, true) }

func (s *session) room() *room {
	if s.caller.IsAnonymous() {
		return &s.anonymousRoom
	}
	return &s.callerRoom
}

// spend takes from an anonymous client's rate limit.
func (s *session) spend(calls int) error {
	if !s.caller.IsAnonymous() || s.rates.Allow(s.client, calls) {
		return nil
	}
	return errorf(codeLimitExceeded, "rate limit exceeded: an address may make %d calls a second, after a burst of %d", s.RateLimit, s.RateBurst)
}

// holding is the bytes of one request and its results, until release.
type holding struct {
	share  *share
	client netip.Prefix
	bytes  atomic.Int64
}

func (s *session) newHolding() *holding { return &holding{share: &s.room().bytes, client: s.client} }

// take holds nothing more if it fails.
func (h *holding) take(size int) error {
	if who, limit := h.share.take(h.client, size, h.bytes.Load()+int64(size) <= smallBytes); who != "" {
		return errorf(codeRefused, "%s is at its limit of %d MiB of requests and results in hand", who, limit>>20)
	}
	h.bytes.Add(int64(size))
	return nil
}

func (h *holding) give(size int) {
	h.bytes.Add(-int64(size))
	h.share.give(h.client, size)
}

func (h *holding) release() { h.share.give(h.client, int(h.bytes.Swap(0))) }

// readBody stops at the first limit that the body passes. It counts what has arrived, since a length costs nothing to claim.
func (s *session) readBody(source io.Reader, length int64) ([]byte, error) {
	tooLarge := errorf(codeInvalidRequest, "the request is larger than the limit of %d MiB", maxBodyBytes>>20)
	if length > maxBodyBytes {
		return nil, tooLarge
	}
	var body bytes.Buffer
	for {
		size, err := io.CopyN(&body, source, smallBytes)
		switch refusal := s.held.take(int(size)); {
		case refusal != nil:
			return nil, refusal
		case body.Len() > maxBodyBytes:
			return nil, tooLarge
		case errors.Is(err, io.EOF):
			return body.Bytes(), nil
		case err != nil:
			return nil, errorf(codeParse, "the request could not be read: %s", err)
		}
		if err := s.spend(1); err != nil {
			return nil, err
		}
	}
}
