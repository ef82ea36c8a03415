// Package view is a member's read model: its senders' live entries as they were last committed.
//
// Reads are answered from here and not by a sender's actor, so they never wait in a mailbox, and cannot
// show a change that is not stored. The view also indexes what spans senders: transactions by hash, what
// each chain's watcher must look for, and the size of the wallets' pool.
//
// Its laws:
//
//   - Entries come only from Apply, after their commit, and from Replace, after a claim.
//   - An operation leaves the view only after the store can find it. A reader that looks here first,
//     and then in the store, cannot miss one that finishes meanwhile.
//   - Entries are shared with their machine and the store, so nobody modifies one.
package view

import (
	"maps"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Location is where a transaction is held: in an entry, or among a wallet's dropped transactions.
type Location struct {
	Key   storage.Key
	Entry *storage.Entry
	Drop  *storage.Drop
}

// View is safe for concurrent use.
type View struct {
	mu      sync.RWMutex
	senders map[storage.Key]*senderView
	// attempts and drops find a sender by hash, on each chain.
	attempts   map[uint64]map[common.Hash]slotAddress
	drops      map[chainHash]storage.Key
	operations int
	awaited    map[uint64]*awaited
	pool       poolSize
}

type chainHash struct {
	chain uint64
	hash  common.Hash
}

type slotAddress struct {
	address common.Address
	nonce   uint64
}

type senderView struct {
	status  sender.Status
	dropped []storage.Drop
	pauses  []storage.Act
	entries map[uint64]*storage.Entry
	byID    map[string]*storage.Entry
	// changed holds a channel for each awaited operation, closed when it next changes.
	changed map[string]chan struct{}
}

// New returns an empty view.
func New() *View {
	return &View{
		senders: map[storage.Key]*senderView{}, attempts: map[uint64]map[common.Hash]slotAddress{}, drops: map[chainHash]storage.Key{},
		awaited: map[uint64]*awaited{}, pool: poolSize{expected: map[common.Hash]int{}},
	}
}

func (v *View) sender(key storage.Key) *senderView {
	s := v.senders[key]
	if s == nil {
		s = &senderView{
			status:  sender.Status{Key: key},
			entries: map[uint64]*storage.Entry{}, byID: map[string]*storage.Entry{}, changed: map[string]chan struct{}{},
		}
		v.senders[key] = s
		if v.attempts[key.Chain] == nil {
			v.attempts[key.Chain] = map[common.Hash]slotAddress{}
			v.awaited[key.Chain] = newAwaited()
		}
	}
	return s
}

// Apply takes in changes that have been committed.
func (v *View) Apply(changes []storage.Change) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, change := range changes {
		v.applyChange(change)
	}
}

func (v *View) applyChange(change storage.Change) {
	key := change.Key
	s := v.sender(key)
	for _, drop := range s.dropped {
		delete(v.drops, chainHash{key.Chain, drop.Hash})
	}
	s.dropped = change.Sender.Dropped
	s.pauses = change.Sender.Pauses
	for _, drop := range s.dropped {
		v.drops[chainHash{key.Chain, drop.Hash}] = key
	}
	for _, nonce := range change.Delete {
		v.remove(key, s, nonce)
	}
	for _, entry := range change.Finish {
		v.remove(key, s, entry.Nonce)
	}
	for _, entry := range change.Put {
		v.remove(key, s, entry.Nonce)
		s.entries[entry.Nonce] = entry
		v.pool.count(entry, 1)
		v.awaited[key.Chain].count(entry, 1)
		if entry.IsOperation() {
			s.byID[entry.ID] = entry
			v.operations++
		}
		for _, attempt := range entry.Attempts {
			v.attempts[key.Chain][attempt.Hash] = slotAddress{key.Address, entry.Nonce}
		}
	}
}

