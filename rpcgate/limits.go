package rpcgate

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"
)

const (
	maxBodyBytes = 5 << 20
	maxBatch     = 1000
	// maxBatchReplyBytes bounds the results of one batch.
	maxBatchReplyBytes = 64 << 20
	// These bound the calls in hand, each call of a batch counted.
	maxCallerCalls, maxStrangerCalls = 10_000, 5_000
	// maxHeldBytes bounds the large requests and results in hand, for all strangers together or for all callers.
	maxHeldBytes = 96 << 20
	// smallBytes is a size that is never refused for lack of room. It is also what one call of the rate limit buys.
	smallBytes = 4 << 10
)

// room is what strangers have in hand, or callers. Neither can use up the other's.
type room struct{ calls, bytes atomic.Int64 }

func (s *session) room() (_ *room, maxCalls int64) {
	if s.caller == nil {
		return &s.strangers, maxStrangerCalls
	}
	return &s.callers, maxCallerCalls
}

// spend takes from a stranger's rate limit.
func (s *session) spend(calls int) error {
	if s.caller != nil || s.rates.Allow(s.client, calls) {
		return nil
	}
	return errorf(codeLimitExceeded, "rate limit exceeded: an address may make %d calls a second, after a burst of %d", s.RateLimit, s.RateBurst)
}

// holding is the bytes of one request and its results, until release.
type holding struct {
	room  *room
	bytes atomic.Int64
}

func (s *session) newHolding() *holding {
	room, _ := s.room()
	return &holding{room: room}
}

// take holds nothing more if it fails.
func (h *holding) take(size int) error {
	if total := h.room.bytes.Add(int64(size)); h.bytes.Add(int64(size)) > smallBytes && total > maxHeldBytes {
		h.give(size)
		return errorf(codeRefused, "the endpoint is at its limit of %d MiB of requests and results in hand", maxHeldBytes>>20)
	}
	return nil
}

func (h *holding) give(size int) {
	h.bytes.Add(-int64(size))
	h.room.bytes.Add(-int64(size))
}

func (h *holding) release() { h.room.bytes.Add(-h.bytes.Swap(0)) }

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
