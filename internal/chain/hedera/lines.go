package hedera

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"

	"github.com/dispatcher/dispatcher/storage"
)

// gapPatience is how long a send waits for a lower nonce that has not arrived. Then consensus judges it.
// The wallet's other sends renew that, but only up to longestGapWait: the nonce may have gone to another member.
const gapPatience, longestGapWait = time.Second, 3 * time.Second

// lines puts a wallet's concurrent unrecorded sends in order. Tools such as forge send a hundred at once and count on a mempool
// to sort them, and Hedera has none. A send is in its line only while its call is open, so the limits on calls bound the lines.
type lines struct {
	mu   sync.Mutex
	open map[common.Address]*line
	// ran is one past each wallet's newest nonce that consensus has run, which the mirror shows only later.
	ran lru.BasicLRU[common.Address, uint64]
}

type line struct {
	places  []*place
	movedAt time.Time
	// moved is closed and replaced at each change.
	moved chan struct{}
}

// place is one send. Its envelope is nil until a node has admitted it.
type place struct {
	from     common.Address
	nonce    uint64
	envelope *storage.Envelope
}

func newLines() *lines {
	return &lines{open: map[common.Address]*line{}, ran: lru.NewBasicLRU[common.Address, uint64](maxRememberedSends)}
}

func (l *lines) change(from common.Address, apply func(*line)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wallet := l.open[from]
	if wallet == nil {
		wallet = &line{moved: make(chan struct{})}
		l.open[from] = wallet
	}
	apply(wallet)
	close(wallet.moved)
	wallet.moved, wallet.movedAt = make(chan struct{}), time.Now()
	if len(wallet.places) == 0 {
		delete(l.open, from)
	}
}

func (l *lines) join(from common.Address, nonce uint64) *place {
	p := &place{from: from, nonce: nonce}
	l.change(from, func(wallet *line) { wallet.places = append(wallet.places, p) })
	return p
}

func (l *lines) admitted(p *place, envelope *storage.Envelope) {
	l.change(p.from, func(*line) { p.envelope = envelope })
}

func (l *lines) leave(p *place, ran bool) {
	l.change(p.from, func(wallet *line) {
		wallet.places = slices.DeleteFunc(wallet.places, func(other *place) bool { return other == p })
		if next, _ := l.ran.Get(p.from); ran && p.nonce >= next {
			l.ran.Add(p.from, p.nonce+1)
		}
	})
}

// await ends when it is the send's turn, given the mirror's count. It returns the envelope of the nonce before, if that is still in flight.
func (l *lines) await(ctx context.Context, p *place, count uint64) (*storage.Envelope, error) {
	for until := time.Now().Add(longestGapWait); ; {
		l.mu.Lock()
		wallet := l.open[p.from]
		ran, _ := l.ran.Get(p.from)
		before, behindOthers := wallet.ahead(p)
		moved, patience := wallet.moved, min(time.Until(wallet.movedAt.Add(gapPatience)), time.Until(until))
		l.mu.Unlock()
		if p.nonce <= max(count, ran) {
			return nil, nil
		}
		if before != nil || !behindOthers && patience <= 0 {
			return before, nil
		}
		var givenUp <-chan time.Time
		if !behindOthers {
			givenUp = time.After(patience)
		}
		select {
		case <-moved:
		case <-givenUp:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// ahead finds the admitted envelope of the nonce before, and whether a lower nonce is still to be admitted.
func (wallet *line) ahead(p *place) (before *storage.Envelope, waiting bool) {
	for _, other := range wallet.places {
		switch {
		case other.nonce >= p.nonce:
		case other.envelope == nil:
			waiting = true
		case other.nonce == p.nonce-1:
			before = other.envelope
		}
	}
	return before, waiting
}
