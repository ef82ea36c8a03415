package rpcgate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/anonymous"
)

const (
	// feedInterval is the least time between two questions for the head. longestRest is the most, with a subscriber.
	feedInterval, longestRest = 500 * time.Millisecond, 9 * time.Second
	// feedMemory is how deep a reorg can be and still have its logs taken back.
	feedMemory = 64
	// maxBehind ends a listener that the feed cannot keep up for.
	maxBehind = 10_000
	// feedPatience is how long the feed may fail before its subscribers are told, so that they can catch up elsewhere.
	// A filter keeps its place instead, since each poll can be told.
	feedPatience = time.Minute
	// One block's logs may be more than the provider will give. Subscribers are told after maxLogFailures, and filters not before logPatience.
	maxLogFailures, logPatience = 10, 30 * time.Second
)

// feed reads a chain's blocks once for all its subscriptions and filters. It makes calls only while
// there is a subscriber or a poll, and otherwise keeps its place, so an abandoned filter costs none.
type feed struct {
	reader blockReader
	// wake ends a rest.
	wake chan struct{}

	mu        sync.Mutex
	listeners map[*listener]struct{}
	// recent ends with the last block that was announced. Its logs are those that were given to someone.
	recent  []block
	running bool
	polls   int
	// stepped is closed and replaced after each step, whose error is failure. steps counts those begun, and synced is the last that reached the head.
	stepped       chan struct{}
	failure       error
	steps, synced uint64

	// These belong to run.
	askedAt, logsFailedAt time.Time
	logFailures           int
}

func newFeed(chain Chain) *feed {
	return &feed{reader: blockReader{chain}, wake: make(chan struct{}, 1), listeners: map[*listener]struct{}{}, stepped: make(chan struct{})}
}

// add starts the listener after the newest block that is known, which it returns.
func (f *feed) add(ctx context.Context, l *listener) (block, error) {
	head, err := f.reader.latest(ctx)
	if err != nil {
		return head, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.listeners) == 0 {
		f.recent = []block{head}
	} else if last := f.recent[len(f.recent)-1]; last.Number >= head.Number {
		head = last
	}
	l.start = head
	l.after = head.Number
	l.afterHash = head.Hash
	l.start.header = nil
	l.start.logs = nil
	if f.listeners[l] = struct{}{}; l.subscribed {
		f.start()
	}
	return head, nil
}

func (f *feed) remove(l *listener) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.listeners, l)
}

// unmute lets no notification come before the reply, and none be missed after it.
func (f *feed) unmute(listeners []*listener, reply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	reply()
	for _, l := range listeners {
		l.muted = false
	}
}

// catchUp waits until the blocks that the chain has now are announced, or the patience is over. Then it returns the last step's error.
func (f *feed) catchUp(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.polls++
	defer func() { f.polls-- }()
	f.start()
	for before := f.steps; f.synced <= before && len(f.listeners) > 0; {
		if ctx.Err() != nil {
			return f.failure
		}
		stepped := f.stepped
		f.mu.Unlock()
		select {
		case <-stepped:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	return nil
}

// start needs f.mu.
func (f *feed) start() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
	if !f.running {
		f.running = true
		go f.run()
	}
}

// has needs f.mu.
func (f *feed) has(kind func(*listener) bool) bool {
	for l := range f.listeners {
		if kind(l) {
			return true
		}
	}
	return false
}

// end tells the listeners of that kind that they would miss events.
func (f *feed) end(kind func(*listener) bool, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.listeners, func(l *listener, _ struct{}) bool { return kind(l) && !l.fail(cause) })
}

// turn is what a step starts from.
type turn struct {
	recent              []block
	withLogs, forCaller bool
	// logsAfter is the last block whose logs nobody wants.
	logsAfter hexutil.Uint64
	// single is set after a failure, so that the blocks behind the one that fails are not read again and again.
	single bool
}

// next reports false, and stops the feed, when nobody waits for it.
func (f *feed) next(catchingUp bool) (turn, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps++
	f.skipUnwanted()
	f.running = len(f.listeners) > 0 && (catchingUp || f.polls > 0 || f.has(isSubscribed))
	t := turn{recent: f.recent, single: f.failure != nil, logsAfter: math.MaxUint64}
	for l := range f.listeners {
		if t.forCaller = t.forCaller || l.ofCaller; wantsLogs(l) {
			t.withLogs = true
			t.logsAfter = min(t.logsAfter, l.after)
		}
	}
	return t, f.running
}

// skipUnwanted needs f.mu. Filters that were never polled can leave the feed far behind all who listen now.
func (f *feed) skipUnwanted() {
	var first *listener
	for l := range f.listeners {
		if first == nil || l.after < first.after {
			first = l
		}
	}
	if first != nil && first.after > f.recent[len(f.recent)-1].Number {
		f.recent = []block{first.start}
	}
}

