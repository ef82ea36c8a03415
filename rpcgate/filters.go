package rpcgate

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

const (
	// filterLife is how long a filter lasts unpolled.
	filterLife = 5 * time.Minute
	// pollPatience is how long a poll waits for the feed. What comes later goes to the next poll.
	pollPatience = 3 * time.Second

	maxCallerFilters, maxAnonymousFilters, maxFiltersPerClient = 10_000, 10_000, 250
	// These bound criteria and unread changes: of all anonymous clients or all callers, and of one filter or one anonymous client's address.
	maxFilterBytes, maxBytesPerFilter = 128 << 20, 16 << 20
	// maxPageBytes bounds the changes of one poll, unless a single one is larger.
	maxPageBytes = 4 << 20
)

// errNoFilter has geth's code and words. viem makes a new filter on any error with that code, so no other error of a poll has it.
var errNoFilter = errorf(codeRefused, "filter not found")

// filter is one that this member has made. Until it is installed it belongs to its maker, and then filters.mu guards it.
type filter struct {
	id    string
	chain uint64
	// listener is nil for pending transactions.
	listener *listener
	// inFull and viewer are for pending transactions. The viewer is the name of the caller who made it, if one did.
	inFull bool
	viewer string

	room   *room
	client netip.Prefix
	expiry *time.Timer
	// bytes counts the criteria and changes. taken counts the changes before the first.
	bytes   int
	changes []json.RawMessage
	taken   int
	// history counts the changes that are from before the filter was made.
	history int
}

// filters holds the filters that this member has made. A feed's lock is taken before mu, never after it.
type filters struct {
	// home begins each id, and names this run of this member. Its first digit is no zero, which a client that reads the id as a number would drop.
	home  string
	feeds map[uint64]*feed

	mu      sync.Mutex
	byID    map[string]*filter
	pending map[*filter]struct{}
}

const homeBytes, idBytes = 6, 16

func newFilters(feeds map[uint64]*feed) *filters {
	return &filters{home: "f" + randomHex(homeBytes)[1:], feeds: feeds, byID: map[string]*filter{}, pending: map[*filter]struct{}{}}
}

func randomHex(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return hex.EncodeToString(data)
}

// install refuses a filter for which there is no room, and never drops another.
func (fs *filters) install(f *filter, size int) error {
	if who, limit := f.room.filters.take(f.client, 1, false); who != "" {
		return errorf(codeLimitExceeded, "%s is at its limit of %d filters: uninstall those that are not in use", who, limit)
	}
	if who, limit := f.room.filterBytes.take(f.client, size, false); who != "" {
		f.room.filters.give(f.client, 1)
		return errorf(codeLimitExceeded, "%s is at its limit of %d MiB of filters and their unread changes", who, limit>>20)
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f.id = fs.home + randomHex(idBytes-homeBytes)
	f.bytes = size
	f.expiry = time.AfterFunc(filterLife, func() { fs.uninstall(f) })
	if fs.byID[f.id] = f; f.listener == nil {
		fs.pending[f] = struct{}{}
	}
	return nil
}

func (fs *filters) uninstall(f *filter) {
	if fs.forget(f); f.listener != nil {
		fs.feeds[f.chain].remove(f.listener)
	}
}

// forget is uninstall without the feed's part.
func (fs *filters) forget(f *filter) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.drop(f)
}

// drop needs fs.mu.
func (fs *filters) drop(f *filter) {
	if fs.byID[f.id] == nil {
		return
	}
	delete(fs.byID, f.id)
	delete(fs.pending, f)
	f.expiry.Stop()
	f.room.filters.give(f.client, 1)
	f.room.filterBytes.give(f.client, f.bytes)
	f.changes = nil
}

func (fs *filters) give(f *filter, change json.RawMessage) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.store(f, len(f.changes), change)
}

// giveHistory puts the logs before all changes, of which none has been taken yet.
func (fs *filters) giveHistory(f *filter, logs []json.RawMessage) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f.history = len(logs)
	return fs.store(f, 0, logs...)
}

