package actors

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// shardSenders is what runs in a shard during one ownership: an actor for each configured sender, each active
// wallet and each group. It is the host's Contents, and the Factory of the first two.
type shardSenders struct {
	member    *Member
	ownership *host.Ownership
	// setup is the one under which the shard was loaded.
	setup  *setup
	actors *host.Actors[sender.Event, sender.Effects]
	groups *host.Actors[group.Event, group.Effects]
	// shares has one for each chain with a Payer.
	shares map[uint64]PayerShare
	// loaded is kept from the claim until Start.
	loaded []storage.Live
}

func sendersOf(o *host.Ownership) *shardSenders { return o.Contents().(*shardSenders) }

// Start implements host.Contents. A sender whose chain this member lacks is only shown.
func (s *shardSenders) Start() {
	m := s.member
	m.replaceInView(s.ownership.Shard(), s.loaded)
	for _, live := range s.loaded {
		switch hasChain, isGroup := s.setup.chains[live.Key.Chain] != nil, live.Key.Kind == storage.KindGroup; {
		case hasChain && isGroup:
			s.groups.Spawn(live)
		case hasChain:
			s.actors.Spawn(live)
		case !isGroup && len(live.Entries)+len(live.Slotless) > 0:
			_, status := sender.New(sender.Config{Key: live.Key, HoldsKey: live.Sender.NextNonce > 0 || live.Sender.HadSlotless}, live)
			status.Blocked = sender.BlockedByProvider
			status.BlockedDetail = "its owner's configuration lacks the chain"
			status.BlockedSince = time.Now()
			m.view.SetStatus(status)
		}
	}
	s.loaded = nil
	m.loadedOnce[s.ownership.Shard()].Store(true)
}

// Outdated implements host.Contents.
func (s *shardSenders) Outdated() bool {
	shard := s.ownership.Shard()
	return s.setup.versions[shard] != s.member.setup.Load().versions[shard]
}

// ExtraChanges implements host.Contents.
func (s *shardSenders) ExtraChanges() (changes []storage.Change) {
	for _, share := range s.shares {
		if change, changed := share.Change(); changed {
			changes = append(changes, change)
		}
	}
	return changes
}

// Committed implements host.Contents. The view has an attempt before its machine may broadcast it, so the chain's watcher cannot miss it.
func (s *shardSenders) Committed(changes []storage.Change) {
	s.member.report(changes)
	s.member.announceAttempts(changes)
	s.member.view.Apply(changes)
}

// Admit implements host.Factory. Configured senders have been started, so the key is a wallet's.
func (s *shardSenders) Admit(storage.Key) error {
	if limit := s.member.config.MaxWallets; s.member.wallets.Load() >= int64(limit) {
		return &book.Refusal{Code: book.BacklogFull, Message: fmt.Sprintf("txpool is full: the pool is at its limit of %d wallets (pool.max_wallets)", limit)}
	}
	return nil
}

// Open implements host.Factory.
func (s *shardSenders) Open(self *host.Actor[sender.Event, sender.Effects], stored storage.Live) host.Driver[sender.Event, sender.Effects] {
	d := newDriver(s, self, stored)
	if d.wallet {
		s.member.wallets.Add(1)
	}
	s.member.view.SetStatus(d.status)
	return d
}

// Closed implements host.Factory.
func (s *shardSenders) Closed(key storage.Key, disposed bool) {
	if !s.setup.holdsKey(key) {
		s.member.wallets.Add(-1)
	}
	if disposed {
		s.member.view.Forget(key)
	}
}