func (v *View) remove(key storage.Key, s *senderView, nonce uint64) {
	entry := s.entries[nonce]
	if entry == nil {
		return
	}
	delete(s.entries, nonce)
	v.pool.count(entry, -1)
	v.awaited[key.Chain].count(entry, -1)
	for _, attempt := range entry.Attempts {
		delete(v.attempts[key.Chain], attempt.Hash)
	}
	if entry.IsOperation() {
		delete(s.byID, entry.ID)
		v.operations--
	}
	if changed := s.changed[entry.ID]; changed != nil {
		close(changed)
		delete(s.changed, entry.ID)
	}
}

// Replace swaps the selected senders for what a new claim has loaded.
func (v *View) Replace(selected func(storage.Key) bool, loaded []storage.Live) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, s := range v.senders {
		if selected(key) {
			v.applyChange(storage.Change{Key: key, Delete: slices.Collect(maps.Keys(s.entries))})
			delete(v.senders, key)
		}
	}
	for _, live := range loaded {
		v.applyChange(storage.Change{Key: live.Key, Sender: live.Sender, Put: live.Entries})
	}
}

// Forget removes a sender that has nothing stored.
func (v *View) Forget(key storage.Key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.senders, key)
}

// SetStatus shows a sender's status, as of its last commit.
func (v *View) SetStatus(status sender.Status) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sender(status.Key).status = status
}

// Status reports false for a sender that is not loaded.
func (v *View) Status(key storage.Key) (sender.Status, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.senders[key]; s != nil {
		return s.status, true
	}
	return sender.Status{}, false
}

// Pauses returns a sender's latest pauses and resumes.
func (v *View) Pauses(key storage.Key) []storage.Act {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.senders[key]; s != nil {
		return s.pauses
	}
	return nil
}

// Statuses returns those of all loaded senders, in no order.
func (v *View) Statuses() []sender.Status {
	v.mu.RLock()
	defer v.mu.RUnlock()
	statuses := make([]sender.Status, 0, len(v.senders))
	for _, s := range v.senders {
		statuses = append(statuses, s.status)
	}
	return statuses
}

// Entry returns the live entry at that nonce, or nil.
func (v *View) Entry(key storage.Key, nonce uint64) *storage.Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.senders[key]; s != nil {
		return s.entries[nonce]
	}
	return nil
}

// OperationCount counts the live operations of all senders.
func (v *View) OperationCount() int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.operations
}

// Holder returns the sender that has a live attempt with that hash.
func (v *View) Holder(chain uint64, hash common.Hash) (storage.Key, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	at, ok := v.attempts[chain][hash]
	return storage.Key{Chain: chain, Address: at.address}, ok
}

// Locate finds a live attempt, or a transaction that was dropped lately.
func (v *View) Locate(chain uint64, hash common.Hash) (Location, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if at, ok := v.attempts[chain][hash]; ok {
		key := storage.Key{Chain: chain, Address: at.address}
		return Location{Key: key, Entry: v.senders[key].entries[at.nonce]}, true
	}
	if key, ok := v.drops[chainHash{chain, hash}]; ok {
		dropped := v.senders[key].dropped
		return Location{Key: key, Drop: &dropped[slices.IndexFunc(dropped, func(d storage.Drop) bool { return d.Hash == hash })]}, true
	}
	return Location{}, false
}

// Operation returns a live operation or nil. Unless it has arrived where the caller wants it, it also
// returns a channel that closes when the operation changes.
func (v *View) Operation(key storage.Key, id string, arrived func(*storage.Entry) bool) (*storage.Entry, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.senders[key]
	if s == nil || s.byID[id] == nil {
		return nil, nil
	}
	if arrived(s.byID[id]) {
		return s.byID[id], nil
	}
	if s.changed[id] == nil {
		s.changed[id] = make(chan struct{})
	}
	return s.byID[id], s.changed[id]
}

// Entries returns the live entries of the selected senders, in no order.
func (v *View) Entries(selected func(storage.Key) bool) []Location {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var found []Location
	for key, s := range v.senders {
		if selected(key) {
			for _, entry := range s.entries {
				found = append(found, Location{Key: key, Entry: entry})
			}
		}
	}
	return found
}
