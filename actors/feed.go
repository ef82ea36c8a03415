package actors

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors/internal/host"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// chainFeed passes what one connection sees of its chain on to the senders of that chain. It implements Observer.
type chainFeed struct {
	member *Member
	chain  uint64
	stop   context.CancelFunc
	// head is read by each driver before a step.
	head atomic.Pointer[sender.Head]
}

func newChainFeed(member *Member, chain uint64) *chainFeed {
	f := &chainFeed{member: member, chain: chain}
	f.head.Store(&sender.Head{})
	return f
}

func (f *chainFeed) start(chain Chain) {
	ctx, stop := context.WithCancel(f.member.host.Running())
	f.stop = stop
	if sharing, ok := chain.(Sharing); ok && f.member.config.Clustered {
		sharing.ShareThrough(f.askReader)
	}
	f.member.host.Go(func() { chain.Watch(ctx, f) })
}

// askReader goes to the owner of the zero address's shard, which so becomes the chain's reader. Nothing rests on there being only one.
func (f *chainFeed) askReader(ctx context.Context, question Question) (Answer, error) {
	asked := host.Request[request]{Key: storage.Key{Chain: f.chain}, EvenUnowned: true, Body: request{Verb: verbRead, Question: &question}}
	answer, _, err := f.member.forwarder.Forward(ctx, asked)
	return answer.Read, err
}

func (m *Member) readForAll(ctx context.Context, chain uint64, question Question) (Answer, error) {
	if c := m.setup.Load().chains[chain]; c != nil {
		if sharing, ok := c.Chain.(Sharing); ok {
			return sharing.Answer(ctx, question)
		}
	}
	return Answer{}, fmt.Errorf("member %q does not read chain %d for others", m.config.Name, chain)
}

func (f *chainFeed) Watching() Watchlist { return f.member.view.Watchlist(f.chain) }

func (f *chainFeed) Open(most int) []common.Hash { return f.member.view.OpenHashes(f.chain, most) }

func (f *chainFeed) Watches(hash common.Hash) bool {
	_, watched := f.member.view.Holder(f.chain, hash)
	return watched
}

func (f *chainFeed) Observe(head sender.Head, inclusions []sender.Inclusion) {
	previous := f.head.Swap(&head)
	mined := map[storage.Key][]sender.Inclusion{}
	for _, inclusion := range inclusions {
		if key, ok := f.member.view.Holder(f.chain, inclusion.Receipt.Hash); ok {
			mined[key] = append(mined[key], inclusion)
		}
	}
	for key, inclusions := range mined {
		if s := f.listeners(f.member.host.ShardOf(key)); s != nil {
			s.actors.Tell(key, sender.Mined{Inclusions: inclusions})
		}
	}
	// The provider's health shows in every sender's status, so a change in it concerns the quiet ones too.
	everyone := head.Up != previous.Up || head.Fault != previous.Fault || head.Trouble != previous.Trouble
	// Only these settle anything. A new block alone can wait for the next tick, which spares a fast chain most of them.
	if !everyone && head.FinalBelow == previous.FinalBelow && head.Reorgs == previous.Reorgs {
		return
	}
	for shard := range f.member.host.Shards() {
		if s := f.listeners(shard); s != nil {
			s.actors.Tick(func(a *host.Actor[sender.Event, sender.Effects]) bool {
				return a.Key().Chain == f.chain && (everyone || a.IsBusy())
			})
		}
	}
}

// listeners returns the shard's senders if they were loaded with this feed. Those of an earlier or a later
// connection have its heads, which this one's receipts may not fit.
func (f *chainFeed) listeners(shard int) *shardSenders {
	s := f.member.owned(shard)
	if s == nil {
		return nil
	}
	if chain := s.setup.chains[f.chain]; chain == nil || chain.feed != f {
		return nil
	}
	return s
}
