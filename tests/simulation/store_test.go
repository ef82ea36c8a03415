package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// store also holds the checker's notes on it, which go back in time when it does.
type store struct {
	record   storage.Sender
	live     map[uint64]*storage.Entry
	slotless map[string]*storage.Entry
	finished map[string]*storage.Entry
	// retries is keyed by the id that a finished operation retried.
	retries map[string]*storage.Entry

	// nonces and owners pair ids with nonces, for good unless one is given back. The owner is the one of a line that has the slot.
	nonces map[string]uint64
	owners map[uint64]string
	// signedFor holds the id that each attempt would run.
	signedFor map[*transaction]string
	// suspects holds the operations that were live while the store was in doubt, with the state that they had.
	suspects map[string]storage.State
	// retriedBy maps an id to that of its retry.
	retriedBy map[string]string
	// signedBelow is one past the highest nonce that has had an attempt.
	signedBelow uint64
	knowledge
}

func newStore() store {
	return store{
		live: map[uint64]*storage.Entry{}, finished: map[string]*storage.Entry{}, retries: map[string]*storage.Entry{},
		nonces: map[string]uint64{}, owners: map[uint64]string{}, retriedBy: map[string]string{},
		slotless: map[string]*storage.Entry{}, signedFor: map[*transaction]string{}, suspects: map[string]storage.State{},
	}
}

func (s *store) clone() store {
	c := *s
	c.live, c.finished, c.retries = maps.Clone(s.live), maps.Clone(s.finished), maps.Clone(s.retries)
	c.nonces, c.owners, c.retriedBy = maps.Clone(s.nonces), maps.Clone(s.owners), maps.Clone(s.retriedBy)
	c.slotless, c.signedFor, c.suspects = maps.Clone(s.slotless), maps.Clone(s.signedFor), maps.Clone(s.suspects)
	c.sightings, c.reviewed = slices.Clone(s.sightings), slices.Clone(s.reviewed)
	return c
}

func (s *store) find(id string) *storage.Entry {
	if entry := s.slotless[id]; entry != nil {
		return entry
	}
	if nonce, known := s.nonces[id]; known && s.live[nonce] != nil && s.live[nonce].ID == id {
		return s.live[nonce]
	}
	return s.finished[id]
}

func (s *store) at(nonce uint64) *storage.Entry { return s.find(s.owners[nonce]) }

func (s *store) knows(tx *transaction) bool { return s.signedFor[tx] != "" }

// unfinished lists the operations with slots by nonce, and then the others by id.
func (s *store) unfinished() (entries []*storage.Entry) {
	for _, nonce := range slices.Sorted(maps.Keys(s.live)) {
		entries = append(entries, s.live[nonce])
	}
	for _, id := range slices.Sorted(maps.Keys(s.slotless)) {
		entries = append(entries, s.slotless[id])
	}
	return entries
}

// suspectAll is for a store that has learned that it may have lost commits.
func (s *store) suspectAll() {
	for _, entry := range s.unfinished() {
		if !entry.State.Final() && s.suspects[entry.ID] != storage.Waiting {
			s.suspects[entry.ID] = entry.State
		}
	}
}

// load is what a claim of the shard finds.
func (s *store) load(key storage.Key) storage.Live {
	stored := storage.Live{Key: key, Sender: s.record}
	for _, entry := range s.unfinished() {
		if entry.HasSlot() {
			stored.Entries = append(stored.Entries, entry.Clone())
		} else {
			stored.Slotless = append(stored.Slotless, &entry.Clone().Operation)
		}
	}
	slices.SortFunc(stored.Slotless, storage.CompareAge)
	return stored
}

// write takes a change's lists in the order that every backend does.
func (s *store) write(change storage.Change) {
	s.record = change.Sender
	for _, entry := range change.Put {
		s.live[entry.Nonce], s.owners[entry.Nonce] = entry.Clone(), entry.ID
		if delete(s.slotless, entry.ID); len(entry.Attempts) > 0 {
			s.signedBelow = max(s.signedBelow, entry.Nonce+1)
		}
	}
	for _, nonce := range change.Delete {
		delete(s.live, nonce)
	}
	for _, entry := range change.Finish {
		delete(s.live, entry.Nonce)
	}
	for _, operation := range change.PutSlotless {
		s.slotless[operation.ID] = operation.AsEntry().Clone()
	}
	for _, operation := range change.FinishSlotless {
		delete(s.slotless, operation.ID)
	}
	s.archive(change.Finished())
}

// update is an operation before and after a change, with only its own attempts. A new one was waiting.
type update struct {
	old, entry *storage.Entry
	isNew      bool
}

func (u update) getsNonce() bool { return !u.old.HasNonce() && u.entry.HasNonce() }

// updates begins with the slotless operations, since a nonce that one gives back may go to another.
func (s *store) updates(change storage.Change) (updates []update) {
	add := func(entry *storage.Entry) {
		old := s.find(entry.ID)
		isNew := old == nil
		if isNew {
			old = (&storage.Operation{ID: entry.ID, Slotless: &storage.Slotless{State: storage.Waiting}}).AsEntry()
		}
		updates = append(updates, update{old.Own(), entry.Own(), isNew})
	}
	for _, withNonce := range []bool{false, true} {
		for _, operation := range change.PutSlotless {
			if operation.HasNonce() == withNonce {
				add(operation.AsEntry())
			}
		}
	}
	for _, entry := range change.Put {
		add(entry)
	}
	return updates
}

func (w *world) apply(change storage.Change) {
	if err := storage.CheckChanges(change); err != nil {
		w.failf("%v", err)
	}
	if change.Sender.Reviews > w.store.record.Reviews {
		w.store.suspectAll()
	}
	updates := w.store.updates(change)
	w.checkChange(change, updates)
	if w.store.record.Unknown.Below > 0 && change.Sender.Unknown.Below == 0 && len(change.Sender.Pauses) == len(w.store.record.Pauses) {
		w.noteLift()
	}
	if unknown := change.Sender.Unknown; unknown != w.store.record.Unknown {
		w.note("unknown nonces: %+v", unknown)
	}
	w.store.write(change)
	w.keepLessons()
	w.checkOutcomes(updates)
}

func (s *store) archive(entries []*storage.Entry) {
	for _, entry := range entries {
		s.finished[entry.ID] = entry.Clone()
		if entry.RetryOf != "" {
			s.retries[entry.RetryOf] = s.finished[entry.ID]
		}
	}
}

// putBack starts the process on another store. Workers then submit again much of what they had, as a payout that is run again does.
func (w *world) putBack(older store, noticed bool) {
	if w.machine != nil {
		w.crash()
	}
	for _, p := range w.callers.plans {
		if w.store.find(p.id) != nil && w.chance(0.6) {
			w.hire(w.upTo(pick(w, 2*time.Second, 20*time.Second)), p)
		}
	}
	if w.store = older.clone(); noticed {
		w.rolledBackAt = w.clock()
	}
	w.note("the store's next nonce is %d, and the chain's %d", w.store.record.NextNonce, w.nonce())
}

// prepare is what a claim of the shard does about a manifest that tells of a rollback.
func (w *world) prepare() {
	if record := &w.store.record; !w.rolledBackAt.IsZero() && !record.Rollback.Epoch.Equal(w.rolledBackAt) {
		record.Rollback, record.Paused = storage.Rollback{Epoch: w.rolledBackAt, KnownBelow: record.NextNonce}, true
		w.store.suspectAll()
	}
}
