package actors

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

var errReconfigured = errors.New("the shard is loaded anew, under another configuration")

// setup is the part of a member's configuration that can be replaced while it runs. It never changes.
type setup struct {
	chains map[uint64]*chainSetup
	// configured lists each shard's configured senders.
	configured [][]storage.Key
	// versions rise for the shards whose actors would behave differently than under the setup before.
	versions []uint64
}

type chainSetup struct {
	ChainConfig
	*watcher
	signers map[common.Address]Signer
	// spare is for unrecorded sends whose shard has no owner.
	spare *purse
}

// newSetup keeps the watchers of those chains in old that are still reached through the same connection.
func (m *Member) newSetup(chains []ChainConfig, old *setup) *setup {
	shards := len(m.shards)
	next := &setup{chains: map[uint64]*chainSetup{}, configured: make([][]storage.Key, shards), versions: make([]uint64, shards)}
	sameChains := len(chains) == len(old.chains)
	for _, config := range chains {
		c, was := &chainSetup{ChainConfig: config, signers: map[common.Address]Signer{}}, old.chains[config.ID]
		if was != nil && was.Chain == config.Chain {
			c.watcher = was.watcher
		} else {
			c.watcher = newWatcher(m, config.ID)
		}
		sameBudget := was != nil && reflect.DeepEqual(c.PayerBudget, was.PayerBudget)
		if c.spare = newPurse(c, 0, shards); sameBudget {
			c.spare = was.spare
		}
		sameChains = sameChains && sameBudget && c.watcher == was.watcher && reflect.DeepEqual(c.Rules, was.Rules) && c.MaxWalletBacklog == was.MaxWalletBacklog
		for _, signer := range config.Signers {
			key := storage.Key{Chain: config.ID, Address: signer.Address()}
			c.signers[key.Address] = signer
			next.configured[key.Shard(shards)] = append(next.configured[key.Shard(shards)], key)
			sameChains = sameChains && c.Terms[key.Address] == was.Terms[key.Address]
		}
		next.chains[config.ID] = c
	}
	for shard, version := range old.versions {
		if next.versions[shard] = version; !sameChains || !slices.Equal(next.configured[shard], old.configured[shard]) {
			next.versions[shard]++
		}
	}
	return next
}

// signer is nil for a wallet.
func (s *setup) signer(key storage.Key) Signer {
	if chain := s.chains[key.Chain]; chain != nil {
		return chain.signers[key.Address]
	}
	return nil
}

func (s *setup) holdsKey(key storage.Key) bool { return s.signer(key) != nil }

func (c *chainSetup) rulesFor(address common.Address) sender.Config {
	rules := c.Rules
	rules.Key = storage.Key{Chain: c.ID, Address: address}
	_, rules.Envelopes = c.Chain.(Enveloping)
	rules.HoldsKey, rules.Terms = c.signers[address] != nil, c.Terms[address]
	if !rules.HoldsKey {
		rules.MaxBacklog = c.MaxWalletBacklog
	}
	return rules
}

// adopt swaps the setup, and the watchers that differ.
func (m *Member) adopt(chains []ChainConfig) {
	old := m.setup.Load()
	next := m.newSetup(chains, old)
	for id, was := range old.chains {
		if c := next.chains[id]; c == nil || c.watcher != was.watcher {
			was.stop()
		}
	}
	m.setup.Store(next)
	for id, c := range next.chains {
		if was := old.chains[id]; was == nil || c.watcher != was.watcher {
			c.follow(c.Chain)
		}
	}
}

// Reconfigure replaces Config.Chains and Config.Settings. A shard whose senders or chains have changed
// is claimed and loaded again, as after a takeover. It returns once that is done, or ctx ends.
// Calls must not overlap.
func (m *Member) Reconfigure(ctx context.Context, chains []ChainConfig, settings []Setting) {
	m.adopt(chains)
	m.roster.update(func(self *heartbeat) { self.Settings = settings })
	outdated := func(s *shard) bool {
		t := s.tenure.Load()
		if t == nil || !t.isOutdated() {
			return false
		}
		t.end(errReconfigured)
		return true
	}
	for ctx.Err() == nil {
		layout := m.roster.layout.Load()
		if !slices.ContainsFunc(m.shards, outdated) && m.Ready() {
			return
		}
		pause(ctx, tickInterval, layout.outdated)
	}
}

func (t *tenure) isOutdated() bool {
	return t.setup.versions[t.shard] != t.member.setup.Load().versions[t.shard]
}
