package groups

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// store is what a backend holds under one key. It keeps what the changes point to, as a backend may.
type store struct {
	record   storage.Sender
	entries  map[uint64]*storage.Entry
	slotless map[string]*storage.Operation
	// finished is by id, and retries by the id that a finished operation retried.
	finished, retries map[string]*storage.Entry
	// journal lets the store be made again as it was at any time.
	journal []commit
}

type commit struct {
	at     time.Duration
	change *storage.Change
}

func newStore() *store {
	return &store{
		entries: map[uint64]*storage.Entry{}, slotless: map[string]*storage.Operation{},
		finished: map[string]*storage.Entry{}, retries: map[string]*storage.Entry{},
	}
}

func (s *store) apply(c commit) {
	s.journal = append(s.journal, c)
	s.record = c.change.Sender
	for _, entry := range c.change.Put {
		s.entries[entry.Nonce] = entry
		delete(s.slotless, entry.ID)
	}
	for _, nonce := range c.change.Delete {
		delete(s.entries, nonce)
	}
	for _, entry := range c.change.Finish {
		delete(s.entries, entry.Nonce)
	}
	for _, operation := range c.change.PutSlotless {
		s.slotless[operation.ID] = operation
	}
	for _, operation := range c.change.FinishSlotless {
		delete(s.slotless, operation.ID)
	}
	s.archive(c.change)
}

func (s *store) archive(change *storage.Change) {
	for _, entry := range change.Finished() {
		s.finished[entry.ID] = entry
		if entry.RetryOf != "" {
			s.retries[entry.RetryOf] = entry
		}
	}
}

// asOf is a store with the commits from before then.
func (s *store) asOf(then time.Duration) *store {
	older := newStore()
	for _, c := range s.journal {
		if c.at < then {
			older.apply(c)
		}
	}
	return older
}

func (s *store) load(key storage.Key) storage.Live {
	return storage.Live{
		Key: key, Sender: s.record, Slotless: slices.SortedFunc(maps.Values(s.slotless), storage.CompareAge),
		Entries: slices.SortedFunc(maps.Values(s.entries), func(a, b *storage.Entry) int { return cmp.Compare(a.Nonce, b.Nonce) }),
	}
}

func (s *store) live() int { return len(s.entries) + len(s.slotless) }

// find returns the operation with that id, live or finished, or nil.
func (s *store) find(id string) *storage.Entry {
	if operation := s.slotless[id]; operation != nil {
		return operation.AsEntry()
	}
	for _, entry := range s.entries {
		if entry.ID == id {
			return entry
		}
	}
	return s.finished[id]
}

// lookUp finds the finished operations that bear on an order.
func (s *store) lookUp(order book.Order, vetted *book.Vetted) {
	if vetted.Finished = s.finished[order.ID]; vetted.Finished != nil {
		return
	}
	for _, id := range order.Ties() {
		if entry := s.finished[id]; entry != nil {
			vetted.Tied = append(vetted.Tied, entry)
		}
	}
	vetted.Original, vetted.Retry = s.finished[order.RetryOf], s.retries[order.RetryOf]
}

// list gives a page of at most size operations, live and finished. It merges those that have slots and those that have none by their creation.
func (s *store) list(query storage.Query, size int) (page []*storage.Entry, next *storage.Query) {
	all := maps.Clone(s.finished)
	for _, entry := range s.entries {
		all[entry.ID] = entry
	}
	for id, operation := range s.slotless {
		all[id] = operation.AsEntry()
	}
	var slotted, slotless []*storage.Entry
	without := query
	without.Slotless = true
	for _, entry := range all {
		if entry.HasSlot() && query.Matches(entry.Nonce, entry.State, entry.CreatedAt) {
			slotted = append(slotted, entry)
		} else if !entry.HasSlot() && without.MatchesSlotless(&entry.Operation) {
			slotless = append(slotless, entry)
		}
	}
	slices.SortFunc(slotted, func(a, b *storage.Entry) int { return cmp.Or(cmp.Compare(b.Nonce, a.Nonce), cmp.Compare(a.ID, b.ID)) })
	slices.SortFunc(slotless, func(a, b *storage.Entry) int { return storage.CompareAge(&b.Operation, &a.Operation) })
	for len(slotted)+len(slotless) > 0 {
		if len(page) == size {
			return page, &query
		}
		from := &slotted
		if len(slotted) == 0 || (len(slotless) > 0 && slotless[0].CreatedAt.After(slotted[0].CreatedAt)) {
			from = &slotless
		}
		page, query, *from = append(page, onTheWire((*from)[0])), query.After((*from)[0]), (*from)[1:]
	}
	return page, nil
}
