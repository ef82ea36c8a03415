package host

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/dispatcher/dispatcher/storage"
)

// Factory makes and unmakes the machines of one kind. Its methods are called under the lock of its Actors.
type Factory[Event, Effects any] interface {
	// Admit may refuse to start a machine for a key that has nothing stored.
	Admit(key storage.Key) error
	// Open returns the machine that the actor is to run.
	Open(self *Actor[Event, Effects], stored storage.Live) Driver[Event, Effects]
	// Closed follows each Open. With disposed, the machine had nothing stored, and the shard goes on without it.
	Closed(key storage.Key, disposed bool)
}

// Actors holds one ownership's machines of one kind, at most one for each key. They are started, reached and
// stopped only here, under one lock, because Proto.Actor silently loses the messages of an actor that stops.
type Actors[Event, Effects any] struct {
	ownership *Ownership
	factory   Factory[Event, Effects]

	mu    sync.Mutex
	byKey map[storage.Key]*Actor[Event, Effects]
}

// NewActors adds a kind of machine to an ownership. Only Loader.Load may call it.
func NewActors[Event, Effects any](o *Ownership, factory Factory[Event, Effects]) *Actors[Event, Effects] {
	s := &Actors[Event, Effects]{ownership: o, factory: factory, byKey: map[storage.Key]*Actor[Event, Effects]{}}
	o.kinds = append(o.kinds, s)
	return s
}

// Spawn starts a machine from what is stored of it. Only Contents.Start may call it.
func (s *Actors[Event, Effects]) Spawn(stored storage.Live) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spawn(stored)
}

func (s *Actors[Event, Effects]) spawn(stored storage.Live) *Actor[Event, Effects] {
	h := s.ownership.host
	a := &Actor[Event, Effects]{peers: s, key: stored.Key}
	a.tickEvery.Store(1)
	a.driver = s.factory.Open(a, stored)
	s.byKey[stored.Key] = a
	a.pid = h.system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithDispatcher(scheduler(h.config.Go))))
	return a
}

// Ask delivers a request, and starts its machine if need be. Unless the ownership ends, the machine will get it.
func (s *Actors[Event, Effects]) Ask(key storage.Key, request Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ownership.IsOver() {
		return ErrNoOwner
	}
	a := s.byKey[key]
	if a == nil {
		if err := s.factory.Admit(key); err != nil {
			return err
		}
		a = s.spawn(storage.Live{Key: key})
	}
	a.asked++
	a.post(asked[Event]{request})
	return nil
}

// Tell delivers news to a machine that is running, and otherwise drops it.
func (s *Actors[Event, Effects]) Tell(key storage.Key, news Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.byKey[key]; a != nil {
		a.Send(news)
	}
}

// Tick gives the selected machines a tick out of turn.
func (s *Actors[Event, Effects]) Tick(selected func(*Actor[Event, Effects]) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.byKey {
		if selected(a) {
			a.postTick()
		}
	}
}

// WhileOwned runs work unless the ownership is over. The shard's next ownership does not begin until it has returned.
func (s *Actors[Event, Effects]) WhileOwned(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ownership.IsOver() {
		work()
	}
}

func (s *Actors[Event, Effects]) tickAll() {
	s.Tick(func(*Actor[Event, Effects]) bool { return true })
}

func (s *Actors[Event, Effects]) tickDue(round int) (actors, busy int) {
	s.Tick(func(a *Actor[Event, Effects]) bool {
		actors++
		if a.IsBusy() {
			busy++
		}
		// The address spreads the quiet actors over the rounds.
		return (round+int(a.key.Address[0]))%int(a.tickEvery.Load()) == 0
	})
	return actors, busy
}

// dismiss stops an idle actor, unless a request that it has not received is on its way. Only that actor calls it.
func (s *Actors[Event, Effects]) dismiss(a *Actor[Event, Effects]) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey[a.key] != a || a.asked != a.received {
		return false
	}
	s.stop(a, true)
	return true
}

func (s *Actors[Event, Effects]) stopAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.byKey {
		s.stop(a, false)
	}
}

func (s *Actors[Event, Effects]) stop(a *Actor[Event, Effects], disposed bool) {
	delete(s.byKey, a.key)
	s.factory.Closed(a.key, disposed)
	s.ownership.host.system.Root.Stop(a.pid)
}