// store adds changes to those that the filter has not given out, and needs fs.mu. A filter that has no room for a change is dropped, since it would be short.
func (fs *filters) store(f *filter, at int, changes ...json.RawMessage) bool {
	size := sizeOf(changes)
	if fs.byID[f.id] != nil && f.bytes+size <= maxBytesPerFilter {
		if who, _ := f.room.filterBytes.take(f.client, size, false); who == "" {
			f.bytes += size
			f.changes = slices.Insert(f.changes, at, changes...)
			return true
		}
	}
	fs.drop(f)
	return false
}

func sizeOf(changes []json.RawMessage) (size int) {
	const overhead = 32
	for _, change := range changes {
		size += overhead + len(change)
	}
	return size
}

type filterVerb uint8

const (
	// A poll looks at the changes, and takes them once they are sure to be in its reply. So a request that fails on its way loses none.
	verbLook filterVerb = iota + 1
	verbTake
	verbCriteria
	// verbSkipHistory follows eth_getFilterLogs, which has given that already.
	verbSkipHistory
	verbUninstall
)

// filterRequest is what an entrance asks of a filter's home.
type filterRequest struct {
	Verb   filterVerb
	Chain  uint64
	ID     string
	Viewer string
	// Limit bounds the bytes of a look.
	Limit int
	// First and Count name the changes to take.
	First, Count int
}

type filterAnswer struct {
	Found bool
	// First is the position of the changes. Taken is false if another poll had taken them.
	First    int
	Changes  []json.RawMessage
	Taken    bool
	Criteria json.RawMessage
	// Failure is why there are no changes, if the chain cannot be read.
	Failure string
}

func (fs *filters) serve(ctx context.Context, request filterRequest) (answer filterAnswer) {
	f := fs.find(request)
	switch {
	case f == nil:
		return answer
	case request.Verb == verbUninstall:
		fs.uninstall(f)
		return filterAnswer{Found: true}
	case request.Verb == verbLook && f.listener != nil:
		if err := fs.feeds[f.chain].catchUp(ctx, pollPatience); err != nil && !errors.Is(err, errBehind) {
			answer.Failure = err.Error()
		}
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if answer.Found = fs.byID[f.id] != nil; !answer.Found {
		return answer
	}
	switch request.Verb {
	case verbLook:
		answer.First = f.taken
		answer.Changes = f.page(request.Limit)
	case verbTake:
		if answer.Taken = request.First == f.taken && request.Count <= len(f.changes); answer.Taken {
			f.take(request.Count)
		}
	case verbSkipHistory:
		f.take(max(0, f.history-f.taken))
	default:
		if f.listener != nil && f.listener.criteria != nil {
			answer.Criteria = encode(f.listener.criteria)
		}
	}
	return answer
}

// find puts off the filter's expiry for a poll. Nothing else moves the feed, which a filter that is kept would hold back.
func (fs *filters) find(request filterRequest) *filter {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.byID[request.ID]
	if f == nil || f.chain != request.Chain || (f.viewer != "" && f.viewer != request.Viewer) {
		return nil
	}
	if request.Verb == verbLook {
		f.expiry.Reset(filterLife)
	}
	return f
}

func (f *filter) page(limit int) (changes []json.RawMessage) {
	for i, change := range f.changes {
		if limit -= sizeOf(f.changes[i : i+1]); limit < 0 && i > 0 {
			break
		}
		changes = append(changes, change)
	}
	return changes
}

func (f *filter) take(count int) {
	size := sizeOf(f.changes[:count])
	f.room.filterBytes.give(f.client, size)
	f.bytes -= size
	f.changes = slices.Clone(f.changes[count:])
	f.taken += count
}

// givePending gives a transaction to the chain's filters whose viewer may see it.
func (fs *filters) givePending(chain uint64, hash common.Hash, inFull func() json.RawMessage, sees func(viewer string) bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for f := range fs.pending {
		switch {
		case f.chain != chain || !sees(f.viewer):
		case f.inFull:
			fs.store(f, len(f.changes), inFull())
		default:
			fs.store(f, len(f.changes), encode(hash))
		}
	}
}

// dropPending is for when transactions may have been missed.
func (fs *filters) dropPending() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for f := range fs.pending {
		fs.drop(f)
	}
}
