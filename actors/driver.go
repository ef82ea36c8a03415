package actors

import (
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

	machine *sender.Machine
	// head is the last that the machine was given, and status the last that was shown.
	head    *sender.Head
	status  sender.Status
	replies map[book.RequestID]chan<- book.Reply
}

func newDriver(s *shardSenders, self *host.Actor[sender.Event, sender.Effects], stored storage.Live) *driver {
	key := stored.Key
	chain := s.setup.chains[key.Chain]
	d := &driver{
		shard: s, member: s.member, actor: self, key: key, wallet: !s.setup.holdsKey(key), chain: chain.Chain, feed: chain.feed,
		replies: map[book.RequestID]chan<- book.Reply{},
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
	if awaited, ok := event.(awaitedEvent); ok {
		d.replies[awaited.id] = awaited.replies
		event = awaited.Event
	}
	d.machine.Step(now, event)
}

func (d *driver) Ready(now time.Time) (storage.Change, bool) { return d.machine.Ready(now) }

func (d *driver) Committed() sender.Effects { return d.machine.Committed() }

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

func (d *driver) reply(reply book.Reply) {
	replies := d.replies[reply.Request]
	if replies == nil {
		panic("actors: a machine replied twice, or to a request that nobody made")
	}
	delete(d.replies, reply.Request)
	replies <- reply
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
	d.status = status
	// After this ownership, a later one may already have shown a newer status.
	d.shard.actors.WhileOwned(func() { d.member.view.SetStatus(status) })
}

// chainIsDown spares the log a line for every idle sender: the chain's watcher reports an outage once.
func (d *driver) chainIsDown(status sender.Status) bool {
	return status.Backlog == 0 && (status.Blocked == sender.BlockedByProvider || d.status.Blocked == sender.BlockedByProvider)
}
