// Package view is a member's read model: the live entries of its senders and groups as they were last committed.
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
	attempts map[uint64]map[common.Hash]slotAddress
	drops    map[chainHash]storage.Key
	// rivals finds the slotless operation of a sender that has an attempt.
	rivals     map[chainHash]Location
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

// Record is what reads need of a stored record.
type Record struct {
	Pauses      []storage.Act
	Sources     []storage.Source
	HadSlotless bool
}

type senderView struct {
	status  sender.Status
	dropped []storage.Drop
	record  Record
	entries map[uint64]*storage.Entry
	// byID has the slotless operations too, and of a slot's attempts only the operation's own.
	byID map[string]*storage.Entry
	// changed holds a channel for each awaited operation, closed when it next changes.
	changed map[string]chan struct{}
}

// New returns an empty view.
func New() *View {
	return &View{
		senders: map[storage.Key]*senderView{}, attempts: map[uint64]map[common.Hash]slotAddress{}, drops: map[chainHash]storage.Key{},
		rivals: map[chainHash]Location{}, awaited: map[uint64]*awaited{}, pool: poolSize{expected: map[common.Hash]int{}},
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
	s.record = Record{change.Sender.Pauses, change.Sender.Sources, change.Sender.HadSlotless}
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
	}
	for _, operation := range change.FinishSlotless {
		v.setOperation(key, s, operation.ID, nil)
	}
	for _, operation := range change.PutSlotless {
		v.setOperation(key, s, operation.ID, operation.AsEntry())
	}
	for _, entry := range change.Put {
		s.entries[entry.Nonce] = entry
		v.pool.count(entry, 1)
		v.awaited[key.Chain].count(entry, 1)
		if entry.IsOperation() {
			v.setOperation(key, s, entry.ID, entry.Own())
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
	v.setOperation(key, s, entry.ID, nil)
}

// setOperation takes nil for one that goes.
func (v *View) setOperation(key storage.Key, s *senderView, id string, entry *storage.Entry) {
	if old := s.byID[id]; old != nil {
		delete(s.byID, id)
		v.operations--
		for _, attempt := range rivalAttempts(key, old) {
			delete(v.rivals, chainHash{key.Chain, attempt.Hash})
		}
	}
	if entry != nil {
		s.byID[id] = entry
		v.operations++
		for _, attempt := range rivalAttempts(key, entry) {
			v.rivals[chainHash{key.Chain, attempt.Hash}] = Location{Key: key, Entry: entry}
		}
	}
	if changed := s.changed[id]; changed != nil {
		close(changed)
		delete(s.changed, id)
	}
}

func rivalAttempts(key storage.Key, entry *storage.Entry) []storage.Attempt {
	if entry.HasSlot() {
		return nil
	}
	return key.Indexed(entry)
}

// Replace swaps the selected senders for what a new claim has loaded.
func (v *View) Replace(selected func(storage.Key) bool, loaded []storage.Live) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, s := range v.senders {
		if selected(key) {
			v.applyChange(storage.Change{Key: key, Delete: slices.Collect(maps.Keys(s.entries))})
			for id := range s.byID {
				v.setOperation(key, s, id, nil)
			}
			delete(v.senders, key)
		}
	}
	for _, live := range loaded {
		v.applyChange(storage.Change{Key: live.Key, Sender: live.Sender, Put: live.Entries, PutSlotless: live.Slotless})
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

// Record is zero for a key that is not loaded.
func (v *View) Record(key storage.Key) Record {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.senders[key]; s != nil {
		return s.record
	}
	return Record{}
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
	if found, ok := v.rivals[chainHash{chain, hash}]; ok {
		return found, true
	}
	if at, ok := v.attempts[chain][hash]; ok {
		key := storage.Key{Chain: chain, Address: at.address}
		return Location{Key: key, Entry: v.senders[key].entries[at.nonce].Own()}, true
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

// Operations returns a key's live operations that are selected, in no order.
func (v *View) Operations(key storage.Key, selected func(*storage.Entry) bool) (found []*storage.Entry) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.senders[key]; s != nil {
		for _, entry := range s.byID {
			if selected(entry) {
				found = append(found, entry)
			}
		}
	}
	return found
}

// Entries returns the slots of the selected senders, in no order.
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
