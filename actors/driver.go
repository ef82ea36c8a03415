package actors

import (
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// A machine with no work gets only one in so many ticks, and so does a wallet's that waits.
const quietTickEvery, walletTickEvery = 20, 6

// awaitedEvent is a request, with the channel on which a verb waits for its one reply.
type awaitedEvent struct {
	sender.Event
	id      book.RequestID
	replies chan<- book.Reply
}

// askers holds the channels of the requests that a machine has yet to answer.
type askers map[book.RequestID]chan<- book.Reply

// unwrap notes who waits for a request, and returns any event as its machine takes it.
func (a askers) unwrap(event book.Event) book.Event {
	if awaited, ok := event.(awaitedEvent); ok {
		a[awaited.id] = awaited.replies
		return awaited.Event
	}
	return event
}

func (a askers) answer(replies []book.Reply) {
	for _, reply := range replies {
		asker := a[reply.Request]
		if asker == nil {
			panic("actors: a machine replied twice, or to a request that nobody made")
		}
		delete(a, reply.Request)
		asker <- reply
	}
}

// driver connects one sender.Machine to its chain, its signer and its callers. It implements host.Driver.
// Effects run beside the actor, so they use only the fields above machine, which never change.
type driver struct {
	shard  *shardSenders
	member *Member
	actor  *host.Actor[sender.Event, sender.Effects]
	key    storage.Key
	// wallet is set for an address that signs for itself. Where a payer pays for its sends, chain keeps them within the budget.
	wallet bool
	chain  Chain
	feed   *chainFeed
	// signingWidth is how many signatures the next batch begins with. Effects use it, beside the actor.
	signingWidth atomic.Int32

	machine *sender.Machine
	// head is the last that the machine was given, and status the last that was shown.
	head   *sender.Head
	status sender.Status
	askers askers
}

func newDriver(s *shardSenders, self *host.Actor[sender.Event, sender.Effects], stored storage.Live) *driver {
	key := stored.Key
	chain := s.setup.chains[key.Chain]
	d := &driver{
		shard: s, member: s.member, actor: self, key: key, wallet: !s.setup.holdsKey(key), chain: chain.Chain, feed: chain.feed,
		askers: askers{},
	}
	if share := s.shares[key.Chain]; share != nil && d.wallet {
		d.chain = share.ChainFor(key.Address)
	}
	d.machine, d.status = sender.New(chain.rulesFor(key.Address), stored)
	return d
}

// Step first brings the machine up to the chain's head, which spares quiet machines a message for each block.
func (d *driver) Step(now time.Time, event sender.Event) {
	if head := d.feed.head.Load(); head != d.head {
		d.head = head
		d.machine.Step(now, *head)
	}
	d.machine.Step(now, d.askers.unwrap(event))
}

func (d *driver) Ready(now time.Time) (storage.Change, bool) { return d.machine.Ready(now) }

func (d *driver) Committed() sender.Effects { return d.machine.Committed() }

func (d *driver) ReadAhead() { d.startVets(d.machine.EarlyVets()) }

func (d *driver) Disposable() bool { return d.machine.Disposable() }

func (d *driver) Tick(now time.Time) { d.Step(now, sender.Tick{}) }

func (d *driver) TickEvery() int32 {
	switch {
	case d.machine.Busy() && !d.machine.Waiting():
		return 1
	// An idle wallet's actor is dismissed at a tick, which frees its place.
	case d.wallet:
		return walletTickEvery
	}
	return quietTickEvery
}

func (d *driver) show(status sender.Status) {
	if status == d.status {
		return
	}
	if status.Blocked != d.status.Blocked && status.HoldsKey && !d.chainIsDown(status) {
		log := d.member.config.Logger.With("chain", d.key.Chain, "sender", d.key.Address)
		if status.Blocked == "" {
			log.Info("the sender is no longer blocked")
		} else {
			log.Warn("the sender is blocked", "reason", status.Blocked, "detail", status.BlockedDetail,
				"nonce", status.FirstUnresolved, "id", status.BlockingID)
		}
	}
	if fault := status.TopUp.Fault; fault != "" && d.status.TopUp.Fault == "" {
		d.member.config.Logger.Warn("the sender's top-up does not come", "chain", d.key.Chain, "sender", d.key.Address, "funder", status.TopUp.Funder, "detail", fault)
	}
	d.status = status
	// After this ownership, a later one may already have shown a newer status.
	d.shard.actors.WhileOwned(func() { d.member.view.SetStatus(status) })
}

// chainIsDown spares the log a line for every idle sender: the chain's watcher reports an outage once.
func (d *driver) chainIsDown(status sender.Status) bool {
	return status.Backlog == 0 && (status.Blocked == sender.BlockedByProvider || d.status.Blocked == sender.BlockedByProvider)
}