func (f *feed) run() {
	for workedAt, catchingUp := time.Now(), false; ; {
		if !catchingUp {
			time.Sleep(time.Until(f.askedAt.Add(feedInterval)))
		}
		t, goesOn := f.next(catchingUp)
		if !goesOn {
			return
		}
		// The feed serves all its listeners, whoever started it.
		ctx := context.Background()
		if !t.forCaller {
			ctx = anonymous.Mark(ctx)
		}
		f.askedAt = time.Now()
		moved, reached, err := f.step(ctx, t)
		if catchingUp = moved && !reached; err == nil {
			workedAt = time.Now()
		} else if time.Since(workedAt) > feedPatience {
			f.end(isSubscribed, errors.New("the chain's blocks cannot be read"))
			workedAt = time.Now()
		}
		if rest := f.conclude(reached, err); moved && reached {
			select {
			case <-time.After(rest):
			case <-f.wake:
			}
		}
	}
}

// conclude wakes the polls, and returns how long no new block is to be expected.
func (f *feed) conclude(reached bool, err error) (rest time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure = err; reached {
		f.synced = f.steps
	}
	close(f.stepped)
	f.stepped = make(chan struct{})
	const sample = 8
	if len(f.recent) <= sample {
		return 0
	}
	rest = longestRest
	for i := len(f.recent) - sample; i < len(f.recent); i++ {
		rest = min(rest, time.Duration(f.recent[i].Timestamp-f.recent[i-1].Timestamp)*time.Second*3/4)
	}
	return rest
}

// step announces the next blocks, and reports whether there were any and whether the head is reached.
func (f *feed) step(ctx context.Context, t turn) (moved, reached bool, err error) {
	last := t.recent[len(t.recent)-1]
	height, err := readAs[hexutil.Uint64](ctx, f.reader.Upstream, "eth_blockNumber")
	switch {
	case err != nil || height == last.Number:
		return false, err == nil, err
	case height < last.Number:
		return false, true, errBehind
	}
	through := min(height, last.Number+stride)
	if t.single {
		through = last.Number + 1
	}
	branch, err := f.reader.run(ctx, last.Number+1, through)
	if err == nil && height-last.Number > maxBehind {
		f.end(func(l *listener) bool { return l.after+maxBehind < height }, fmt.Errorf("the chain is over %d blocks ahead", maxBehind))
		return false, false, nil
	}
	// After a reorg the new blocks are found by hash, so replicas on different forks cannot mix them.
	for err == nil && !joins(branch[0], t.recent) {
		if branch[0].Number <= t.recent[0].Number {
			f.end(isAny, errors.New("a reorg is deeper than the blocks that are remembered"))
			return false, false, nil
		}
		var parent block
		parent, err = f.reader.parent(ctx, branch[0])
		branch = slices.Insert(branch, 0, parent)
	}
	if err == nil && t.withLogs {
		number := branch[0].Number
		branch, err = f.reader.withLogs(ctx, branch, max(last.logsThrough, min(t.logsAfter, last.Number)))
		f.noteLogs(number, err)
	}
	if err != nil {
		return false, false, err
	}
	return true, f.announce(t, branch) && branch[len(branch)-1].Number == height, nil
}

// joins reports whether the block's parent is one of the recent ones, or that of the oldest.
func joins(b block, recent []block) bool {
	at := b.Number - recent[0].Number
	return (at == 0 && b.ParentHash == recent[0].ParentHash) || (at > 0 && b.ParentHash == recent[at-1].Hash)
}

// noteLogs gives up those who would miss logs, so that heads go on.
func (f *feed) noteLogs(number hexutil.Uint64, err error) {
	if err == nil {
		f.logFailures = 0
		return
	}
	if f.logFailures++; f.logFailures == 1 {
		f.logsFailedAt = time.Now()
	}
	if f.logFailures >= maxLogFailures {
		overdue := time.Since(f.logsFailedAt) > logPatience
		f.end(func(l *listener) bool { return wantsLogs(l) && (l.subscribed || overdue) }, fmt.Errorf("the logs of block %d cannot be read", number))
	}
}

// announce takes back the blocks that the branch replaces, and gives out its own. It reports false if the turn is outdated.
func (f *feed) announce(t turn, branch []block) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if &f.recent[0] != &t.recent[0] || (!t.withLogs && f.has(wantsLogs)) {
		return false
	}
	if !t.withLogs {
		f.logFailures = 0
	}
	kept := int(branch[0].Number - f.recent[0].Number)
	replaced, given := f.recent[kept:], map[*eventLog]bool{}
	maps.DeleteFunc(f.listeners, func(l *listener, _ struct{}) bool { return !l.advance(replaced, branch, given) })
	for i, b := range branch {
		branch[i].header = nil
		branch[i].logs = nil
		for j := range b.logs {
			if given[&b.logs[j]] {
				branch[i].logs = append(branch[i].logs, b.logs[j])
			}
		}
	}
	recent := slices.Concat(f.recent[:kept], branch)
	f.recent = recent[max(0, len(recent)-feedMemory):]
	return true
}
