package actors

import (
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// watchedChain passes what a chain's watcher sees on to the actors of that chain.
type watchedChain struct {
	ChainConfig
	member  *Member
	signers map[common.Address]Signer
	// head is read by each actor before it handles a message, so quiet actors need not be told.
	head atomic.Pointer[sender.Head]
}

func newWatchedChain(member *Member, config ChainConfig) *watchedChain {
	c := &watchedChain{ChainConfig: config, member: member, signers: map[common.Address]Signer{}}
	for _, signer := range config.Signers {
		c.signers[signer.Address()] = signer
	}
	c.head.Store(&sender.Head{})
	return c
}

func (c *watchedChain) rulesFor(address common.Address) sender.Config {
	rules := c.Rules
	rules.Key = storage.Key{Chain: c.ID, Address: address}
	_, rules.Envelopes = c.Chain.(Enveloping)
	rules.HoldsKey = c.signers[address] != nil
	if !rules.HoldsKey {
		rules.MaxBacklog = c.MaxWalletBacklog
	}
	return rules
}

func (c *watchedChain) Idle() bool { return c.member.view.idle(c.ID) }

func (c *watchedChain) Watches(hash common.Hash) bool {
	_, watched := c.member.view.holder(c.ID, hash)
	return watched
}

func (c *watchedChain) Observe(head sender.Head, inclusions []sender.Inclusion) {
	previous := c.head.Swap(&head)
	mined := map[storage.Key][]sender.Inclusion{}
	for _, inclusion := range inclusions {
		if key, ok := c.member.view.holder(c.ID, inclusion.Receipt.Hash); ok {
			mined[key] = append(mined[key], inclusion)
		}
	}
	for key, inclusions := range mined {
		if t := c.member.shardOf(key).tenure.Load(); t != nil {
			t.tell(key, sender.Mined{Inclusions: inclusions})
		}
	}
	everyone := head.Up != previous.Up || head.Fault != previous.Fault
	for _, shard := range c.member.shards {
		if t := shard.tenure.Load(); t != nil {
			t.tick(func(a *senderActor) bool { return a.chain == c && (everyone || a.busy.Load()) })
		}
	}
}
