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
	finished map[string]*storage.Entry
	// retries is keyed by the id that a finished operation retried.
	retries map[string]*storage.Entry

	// nonces and owners pair ids with nonces, for good.
	nonces map[string]uint64
	owners map[uint64]string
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
	}
}

func (s *store) clone() store {
	c := *s
	c.live, c.finished, c.retries = maps.Clone(s.live), maps.Clone(s.finished), maps.Clone(s.retries)
	c.nonces, c.owners, c.retriedBy = maps.Clone(s.nonces), maps.Clone(s.owners), maps.Clone(s.retriedBy)
	c.sightings, c.reviewed = slices.Clone(s.sightings), slices.Clone(s.reviewed)
	return c
}

func (s *store) find(id string) *storage.Entry {
	if nonce, known := s.nonces[id]; known && s.live[nonce] != nil {
		return s.live[nonce]
	}
	return s.finished[id]
}

func (s *store) at(nonce uint64) *storage.Entry { return s.find(s.owners[nonce]) }

func (s *store) knows(tx *transaction) bool {
	entry := s.at(tx.nonce)
	return entry != nil && entry.Attempt(tx.hash) != nil
}

func (w *world) apply(change storage.Change) {
	reservations := len(w.store.nonces)
	w.checkChange(change)
	if w.store.record.Unknown.Below > 0 && change.Sender.Unknown.Below == 0 && len(change.Sender.Pauses) == len(w.store.record.Pauses) {
		w.noteLift()
	}
	if unknown := change.Sender.Unknown; unknown != w.store.record.Unknown {
		w.note("unknown nonces: %+v", unknown)
	}
	w.store.record = change.Sender
	for _, entry := range change.Put {
		if w.store.live[entry.Nonce] = entry.Clone(); len(entry.Attempts) > 0 {
			w.store.signedBelow = max(w.store.signedBelow, entry.Nonce+1)
		}
	}
	for _, entry := range change.Finish {
		delete(w.store.live, entry.Nonce)
	}
	w.archive(change.Finish)
	w.keepLessons()
	if len(w.store.nonces) > reservations {
		w.checkCovered(change)
	}
}

func (w *world) archive(entries []*storage.Entry) {
	for _, entry := range entries {
		w.store.finished[entry.ID] = entry.Clone()
		if entry.RetryOf != "" {
			w.store.retries[entry.RetryOf] = w.store.finished[entry.ID]
		}
	}
}

// putBack starts the process on another store. Workers then submit again much of what they had, as a payout that is run again does.
func (w *world) putBack(older store, noticed bool) {
	if w.machine != nil {
		w.crash()
	}
	for _, p := range w.callers.plans {
		if _, had := w.store.nonces[p.id]; had && w.chance(0.6) {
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
	}
}
