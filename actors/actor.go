package actors

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/internal/workers"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// An actor's messages are these two, and any sender.Event.
type (
	ask struct {
		id      sender.RequestID
		event   sender.Event
		replies chan<- sender.Reply
	}
	committed struct{}
)

// senderActor drives one sender.Machine. It never blocks: commits and effects run
// elsewhere and come back as messages. What happens during a commit joins the next one.
type senderActor struct {
	tenure *tenure
	chain  *chainSetup
	key    storage.Key
	// wallet is set for an address that signs for itself.
	wallet bool
	pid    *actor.PID

	// Shared with the tenure. Its lock guards asked.
	asked uint64
	// tickEvery is 1 while the machine needs every tick and every head.
	tickEvery  atomic.Int32
	tickQueued atomic.Bool

	machine    *sender.Machine
	head       *sender.Head
	status     sender.Status
	replies    map[sender.RequestID]chan<- sender.Reply
	received   uint64
	committing bool
	dismissed  bool
}

func newSenderActor(t *tenure, live storage.Live) *senderActor {
	chain := t.setup.chains[live.Key.Chain]
	a := &senderActor{
		tenure: t, chain: chain, key: live.Key, wallet: !t.setup.holdsKey(live.Key),
		replies: map[sender.RequestID]chan<- sender.Reply{},
	}
	a.tickEvery.Store(1)
	a.machine, a.status = sender.New(chain.rulesFor(live.Key.Address), live)
	t.member.view.setStatus(a.status)
	return a
}

func (a *senderActor) send(message any) { a.tenure.member.system.Root.Send(a.pid, message) }

// Receive implements actor.Actor.
func (a *senderActor) Receive(c actor.Context) {
	if a.dismissed || a.tenure.ctx.Err() != nil {
		return
	}
	// A restart would keep the damaged machine. Ending the tenure reloads it from the store.
	defer a.endTenureOnPanic()
	now := time.Now()
	switch message := c.Message().(type) {
	case ask:
		a.received++
		a.replies[message.id] = message.replies
		a.step(now, message.event)
	case sender.Tick:
		a.tickQueued.Store(false)
		a.step(now, message)
	case sender.Event:
		a.step(now, message)
	case committed:
		a.committing = false
		a.perform(a.machine.Committed())
	default:
		return
	}
	a.advance(now)
}

func (a *senderActor) endTenureOnPanic() {
	if r := recover(); r != nil {
		a.tenure.end(fmt.Errorf("the actor of %s panicked: %s\n%s", a.key, redact.Panic(r), debug.Stack()))
	}
}

func (a *senderActor) step(now time.Time, event sender.Event) {
	if head := a.chain.head.Load(); head != a.head {
		a.head = head
		a.machine.Step(now, *head)
	}
	a.machine.Step(now, event)
}

func (a *senderActor) advance(now time.Time) {
	if a.committing {
		return
	}
	change, mustCommit := a.machine.Ready(now)
	a.tickEvery.Store(a.pace())
	if mustCommit {
		a.committing = true
		a.tenure.enqueue(a, change)
		return
	}
	a.perform(a.machine.Committed())
	a.dismissed = a.machine.Disposable() && a.tenure.dismiss(a, a.received)
}

func (a *senderActor) pace() int32 {
	switch busy := a.machine.Busy(); {
	case busy && !a.machine.Waiting():
		return 1
	// An idle wallet's actor is dismissed at a tick, which frees its place.
	case a.wallet:
		return walletTickEvery
	}
	return quietTickEvery
}

func (a *senderActor) isBusy() bool { return a.tickEvery.Load() == 1 }

func (a *senderActor) show(status sender.Status) {
	if status == a.status {
		return
	}
	if status.Blocked != a.status.Blocked && status.HoldsKey && !a.chainIsDown(status) {
		log := a.tenure.member.config.Logger.With("chain", a.key.Chain, "sender", a.key.Address)
		if status.Blocked == "" {
			log.Info("the sender is no longer blocked")
		} else {
			log.Warn("the sender is blocked", "reason", status.Blocked, "detail", status.BlockedDetail,
				"nonce", status.FirstUnresolved, "id", status.BlockingID)
		}
	}
	a.status = status
	a.tenure.publish(status)
}

// chainIsDown spares the log a line for every idle sender: the watcher reports an outage once.
func (a *senderActor) chainIsDown(status sender.Status) bool {
	return status.Backlog == 0 && (status.Blocked == sender.BlockedByProvider || a.status.Blocked == sender.BlockedByProvider)
}

// onWorkers is Proto.Actor's default dispatcher, with goroutines that are used again.
type onWorkers struct{}

func (onWorkers) Schedule(run func()) { workers.Go(run) }
func (onWorkers) Throughput() int     { return 300 }
