package actors

import (
	"maps"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// view is the member's live state as last committed. Reads are answered from it, so they
// neither wait for an actor nor show a change that is not stored.
type view struct {
	mu      sync.RWMutex
	senders map[storage.Key]*senderView
	// attempts and drops find a sender by hash, on each chain.
	attempts   map[uint64]map[common.Hash]holding
	drops      map[chainHash]storage.Key
	operations int
	awaited    map[uint64]*awaited
	pool       poolSize
}

type chainHash struct {
	chain uint64
	hash  common.Hash
}

type holding struct {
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

func newView() *view {
	return &view{
		senders: map[storage.Key]*senderView{}, attempts: map[uint64]map[common.Hash]holding{}, drops: map[chainHash]storage.Key{},
		awaited: map[uint64]*awaited{}, pool: poolSize{expected: map[common.Hash]int{}},
	}
}

func (v *view) sender(key storage.Key) *senderView {
	s := v.senders[key]
	if s == nil {
		s = &senderView{
			status:  sender.Status{Key: key},
			entries: map[uint64]*storage.Entry{}, byID: map[string]*storage.Entry{}, changed: map[string]chan struct{}{},
		}
		v.senders[key] = s
		if v.attempts[key.Chain] == nil {
			v.attempts[key.Chain] = map[common.Hash]holding{}
			v.awaited[key.Chain] = newAwaited()
		}
	}
	return s
}

func (v *view) apply(changes []storage.Change) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, change := range changes {
		v.applyChange(change)
	}
}

func (v *view) applyChange(change storage.Change) {
	key, s := change.Key, v.sender(change.Key)
	for _, drop := range s.dropped {
		delete(v.drops, chainHash{key.Chain, drop.Hash})
	}
	s.dropped, s.pauses = change.Sender.Dropped, change.Sender.Pauses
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
			v.attempts[key.Chain][attempt.Hash] = holding{key.Address, entry.Nonce}
		}
	}
}

func (v *view) remove(key storage.Key, s *senderView, nonce uint64) {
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

// replace swaps the selected senders for what a new claim has loaded.
func (v *view) replace(selected func(storage.Key) bool, loaded []storage.Live) {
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

// forget removes a sender that has nothing stored.
func (v *view) forget(key storage.Key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.senders, key)
}

func (v *view) setStatus(status sender.Status) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sender(status.Key).status = status
}

func (v *view) status(key storage.Key) (sender.Status, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.senders[key]; s != nil {
		return s.status, true
	}
	return sender.Status{}, false
}

func (v *view) pauses(key storage.Key) []storage.Act {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.senders[key]; s != nil {
		return s.pauses
	}
	return nil
}

func (v *view) statuses() []sender.Status {
	v.mu.RLock()
	defer v.mu.RUnlock()
	statuses := make([]sender.Status, 0, len(v.senders))
	for _, s := range v.senders {
		statuses = append(statuses, s.status)
	}
	return statuses
}

func (v *view) entry(key storage.Key, nonce uint64) *storage.Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.senders[key]; s != nil {
		return s.entries[nonce]
	}
	return nil
}

func (v *view) operationCount() int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.operations
}

func (v *view) holder(chain uint64, hash common.Hash) (storage.Key, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	at, ok := v.attempts[chain][hash]
	return storage.Key{Chain: chain, Address: at.address}, ok
}

func (v *view) locate(chain uint64, hash common.Hash) (Location, bool) {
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

// operation returns a live operation or nil. Unless it has reached the stage, it also
// returns a channel that closes when the operation changes.
func (v *view) operation(key storage.Key, id string, stage Stage) (*storage.Entry, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.senders[key]
	if s == nil || s.byID[id] == nil {
		return nil, nil
	}
	if stage.reachedBy(s.byID[id]) {
		return s.byID[id], nil
	}
	if s.changed[id] == nil {
		s.changed[id] = make(chan struct{})
	}
	return s.byID[id], s.changed[id]
}

// entries returns the live entries of the selected senders, in no order.
func (v *view) entries(selected func(storage.Key) bool) []Location {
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
