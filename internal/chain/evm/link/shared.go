package link

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/klauspost/compress/s2"

	"github.com/dispatcher/dispatcher/actors"
)

const (
	// maxKept and maxKeptBytes bound the answers that are kept for other members, and the compressed size of each.
	maxKept      = 64
	maxKeptBytes = 1 << 20
	// peerPatience is how long a member waits for the reader, or bulkyPeerPatience for a Bulky call.
	peerPatience, bulkyPeerPatience = 4 * time.Second, 11 * time.Second
	// peerPause is how long a member reads alone after the reader has kept it waiting in vain, or lacked its provider.
	peerPause = 30 * time.Second
)

// AskReader takes a question to the one member that reads the chain for all, which may be this one.
type AskReader func(context.Context, actors.Question) (actors.Answer, error)

// sharing lets members pay once for what all of them read. It only saves calls: a question that
// fails for any reason becomes the member's own call, so each still finds its provider's faults itself.
type sharing struct {
	digest     [sha256.Size]byte
	askReader  atomic.Pointer[AskReader]
	aloneUntil atomic.Pointer[time.Time]

	mu   sync.Mutex
	kept lru.BasicLRU[string, *kept]
}

// kept is one call of the reader's. Its result and err are set when done closes.
type kept struct {
	askedAt time.Time
	done    chan struct{}
	result  []byte
	err     error
}

func newSharing(url string) *sharing {
	return &sharing{digest: sha256.Sum256([]byte(url)), kept: lru.NewBasicLRU[string, *kept](maxKept)}
}

// ShareThrough has the calls with a MaxAge put to the reader from now on.
func (l *Link) ShareThrough(ask AskReader) { l.sharing.askReader.Store(&ask) }

// IsShared reports whether those calls go to the reader now. Only its own calls can show a member that a failing provider is back.
func (l *Link) IsShared() bool {
	until := l.sharing.aloneUntil.Load()
	return l.sharing.askReader.Load() != nil && (until == nil || time.Now().After(*until)) && !l.Limits().Failing
}

// StayAlone has the member make its own calls for that long.
func (l *Link) StayAlone(period time.Duration) {
	l.sharing.aloneUntil.Store(new(time.Now().Add(period)))
}

// doShared makes the other calls side by side with the questions.
func (l *Link) doShared(ctx context.Context, lane Lane, calls []Call) (first error) {
	var own []Call
	var asking sync.WaitGroup
	for i := range calls {
		if calls[i].MaxAge <= 0 {
			own = append(own, calls[i])
			continue
		}
		asking.Go(func() {
			if !l.borrow(ctx, lane, &calls[i]) {
				_ = l.doAlone(ctx, lane, calls[i:i+1]) // the call has its error
			}
		})
	}
	_ = l.doAlone(ctx, lane, own) // each call has its error
	asking.Wait()
	for i := range calls {
		if calls[i].MaxAge <= 0 {
			calls[i], own = own[0], own[1:]
		}
		first = cmp.Or(first, calls[i].Err)
	}
	return first
}

// borrow reports whether the reader has answered the call.
func (l *Link) borrow(ctx context.Context, lane Lane, c *Call) bool {
	began, patience := time.Now(), peerPatience
	if c.Bulky {
		patience = bulkyPeerPatience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ask := *l.sharing.askReader.Load()
	answer, err := ask(ctx, actors.Question{Provider: l.sharing.digest, Method: c.Method, Params: c.params, MaxAge: c.MaxAge, Lane: int(lane), Bulky: c.Bulky})
	if answer.NoProvider || (err != nil && time.Since(began) > patience/2) {
		l.StayAlone(peerPause)
	}
	if answer.NoProvider || err != nil {
		return false
	}
	age := max(0, answer.Age-time.Since(began))
	result, err := s2.Decode(nil, answer.Result)
	if err != nil || c.decode(result) != nil {
		return false
	}
	c.Age, c.Tried, c.Unanswered, c.Err = age, true, false, nil
	return true
}

// Serves reports whether a question is about this link's URL. Only the same URL is trusted alike.
func (l *Link) Serves(q actors.Question) bool { return q.Provider == l.sharing.digest }

// Answer is the reader's part. Equal questions share one call, also while it is on its way.
func (l *Link) Answer(ctx context.Context, q actors.Question) (actors.Answer, error) {
	s, key := l.sharing, q.Method+string(q.Params)
	s.mu.Lock()
	k, found := s.kept.Get(key)
	if !found || time.Since(k.askedAt) > q.MaxAge {
		k = &kept{askedAt: time.Now(), done: make(chan struct{})}
		s.kept.Add(key, k)
		go l.readForAll(q, key, k)
	}
	s.mu.Unlock()
	select {
	case <-k.done:
		return actors.Answer{Result: k.result, Age: time.Since(k.askedAt)}, k.err
	case <-ctx.Done():
		return actors.Answer{}, errors.New("the provider did not answer in time")
	}
}

// readForAll waits out no pause, since those who asked may have another provider.
func (l *Link) readForAll(q actors.Question, key string, k *kept) {
	defer close(k.done)
	lane := Read
	if Lane(q.Lane) == Head {
		lane = Head
	}
	k.err = l.doAlone(WithStandby(l.open), lane, []Call{{Method: q.Method, Bulky: q.Bulky, params: q.Params, decode: func(result json.RawMessage) error {
		k.result = slices.Clone(s2.Encode(nil, result)) // the encoder leaves room for the worst case
		return nil
	}}})
	if k.err != nil || len(k.result) > maxKeptBytes {
		l.sharing.mu.Lock()
		defer l.sharing.mu.Unlock()
		l.sharing.kept.Remove(key)
	}
}
