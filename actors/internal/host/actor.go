package host

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/storage"
)

// Machine is a state machine with no I/O. Step may also be called between Ready and Committed.
type Machine[Event, Effects any] interface {
	Step(now time.Time, event Event)
	// Ready closes a batch of steps, and returns what they changed.
	Ready(now time.Time) (change storage.Change, mustCommit bool)
	// Committed is called once that change is stored, or at once if it need not be.
	Committed() Effects
}

// Driver is a machine together with what connects it to the world. Only its actor calls it, one call at a time,
// and no call may block.
type Driver[Event, Effects any] interface {
	Machine[Event, Effects]
	// Tick lets the machine's timers run.
	Tick(now time.Time)
	// TickEvery is 1 while the machine is busy. With a higher number it gets only one tick in so many.
	TickEvery() int32
	// Perform carries out effects. What takes time goes through Actor.Start.
	Perform(effects Effects)
	// ReadAhead may begin reads that need not wait for the commit under way. It follows each message during one.
	ReadAhead()
	// Disposable reports whether a new machine with nothing stored would do as well, so that the actor may stop.
	Disposable() bool
}

// An actor's messages are these, and plain events.
type (
	asked[Event any] struct{ event Event }
	tick             struct{}
	committed        struct{}
)

// Actor runs one machine through its cycle of Step, Ready and Committed. It never blocks: commits and
// effects run elsewhere and come back as messages. What happens during a commit joins the next one.
type Actor[Event, Effects any] struct {
	peers  *Actors[Event, Effects]
	key    storage.Key
	pid    *actor.PID
	driver Driver[Event, Effects]

	// asked counts the requests that were sent to the actor, under its peers' lock. It is never below received.
	asked      uint64
	tickEvery  atomic.Int32
	tickQueued atomic.Bool

	// Only Receive uses these.
	received   uint64
	committing bool
	dismissed  bool
}

// Key names the machine.
func (a *Actor[Event, Effects]) Key() storage.Key { return a.key }

// IsBusy reports whether the machine wants every tick.
func (a *Actor[Event, Effects]) IsBusy() bool { return a.tickEvery.Load() == 1 }

// Send puts an event in the actor's mailbox. One for an actor that has stopped is lost.
func (a *Actor[Event, Effects]) Send(event Event) { a.post(event) }

// Start runs an effect beside the actor, and sends the actor its result. The context ends with the ownership.
func (a *Actor[Event, Effects]) Start(effect func(context.Context) Event) {
	o := a.peers.ownership
	o.host.Go(func() {
		defer a.endOwnershipOnPanic()
		a.Send(effect(o.ctx))
	})
}

func (a *Actor[Event, Effects]) post(message any) {
	a.peers.ownership.host.system.Root.Send(a.pid, message)
}

func (a *Actor[Event, Effects]) noteCommitted() { a.post(committed{}) }

// postTick sends an actor that is behind no second tick.
func (a *Actor[Event, Effects]) postTick() {
	if !a.tickQueued.Swap(true) {
		a.post(tick{})
	}
}

// Receive implements actor.Actor.
func (a *Actor[Event, Effects]) Receive(c actor.Context) {
	if a.dismissed || a.peers.ownership.IsOver() {
		return
	}
	// Proto.Actor's restart would keep the damaged machine. Ending the ownership reloads it from the store.
	defer a.endOwnershipOnPanic()
	now := time.Now()
	switch message := c.Message().(type) {
	case asked[Event]:
		a.received++
		a.driver.Step(now, message.event)
	case tick:
		a.tickQueued.Store(false)
		a.driver.Tick(now)
	case committed:
		if !a.committing {
			panic("host: an actor was told of a commit that it had not asked for")
		}
		a.committing = false
		a.driver.Perform(a.driver.Committed())
	case Event:
		a.driver.Step(now, message)
	default:
		return
	}
	if !a.committing {
		a.advance(now)
	}
	if a.committing {
		a.driver.ReadAhead()
	}
}

// advance closes the batch of steps so far.
func (a *Actor[Event, Effects]) advance(now time.Time) {
	change, mustCommit := a.driver.Ready(now)
	a.tickEvery.Store(a.driver.TickEvery())
	if !mustCommit {
		a.driver.Perform(a.driver.Committed())
		a.dismissed = a.driver.Disposable() && a.peers.dismiss(a)
		return
	}
	// Another key could lie in another shard, which this claim does not fence.
	if change.Key != a.key {
		panic("host: a machine changed a record that is not its own")
	}
	a.committing = true
	a.peers.ownership.enqueue(pendingChange{change, a})
}

func (a *Actor[Event, Effects]) endOwnershipOnPanic() {
	if r := recover(); r != nil {
		a.peers.ownership.end(fmt.Errorf("the actor of %s panicked: %s\n%s", a.key, redact.Panic(r), debug.Stack()))
	}
}

// scheduler is Proto.Actor's default dispatcher, on Config.Go.
type scheduler func(task func())

func (s scheduler) Schedule(run func()) { s(run) }
func (scheduler) Throughput() int       { return 300 }
